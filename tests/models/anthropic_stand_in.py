"""Anthropic's Messages API on loopback, giving queued replies in its published wire format."""

import json
import re
import uuid
from typing import Any

from tests.models.stand_in import Exchange, Failure, Reply, StandIn

SIGNATURE = "c2lnbmVk"
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


class AnthropicStandIn(StandIn):
    key = "the-stand-in-key"

    def answer(self, exchange: Exchange) -> None:
        model = exchange.body.get("model") or exchange.path.removeprefix("/v1/models/")
        if exchange.headers["Authorization"] != f"Bearer {self.key}":
            _fail(exchange, Failure(401, "invalid API key"))
        elif not model.startswith("claude-"):
            _fail(exchange, Failure(404, f"model: {model}"))
        elif not exchange.body:
            exchange.send({"type": "model", "id": model})
        elif isinstance(reply := self.next_reply(exchange, exchange.body["max_tokens"]), Failure):
            _fail(exchange, reply)
        else:
            exchange.stream(_events(reply, model), "text/event-stream", "event: {part[type]}\ndata: {0}\n\n", reply)


def _fail(exchange: Exchange, failure: Failure) -> None:
    """With the status 200, the error comes inside the stream, and its message is its type."""
    if failure.status == 200:
        event = {"type": "error", "error": {"type": failure.message, "message": "Sorry"}}
        return exchange.stream([event], "text/event-stream", "event: error\ndata: {}\n\n", Reply(""))
    error = {"type": "api_error", "message": failure.message}
    return exchange.send({"type": "error", "error": error}, failure.status, failure.headers)


def _events(reply: Reply, model: str) -> list[dict[str, Any]]:
    blocks: list[tuple[dict[str, Any], list[dict[str, Any]]]] = []
    if reply.calls:
        thoughts = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": SIGNATURE}]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, thoughts))
    if words := re.findall(r"\S+\s*", reply.text):
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in words]))
    for name, arguments in reply.calls:
        pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in json.dumps(arguments)]
        blocks.append(({"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}, pieces))
    usage = {"input_tokens": 6, "cache_read_input_tokens": 5, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    events: list[dict[str, Any]] = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    if reply.finish:
        reason = "tool_use" if reply.calls and reply.finish == "stop" else STOP_REASONS.get(reply.finish, reply.finish)
        delta = {"stop_reason": reason, "stop_sequence": None}
        events.append({"type": "message_delta", "delta": delta, "usage": usage | {"output_tokens": 7}})
        events.append({"type": "message_stop"})
    return events
