from functools import partial
from typing import Any

from langgraph.graph import MessagesState
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from calliope.agents.briefing import briefed, describe_database, retrieve_if_reachable
from calliope.agents.choosing import choose
from calliope.agents.router.mentions import DATABASE, mentioned_names, question_followed, speaks_of_a_file
from calliope.agents.sql.nodes import recall
from calliope.core.errors import CalliopeError, NotFound
from calliope.knowledge.retrieval import Retrieved
from calliope.runs.context import Context
from calliope.runs.delegation import HIDDEN, answer_of, final_answer, in_format, start_step
from calliope.runs.figures import warn_of_unverified
from calliope.sessions.conversation import CHAT, Conversation, answer
from calliope.sessions.open_session import Frame

RECENT_TURNS = 2
ANSWER_TOKENS = 400
STORED = f"{HIDDEN}stored"


class _Chosen(MessagesState):
    agent: str


def route(state: MessagesState, runtime: Runtime[Context]) -> Command[str]:
    context = runtime.context
    name = context.options.agent or _choose(context, _conversation(state, context))
    context.report.agent(name)
    agent = context.resources.agents.get(name)
    if name == CHAT or (agent and not agent.stored and agent.n_latest_messages is None):
        return Command(update={"routed_to": name}, goto=name)
    if agent is None:
        raise NotFound("agent_not_found", f"The agent {name!r} has been deleted.")
    window = {"messages": context.transcript.recall(agent.n_latest_messages)}
    send = Send(STORED, window | {"agent": name}) if agent.stored else Send(name, window)
    return Command(update={"routed_to": name}, goto=send)


def stored_agent(state: _Chosen, runtime: Runtime[Context]) -> dict[str, Any]:
    """One node serves them all, since they come and go while the graph stays."""
    work = partial(answer_of, runtime.context, state["agent"], state["messages"])
    return {"messages": [start_step(state["agent"], work, {"messages": state["messages"]}).result()]}


def format_answer(state: MessagesState, runtime: Runtime[Context]) -> dict[str, Any]:
    context = runtime.context
    return {
        "messages": [in_format(context, context.message, final_answer(state), context.options.response_format or {})]
    }


def chat(state: MessagesState, runtime: Runtime[Context]) -> dict[str, Any]:
    context, resources = runtime.context, runtime.context.resources
    conversation = _conversation(state, context)
    retrieved = _retrieve(context, conversation)
    database, files = describe_database(resources, retrieved), context.session.workspace.list_files()
    task = _render(context, "chat", conversation, retrieved, files=files, uploads=_uploads(context))
    reply = (
        context.model("router")
        .invoke(briefed(resources, context.model("router"), database, task), max_tokens=ANSWER_TOKENS)
        .text.strip()
    )
    warn_of_unverified(context.report, reply, f"{database}\n{task}")
    if retrieved:
        context.report.used_items(item.id for item in (*retrieved.always, *retrieved.items) if item.kind != "sql")
    return answer(reply)


def _choose(context: Context, conversation: Conversation) -> str:
    able = [name for name in context.resources.routed_agents if name != "sql" or context.resources.datasources]
    if len(able) == 1:
        return able[0]
    if "sql" in able and recall(context, conversation, conversation.message):
        return "sql"
    return _ask_model(context, conversation, [*able, CHAT])


def _ask_model(context: Context, conversation: Conversation, names: list[str]) -> str:
    retrieved, uploads = _retrieve(context, conversation), _uploads(context)
    mentioned = mentioned_names(conversation.message, uploads, retrieved)
    if not mentioned and (earlier := question_followed(conversation, retrieved)):
        if earlier.agent == "codeact" and (in_file := mentioned_names(earlier.question, uploads, None)):
            # SQL cannot read the file, and a small model would answer from some table instead.
            mentioned, names = in_file, [name for name in names if name != "sql"]
        else:
            mentioned = mentioned_names(earlier.question, uploads, retrieved)
    if retrieved and not context.options.datasource:
        across = context.resources.retriever.tables_across_datasources(conversation.message)
        mentioned = {"two databases": [table.name for _, table in across]} if across else mentioned
    files = context.session.workspace.list_files()
    # Told of a file, a small model sends most questions to it, so a question about the database is shown none.
    only_about_database = list(mentioned) == [DATABASE] and not speaks_of_a_file(conversation.message, files)
    shown = {"files": [] if only_about_database else files, "uploads": uploads, "mentioned": mentioned}
    task = _render(context, "route", conversation, retrieved, only_about_database=only_about_database, **shown)
    messages = briefed(
        context.resources, context.model("router"), describe_database(context.resources, retrieved), task
    )
    if name := choose(context.model("router"), messages, names):
        return name
    # Plain chat would answer a question about data without looking at any. CodeAct reads both files and databases.
    for_sql = only_about_database or not (files or mentioned)
    for name in ("sql", "codeact") if for_sql else ("codeact", "sql"):
        if name in names:
            return name
    raise CalliopeError("no_route", "The model named no agent for this message. Try again, or name one in `agent`.")


def _conversation(state: MessagesState, context: Context) -> Conversation:
    return Conversation.of(state["messages"], context.options.instructions)


def _retrieve(context: Context, conversation: Conversation) -> Retrieved | None:
    return retrieve_if_reachable(context, conversation) if context.resources.settings.sql_agent_enabled else None


def _render(
    context: Context, template: str, conversation: Conversation, retrieved: Retrieved | None, **more: object
) -> str:
    resources = context.resources
    return resources.prompts.render(
        f"router/{template}",
        conversation=conversation,
        turns=[turn for turn in conversation.earlier if not turn.own_cell][-RECENT_TURNS:],
        retrieved=retrieved,
        datasources=list(resources.datasources) if resources.settings.sql_agent_enabled else [],
        **more,
    )


def _uploads(context: Context) -> list[Frame]:
    return [frame for frame in context.session.frames() if frame.path]
