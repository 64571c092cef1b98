"""Anthropic's hosted Claude models."""

from contextlib import suppress
from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from pydantic import SecretStr

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.backend import Call, Schema
from calliope.models.extras import ONE_PATIENT_ATTEMPT, ExtraBackend

DEFAULT_MODEL = "claude-sonnet-5"
DEFAULT_BASE_URL = "https://api.anthropic.com"
HIGHEST_TEMPERATURE = 1.0


class AnthropicBackend(ExtraBackend):
    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, "anthropic", name)
        self._base_url = settings.anthropic_base_url or DEFAULT_BASE_URL

    def _key(self) -> SecretStr:
        if self.settings.anthropic_api_key is None:
            raise ModelError("model_key_missing", "Anthropic needs a key. Set ANTHROPIC_API_KEY.", status=503)
        return self.settings.anthropic_api_key

    def _client(self) -> BaseChatModel:
        key = self._key()
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=self.name, base_url=self._base_url, api_key=key, **ONE_PATIENT_ATTEMPT)

    def _look_up(self) -> None:
        headers = {"Authorization": f"Bearer {self._key().get_secret_value()}", "anthropic-version": "2023-06-01"}
        httpx.get(f"{self._base_url}/v1/models/{self.name}", headers=headers, timeout=10).raise_for_status()

    def _messages(self, model: BaseChatModel, call: Call) -> list[BaseMessage]:
        # The API has one place for system messages, before the turns.
        return sorted(super()._messages(model, call), key=lambda message: not isinstance(message, SystemMessage))

    def _options(self, model: BaseChatModel, call: Call) -> dict[str, Any]:
        profile = model.profile or {}
        options: dict[str, Any] = {
            "max_tokens": self.reply_limit(call),
            # One that is only white space is refused.
            "stop": [stop for stop in call.stop_without_prefill or () if stop.strip()] or None,
        }
        if profile.get("temperature"):  # The newer models refuse one.
            options["temperature"] = min(self.temperature_for(call), HIGHEST_TEMPERATURE)
        if call.json_schema and profile.get("structured_output") and _is_enforceable(call.json_schema):
            options["output_config"] = {"format": {"type": "json_schema", "schema": call.json_schema}}
        return options


def _is_enforceable(schema: Schema) -> bool:
    """The API takes a subset of JSON Schema. Cutting a schema down to it could forbid the reply that is wanted."""
    from anthropic import transform_schema

    with suppress(ValueError, AssertionError, TypeError):
        return "$defs" not in schema and transform_schema(schema) == schema
    return False
