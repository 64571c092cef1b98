import re
from collections.abc import Mapping
from typing import Any

from langgraph.graph import MessagesState
from langgraph.runtime import Runtime
from langgraph.types import Command

from calliope.agents.briefing import Briefing, brief, retrieve
from calliope.agents.conversation import Conversation, answer
from calliope.agents.figures import warn_of_unverified
from calliope.compose.context import Context
from calliope.compose.registry import Agent
from calliope.core.errors import Unavailable

CHAT = "chat"
RECENT_TURNS = 2
NAME_TOKENS = 24
ANSWER_TOKENS = 400


def route(state: MessagesState, runtime: Runtime[Context], *, agents: Mapping[str, Agent]) -> Command[str]:
    context = runtime.context
    name = context.options.agent
    if name is None:
        able = [agent for agent in agents.values() if agent.name != "sql" or context.backends.datasources]
        name = able[0].name if len(able) == 1 else _ask_model(context, _conversation(state, context), able)
    context.report.agent(name)
    return Command(goto=name)


def chat(state: MessagesState, runtime: Runtime[Context]) -> dict[str, Any]:
    context = runtime.context
    conversation = _conversation(state, context)
    briefing = _brief(context, conversation)
    prompt = _render(context, "router/chat", conversation, retrieved=briefing.retrieved)
    reply = context.model("router").invoke([("system", briefing.system), ("user", prompt)], max_tokens=ANSWER_TOKENS)
    warn_of_unverified(context.report, reply.text, f"{briefing.system}\n{prompt}")
    if briefing.retrieved:
        shown = [*briefing.retrieved.always, *briefing.retrieved.items]
        context.report.used_items(item.id for item in shown if item.kind != "sql")
    return answer(reply.text.strip())


def named_choice(reply: str, names: list[str]) -> str | None:
    """A bare name, or the first one in a short sentence or a JSON object."""
    by_lower_case = {name.lower(): name for name in names}
    return next((by_lower_case[word] for word in re.findall(r"[\w-]+", reply.lower()) if word in by_lower_case), None)


def _ask_model(context: Context, conversation: Conversation, agents: list[Agent]) -> str:
    names = [*(agent.name for agent in agents), CHAT]
    prompt = _render(context, "router/route", conversation, agents=agents)
    reply = context.model("router").invoke(
        [("system", _brief(context, conversation).system), ("user", prompt)],
        choices=names,
        max_tokens=NAME_TOKENS,
        allow_cut_off=True,
    )
    # A model that names no agent has started to answer in words.
    return named_choice(reply.text, names) or CHAT


def _conversation(state: MessagesState, context: Context) -> Conversation:
    return Conversation.of(state["messages"], context.options.instructions)


def _brief(context: Context, conversation: Conversation) -> Briefing:
    backends = context.backends
    if not (backends.settings.sql_agent_enabled and backends.datasources):
        return brief(backends, None)
    try:
        return brief(
            backends, retrieve(backends, conversation.message, context.options.datasource, conversation.datasource)
        )
    except Unavailable:
        # A question about a file does not need the database.
        return brief(backends, None)


def _render(context: Context, template: str, conversation: Conversation, **values: object) -> str:
    backends, workbench = context.backends, context.workbench
    return backends.prompts.render(
        template,
        conversation=conversation,
        turns=conversation.earlier[-RECENT_TURNS:],
        datasources=list(backends.datasources) if backends.settings.sql_agent_enabled else [],
        files=workbench.workspace.list_files(),
        uploads=[frame for frame in workbench.frames() if frame.path],
        **values,
    )
