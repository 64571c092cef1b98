"""Google's hosted Gemini models."""

from contextlib import suppress
from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models import background
from calliope.models.backend import Call
from calliope.models.failures import explain
from calliope.models.registered import RegisteredBackend

DEFAULT_MODEL = "gemini-flash-latest"
DEFAULT_BASE_URL = "https://generativelanguage.googleapis.com"


def client_options(settings: Settings) -> dict[str, Any]:
    """What the chat and embedding clients share."""
    if settings.google_api_key is None:
        raise ModelError("model_key_missing", "Gemini needs a key. Set GOOGLE_API_KEY.", status=503)
    return {"api_key": settings.google_api_key, "base_url": settings.gemini_base_url, "vertexai": False}


class GeminiBackend(RegisteredBackend):
    """Never prefills: the current models refuse a request that ends with the model's turn."""

    reports_finish = True

    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, "gemini", name, self._client)

    def diagnose(self) -> tuple[bool, str]:
        try:
            key = client_options(self.settings)["api_key"].get_secret_value()
            base_url = self.settings.gemini_base_url or DEFAULT_BASE_URL
            url = f"{base_url}/v1beta/models/{self.name.removeprefix('models/')}"
            response = httpx.get(url, headers={"x-goog-api-key": key}, timeout=10)
            if response.is_error:
                raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
        except (ModelError, httpx.HTTPError) as error:
            return False, explain(error, self.settings, self.provider, self.name).message
        return True, f"{self.label} exists, and the key is accepted."

    def close(self) -> None:
        if model := self._model:
            with suppress(TimeoutError):
                background.submit(model.aclose()).result(timeout=2)  # type: ignore[attr-defined]

    def _learn(self, model: BaseChatModel) -> None:
        super()._learn(model)
        self.known_to_think = True

    def _options(self, model: BaseChatModel, call: Call) -> dict[str, Any]:
        options: dict[str, Any] = {"max_output_tokens": self.reply_limit(call)}
        if call.temperature is not None:
            options["temperature"] = call.temperature
        if call.json_schema is not None:
            options |= {"response_mime_type": "application/json", "response_json_schema": call.json_schema}
        return options

    def _client(self, name: str) -> BaseChatModel:
        options = client_options(self.settings)
        from langchain_google_genai import ChatGoogleGenerativeAI

        # One attempt: the gateway does the retrying, where it can be cancelled.
        return ChatGoogleGenerativeAI(model=name, temperature=self.settings.temperature, max_retries=1, **options)
