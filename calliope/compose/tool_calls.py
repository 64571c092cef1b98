"""The middleware that runs a turn's tool calls: together, in order, or not at all."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest, hook_config
from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from calliope.core.errors import CalliopeError, ModelError, NotFound, StoreError
from calliope.core.text import shorten
from calliope.runs.calls import authorize, perform
from calliope.runs.context import Context
from calliope.runs.delegation import HIDDEN, MOST_AT_ONCE, start_step
from calliope.runs.kinds import Agent, Tool
from calliope.runs.results import as_text
from calliope.runs.toolmaking import of_function

log = logging.getLogger(__name__)

FindTools = Callable[[Context], Mapping[str, Tool]]
# A result may take about a quarter of the prompt, at two characters a token.
CHARACTERS_PER_BUDGET_TOKEN = 0.5


def find_tools(wanted: Sequence[str | Tool], context: Context) -> dict[str, Tool]:
    """An agent's tools, by name. They are looked up in each run, since stored agents and MCP servers come and go."""
    registered, agents = context.resources.tools(), context.resources.agents
    found = []
    for each in wanted:
        if isinstance(each, Tool):
            # One that is registered too keeps its approval and its other options.
            found.append(next((tool for tool in registered.values() if tool.source == each.source), each))
        elif each in registered or each in agents:
            found.append(registered.get(each) or _agent_as_tool(agents[each]))
        else:
            raise unknown_tool(each, [*registered, *agents])
    return {tool.name: tool for tool in found}


def unknown_tool(name: str, known: Sequence[str]) -> NotFound:
    return NotFound("tool_not_found", f"There is no tool named {name[:80]!r}. The tools are: {', '.join(known)}.")


def unanswered_calls(messages: Sequence[AnyMessage]) -> tuple[AIMessage | None, list[ToolCall]]:
    """The model's last turn and its calls that have no result yet, if only results have followed it."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message, [call for call in message.tool_calls if call["id"] not in answered]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return None, []


class _State(AgentState[Any]):
    held_calls: NotRequired[list[ToolCall]]


class ToolCalls(AgentMiddleware[_State, Context]):
    """Runs a turn's calls. LangChain would run all at once, so those that must wait are held back until later."""

    state_schema = _State

    def __init__(self, tools: FindTools) -> None:
        self._find_tools = tools

    @property
    def name(self) -> str:
        return f"{HIDDEN}calls"

    @hook_config(can_jump_to=["tools", "end"])
    def before_model(self, state: _State, runtime: Runtime[Context]) -> dict[str, Any] | None:
        """Goes on with calls that were held back, or that the caller has sent back."""
        turn, waiting = unanswered_calls(state["messages"])
        waiting += state.get("held_calls", [])
        return self._release(runtime.context, turn, waiting) if turn and waiting else None

    @hook_config(can_jump_to=["tools", "model", "end"])
    def after_model(self, state: _State, runtime: Runtime[Context]) -> dict[str, Any] | None:
        turn, waiting = unanswered_calls(state["messages"])
        if turn is None or not (waiting or turn.invalid_tool_calls):
            return None
        update: dict[str, Any] = self._release(runtime.context, turn, waiting) if waiting else {"jump_to": "model"}
        if update["jump_to"] != "end":
            unreadable = [
                ToolMessage("The arguments were not a JSON object.", tool_call_id=call["id"], status="error")
                for call in turn.invalid_tool_calls
            ]
            update["messages"] = [*update.get("messages", ()), *unreadable]
        return update

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> ToolMessage:
        context: Context = request.runtime.context  # type: ignore[assignment]
        result = self._answer(context, request.tool_call)
        if context.depth == 0:
            context.transcript.record_result(context.run_id, result.tool_call_id, result.text)
        return result

    def _answer(self, context: Context, call: ToolCall) -> ToolMessage:
        result = {"name": call["name"], "tool_call_id": call["id"]}
        try:
            return ToolMessage(self._result(context, call), **result)
        except (GraphBubbleUp, ModelError, StoreError):  # These are no fault of the call, and a retry can mend them.
            raise
        except CalliopeError as error:
            context.cancel.raise_if_cancelled()
            if error.code in ("interrupted", "nested_tool_calls"):
                raise
            code, message = error.code, error.message
        except Exception as error:
            log.exception("The tool %s failed", call["name"])
            code, message = "tool_failed", f"{call['name']} raised {type(error).__name__}."
        context.report.step_failed(code, message)
        return ToolMessage(f"Error: {message}", status="error", **result)

    def _result(self, context: Context, call: ToolCall) -> str:
        tools = self._find_tools(context)
        if (tool := tools.get(call["name"])) is None:
            raise unknown_tool(call["name"], list(tools))
        arguments = tool.check(call["args"])
        authorize(context, tool, arguments)
        # A step of its own is saved even if a call beside it fails the run.
        text = start_step(f"{HIDDEN}call", lambda: as_text(context, perform(context, tool, arguments))).result()
        return shorten(text, int(context.model().prompt_budget * CHARACTERS_PER_BUDGET_TOKEN))

    def _release(self, context: Context, turn: AIMessage, waiting: list[ToolCall]) -> dict[str, Any]:
        if not context.options.execute_tools:
            return {"jump_to": "end"}
        tools = self._find_tools(context)
        answered = [call for call in turn.tool_calls if call not in waiting]
        in_order = any(tools[call["name"]].sequential for call in (*answered, *waiting) if call["name"] in tools)
        count = 1 if in_order or not context.options.parallel_tool_calls else MOST_AT_ONCE
        released = turn.model_copy(update={"tool_calls": [*answered, *waiting[:count]]})
        return {"messages": [released], "held_calls": waiting[count:], "jump_to": "tools"}


@lru_cache(maxsize=256)
def _agent_as_tool(agent: Agent) -> Tool:
    def ask(request: str, context: Context) -> Any:
        return context.ask(agent.name, request)

    description = f"Asks an agent, in plain words that stand on their own: {agent.description}"
    return replace(of_function(ask), name=agent.name, description=description, is_agent=True)
