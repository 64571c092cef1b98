"""What the providers share whose LangChain package is an optional extra."""

import importlib.util
from abc import abstractmethod
from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel

from calliope.core.errors import ModelError
from calliope.core.settings import APP_NAME, Settings
from calliope.models.failures import explain
from calliope.models.registered import RegisteredBackend

# The gateway does the retrying and keeps the time, where both can be cancelled.
ONE_PATIENT_ATTEMPT: dict[str, Any] = {"max_retries": 0, "stream_chunk_timeout": None}


class ExtraBackend(RegisteredBackend):
    reports_finish = True

    def __init__(self, settings: Settings, provider: str, name: str) -> None:
        super().__init__(settings, provider, name, self._checked_client)

    def diagnose(self) -> tuple[bool, str]:
        try:
            self._require_extra()
            self._look_up()
        except (ModelError, httpx.HTTPError) as error:
            return False, explain(error, self.settings, self.provider, self.name).message
        return True, f"{self.label} exists, and the server accepts requests."

    @abstractmethod
    def _client(self) -> BaseChatModel: ...

    @abstractmethod
    def _look_up(self) -> None:
        """Asks the server about the model, which costs no tokens."""

    def _learn(self, model: BaseChatModel) -> None:
        super()._learn(model)
        # A model too new to have a profile is likely to reason.
        self.known_to_think = (model.profile or {}).get("reasoning_output", True)

    def _checked_client(self, name: str) -> BaseChatModel:
        self._require_extra()
        return self._client()

    def _require_extra(self) -> None:
        if importlib.util.find_spec(f"langchain_{self.provider}") is None:
            message = f"The {self.provider} provider is not installed. Run `pip install '{APP_NAME}[{self.provider}]'`."
            raise ModelError("model_extra_missing", message, status=503)
