"""Keeps the embedded model's process loaded, and gives it one call at a time."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from calliope.core import background
from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.embedded.process import EngineProcess
from calliope.models.embedded.weights import Weights
from calliope.models.failures import explain
from calliope.models.served import Call, ServedModel, Status
from calliope.models.tokens import counted

log = logging.getLogger(__name__)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
_ROLES = {"system": "system", "ai": "assistant", "AIMessageChunk": "assistant"}
# One line of JSON, so that a model cannot spend its reply on white space. Keywords that the engine lacks are skipped.
_GRAMMAR = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


class EmbeddedModel(ServedModel):
    loads_slowly = True

    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, "embedded", name)
        self._weights = Weights(settings, name)
        self._turn = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None
        self._loaded: asyncio.Future[EngineProcess | ModelError]
        self._closed = False

    def start(self) -> None:
        background.submit(self._engine())

    def close(self) -> None:
        async def stop() -> None:
            self._closed = True
            if self._keeper:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

        background.submit(stop()).result()

    def diagnose(self) -> tuple[bool, str]:
        try:
            return True, f"{self.label} {self._weights.describe()}"
        except ModelError as error:
            return False, error.message

    def prefetch(self) -> None:
        try:
            background.submit(self._weights.prepare(report=lambda message: None)).result()
        except OSError as error:
            raise explain(error, self.settings, self.provider, self.name) from None

    async def stream(self, call: Call) -> AsyncIterator[AIMessageChunk]:
        # Whole lines only: the engine trims the first token, which would glue it to a prefill's last word.
        opening = "" if call.choices else call.prefill[: call.prefill.rfind("\n") + 1]
        async with self._turn:
            engine = await self._engine()
            async for answer in engine.generate(self._request(call, opening)):
                chunk = AIMessageChunk(content=opening + answer.get("text", ""))
                chunk.response_metadata = {"finish_reason": answer.get("finish_reason")}
                if "usage" in answer:
                    chunk.usage_metadata = counted(*answer["usage"])
                yield chunk
                opening = ""
            if engine.cache_is_full:
                log.info("Restarting the embedded model to free its cached prompts.")
                await engine.kill()

    def _request(self, call: Call, opening: str) -> dict[str, Any]:
        """The engine continues a last assistant message. It refuses a lone surrogate, which JSON can carry."""
        request: dict[str, Any] = {
            "messages": [
                {"role": _ROLES.get(message.type, "user"), "content": message.text.encode(errors="replace").decode()}
                for message in ([*call.messages, AIMessage(opening)] if opening else call.messages)
            ],
            "stop": list(call.stop),
            "max_tokens": self.reply_limit(call),
            "temperature": self.temperature_for(call),
        }
        if call.choices:
            request |= {"grammar_type": "regex", "grammar": "|".join(map(re.escape, call.choices))}
        elif call.json_schema is not None:
            grammar = json.dumps(call.json_schema | {"x-guidance": _GRAMMAR})
            request |= {"grammar_type": "json_schema", "grammar": grammar}
        return request

    async def _engine(self) -> EngineProcess:
        """The running engine. One that crashed or failed to load is started again."""
        while not self._closed:
            if self._keeper is None or self._keeper.done():
                self._loaded = asyncio.get_running_loop().create_future()
                self._keeper = asyncio.create_task(self._keep_running())
            # Shielded, as the loading goes on when a call that waits for it is cancelled.
            engine = await asyncio.shield(self._loaded)
            if isinstance(engine, ModelError):
                raise engine
            if engine.alive:
                return engine
            await asyncio.sleep(background.POLL_SECONDS)  # The keeper is about to notice.
        raise ModelError("model_crashed", "The embedded model was stopped.", status=503)

    async def _keep_running(self) -> None:
        engine = None
        failure = ModelError("model_crashed", "The embedded model was stopped.", status=503)
        try:
            while True:
                engine = await self._load()
                self.status = Status("ready")
                self._loaded.set_result(engine)
                ended = await engine.failure()
                if not engine.killed:
                    raise ended
                # It was killed to cancel a call or to free memory, so have it ready again for the next.
                self._loaded = asyncio.get_running_loop().create_future()
        except Exception as error:
            failure = explain(error, self.settings, self.provider, self.name)
            log.error(failure.message)
        finally:
            self.status = Status("error", failure.message)
            if not self._loaded.done():
                self._loaded.set_result(failure)
            if engine:
                await engine.kill()

    async def _load(self) -> EngineProcess:
        def report(message: str) -> None:
            self.status = Status("loading", message)

        report(f"Looking for {self.name}.")
        await self._weights.prepare(report)
        report(f"Loading {self.name}.")
        self._weights.require_memory_to_serve()
        self.context_limit = self._weights.context_limit
        return await EngineProcess.start({"serve": str(self._weights.folder)})
