"""The SQL agent's steps that follow a result: its summary, its chart, and questions to ask next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pandas as pd
from langgraph.runtime import Runtime

from calliope.agents.memory import earlier_evidence
from calliope.agents.sql.nodes import Update, answered, conversation_of, is_guided, skills_for
from calliope.agents.sql.state import SqlState
from calliope.core.errors import CalliopeError, ModelError, StoreError
from calliope.runs.context import Context
from calliope.runs.figures import warn_of_unverified


def summarize(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = skills_for(state, context)
    update: Update = {"extras": state["extras"][1:]}
    with _optional(context, "summary"):
        context.resources.datasources.privacy(state["datasource"]).require_values("a summary")
        result = skills.describe(_frame(state, context), state)
        if summary := skills.summarize(state["question"], result, state):
            conversation = conversation_of(state, context)
            earlier = earlier_evidence(context, conversation)
            shown = [conversation.message, state["sql"], result, earlier, *state.get("assumptions", ())]
            warn_of_unverified(context.report, summary, "\n".join(shown))
            update |= answered(state, context, summary)
    # A guided model's query comes with no word of a chart, so it is asked, unless there is only one row.
    if context.options.chart is None and is_guided(context):
        with suppress(ModelError):
            rows = context.resources.results.get(context.principal, str(state["table_id"])).rows
            if len(rows) > 1 and skills.wants_chart(state.get("message", state["question"])):
                update["extras"] = ["generate_chart", *update["extras"]]
    return update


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
