"""The SQL agent's steps that follow a result: its summary, its chart, and questions to ask next."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pandas as pd
from langgraph.runtime import Runtime

from calliope.agents.memory import earlier_evidence
from calliope.agents.sql.charting import BY_RULE, Charter
from calliope.agents.sql.nodes import Update, answered, conversation_of, is_guided, skills_for
from calliope.agents.sql.result import Result
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.state import SqlState
from calliope.agents.sql.summary.writing import SummaryWriter, Worded
from calliope.core.errors import CalliopeError, ModelError, StoreError
from calliope.core.table import Table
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
            if len(_table(state, context).rows) > 1 and skills.wants_chart(state.get("message", state["question"])):
                update["extras"] = ["generate_chart", *update["extras"]]
    return update


def _summary(state: SqlState, context: Context, skills: SqlSkills) -> Worded:
    result = _result(state, context, skills)
    writer = SummaryWriter(skills, _table(state, context), result)
    # A new step also clears the tokens that a page or a notebook has shown of the wrong summary.
    on_faults = partial(context.report.step, "check_summary", "")
    return writer.write(state["question"], skills.describe(result.frame, state), state, on_faults)


def generate_chart(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    with _optional(context, "chart"):
        skills = skills_for(state, context)
        charter = Charter(skills, _result(state, context, skills))
        if state["recalled_id"] or not context.resources.datasources.privacy(state["datasource"]).shows_values:
            chart = charter.by_rule(state["question"])
            context.report.assumptions([BY_RULE])
        else:
            chart = charter.by_model(state["question"])
        context.report.chart(chart.figure, chart.code, state["table_id"], chart.drawing)
        for warning in chart.warnings:
            context.report.warning(warning.code, warning.message)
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
        # A retry can still get a summary or a chart. Suggestions are not worth a failed run.
        is_worth_a_retry = isinstance(error, ModelError) and error.code != "model_cut_off" and extra != "followups"
        if is_worth_a_retry or isinstance(error, StoreError):
            raise
        context.report.warning(f"no_{extra}", f"No {extra} could be made. {error.message}")


def _result(state: SqlState, context: Context, skills: SqlSkills) -> Result:
    conversation = conversation_of(state, context)
    asked = "\n".join(dict.fromkeys([state["question"], conversation.message]))
    notes = [state["knowledge"], earlier_evidence(context, conversation), *state.get("assumptions", ())]
    return skills.result(_table(state, context), _frame(state, context), asked, "\n".join(notes))


def _table(state: SqlState, context: Context) -> Table:
    return context.resources.results.get(context.principal, str(state["table_id"]))


def _frame(state: SqlState, context: Context) -> pd.DataFrame:
    return context.resources.results.frame(context.principal, str(state["table_id"]))
