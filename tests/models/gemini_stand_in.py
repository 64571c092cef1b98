"""The Gemini Developer API (v1beta) on loopback, giving queued replies in its published wire format."""

import re
from typing import Any

from tests.models.stand_in import Exchange, Failure, Reply, StandIn

KEY = "the-stand-in-key"
SIGNATURE = "c2lnbmVk"
STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
# As a reply's `finish`: the prompt itself is refused, and there is no candidate.
PROMPT_BLOCKED = "prompt_blocked"


class GeminiStandIn(StandIn):
    root = "/v1beta/models/"

    def answer(self, exchange: Exchange) -> None:
        model, _, method = exchange.path.removeprefix(self.root).partition(":")
        if KEY not in (exchange.headers["x-goog-api-key"], exchange.headers.get("Authorization", "").split(" ")[-1]):
            _fail(exchange, Failure(400, "API key not valid. Please pass a valid API key."))
        elif not model.startswith("gemini-"):
            _fail(exchange, Failure(404, f"models/{model} is not found for API version v1beta"))
        elif not method:
            exchange.send({"name": f"models/{model}"})
        elif method == "batchEmbedContents":
            texts = [request["content"]["parts"][0]["text"] for request in exchange.body["requests"]]
            exchange.send({"embeddings": [{"values": [float(len(text)), 1.0]} for text in texts]})
        elif isinstance(reply := self.next_reply(exchange, _limit(exchange.body)), Failure):
            _fail(exchange, reply)
        else:
            assert method == "streamGenerateContent?alt=sse"
            exchange.stream(_events(reply, model), "text/event-stream", "data: {}\r\n\r\n", reply)


def _limit(body: dict[str, Any]) -> int:
    return body.get("generationConfig", {}).get("maxOutputTokens", 10**6)


def _fail(exchange: Exchange, failure: Failure) -> None:
    error = {"code": failure.status, "message": failure.message, "status": STATUS_NAMES[failure.status]}
    if delay := failure.headers.get("Retry-After"):
        error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{delay}s"}]
    exchange.send({"error": error}, failure.status)


def _events(reply: Reply, model: str) -> list[dict[str, Any]]:
    if reply.finish == PROMPT_BLOCKED:
        return [{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "modelVersion": model}]
    events: list[dict[str, Any]] = [
        {
            "candidates": [{"content": {"role": "model", "parts": [{"text": word}]}, "index": 0}],
            # The counts are running totals.
            "usageMetadata": {
                "promptTokenCount": 11,
                "cachedContentTokenCount": 5,
                "candidatesTokenCount": count,
                "totalTokenCount": 11 + count,
            },
            "modelVersion": model,
        }
        for count, word in enumerate(re.findall(r"\S+\s*", reply.text) or [""], start=1)
    ]
    if reply.calls:
        calls = [
            {"functionCall": {"name": name, "args": arguments, "id": f"id{n}"}}
            for n, (name, arguments) in enumerate(reply.calls)
        ]
        events[-1]["candidates"][0]["content"]["parts"] += [calls[0] | {"thoughtSignature": SIGNATURE}, *calls[1:]]
    if reply.finish:
        events[-1]["candidates"][0]["finishReason"] = "MAX_TOKENS" if reply.finish == "length" else reply.finish.upper()
    return events
