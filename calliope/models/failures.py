"""Turns whatever a provider's client raises into a ModelError that says what to do and holds no credential."""

import re
from collections.abc import Iterator

import httpx
from langchain_core import exceptions as standard

from calliope.core.errors import ModelError
from calliope.core.secrets import redact
from calliope.core.settings import KEY_SETTINGS, Settings

WAYS_OUT_OF_MEMORY = (
    "Free some memory, or use a model on an Ollama server (LLM_PROVIDER=ollama), a hosted one (LLM_PROVIDER=gemini "
    "with GOOGLE_API_KEY), or a smaller EMBEDDED_MODEL such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
)
SHORTEN_PROMPT = "Shorten the message, start a new session, or change CONTEXT_TOKENS to suit the model."

_TOO_LONG = re.compile(
    r"exceeds the (context length|available context|maximum number of tokens)|longer than the context"
    r"|maximum context length",
    re.I,
)
_NO_MEMORY = re.compile(r"more system memory|out of memory|unable to allocate", re.I)
_NO_IMAGES = re.compile(
    r"not support (image input|images|vision|multimodal)|image input is not supported|not a multimodal model"
    r"|image_url is only supported|missing data required for image input",
    re.I,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")


class TransientError(ModelError):
    """The same request may well succeed in a moment."""


def explain(error: BaseException, settings: Settings, provider: str, name: str, setting: str = "") -> ModelError:
    """`setting` is the one that names the model, if that is not the provider's own."""
    if isinstance(error, ModelError):
        return error
    causes = list(_causes(error))
    status = next(filter(None, map(_http_status, causes)), 0)
    text = str(error) or type(error).__name__
    detail = redact(" ".join(text.split()), settings)[:300]

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if (
        status in (401, 403)
        or _BAD_KEY.search(text)
        or caused_by(standard.ModelAuthenticationError, standard.ModelPermissionDeniedError)
    ):
        # No detail: providers quote the key that they refuse.
        key = (KEY_SETTINGS | {"ollama": "the user and password in OLLAMA_BASE_URL"}).get(provider)
        return ModelError("model_key_invalid", f"{provider} refused the credentials. Check {key or 'its key'}.")
    if status == 404 or caused_by(standard.ModelNotFoundError):
        return not_found(provider, name, setting)
    if status == 429 or caused_by(standard.ModelRateLimitError):
        message = f"{provider} reports a rate limit or a spent quota. Wait and try again, or raise the quota: {detail}"
        return TransientError("model_rate_limited", message, status=503)
    if _TOO_LONG.search(text) or caused_by(standard.ContextOverflowError):
        return ModelError(
            "prompt_too_long", f"The prompt does not fit {name or provider}. {SHORTEN_PROMPT}", status=413
        )
    if _NO_MEMORY.search(text) or caused_by(MemoryError):
        message = f"{provider} has too little memory for {name!r}. Use a smaller model or CONTEXT_TOKENS: {detail}"
        return ModelError("model_out_of_memory", message, status=503)
    if caused_by(standard.IncompleteStreamError):
        return broke_off(f"{provider} model", "")
    if caused_by(standard.ModelRefusalError):
        return blocked(provider, "refusal")
    if status in (408, 504) or caused_by(TimeoutError, httpx.ReadTimeout, standard.ModelTimeoutError):
        return ModelError("model_timeout", f"{provider} did not answer in time. Try again.", status=504)
    if not status and caused_by(ConnectionError, httpx.TransportError, standard.ModelConnectionError):
        where = f"{provider.upper()}_BASE_URL" if provider in KEY_SETTINGS else "the provider's address"
        message = f"Cannot reach {provider} ({detail}). Check the network and {where}."
        if provider == "ollama":
            address = redact(settings.ollama_base_url, settings)
            message = f"Cannot reach Ollama at {address}. Start it with `ollama serve`, or correct OLLAMA_BASE_URL."
        return TransientError("model_unreachable", message, status=503)
    kind = TransientError if status >= 500 or caused_by(standard.ModelAPIError) else ModelError
    return kind("model_failed", f"{provider} failed: {detail}", status=503 if status == 503 else 502)


def refuses_images(error: BaseException) -> bool:
    """For a model of which that was not known beforehand."""
    return bool(_NO_IMAGES.search(str(error)))


def not_found(provider: str, name: str, setting: str = "") -> ModelError:
    fetch = f"Run `ollama pull {name}`, or name" if provider == "ollama" else "Name"
    if provider == "openai":
        fetch = "Check OPENAI_BASE_URL, which usually ends in /v1, or name"
    return ModelError(
        "model_not_found",
        f"{provider} has no model {name!r}. {fetch} another in {setting or provider.upper() + '_MODEL'}.",
    )


def blocked(provider: str, reason: str) -> ModelError:
    return ModelError("model_blocked", f"{provider} withheld the reply ({reason}). Reword the message.")


def cut_off(label: str) -> ModelError:
    message = f"The reply of the {label} was cut off before its end. Ask for less, or use a stronger model."
    return ModelError("model_cut_off", message)


def broke_off(label: str, reason: str) -> ModelError:
    why = reason[:60] or "no reason was given"
    return ModelError("model_cut_off", f"The reply of the {label} broke off ({why}), and was not used. Try again.")


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    if error.__cause__ is not None:
        yield from _causes(error.__cause__)


def _http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    found = (getattr(error, "status_code", None), getattr(error, "code", None), getattr(response, "status_code", None))
    return next((status for status in found if isinstance(status, int) and 400 <= status < 600), None)
