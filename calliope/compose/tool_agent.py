"""`agent`: a model with a prompt and tools, on LangChain's `create_agent`."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError

from calliope.compose.loop import Hook, Iterations, Loop
from calliope.compose.run_model import RunModel
from calliope.compose.tool_calls import ToolCalls, find_tools, unanswered_calls
from calliope.compose.turns import Turns, with_options
from calliope.core.agents import ITERATIONS, ModelOptions
from calliope.core.errors import Cancelled, StartupError
from calliope.runs.context import Context
from calliope.runs.delegation import final_answer, in_format, workflow
from calliope.runs.figures import warn_of_unverified
from calliope.runs.kinds import Graph
from calliope.runs.output import ResponseFormat, schema_of
from calliope.runs.toolmaking import tools_of

log = logging.getLogger(__name__)


def agent(
    system_prompt: str = "",
    *,
    tools: Sequence[Any] = (),
    name: str = "agent",
    model: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    tool_options: Mapping[str, Any] | None = None,
    response_format: ResponseFormat | None = None,
    max_iterations: int = ITERATIONS,
    before_run: Hook = None,
    before_iteration: Hook = None,
    after_iteration: Hook = None,
    finalizer: Hook = None,
) -> Graph:
    """Makes an agent that calls tools until it can answer. `tools` are registered names, or what `add_tool` takes."""
    if isinstance(tools, str) or max_iterations < 1:
        raise StartupError("agent: tools must be a list, and max_iterations 1 or more")
    if any(map(inspect.iscoroutinefunction, (before_run, before_iteration, after_iteration, finalizer))):
        raise StartupError("agent: a hook must be a plain function, not an async one")
    options = _model_options({"model": model, "temperature": temperature, "max_tokens": max_tokens})
    own_schema = None if response_format is None else schema_of(response_format)
    find = partial(
        find_tools, [made for each in tools for made in ([each] if isinstance(each, str) else tools_of(each))]
    )
    middleware: list[Any] = [
        ToolCalls(find),
        Iterations(max_iterations, before_run, before_iteration, after_iteration),
        Turns(system_prompt, find, _model_options(tool_options) if tool_options else None),
    ]
    graph: Graph = create_agent(RunModel(), middleware=middleware, context_schema=Context)

    def answer(loop: Loop) -> AIMessage:
        context, given = loop.context, loop.messages
        # max_iterations is the limit, and LangGraph's own must not come first.
        steps = graph.stream({"messages": given}, {"recursion_limit": 10**6}, context=context, stream_mode="values")
        for state in steps:
            loop.messages, loop.iteration = state["messages"], state.get("iteration", 0)
        if waiting := unanswered_calls(loop.messages)[1]:
            return AIMessage("", tool_calls=waiting)
        reply = final_answer({"messages": loop.messages})
        results = [message.text for message in loop.messages if isinstance(message, ToolMessage)]
        if schema := context.options.response_format:
            request = next(message.text for message in reversed(given) if isinstance(message, HumanMessage))
            reply = in_format(context, "\n\n".join([request, *results]), reply, schema)
        # An agent that only talks has no data to hold its figures against.
        if results or context.depth:
            shown = [*given, *(message for message in loop.messages if not isinstance(message, AIMessage))]
            warn_of_unverified(context.report, reply.text, "\n".join([system_prompt, *(m.text for m in shown)]))
        return reply

    def run(messages: list[AnyMessage], context: Context) -> AIMessage:
        asked = context.options.model_copy(update={"response_format": context.options.response_format or own_schema})
        loop = Loop(with_options(replace(context, options=asked), options), messages)
        try:
            reply = answer(loop)
        except GraphBubbleUp:
            if finalizer:
                context.if_abandoned.append(partial(_finalize_after, finalizer, loop, Cancelled()))
            raise
        except Exception as error:
            _finalize_after(finalizer, loop, error)
            raise
        if finalizer:
            finalizer(loop)
        return reply

    return workflow(name, run)


def _finalize_after(finalizer: Hook, loop: Loop, error: Exception) -> None:
    """Calls the finalizer after an error, which its own failure must not hide."""
    try:
        if finalizer:
            finalizer(replace(loop, error=error))
    except Exception:
        log.exception("A finalizer failed")


def _model_options(given: Mapping[str, Any]) -> ModelOptions:
    try:
        return ModelOptions.model_validate(given, extra="forbid")
    except ValidationError as error:
        raise StartupError(f"agent: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
