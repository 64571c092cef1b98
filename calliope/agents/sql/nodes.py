from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from langgraph.graph import END
from langgraph.runtime import Runtime

from calliope.agents.briefing import choose_datasource, describe_database, retrieve
from calliope.agents.intent import asks_for_chart
from calliope.agents.sql.extract import extract_sql, said_instead
from calliope.agents.sql.profile import plain_answer
from calliope.agents.sql.reconsider import reconsider
from calliope.agents.sql.skills import WITHHELD_ERROR, SqlSkills
from calliope.agents.sql.state import SqlState
from calliope.core.errors import CalliopeError, InvalidInput, ModelError, StoreError
from calliope.core.training import Item
from calliope.core.words import words
from calliope.runs.context import Context
from calliope.runs.figures import warn_of_unverified
from calliope.sessions.conversation import Conversation, answer
from calliope.sql.advice import about_failures
from calliope.sql.guard import UnknownName
from calliope.sql.review import Review

EXTRAS = ["summarize", "generate_chart", "generate_followups"]
MOST_ATTEMPTS = 3

Update = dict[str, Any]


def recall(context: Context, conversation: Conversation, question: str) -> Item | None:
    retriever = context.resources.retriever
    return retriever.recall(question, conversation.hint, context.options.datasource, conversation.datasource)


def first_step(state: SqlState) -> str:
    return "rewrite_question" if Conversation.of(state["messages"], None).last_question else "retrieve_context"


def rewrite_question(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    conversation = Conversation.of(state["messages"], context.options.instructions)
    question = conversation.message
    # Each earlier question was itself made to stand alone, so the last one is enough.
    previous = conversation.last_question
    if previous is None or recall(context, conversation, question):
        return {"question": question, "previous_sql": None}
    retrieved = retrieve(context.resources, question, context.options.datasource, conversation.datasource)
    skills = SqlSkills(context.model("sql"), context.resources, describe_database(context.resources, retrieved))
    standalone = skills.rewrite_question(question, [previous])
    follows_up = words(standalone) != words(question)
    # The earlier SQL would carry on an instruction that has ended.
    still_holds = set(previous.instructions or ()) <= set(conversation.instructions)
    return {"question": standalone, "previous_sql": previous.sql if follows_up and still_holds else None}


def retrieve_context(state: SqlState, runtime: Runtime[Context]) -> Update:
    context, resources = runtime.context, runtime.context.resources
    conversation = Conversation.of(state["messages"], context.options.instructions)
    question = state.get("question", conversation.message)
    trained = recall(context, conversation, question)
    name = trained.datasource if trained else context.options.datasource
    name = name or choose_datasource(resources, context.model("sql"), question, conversation.datasource)
    retrieved = retrieve(resources, question, name, hint=conversation.hint)
    context.report.question(question, name, conversation.hint or None)
    if not trained and (retrieved.tables_left_out or retrieved.columns_left_out or retrieved.items_left_out):
        context.report.warning(
            "context_cut",
            f"To fit the prompt, the model was not shown {retrieved.tables_left_out} tables, "
            f"{retrieved.columns_left_out} columns of the others, and {retrieved.items_left_out} matching training "
            "items. CONTEXT_TOKENS sets the budget.",
        )
    return {
        "question": question,
        "previous_sql": state.get("previous_sql"),
        "datasource": name,
        "database": describe_database(resources, retrieved),
        "knowledge": resources.prompts.render("knowledge", retrieved=retrieved),
        # A definition counts only if the query comes to use it.
        "item_ids": [item.id for item in (*retrieved.always, *retrieved.items) if item.kind != "definition"],
        "failures": [],
        "recalled_id": trained and trained.id,
        "sql": trained and trained.content,
    }


def after_retrieving(state: SqlState) -> str:
    return "execute_sql" if state["recalled_id"] else "generate_sql"


def generate_sql(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    source, failures = context.resources.datasources.get(state["datasource"]), state["failures"]
    advice = about_failures(
        [each["sql"] for each in failures], context.resources.retriever.schema(source), source.dialect
    )
    # A model that has failed twice tends to copy the query that it is shown, so the last try starts afresh.
    shown = [] if advice and len(failures) == MOST_ATTEMPTS - 1 else failures
    reply = skills.write_sql(state["question"], state["knowledge"], state["previous_sql"], shown, advice)
    if sql := extract_sql(reply, source.dialect):
        return {"sql": sql}
    outcome, said = said_instead(reply)
    context.report.outcome(outcome)
    text = f"I cannot answer that from {state['datasource']}: {said}" if outcome == "cannot_answer" else said
    return {"sql": None, **answer(text, question=state["question"])}


def after_generating(state: SqlState) -> str:
    return "execute_sql" if state["sql"] else END


def execute_sql(state: SqlState, runtime: Runtime[Context]) -> Update:
    context, source = runtime.context, runtime.context.resources.datasources.get(state["datasource"])
    written, recalled_id = str(state["sql"]), state["recalled_id"]
    reviewed = None
    try:
        reviewed = Review(written) if recalled_id else context.resources.review(source, state["question"], written)
        if reviewed.advice:
            context.report.step("reconsider", reviewed.sql, " ".join(reviewed.advice))
            skills = _skills(state, context)
            reviewed = reconsider(
                skills, source, state["question"], state["knowledge"], reviewed, state["previous_sql"]
            )
        for repair in reviewed.repairs:
            context.report.step(f"repair_{repair.change.kind}", repair.sql, repair.change.message)
        executed = context.execute_sql(reviewed.sql, source.name)
    except InvalidInput as error:
        if reviewed is None:
            context.report.query(written, source.name)
        # Only an error about a name, from before any row was read, is sure to quote no cell.
        is_safe_to_show = not source.private or (reviewed is None and isinstance(error, UnknownName))
        return _try_again(state, context, error, error.message if is_safe_to_show else WITHHELD_ERROR)

    for notice in reviewed.warnings:
        context.report.warning(notice.code, notice.message)
    context.report.used_items([*([recalled_id] if recalled_id else state["item_ids"]), *executed.definition_ids])
    table = context.resources.results.get(context.principal, executed.table_id)
    options = context.options
    summarize = not recalled_id if options.summarize is None else options.summarize
    chart = asks_for_chart(Conversation.of(state["messages"], None).message) if options.chart is None else options.chart
    # With no rows there is nothing to word, and a model would be tempted to invent.
    wanted = [summarize and bool(table.rows), chart, options.followups]
    extras = [name for name, is_wanted in zip(EXTRAS, wanted, strict=True) if is_wanted]
    result = {"table_id": table.id, "sql": reviewed.sql}
    return result | {"extras": extras} | _answer(state, context, plain_answer(table), verbatim=True, **result)


def _try_again(state: SqlState, context: Context, error: InvalidInput, for_the_model: str) -> Update:
    # A write is not a slip to mend, and a query that ran out of time would cost as much again.
    if error.code in ("sql_not_read_only", "sql_timeout") or len(state["failures"]) + 1 >= MOST_ATTEMPTS:
        # Another agent would show the error to its model.
        raise InvalidInput(error.code, for_the_model) if context.depth else error
    context.report.step_failed(error.code, error.message)
    if state["recalled_id"]:
        context.report.warning(
            "trained_sql_failed", f"The trained query failed, so the model wrote one. {error.message}"
        )
    failure = {"sql": state["sql"], "error": for_the_model}
    return {"table_id": None, "recalled_id": None, "failures": [*state["failures"], failure]}


def next_step(state: SqlState) -> str:
    if state["table_id"] is None:
        return "generate_sql"
    return state["extras"][0] if state["extras"] else END


def summarize(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    update: Update = {"extras": state["extras"][1:]}
    with _optional(context, "summary"):
        context.resources.datasources.get(state["datasource"]).refuse_if_private("a summary")
        result = skills.describe(_frame(state, context))
        if summary := skills.summarize(state["question"], result):
            warn_of_unverified(context.report, summary, f"{state['question']}\n{state['sql']}\n{result}")
            update |= _answer(state, context, summary, table_id=state["table_id"], sql=state["sql"])
    return update


def generate_chart(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    with _optional(context, "chart"):
        by_rule = bool(state["recalled_id"]) or context.resources.datasources.is_private(state["datasource"])
        skills, frame = _skills(state, context), _frame(state, context)
        chart = skills.chart(state["question"], frame, sql=state["sql"], by_rule=by_rule)
        context.report.chart(chart.figure, chart.code, state["table_id"])
    return {"extras": state["extras"][1:]}


def generate_followups(state: SqlState, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    skills = _skills(state, context)
    with _optional(context, "followups"):
        context.resources.datasources.get(state["datasource"]).refuse_if_private("suggesting questions")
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


def _skills(state: SqlState, context: Context) -> SqlSkills:
    instructions = Conversation.of(state["messages"], context.options.instructions).instructions
    return SqlSkills(context.model("sql"), context.resources, state["database"], instructions)


def _frame(state: SqlState, context: Context) -> pd.DataFrame:
    return context.resources.results.frame(context.principal, str(state["table_id"]))


def _answer(state: SqlState, context: Context, text: str, **details: Any) -> Update:
    instructions = Conversation.of(state["messages"], context.options.instructions).instructions
    return answer(
        text, question=state["question"], datasource=state["datasource"], instructions=instructions, **details
    )
