"""Tool calls in one form, whichever provider made them."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolCallChunk
from langchain_core.messages.tool import tool_call, tool_call_chunk
from langchain_core.utils.json import parse_partial_json

from calliope.core.errors import InvalidInput
from calliope.models.served import Tool

# Where langchain-google-genai keeps each call's thought signature, by the call's id.
GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
# Shorter ids, such as "call_0", are counted afresh in every reply.
RANDOM_ID_LENGTH = 20


def settle_choice(choice: str | None, tools: Sequence[Tool]) -> str:
    """Gives "auto", "none", "required" or a tool's name."""
    choice = "required" if choice == "any" else choice or "auto"
    names = [tool["function"]["name"] for tool in tools]
    if choice in ("auto", "none"):
        return choice if tools else "none"
    if choice in names or (choice == "required" and tools):
        return choice
    offered = f"The tools are {', '.join(names)}." if tools else "There are no tools."
    raise InvalidInput("invalid_tool_choice", f"tool_choice cannot be {choice!r}. {offered}")


def calls_of(message: BaseMessage) -> list[ToolCall]:
    """An invalid call counts as one with no arguments: providers refuse it as it was, and its result without it."""
    if not isinstance(message, AIMessage):
        return []
    invalid = [tool_call(name=call["name"] or "unknown", args={}, id=call["id"]) for call in message.invalid_tool_calls]
    return [*message.tool_calls, *invalid]


def with_valid_calls(message: BaseMessage) -> BaseMessage:
    if isinstance(message, AIMessage) and message.invalid_tool_calls:
        return message.model_copy(update={"tool_calls": calls_of(message), "invalid_tool_calls": []})
    return message


def finish(
    calls: Sequence[ToolCallChunk], kept: dict[str, Any], history: Sequence[BaseMessage]
) -> tuple[list[ToolCallChunk], dict[str, Any]]:
    """Gives each call an id of its own, and moves what the provider kept under the old id."""
    taken = {call["id"] for message in history for call in calls_of(message)}
    finished, signatures = [], {}
    for index, call in enumerate(calls):
        given = call["id"] or ""
        unique = given if len(given) >= RANDOM_ID_LENGTH and given not in taken else f"call_{uuid.uuid4().hex[:24]}"
        taken.add(unique)
        if signature := kept.get(GEMINI_SIGNATURES, {}).get(given):
            signatures[unique] = signature
        finished.append(tool_call_chunk(name=call["name"], args=_strictly(call["args"]), id=unique, index=index))
    return finished, kept | ({GEMINI_SIGNATURES: signatures} if signatures else {})


def _strictly(arguments: str | None) -> str:
    """LangChain would complete broken JSON, and a tool would run on half its arguments. Quoted, they stay invalid."""
    arguments = (arguments or "").strip() or "{}"
    try:
        json.loads(arguments, strict=False)
    except ValueError:
        with suppress(ValueError):
            if isinstance(parse_partial_json(arguments), dict):
                return json.dumps(arguments)
    return arguments
