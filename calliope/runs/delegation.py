"""One agent asks another. Each answer is a checkpointed step, so a run that is resumed does not ask again."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

import pandas as pd
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime

from calliope.core.agents import ModelOptions
from calliope.core.errors import CalliopeError, NotFound, StartupError
from calliope.core.settings import Settings
from calliope.models.profiles import CAPABLE
from calliope.runs.context import Context
from calliope.runs.kinds import AgentLike, Errand, Graph, Request, requests_of
from calliope.runs.output import Schema, conform
from calliope.runs.results import as_json, as_text, fenced, handed_on
from calliope.sessions.conversation import Answer, turn_of

Workflow = Callable[[list[AnyMessage], Context], Any]

# A node or task whose name starts so is plumbing, and the run shows no step for it.
HIDDEN = "_"
MOST_AT_ONCE = 32
NODES_PER_CELL = 4
SPARE_NODES = 100
# Between a task's name and the digest of its input.
DIGEST_MARK = "~"


class Paused(BaseException):
    """Carries a pause through a user's function. As an Exception, it would be caught there and taken for a failure."""


def node_limit(settings: Settings) -> int:
    return SPARE_NODES + NODES_PER_CELL * (settings.code_max_cells or CAPABLE.cells)


def workflow(name: str, run: Workflow) -> Graph:
    """Makes a graph of a function. On a resume `run` starts again, and earlier answers come from the checkpoints."""

    def node(state: MessagesState, runtime: Runtime[Any]) -> dict[str, Any]:
        answer = run(state["messages"], runtime.context)
        if not isinstance(answer, AIMessage):
            text = as_text(runtime.context, answer)
            answer = AIMessage(fenced(text) if isinstance(answer, pd.DataFrame | pd.Series) else text)
        return {"messages": [answer]}

    return StateGraph(MessagesState).add_node(f"{HIDDEN}run", node).add_edge(START, f"{HIDDEN}run").compile(name=name)


def as_graph(agent: AgentLike) -> Graph:
    if isinstance(agent, Pregel):
        return agent
    if isinstance(agent, StateGraph):
        return agent.compile()
    if isinstance(agent, str):
        return workflow(agent, lambda messages, context: answer_of(context, agent, messages))
    if not callable(agent) or inspect.iscoroutinefunction(agent):
        raise StartupError(f"{agent!r:.80} is no agent. Pass a graph, a registered name, or a plain function of text")
    parameters = inspect.signature(agent).parameters.values()
    wanting = [
        each.name for each in parameters if each.name == "context" or re.search(r"\bContext\b", str(each.annotation))
    ]

    def run(messages: list[AnyMessage], context: Context) -> Any:
        try:
            return agent(str(messages[-1].text), **dict.fromkeys(wanting, replace(context, in_function=True)))
        except Paused as paused:
            raise paused.args[0] from None

    return workflow(getattr(agent, "__name__", "function").strip("_<>"), run)


def answer_of(context: Context, agent: AgentLike, request: Request) -> AIMessage:
    """Runs an agent within the current step, and gives its last message."""
    if isinstance(agent, str) and agent not in context.resources.agents:
        known = ", ".join(context.resources.agents)
        raise NotFound("agent_not_found", f"There is no agent named {agent[:80]!r}. The agents are: {known}.")
    graph = context.resources.agents[agent].graph if isinstance(agent, str) else as_graph(agent)
    limit = RunnableConfig(recursion_limit=node_limit(context.resources.settings))
    return final_answer(graph.invoke({"messages": _messages(request)}, limit, context=context))


def final_answer(state: Mapping[str, Any]) -> AIMessage:
    if not isinstance(last := state["messages"][-1], AIMessage):
        raise CalliopeError("no_answer", "The agent ended without an answer: its last message must be an AI message.")
    return last


def in_format(context: Context, request: str, answer: AIMessage, schema: Schema) -> AIMessage:
    """Rewrites an answer as JSON that fits `schema`, and makes that the run's `output`."""
    privacy = context.resources.datasources.privacy(turn_of(answer).datasource)
    privacy.require_values("putting the answer in a response_format")
    value = conform(context.model(), context.resources.prompts, request, handed_on(context, answer), schema)
    context.report.output(value)
    turn = replace(turn_of(answer), table_id=None, verbatim=True)
    return Answer(content=json.dumps(value, ensure_ascii=False), turn=turn)


def start_step(name: str, work: Callable[[], Any], shown_input: Any = None) -> Future[Any]:
    """Starts `work` as a step of the run. Its result is checkpointed, so it must be a message or plain JSON."""

    def run(input: Any) -> Any:
        return work()

    # LangGraph knows a task by its name and place. With the digest, other input is never given this one's answer.
    digest = hashlib.sha256(ascii(shown_input).encode()).hexdigest()[:16] if isinstance(shown_input, str) else ""
    as_task: Any = task(name=re.sub(rf"[|:{DIGEST_MARK}]", " ", name) + DIGEST_MARK + digest)
    started: Future[Any] = as_task(run)(input=shown_input)
    return started


def _start_asking(
    context: Context, agent: AgentLike, request: Request, schema: Schema | None = None, name: str | None = None
) -> Future[Any]:
    context.cancel.raise_if_cancelled()
    if context.depth >= (limit := context.resources.settings.agent_max_depth):
        raise CalliopeError("depth_limit", f"Agents may call one another only {limit} deep (AGENT_MAX_DEPTH).")
    inner = replace(
        context,
        depth=context.depth + 1,
        options=context.options.for_nested(schema),
        model_options=ModelOptions(),
        report=context.report.nested(),
        in_function=False,
        latest_result=dict(context.latest_result),
    )
    target = agent if isinstance(agent, str) else as_graph(agent)
    text = str(_messages(request)[-1].text)

    def work() -> Any:
        answer = answer_of(inner, target, request)
        if answer.tool_calls:
            message = (
                "execute_tools: false works only when the agent that was asked makes the calls, not one within it."
            )
            raise CalliopeError("nested_tool_calls", message)
        said = handed_on(inner, answer) if schema is None else json.loads(in_format(inner, text, answer, schema).text)
        return {"answer": said, "table_id": turn_of(answer).table_id or inner.latest_result.get("id")}

    return start_step(name or (target if isinstance(target, str) else target.get_name()), work, text)


def ask_all(context: Context, jobs: Iterable[Errand], concurrency: int, schema: Schema | None) -> list[Any]:
    """Asks several agents at once. All are tried whichever fail, so that a retry has only the failed ones to do."""
    started: list[Future[Any]] = []
    running: set[Future[Any]] = set()
    try:
        for agent, request, name in jobs:
            if len(running) >= min(max(concurrency, 1), MOST_AT_ONCE):
                running = wait(running, return_when=FIRST_COMPLETED).not_done
            started.append(_start_asking(context, agent, request, schema, name))
            running.add(started[-1])
    finally:
        wait(running)
    errors = [error for each in started if (error := each.exception())]
    pauses = [error for error in errors if isinstance(error, GraphInterrupt)]
    if failures := [error for error in errors if error not in pauses]:
        raise failures[0]
    if pauses:
        paused = GraphInterrupt([asked for pause in pauses for asked in pause.args[0]])
        raise Paused(paused) if context.in_function else paused
    results = [each.result() for each in started]
    earlier = context.latest_result.get("id")
    context.latest_result.update(
        ("id", each["table_id"]) for each in results if each["table_id"] not in (None, earlier)
    )
    return [each["answer"] for each in results]


def _messages(request: Any) -> list[AnyMessage]:
    if isinstance(request, list) and request and all(isinstance(each, BaseMessage) for each in request):
        return list(request)
    if isinstance(request, pd.DataFrame):
        return [HumanMessage("\n".join(requests_of(request)))]
    return [HumanMessage(request if isinstance(request, str) else as_json(request).decode())]
