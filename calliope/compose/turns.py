"""The middleware that makes each turn of the model: its prompt, its tools and its options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage

from calliope.compose.loop import LoopState
from calliope.compose.tool_calls import FindTools, unknown_tool
from calliope.core.agents import ModelOptions
from calliope.core.errors import CalliopeError, ModelError
from calliope.core.text import shorten
from calliope.runs.context import Context
from calliope.runs.delegation import HIDDEN

# Results together may take three quarters of the prompt, if they are all digits, of which each is a token.
RESULT_CHARACTERS_PER_BUDGET_TOKEN = 0.75


def with_options(context: Context, own: ModelOptions) -> Context:
    return replace(context, model_options=own.over(context.model_options))


class Turns(AgentMiddleware[LoopState, Context]):
    def __init__(self, system_prompt: str, tools: FindTools, tool_options: ModelOptions | None) -> None:
        self._system_prompt = system_prompt
        self._find_tools = tools
        self._tool_options = tool_options

    @property
    def name(self) -> str:
        return f"{HIDDEN}turns"

    def wrap_model_call(self, request: ModelRequest[Context], handler: Any) -> AIMessage:
        context, state = request.runtime.context, dict(request.state)
        tools = [tool.for_model for tool in self._find_tools(context).values()]
        messages = self._prompt(context, request.messages)
        choice = "none" if state["closing"] else self._tool_choice(context, request.messages, state["iteration"])
        if tools and choice != "none":
            chooser = with_options(context, self._tool_options) if self._tool_options else context
            turn = chooser.model().bind_tools(tools, tool_choice=choice).invoke(messages, allow_cut_off=True)
            # A reply that was written with the options for tools is written again with its own.
            if turn.tool_calls or turn.invalid_tool_calls or not self._tool_options:
                return _whole(context, turn)
        model = context.model().bind_tools(tools, tool_choice="none") if tools else context.model()
        reply = model.invoke(messages, allow_cut_off=True, json_schema=context.options.response_format)
        if not reply.text and reply.tool_calls:
            raise CalliopeError("no_answer", "The model was asked for its answer, and only called tools again.")
        return _whole(context, AIMessage(reply.text, response_metadata=reply.response_metadata))

    def _prompt(self, context: Context, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """The turn's prompt, with results cut to fit. It has one system message, as some providers take no more."""
        standing = [message.text for message in messages if isinstance(message, SystemMessage)]
        system = "\n\n".join(filter(None, [self._system_prompt, *standing, context.options.instructions]))
        results = [len(message.text) for message in messages if isinstance(message, ToolMessage)]
        most = _fair_share(results, int(context.model().prompt_budget * RESULT_CHARACTERS_PER_BUDGET_TOKEN))
        dialogue = [
            each.model_copy(update={"content": shorten(each.text, most)}) if isinstance(each, ToolMessage) else each
            for each in messages
            if not isinstance(each, SystemMessage)
        ]
        return [SystemMessage(system), *dialogue] if system else list(dialogue)

    def _tool_choice(self, context: Context, messages: Sequence[AnyMessage], iteration: object) -> str | None:
        """The turn's `tool_choice`. A call is forced only on the first, or the agent could never answer."""
        choice, tools = context.options.tool_choice, self._find_tools(context)
        if choice in (None, "auto", "none"):
            return choice
        if not tools or (choice not in ("required", "any") and choice not in tools):
            raise unknown_tool(str(choice), list(tools) or ["none, for this agent"])
        return choice if iteration == 1 and not isinstance(messages[-1], ToolMessage) else None


def _fair_share(sizes: Sequence[int], room: int) -> int:
    """The length to cut the longest to, so that all fit."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return max(share, 2)
        room -= size
    return max(sizes, default=0)


def _whole(context: Context, turn: AIMessage) -> AIMessage:
    if turn.response_metadata.get("finish_reason") == "length":
        # The last call's arguments may have lost their end, and still parse.
        if turn.tool_calls or turn.invalid_tool_calls or not turn.text:
            raise ModelError("model_cut_off", "The model's turn was cut off before its end. Raise max_tokens.")
        context.report.warning("reply_cut_off", "A reply was cut off at its length limit. max_tokens sets it.")
    return turn
