"""A chat completions server on loopback. Its address is `url` and then /v1."""

import json
import re
from typing import Any

from tests.models.stand_in import Exchange, Failure, Reply, StandIn

MODELS = ("tiny", "gpt-5.4-mini")


class OpenAIStandIn(StandIn):
    key: str | None = None  # None takes any, as a local server does.

    def answer(self, exchange: Exchange) -> None:
        if self.key and exchange.headers["Authorization"] != f"Bearer {self.key}":
            _fail(exchange, Failure(401, f"Incorrect API key provided: {exchange.headers['Authorization']}"))
        elif exchange.path == "/v1/models":
            exchange.send({"object": "list", "data": [{"id": name} for name in MODELS]})
        elif exchange.path != "/v1/chat/completions" or exchange.body["model"] not in MODELS:
            _fail(exchange, Failure(404, "The model does not exist"))
        elif isinstance(reply := self.next_reply(exchange, *_limits(exchange.body)), Failure):
            _fail(exchange, reply)
        else:
            exchange.stream(_events(reply, exchange.body), "text/event-stream", "data: {}\n\n", reply)


def _limits(body: dict[str, Any]) -> tuple[int, list[str]]:
    return body.get("max_completion_tokens") or body.get("max_tokens", 10**6), body.get("stop") or []


def _fail(exchange: Exchange, failure: Failure) -> None:
    exchange.send({"error": {"message": failure.message, "type": "invalid_request_error"}}, failure.status)


def _events(reply: Reply, body: dict[str, Any]) -> list[dict[str, Any]]:
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": word} for word in reply.thought]
    deltas += [{"content": word} for word in re.findall(r"\S+\s*", reply.text)]
    for index, (name, arguments) in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
        pieces = [{"index": index, "function": {"arguments": piece}} for piece in json.dumps(arguments)]
        deltas += [{"tool_calls": [part]} for part in (opening, *pieces)]
    events: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    if reply.finish:
        finish = "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if reply.finish and not reply.stall and body.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}})
    return [{"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": body["model"]} | each for each in events]
