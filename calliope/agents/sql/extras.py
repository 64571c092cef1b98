"""The SQL agent's steps that follow a result: its summary, its chart, and questions to ask next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pandas as pd
from langgraph.runtime import Runtime

from calliope.agents.memory import earlier_evidence
from calliope.agents.sql.nodes import Update, answered, conversation_of, is_guided, skills_for
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.state import SqlState
from calliope.agents.sql.summary.writing import SummaryWriter, Worded
from calliope.core.errors import CalliopeError, ModelError, StoreError
from calliope.runs.context import Context


def summarize(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = skills_for(state, context)
    update: Update = {"extras": state["extras"][1:]}
    with _optional(context, "summary"):
        context.resources.datasources.privacy(state["datasource"]).require_values("a summary")
        summary = _summary(state, context, skills)
        if summary.text:
            update |= answered(state, context, summary.text, verbatim=summary.is_plain)
    # A guided model's query comes with no word of a chart, so it is asked, unless there is only one row.
    if context.options.chart is None and is_guided(context):
        with suppress(ModelError):
            rows = context.resources.results.get(context.principal, str(state["table_id"])).rows
            if len(rows) > 1 and skills.wants_chart(state.get("message", state["question"])):
                update["extras"] = ["generate_chart", *update["extras"]]
    return update


def _summary(state: SqlState, context: Context, skills: SqlSkills) -> Worded:
    conversation, frame = conversation_of(state, context), _frame(state, context)
    table = context.resources.results.get(context.principal, str(state["table_id"]))
    asked = "\n".join(dict.fromkeys([conversation.message, state["question"]]))
    notes = [state["knowledge"], earlier_evidence(context, conversation), *state.get("assumptions", ())]
    writer = SummaryWriter(skills, table, frame, asked, "\n".join(notes))
    # A new step also clears the tokens that a page or a notebook has shown of the wrong summary.
    return writer.write(
        state["question"], skills.describe(frame, state), state, partial(context.report.step, "check_summary", "")
    )


def generate_chart(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    with _optional(context, "chart"):
        privacy = context.resources.datasources.privacy(state["datasource"])
        by_rule = bool(state["recalled_id"]) or not privacy.shows_values
        skills, frame = skills_for(state, context), _frame(state, context)
        chart = skills.chart(state["question"], frame, sql=state["sql"], by_rule=by_rule)
        context.report.chart(chart.figure, chart.code, state["table_id"])
    return {"extras": state["extras"][1:]}


def generate_followups(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = skills_for(state, context)
    with _optional(context, "followups"):
        context.resources.datasources.privacy(state["datasource"]).require_values("suggesting questions")
        context.report.followups(skills.followups(state["question"], skills.describe(_frame(state, context))))
    return {"extras": state["extras"][1:]}


@contextmanager
def _optional(context: Context, extra: str) -> Iterator[None]:
    """The table is the answer. An extra that the result does not allow is a warning, not a failed run."""
    try:
        yield
    except CalliopeError as error:
        context.cancel.raise_if_cancelled()
        if isinstance(error, ModelError | StoreError) and error.code != "model_cut_off":
            raise
        context.report.warning(f"no_{extra}", f"No {extra} could be made. {error.message}")


def _frame(state: SqlState, context: Context) -> pd.DataFrame:
    return context.resources.results.frame(context.principal, str(state["table_id"]))
