"""Earlier tool calls and their results as plain turns, for a call in which the provider is given no tools."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from calliope.models.messages import as_json, blocks_of, text_block, with_blocks
from calliope.models.prompts import Prompts
from calliope.models.tool_calls import calls_of

Expected = Literal["text", "call", "either"]


def as_text(messages: Sequence[BaseMessage], prompts: Prompts, expects: Expected) -> list[BaseMessage]:
    calls = {call["id"]: call for message in messages for call in calls_of(message)}
    turns: list[BaseMessage] = []
    for are_results, group in groupby(messages, key=lambda message: isinstance(message, ToolMessage)):
        if not are_results:
            turns += [turn for message in group if (turn := _without_calls(message, expects))]
            continue
        results = [message for message in group if isinstance(message, ToolMessage)]
        text = prompts.render(
            "models/tool_results",
            results=[_describe(result, calls.get(result.tool_call_id)) for result in results],
            latest=results[-1] is messages[-1],
            expects=expects,
        )
        images = [block for result in results for block in blocks_of(result) if block.get("type") != "text"]
        # Some chat templates insist that turns alternate.
        before = blocks_of(turns.pop()) if turns and isinstance(turns[-1], HumanMessage) else []
        turns.append(with_blocks(HumanMessage(""), [*before, text_block(text), *images]))
    return turns


def _without_calls(message: BaseMessage, expects: Expected) -> BaseMessage | None:
    if not (calls := calls_of(message)):
        return message
    if expects == "text":
        # A model that saw itself write calls would write another, so only the results name them.
        return AIMessage(str(message.text)) if message.text.strip() else None
    return AIMessage(as_json({"tool_calls": [{"name": call["name"], "arguments": call["args"]} for call in calls]}))


def _describe(result: ToolMessage, call: ToolCall | None) -> dict[str, object]:
    return {
        "name": call["name"] if call else result.name or "unknown",
        "arguments": as_json(call["args"] if call else {}),
        "failed": result.status == "error",
        "text": result.text,
    }
