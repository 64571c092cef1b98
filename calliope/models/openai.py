"""OpenAI, and any server that speaks its chat completions API."""

from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from pydantic import SecretStr

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.backend import Call
from calliope.models.extras import ONE_PATIENT_ATTEMPT, ExtraBackend
from calliope.models.failures import not_found
from calliope.models.images import is_image
from calliope.models.messages import Block, blocks_of, with_blocks

DEFAULT_MODEL = "gpt-5.4-mini"
DEFAULT_BASE_URL = "https://api.openai.com/v1"


class OpenAIBackend(ExtraBackend):
    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, "openai", name)
        self._base_url = settings.openai_base_url or DEFAULT_BASE_URL

    def _key(self) -> SecretStr:
        if self.settings.openai_api_key is None and self._base_url == DEFAULT_BASE_URL:
            message = "OpenAI needs a key. Set OPENAI_API_KEY, or name a server of your own in OPENAI_BASE_URL."
            raise ModelError("model_key_missing", message, status=503)
        # The client insists on one.
        return self.settings.openai_api_key or SecretStr("none")

    def _client(self) -> BaseChatModel:
        key = self._key()
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(
            model=self.name,
            base_url=self._base_url,
            api_key=key,
            use_responses_api=False,
            stream_usage=True,
            **ONE_PATIENT_ATTEMPT,
        )

    def _look_up(self) -> None:
        headers = {"Authorization": f"Bearer {self._key().get_secret_value()}"}
        response = httpx.get(f"{self._base_url}/models", headers=headers, timeout=10).raise_for_status()
        try:
            names = {model["id"] for model in response.json()["data"] or []}
        except (ValueError, TypeError, KeyError):
            message = "What answers at OPENAI_BASE_URL lists no models. Correct it."
            raise ModelError("model_unreachable", message, status=503) from None
        if not names & {self.name, f"{self.name}:latest"}:
            raise not_found(self.provider, self.name)

    def _learn(self, model: BaseChatModel) -> None:
        super()._learn(model)
        self.known_to_think &= self._is_openais(model)

    def _is_openais(self, model: BaseChatModel) -> bool:
        return bool(model.profile) or self._base_url == DEFAULT_BASE_URL

    def _messages(self, model: BaseChatModel, call: Call) -> list[BaseMessage]:
        """A tool's result can only be text here, so its images follow the turn's last result."""
        messages: list[BaseMessage] = []
        images: list[Block] = []
        for message, following in zip(call.messages, [*call.messages[1:], None], strict=True):
            if isinstance(message, ToolMessage):
                images += filter(is_image, blocks_of(message))
                message = with_blocks(message, [block for block in blocks_of(message) if not is_image(block)])
            messages.append(message)
            if images and not isinstance(following, ToolMessage):
                messages.append(with_blocks(HumanMessage(""), images))
                images = []
        return messages

    def _options(self, model: BaseChatModel, call: Call) -> dict[str, Any]:
        body: dict[str, Any] = {}
        options: dict[str, Any] = {"extra_body": body}
        if self._is_openais(model):
            options["max_completion_tokens"] = self.reply_limit(call)
        else:
            body["max_tokens"] = self.reply_limit(call)  # The older name, which every server knows.
        if self.known_to_think:
            options["stop"] = None  # Reasoning models refuse it, and a temperature.
        else:
            options["temperature"] = self.temperature_for(call)
        if call.json_schema and call.json_schema.get("type") == "object":  # OpenAI takes no other at the root.
            # As an option of its own it would make the client parse the reply, and raise on one that was cut off.
            schema = {"name": "reply", "schema": {"properties": {}} | call.json_schema}
            body["response_format"] = (
                {"type": "json_schema", "json_schema": schema}
                if call.json_schema != {"type": "object"}
                else {"type": "json_object"}
            )
        return options
