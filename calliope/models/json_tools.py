"""Tool calling for a model that has none: it writes {"tool_calls": [...]} or {"answer": ...} under a schema."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import SystemMessage, ToolCallChunk, ToolMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.utils.json import parse_json_markdown
from langchain_core.utils.json_schema import dereference_refs

from calliope.models.messages import as_json, blocks_of, text_block, with_blocks
from calliope.models.prompts import Prompts
from calliope.models.served import Call, Schema
from calliope.models.tool_calls import calls_of
from calliope.models.tool_text import as_text

# A small model that may go on listing calls sometimes never stops.
MOST_CALLS = 8
WRAPPING_TOKENS = 16


def ask(call: Call, prompts: Prompts) -> Call:
    """The same request, with the tools in the prompt and in the reply's schema."""
    required = call.tool_choice != "auto"
    functions = [tool["function"] for tool in call.tools]
    if call.tool_choice not in ("auto", "required"):
        functions = [function for function in functions if function["name"] == call.tool_choice]
    guide = prompts.render(
        "models/tools",
        tools=[
            {
                "name": each["name"],
                "description": each.get("description", ""),
                "arguments": as_json(each.get("parameters", {})),
            }
            for each in functions
        ],
        required=required,
        schema=None if call.json_schema is None else as_json(call.json_schema),
    )
    messages = as_text(call.messages, prompts, "call" if required else "either")
    system = messages.pop(0) if messages and isinstance(messages[0], SystemMessage) else SystemMessage("")
    calls = _calls_schema(functions)
    return Call(
        [with_blocks(system, [*blocks_of(system), text_block(guide)]), *messages],
        call.window,
        max_tokens=call.max_tokens and call.max_tokens + WRAPPING_TOKENS,
        temperature=call.temperature,
        json_schema=calls if required else {"anyOf": [calls, _answer_schema(call)]},
    )


def ask_for_answer(call: Call, prompts: Prompts) -> Call:
    """The prompt is unchanged, so the engine still has it cached."""
    return replace(ask(call, prompts), json_schema=_answer_schema(call))


def read(text: str, call: Call) -> tuple[str, list[ToolCallChunk]]:
    """The answer or the calls. Where the engine enforces no schema, anything else is taken for the answer."""
    written = _parse(text)
    if not isinstance(written, dict):
        return text, []
    if listed := written.get("tool_calls"):
        pairs = [
            (str(each.get("name", "")), _as_text(each.get("arguments", {})))
            for each in (listed if isinstance(listed, list) else [listed])
            if isinstance(each, dict)
        ]
        if not _is_whole(text):
            return "", [tool_call_chunk(name=name, args=as_json(arguments)) for name, arguments in pairs]  # Invalid.
        return "", [tool_call_chunk(name=name, args=arguments) for name, arguments in dict.fromkeys(pairs)]
    if "answer" in written:
        return (_as_text if call.json_schema is None else as_json)(written["answer"]), []
    return text, []


def only_repeats(calls: Sequence[ToolCallChunk], call: Call) -> bool:
    """Whether the model asks for nothing but the results that it has just been given."""
    results = takewhile(lambda message: isinstance(message, ToolMessage), reversed(call.messages))
    answered = {each.tool_call_id for each in results if isinstance(each, ToolMessage) and each.status != "error"}
    made = [(old["name"], old["args"]) for each in call.messages for old in calls_of(each) if old["id"] in answered]
    repeated = all((new["name"], _parse(new["args"] or "")) in made for new in calls)
    return bool(calls) and repeated and call.tool_choice == "auto"


def _calls_schema(functions: Sequence[dict[str, Any]]) -> Schema:
    options = []
    for function in functions:
        arguments = {"type": "object"} | _embeddable(function.get("parameters") or {"properties": {}})
        if "properties" in arguments:
            arguments.setdefault("additionalProperties", False)
        options.append(_object(name={"type": "string", "enum": [function["name"]]}, arguments=arguments))
    return _object(tool_calls={"type": "array", "items": {"anyOf": options}, "minItems": 1, "maxItems": MOST_CALLS})


def _answer_schema(call: Call) -> Schema:
    return _object(answer={"type": "string"} if call.json_schema is None else _embeddable(call.json_schema))


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _embeddable(schema: Schema) -> Schema:
    """References count from the root, which is another once the schema is part of ours."""
    try:
        inlined = dereference_refs(schema)
    except (KeyError, ValueError):
        return {}
    return {key: value for key, value in inlined.items() if key not in ("$defs", "definitions", "$schema", "$id")}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def _parse(text: str) -> Any:
    """Takes a fence around it, and completes what was cut off."""
    with suppress(ValueError):
        return parse_json_markdown(text)
    return None


def _is_whole(text: str) -> bool:
    with suppress(ValueError):
        return bool(json.JSONDecoder(strict=False).raw_decode(text, text.index("{")))
    return False
