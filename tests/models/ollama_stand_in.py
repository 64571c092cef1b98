"""An Ollama server on loopback that gives queued replies in Ollama's wire format."""

import re
from typing import Any

from tests.models.stand_in import Exchange, Failure, Reply, StandIn


class OllamaStandIn(StandIn):
    """`with OllamaStandIn() as ollama: ollama.script("sql")`, and set OLLAMA_BASE_URL to `ollama.url`.

    Script the whole reply. Like a real model, the stand-in leaves out a prefill that it continues, and ends at a stop
    sequence.
    """

    def __init__(self, port: int = 0) -> None:
        super().__init__(port)
        self.models: dict[str, list[str]] = {"tiny:latest": ["completion"]}  # Name to capabilities.
        self.cloud_models: set[str] = set()
        self.context_length = 131_072
        self.parameters: int | None = 2_500_000_000
        self.continues_replies = True
        self.details: dict[str, Any] = {}  # What else /api/show tells.

    def answer(self, exchange: Exchange) -> None:
        body = exchange.body
        if exchange.path == "/api/tags":
            return exchange.send({"models": [self._listing(name) for name in self.models]})
        if not exchange.path.startswith("/api/"):
            return exchange.send("404 page not found", 404)
        name = body.get("model", "")
        capabilities = self.models.get(name) or self.models.get(f"{name}:latest")
        if capabilities is None:
            return exchange.send({"error": f"model '{name}' not found"}, 404)
        if exchange.path == "/api/show":
            facts = {"general.architecture": "llama", "llama.context_length": self.context_length}
            facts |= {"general.parameter_count": self.parameters} if self.parameters else {}
            return exchange.send({"capabilities": capabilities, "model_info": facts} | self.details)
        if exchange.path == "/api/embed":
            return exchange.send({"model": name, "embeddings": [[float(len(text)), 1.0] for text in body["input"]]})
        if body.get("_debug_render_only"):
            ending = "" if self.continues_replies else "<|end|><|assistant|>"
            return exchange.send({"_debug_info": {"rendered_template": body["messages"][-1]["content"] + ending}})
        limits = body["options"].get("num_predict", 10**6), body["options"].get("stop", [])
        return self._chat(exchange, self.next_reply(exchange, *limits))

    def _listing(self, name: str) -> dict[str, str]:
        return {"name": name, "model": name} | (
            {"remote_host": "https://cloud.invalid"} if name in self.cloud_models else {}
        )

    def _chat(self, exchange: Exchange, reply: Reply | Failure) -> None:
        if isinstance(reply, Failure):
            return exchange.send({"error": reply.message}, reply.status)
        body, text = exchange.body, reply.text
        if (last := body["messages"][-1])["role"] == "assistant" and self.continues_replies:
            text = text.removeprefix(last["content"])
        if text and isinstance(schema := body.get("format"), dict) and schema.get("type") == "string":
            text = f'"{text}"\n\n\t\t'  # Real models pad their JSON.
        for stop in body["options"].get("stop", []):
            text = text.partition(stop)[0]

        def line(content: str, **more: Any) -> dict[str, Any]:
            return {"model": body["model"], "message": {"role": "assistant", "content": content}, "done": False} | more

        if body.get("stream") is False:
            return exchange.send(line(text, done=True, done_reason=reply.finish))
        words = re.findall(r"\S+\s*|\s+", text)
        lines = [line("", message={"role": "assistant", "content": "", "thinking": word}) for word in reply.thought]
        lines += [line(word) for word in words]
        if body.get("tools") and "tools" not in self.models.get(
            body["model"], self.models.get(f"{body['model']}:latest")
        ):
            return exchange.send({"error": f"{body['model']} does not support tools"}, 400)
        for name, arguments in reply.calls:
            lines.append(line(""))
            lines[-1]["message"]["tool_calls"] = [{"function": {"name": name, "arguments": arguments}}]
        if reply.finish:
            lines.append(line("", done=True, done_reason=reply.finish, prompt_eval_count=11, eval_count=len(words)))
        return exchange.stream(lines, "application/x-ndjson", "{}\n", reply)
