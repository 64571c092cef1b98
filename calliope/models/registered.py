"""A provider that the deployer registered: any LangChain chat model."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.failures import explain
from calliope.models.messages import blocks_of
from calliope.models.quirks import Request
from calliope.models.reply import SIGNED_THINKING
from calliope.models.served import Call, ServedModel, Status

Factory = Callable[[str], BaseChatModel]


class RegisteredModel(ServedModel):
    is_local = False
    loads_slowly = True
    reports_finish = False  # until it has done so once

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

    async def connect(self) -> None:
        if self._model is None:
            await asyncio.to_thread(self._build)

    async def stream(self, call: Call) -> AsyncIterator[AIMessageChunk]:
        model = self._build()
        request = self._request(model, call)
        async for chunk in self._with_tools(model, call).astream(request.messages, **request.options):
            # A model that cannot stream gives one whole message instead.
            yield chunk if isinstance(chunk, AIMessageChunk) else AIMessageChunk(**chunk.model_dump(exclude={"type"}))

    def _with_tools(self, model: BaseChatModel, call: Call) -> Runnable[LanguageModelInput, AIMessage]:
        if not call.tools:
            return model
        if call.tool_choice == "auto":
            return model.bind_tools(call.tools)
        # "any" is the word that every LangChain model knows.
        return model.bind_tools(call.tools, tool_choice="any" if call.tool_choice == "required" else call.tool_choice)

    def _request(self, model: BaseChatModel, call: Call) -> Request:
        def with_thinking(message: BaseMessage) -> BaseMessage:
            thinking = message.additional_kwargs.get(SIGNED_THINKING)
            return message.model_copy(update={"content": [*thinking, *blocks_of(message)]}) if thinking else message

        messages = [with_thinking(message) if "anthropic" in model._llm_type else message for message in call.messages]
        # LangChain has no standard names for these, and some models reject an option that they do not know.
        wanted = {"max_tokens": call.max_tokens and self.reply_limit(call), "temperature": call.temperature}
        known = {key: value for key, value in wanted.items() if value is not None and key in type(model).model_fields}
        return Request(model, self.name, messages, call.json_schema, {"stop": call.stop_without_prefill, **known})

    def _learn(self, model: BaseChatModel) -> None:
        """What the profile does not rule out is tried."""
        profile = model.profile or {}
        self.context_limit, self.output_limit = profile.get("max_input_tokens"), profile.get("max_output_tokens")
        self.takes_images = profile.get("image_inputs") is not False
        binds_tools = type(model).bind_tools is not BaseChatModel.bind_tools
        self.calls_tools = binds_tools and profile.get("tool_calling") is not False
        self.forces_tools = profile.get("tool_choice") is not False
        # Bedrock's integration tells it in a field of its own.
        self.forces_tools &= "tool" in getattr(model, "supports_tool_choice_values", ["tool"])
        self.known_to_think = bool(profile.get("reasoning_output"))

    def _build(self) -> BaseChatModel:
        with self._building:
            if self._model is None:
                try:
                    model = self._factory(self.name)
                    self._learn(model)
                except Exception as error:
                    failure = explain(error, self.settings, self.provider, self.name)
                    self.status = Status("error", failure.message)
                    raise failure from None
                self._model, self.status = model, Status("ready")
            return self._model
