"""Counts an agent's iterations, and calls its hooks. An iteration is one turn of the model, with its tool calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.runtime import Runtime

from calliope.runs.context import Context
from calliope.runs.delegation import HIDDEN


@dataclass
class Loop:
    """What a hook is given."""

    context: Context
    messages: list[AnyMessage]
    iteration: int = 0  # from 1, once the first has begun
    error: BaseException | None = None  # for the finalizer: why the run failed or was cancelled
    _added: list[AnyMessage] = field(default_factory=list)
    _stopped: bool = False
    _answer: str | None = None

    @property
    def answer(self) -> str | None:
        """The model's reply, if this iteration ended with one and not with tool calls."""
        last = self.messages[-1]
        is_reply = isinstance(last, AIMessage) and not (last.tool_calls or last.invalid_tool_calls)
        return str(last.text) if is_reply else None

    def add_message(self, text: str) -> None:
        """Adds a user's message for the model to read next. After a reply, this keeps the loop going."""
        self._added.append(HumanMessage(text))

    def stop(self, answer: str | None = None) -> None:
        """Ends the loop with `answer`. With none, the model's reply stands, or it is asked for one with no tools."""
        self._stopped, self._answer = True, answer


Hook = Callable[[Loop], object] | None


class LoopState(AgentState[Any]):
    iteration: NotRequired[int]
    closing: NotRequired[bool]  # the next turn must be the answer


class Iterations(AgentMiddleware[LoopState, Context]):
    state_schema = LoopState

    def __init__(self, most: int, before_run: Hook, before_iteration: Hook, after_iteration: Hook) -> None:
        self._most = most
        self._before_run = before_run or _nothing
        self._before = before_iteration or _nothing
        self._after = after_iteration or _nothing

    @property
    def name(self) -> str:
        return f"{HIDDEN}loop"

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: LoopState, runtime: Runtime[Context]) -> dict[str, Any]:
        loop = Loop(runtime.context, state["messages"], state.get("iteration", 0))
        if loop.iteration == 0:
            self._before_run(loop)
        elif isinstance(loop.messages[-1], ToolMessage):
            self._after(loop)
        if not loop._stopped and self._has_room(loop):
            loop.iteration += 1
            self._before(loop)
        if loop._answer is not None:
            return {"messages": [AIMessage(loop._answer)], "jump_to": "end"}
        return {"messages": loop._added, "iteration": loop.iteration, "closing": loop._stopped}

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: LoopState, runtime: Runtime[Context]) -> dict[str, Any] | None:
        loop = Loop(runtime.context, state["messages"], state["iteration"])
        if state["closing"] or loop.answer is None:
            return None
        self._after(loop)
        if loop._answer is not None:
            return {"messages": [AIMessage(loop._answer)]}
        if loop._added and not loop._stopped and self._has_room(loop):
            return {"messages": loop._added, "jump_to": "model"}
        return None

    def _has_room(self, loop: Loop) -> bool:
        """Whether another iteration may begin. At the limit, it stops the loop with a warning."""
        if loop.iteration >= self._most:
            loop.stop()
            message = f"An agent was stopped at max_iterations ({self._most}), so its answer may be incomplete."
            loop.context.report.warning("iteration_limit", message)
        return not loop._stopped


def _nothing(loop: Loop) -> None:
    pass
