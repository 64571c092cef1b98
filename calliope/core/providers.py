"""The hosted providers of chat models. A row is all that a new one needs: its settings follow from it."""

from dataclasses import dataclass, field
from typing import Any

# The gateway does the retrying and keeps the time, where both can be cancelled.
_ONE_PATIENT_ATTEMPT = {"max_retries": 0, "stream_chunk_timeout": None}
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Provider:
    # As in LLM_PROVIDER, in <NAME>_MODEL and in the extra that installs its package.
    name: str
    # The `model_provider` of LangChain's `init_chat_model`, and what else that is given.
    integration: str
    options: dict[str, Any] = field(default_factory=dict)
    # Options that it cannot do without, and the environment variable that holds each.
    from_environment: dict[str, str] = field(default_factory=dict)
    default_model: str = ""
    # None where the provider's own library finds the credentials.
    key_setting: str | None = None
    default_url: str | None = None
    # For a provider that gives each customer an address: the setting that holds it, and the API's path under it.
    endpoint: tuple[str, str] | None = None
    # Other servers speak its API too. They may need no key, and serve any model.
    has_compatibles: bool = False
    # A path that lists or describes models at no cost, and the headers that it needs, for `doctor`.
    look_up: str | None = None
    headers: dict[str, str] = field(default_factory=lambda: {"Authorization": "Bearer {key}"})

    @property
    def url_setting(self) -> str:
        return self.endpoint[0] if self.endpoint else f"{self.name.upper()}_BASE_URL"


_ROWS = (
    Provider(
        "gemini",
        "google_genai",
        {"vertexai": False, "max_retries": 1, "temperature": None},  # Google's library counts the first attempt.
        default_model="gemini-flash-latest",
        key_setting="GOOGLE_API_KEY",
        default_url="https://generativelanguage.googleapis.com",
        look_up="/v1beta/models/{model}",
        headers={"x-goog-api-key": "{key}"},
    ),
    Provider(
        "openai",
        "openai",
        _ONE_PATIENT_ATTEMPT | {"stream_usage": True},
        default_model="gpt-5.4-mini",
        key_setting="OPENAI_API_KEY",
        default_url="https://api.openai.com/v1",
        has_compatibles=True,
        look_up="/models",
    ),
    Provider(
        "anthropic",
        "anthropic",
        _ONE_PATIENT_ATTEMPT,
        default_model="claude-sonnet-5",
        key_setting="ANTHROPIC_API_KEY",
        default_url="https://api.anthropic.com",
        look_up="/v1/models/{model}",
        headers={"Authorization": "Bearer {key}", "anthropic-version": "2023-06-01"},
    ),
    Provider(
        "azure_openai",
        "openai",
        _ONE_PATIENT_ATTEMPT | {"stream_usage": True},
        key_setting="AZURE_OPENAI_API_KEY",
        endpoint=("AZURE_OPENAI_ENDPOINT", "/openai/v1"),
    ),
    Provider("bedrock", "bedrock_converse", {"max_retries": 0, "timeout": _DAY_SECONDS}),
    Provider(
        "vertex",
        "google_genai",
        {"vertexai": True, "max_retries": 1, "temperature": None},
        from_environment={"project": "GOOGLE_CLOUD_PROJECT"},
        default_model="gemini-flash-latest",
    ),
    Provider(
        "openrouter",
        "openrouter",
        {"timeout": _DAY_SECONDS * 1000, "model_kwargs": {"retries": None}},  # Its library would retry for an hour.
        key_setting="OPENROUTER_API_KEY",
        default_url="https://openrouter.ai/api/v1",
        look_up="/models",
    ),
)
PROVIDERS = {provider.name: provider for provider in _ROWS}
