from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from langgraph.graph import END
from langgraph.runtime import Runtime

from calliope.agents.briefing import describe_database, retrieve
from calliope.agents.conversation import Conversation, answer
from calliope.agents.figures import warn_of_unverified
from calliope.agents.intent import asks_for_chart
from calliope.agents.sql.extract import extract_sql, reason_given
from calliope.agents.sql.profile import plain_answer
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.state import SqlState
from calliope.compose.context import Context
from calliope.core.errors import CalliopeError, InvalidInput, ModelError
from calliope.rag.words import words

EXTRAS = ["summarize", "generate_chart", "generate_followups"]
MOST_ATTEMPTS = 3

Update = dict[str, Any]


def rewrite_question(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    conversation = Conversation.of(state["messages"], context.options.instructions)
    question = conversation.message
    # Each earlier question was itself made to stand alone, so the last one is enough.
    previous = conversation.last_question
    if previous is None:
        return {"question": question, "previous_sql": None}
    retrieved = retrieve(context.backends, question, context.options.datasource, conversation.datasource)
    skills = SqlSkills(context.model("sql"), context.backends, describe_database(context.backends, retrieved))
    standalone = skills.rewrite_question(question, [previous])
    follows_up = words(standalone) != words(question)
    return {"question": standalone, "previous_sql": previous.sql if follows_up else None}


def retrieve_context(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    current = Conversation.of(state["messages"], None).datasource
    retrieved = retrieve(context.backends, state["question"], context.options.datasource, current)
    context.report.question(state["question"], retrieved.datasource.name)
    if retrieved.tables_left_out or retrieved.items_left_out:
        context.report.warning(
            "context_cut",
            f"To fit the prompt, the model was not shown {retrieved.tables_left_out} tables and "
            f"{retrieved.items_left_out} matching training items. CONTEXT_TOKENS sets the budget.",
        )
    return {
        "datasource": retrieved.datasource.name,
        "database": describe_database(context.backends, retrieved),
        "knowledge": context.backends.prompts.render("knowledge", retrieved=retrieved),
        "item_ids": [item.id for item in (*retrieved.always, *retrieved.items)],
        "failures": [],
    }


def generate_sql(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    reply = skills.write_sql(state["question"], state["knowledge"], state["previous_sql"], state["failures"])
    if sql := extract_sql(reply, context.backends.datasources.get(state["datasource"]).dialect):
        return {"sql": sql}
    context.report.outcome("cannot_answer")
    reason = reason_given(reply) or "The model wrote no query."
    return {
        "sql": None,
        **answer(f"I cannot answer that from {state['datasource']}: {reason}", question=state["question"]),
    }


def after_generating(state: SqlState) -> str:
    return "execute_sql" if state["sql"] else END


def execute_sql(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    sql = str(state["sql"])
    try:
        executed = context.execute_sql(sql, state["datasource"])
    except InvalidInput as error:
        # A write is not a slip to mend, and a query that ran out of time would cost as much again.
        mendable = error.code not in ("sql_not_read_only", "sql_timeout")
        if not mendable or len(state["failures"]) + 1 >= MOST_ATTEMPTS:
            raise
        context.report.step_failed(error.code, error.message)
        return {"table_id": None, "failures": [*state["failures"], {"sql": sql, "error": error.message}]}

    context.report.used_items([*state["item_ids"], *executed.definition_ids])
    table = context.backends.results.get(context.principal, executed.table_id)
    options = context.options
    chart = asks_for_chart(Conversation.of(state["messages"], None).message) if options.chart is None else options.chart
    # With no rows there is nothing to word, and a model would be tempted to invent.
    wanted = [options.summarize and bool(table.rows), chart, options.followups]
    extras = [name for name, is_wanted in zip(EXTRAS, wanted, strict=True) if is_wanted]
    return {"table_id": table.id, "extras": extras, **_answer(state, plain_answer(table))}


def next_step(state: SqlState) -> str:
    if state["table_id"] is None:
        return "generate_sql"
    return state["extras"][0] if state["extras"] else END


def summarize(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    update: Update = {"extras": state["extras"][1:]}
    with _optional(context, "summary"):
        result = skills.describe(_frame(state, context))
        if summary := skills.summarize(state["question"], result):
            warn_of_unverified(context.report, summary, f"{state['question']}\n{state['sql']}\n{result}")
            update |= _answer(state, summary)
    return update


def generate_chart(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    with _optional(context, "chart"):
        chart = _skills(state, context).chart(state["question"], _frame(state, context))
        context.report.chart(chart.figure, chart.code)
    return {"extras": state["extras"][1:]}


def generate_followups(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    with _optional(context, "followups"):
        context.report.followups(skills.followups(state["question"], skills.describe(_frame(state, context))))
    return {"extras": state["extras"][1:]}


@contextmanager
def _optional(context: Context, extra: str) -> Iterator[None]:
    """The table is the answer. An extra that the result does not allow is a warning, not a failed run."""
    try:
        yield
    except CalliopeError as error:
        context.cancel.raise_if_cancelled()
        if isinstance(error, ModelError) and error.code != "model_cut_off":
            raise
        context.report.warning(f"no_{extra}", f"There is no {extra}. {error.message}")


def _skills(state: SqlState, context: Context) -> SqlSkills:
    instructions = Conversation.of(state["messages"], context.options.instructions).instructions
    return SqlSkills(context.model("sql"), context.backends, state["database"], instructions)


def _frame(state: SqlState, context: Context) -> pd.DataFrame:
    return context.backends.results.frame(context.principal, str(state["table_id"]))


def _answer(state: SqlState, text: str) -> Update:
    return answer(text, question=state["question"], sql=state["sql"], datasource=state["datasource"])
