from typing import Any

from langgraph.graph import MessagesState
from langgraph.runtime import Runtime
from langgraph.types import Command

from calliope.agents.briefing import NAME_TOKENS, briefed, describe_database, retrieve
from calliope.agents.conversation import CHAT, Conversation, answer
from calliope.agents.figures import warn_of_unverified
from calliope.agents.intent import refers_back
from calliope.agents.replies import named_choice
from calliope.agents.sql.nodes import recall
from calliope.compose.context import Context
from calliope.core.errors import Unavailable
from calliope.rag.retrieval import Retrieved
from calliope.rag.words import search_terms
from calliope.tools.workbench import Frame

RECENT_TURNS = 2
MOST_MENTIONS = 3
ANSWER_TOKENS = 400


def route(state: MessagesState, runtime: Runtime[Context]) -> Command[str]:
    context = runtime.context
    name = context.options.agent or _choose(context, _conversation(state, context))
    context.report.agent(name)
    return Command(goto=name)


def chat(state: MessagesState, runtime: Runtime[Context]) -> dict[str, Any]:
    context, backends = runtime.context, runtime.context.backends
    conversation = _conversation(state, context)
    retrieved = _retrieve(context, conversation)
    database, task = describe_database(backends, retrieved), _render(context, "chat", conversation, retrieved)
    reply = context.model("router").invoke(briefed(backends, database, task), max_tokens=ANSWER_TOKENS).text.strip()
    warn_of_unverified(context.report, reply, f"{database}\n{task}")
    if retrieved:
        context.report.used_items(item.id for item in (*retrieved.always, *retrieved.items) if item.kind != "sql")
    return answer(reply)


def _choose(context: Context, conversation: Conversation) -> str:
    able = [name for name in context.backends.agents if name != "sql" or context.backends.datasources]
    if len(able) == 1:
        return able[0]
    if "sql" in able and recall(context, conversation, conversation.message):
        return "sql"
    return _ask_model(context, conversation, [*able, CHAT])


def _ask_model(context: Context, conversation: Conversation, names: list[str]) -> str:
    retrieved = _retrieve(context, conversation)
    task = _render(context, "route", conversation, retrieved)
    messages = briefed(context.backends, describe_database(context.backends, retrieved), task)
    reply = context.model("router").invoke(messages, choices=names, max_tokens=NAME_TOKENS, allow_cut_off=True)
    # A model that names no agent has started to answer in words.
    return named_choice(reply.text, names) or CHAT


def _conversation(state: MessagesState, context: Context) -> Conversation:
    return Conversation.of(state["messages"], context.options.instructions)


def _retrieve(context: Context, conversation: Conversation) -> Retrieved | None:
    backends = context.backends
    if not (backends.settings.sql_agent_enabled and backends.datasources):
        return None
    try:
        return retrieve(backends, conversation.message, context.options.datasource, conversation.datasource)
    except Unavailable:
        # A question about a file does not need the database.
        return None


def _render(context: Context, template: str, conversation: Conversation, retrieved: Retrieved | None) -> str:
    backends, workbench = context.backends, context.workbench
    uploads = [frame for frame in workbench.frames() if frame.path]
    mentioned = _mentioned_names(conversation.message, uploads, retrieved)
    if not mentioned and refers_back(conversation.message) and (last := conversation.last_question):
        mentioned = _mentioned_names(last.question, uploads, retrieved)
    if retrieved and not context.options.datasource:
        across = backends.retriever.tables_across_datasources(conversation.message)
        mentioned = {"two databases": [table.name for _, table in across]} if across else mentioned
    return backends.prompts.render(
        f"router/{template}",
        conversation=conversation,
        turns=[turn for turn in conversation.earlier if not turn.own_cell][-RECENT_TURNS:],
        retrieved=retrieved,
        datasources=list(backends.datasources) if backends.settings.sql_agent_enabled else [],
        files=workbench.workspace.list_files(),
        uploads=uploads,
        mentioned=mentioned,
    )


def _mentioned_names(message: str, uploads: list[Frame], retrieved: Retrieved | None) -> dict[str, list[str]]:
    """The names that the message uses, by the one place that has them. Small models do not look this up."""
    tables = retrieved.ranked_tables if retrieved else []
    in_database = [table.name for table in tables] + [column.name for table in tables for column in table.columns]
    in_uploads = [column.name for upload in uploads for column in upload.table.columns]

    def only_in(names: list[str], others: list[str]) -> list[str]:
        telling = set(search_terms(message)) - set(search_terms(" ".join(others)))
        by_term = {term: name for name in reversed(names) for term in search_terms(name) if term in telling}
        return [name for name in dict.fromkeys(names) if name in by_term.values()][:MOST_MENTIONS]

    places = {"the database": only_in(in_database, in_uploads), "the uploaded file": only_in(in_uploads, in_database)}
    return {place: names for place, names in places.items() if names}
