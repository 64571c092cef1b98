"""Bedrock's ConverseStream on loopback, giving queued replies in AWS's binary event stream."""

import json
import re
import struct
import uuid
import zlib
from typing import Any

from tests.models.anthropic_stand_in import STOP_REASONS
from tests.models.stand_in import Exchange, Failure, Reply, StandIn

ERRORS = {403: "AccessDeniedException", 429: "ThrottlingException", 503: "ServiceUnavailableException"}


class BedrockStandIn(StandIn):
    def answer(self, exchange: Exchange) -> None:
        reply = self.next_reply(exchange, exchange.body["inferenceConfig"]["maxTokens"])
        if isinstance(reply, Failure):
            kind = {"x-amzn-ErrorType": ERRORS.get(reply.status, "ValidationException")}
            return exchange.send({"message": reply.message}, reply.status, reply.headers | kind)
        exchange.begin(200, "application/vnd.amazon.eventstream")
        return exchange.wfile.writelines(_frame(*event) for event in _events(reply))


def _events(reply: Reply) -> list[tuple[str, dict[str, Any]]]:
    events: list[tuple[str, dict[str, Any]]] = [("messageStart", {"role": "assistant"})]
    for word in re.findall(r"\S+\s*", reply.text):
        events.append(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}))
    for index, (name, arguments) in enumerate(reply.calls, start=1):
        place, call = {"contentBlockIndex": index}, {"toolUseId": uuid.uuid4().hex, "name": name}
        events.append(("contentBlockStart", place | {"start": {"toolUse": call}}))
        events.append(("contentBlockDelta", place | {"delta": {"toolUse": {"input": json.dumps(arguments)}}}))
    usage = {"inputTokens": 6, "cacheReadInputTokens": 5, "outputTokens": 7, "totalTokens": 18}
    reason = "tool_use" if reply.calls else STOP_REASONS[reply.finish or "stop"]
    return [*events, ("messageStop", {"stopReason": reason}), ("metadata", {"usage": usage})]


def _frame(kind: str, payload: dict[str, Any]) -> bytes:
    named = {b":message-type": b"event", b":event-type": kind.encode()}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in named.items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))
