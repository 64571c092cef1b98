"""What each of LangChain's integrations needs beyond `max_tokens`, `stop` and `temperature`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from calliope.models.images import is_image
from calliope.models.messages import Block, blocks_of, with_blocks
from calliope.models.served import Schema

CACHED = {"type": "ephemeral"}


@dataclass
class Request:
    model: BaseChatModel
    name: str
    messages: list[BaseMessage]
    json_schema: Schema | None
    options: dict[str, Any]
    # False for another server that speaks the maker's API.
    is_for_maker: bool = True


def _images_after_results(request: Request) -> None:
    """A tool's result can only be text in chat completions, so its images follow the turn's last result."""
    given, request.messages = request.messages, []
    images: list[Block] = []
    for message, following in zip(given, [*given[1:], None], strict=True):
        if isinstance(message, ToolMessage):
            images += filter(is_image, blocks_of(message))
            message = with_blocks(message, [block for block in blocks_of(message) if not is_image(block)])
        request.messages.append(message)
        if images and not isinstance(following, ToolMessage):
            request.messages.append(with_blocks(HumanMessage(""), images))
            images = []


def _openai_options(request: Request) -> None:
    # As an option of its own, a schema would make the client parse the reply, and raise on one that was cut off.
    body = request.options["extra_body"] = {}
    uses_responses = getattr(request.model, "use_responses_api", False)
    if request.is_for_maker:
        request.options["store"] = False  # The Responses API would keep the conversation.
    elif not uses_responses:
        body["max_tokens"] = request.options.pop("max_tokens")  # LangChain would send a name that few servers know.
    if not request.json_schema or request.json_schema.get("type") != "object":  # OpenAI takes no other at the root.
        return
    kind, schema = "json_schema", {"name": "reply", "schema": {"properties": {}} | request.json_schema}
    if request.json_schema == {"type": "object"}:
        kind, schema = "json_object", {}
    if uses_responses:
        body["text"] = {"format": {"type": kind} | (schema and schema | {"strict": False})}
    else:
        body["response_format"] = {"type": kind} | (schema and {kind: schema})


def _claude_limits(request: Request) -> None:
    """One place for system messages, no stop sequence that is only white space, and a temperature of 1 at most."""
    request.messages.sort(key=lambda message: not isinstance(message, SystemMessage))
    request.options["stop"] = [stop for stop in request.options["stop"] or () if stop.strip()] or None
    if "temperature" in request.options:
        request.options["temperature"] = min(request.options["temperature"], 1)


def _claude_schema(request: Request) -> None:
    """The API takes a subset of JSON Schema. Cutting a schema down to it could forbid the reply that is wanted."""
    from anthropic import transform_schema

    if (schema := request.json_schema) and (request.model.profile or {}).get("structured_output"):
        with suppress(ValueError, AssertionError, TypeError):
            if "$defs" not in schema and transform_schema(schema) == schema:
                request.options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}


def _claude_cache(request: Request) -> None:
    """Claude caches only up to a mark. The next step shares the whole prompt, and the next question its opening."""
    if "claude" not in request.name:
        return
    request.options["cache_control"] = CACHED
    for kind in (SystemMessage, AIMessage):
        for place, message in [each for each in enumerate(request.messages) if isinstance(each[1], kind)][:1]:
            if (blocks := blocks_of(message)) and blocks[-1]["type"] == "text":
                marked = [*blocks[:-1], blocks[-1] | {"cache_control": CACHED}]
                request.messages[place] = message.model_copy(update={"content": marked})


def _bedrock_cache(request: Request) -> None:
    """LangChain places the marks. A model that has no cache refuses them."""
    if (cache := (request.model.profile or {}).get("cache")) and cache.get("explicit"):
        request.options["cache_control"] = CACHED


def _gemini_options(request: Request) -> None:
    request.options["max_output_tokens"] = request.options.pop("max_tokens")
    if request.json_schema is not None:
        request.options |= {"response_mime_type": "application/json", "response_json_schema": request.json_schema}


QUIRKS: dict[str, tuple[Callable[[Request], None], ...]] = {
    "openai": (_images_after_results, _openai_options),
    "openrouter": (_images_after_results, _claude_cache),
    "anthropic": (_claude_limits, _claude_schema, _claude_cache),
    "bedrock_converse": (_claude_limits, _bedrock_cache),
    "google_genai": (_gemini_options,),
}
