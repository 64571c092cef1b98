"""A chat completions server on loopback. Its address is `url` and then /v1."""

import json
import re
from typing import Any

from tests.models.stand_in import Exchange, Failure, Reply, StandIn

MODELS = (
    "tiny",
    "gpt-5.4-mini",
    "gpt-6-sol",
    "gpt-5.4-pro",
    "o3",
    "ours",
    "Qwen/Qwen3-8B",
    "anthropic/claude-sonnet-5",
)
REASONING_MODELS = ("o3", "ours")


class OpenAIStandIn(StandIn):
    key: str | None = None  # None takes any, as a local server does.
    root = "/v1"

    def answer(self, exchange: Exchange) -> None:
        body, path = exchange.body, exchange.path.removeprefix(self.root)
        refused = [name for name in ("max_tokens", "stop", "temperature") if body.get(name) is not None]
        if self.key and exchange.headers["Authorization"] != f"Bearer {self.key}":
            _fail(exchange, Failure(401, f"Incorrect API key provided: {exchange.headers['Authorization']}"))
        elif path == exchange.path or path not in ("/models", "/chat/completions", "/responses"):
            exchange.send({"detail": "Not Found"}, 404)
        elif path == "/models":
            exchange.send({"object": "list", "data": [{"id": name} for name in MODELS]})
        elif body["model"] not in MODELS:
            _fail(exchange, Failure(404, "The model does not exist"))
        elif body["model"] in REASONING_MODELS and refused:
            self.requests.append(body)
            _fail(exchange, Failure(400, f"Unsupported parameter: '{refused[0]}' is not supported with this model."))
        elif body["model"].startswith("gpt-6") and body.get("tools") and path != "/responses":
            _fail(exchange, Failure(400, "Function tools are not supported here. Use /v1/responses."))
        elif isinstance(reply := self.next_reply(exchange, *_limits(body)), Failure):
            _fail(exchange, reply)
        else:
            events = _response_events(reply, body) if path == "/responses" else _events(reply, body)
            exchange.stream(events, "text/event-stream", "data: {}\n\n", reply)


def _limits(body: dict[str, Any]) -> tuple[int, list[str]]:
    return body.get("max_completion_tokens") or body.get("max_tokens", 10**6), body.get("stop") or []


def _fail(exchange: Exchange, failure: Failure) -> None:
    error = {"message": failure.message, "type": "invalid_request_error", "code": failure.status}
    exchange.send({"error": error}, failure.status, failure.headers)


def _events(reply: Reply, body: dict[str, Any]) -> list[dict[str, Any]]:
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": word} for word in reply.thought]
    deltas += [{"content": word} for word in re.findall(r"\S+\s*", reply.text)]
    for index, (name, arguments) in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
        pieces = [{"index": index, "function": {"arguments": piece}} for piece in json.dumps(arguments)]
        deltas += [{"tool_calls": [part]} for part in (opening, *pieces)]
    events: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    if reply.finish:
        finish = "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if reply.finish and not reply.stall and body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        events.append({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 5}}})
    common = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    return [common | each for each in events]


def _response_events(reply: Reply, body: dict[str, Any]) -> list[dict[str, Any]]:
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    output: list[dict[str, Any]] = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}]
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events: list[dict[str, Any]] = [{"type": "response.output_text.delta", "delta": reply.text, **place}]
    for index, (name, arguments) in enumerate(reply.calls, start=1):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "name": name}
        output.append(call | {"arguments": json.dumps(arguments)})
        events.append({"type": "response.output_item.added", "output_index": index, "item": call | {"arguments": ""}})
    status = "completed" if reply.finish == "stop" else "incomplete"
    response = {"id": "resp_1", "object": "response", "model": body["model"], "status": status, "output": output}
    details = {"incomplete_details": {"reason": "max_output_tokens"}} if status == "incomplete" else {}
    return [*events, {"type": f"response.{status}", "response": response | details}]
