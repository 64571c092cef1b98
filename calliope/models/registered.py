"""A provider that the deployer registered: any LangChain chat model."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.backend import Backend, Call, Status
from calliope.models.failures import explain
from calliope.models.tokens import HOSTED_PROMPT_TOKENS, THINKING_TOKENS

Factory = Callable[[str], BaseChatModel]


class RegisteredBackend(Backend):
    default_prompt_tokens = HOSTED_PROMPT_TOKENS
    reports_finish = False

    def __init__(self, settings: Settings, provider: str, name: str, factory: Factory) -> None:
        super().__init__(settings, provider, name)
        self._factory = factory
        self._model: BaseChatModel | None = None
        self._building = threading.Lock()

    def start(self) -> None:
        def build_early() -> None:
            with suppress(ModelError):  # It shows in `status`, and the next call tries again.
                self._build()

        threading.Thread(target=build_early, name=f"{self.provider}-start", daemon=True).start()

    def diagnose(self) -> tuple[bool, str]:
        return True, f"{self.label} is registered; it is not tried here, as its factory may load it."

    async def stream(self, call: Call) -> AsyncIterator[AIMessageChunk]:
        model = self._model or await asyncio.to_thread(self._build)
        options = self._options(model, call)
        async for chunk in model.astream(call.messages, stop=call.stop_without_prefill, **options):
            # A model that cannot stream gives one whole message instead.
            yield AIMessageChunk(
                content=str(chunk.text), usage_metadata=chunk.usage_metadata, response_metadata=chunk.response_metadata
            )

    def _options(self, model: BaseChatModel, call: Call) -> dict[str, Any]:
        # LangChain has no standard name for the limit, and some models reject an option that they do not know.
        if call.max_tokens is None or "max_tokens" not in type(model).model_fields:
            return {}
        thinks = (model.profile or {}).get("reasoning_output")
        return {"max_tokens": call.max_tokens + (THINKING_TOKENS if thinks else 0)}

    def _build(self) -> BaseChatModel:
        with self._building:
            if self._model is None:
                try:
                    model = self._factory(self.name)
                    self.context_limit = (model.profile or {}).get("max_input_tokens")
                except Exception as error:
                    failure = explain(error, self.settings, self.provider, self.name)
                    self.status = Status("error", failure.message)
                    raise failure from None
                self._model, self.status = model, Status("ready")
            return self._model
