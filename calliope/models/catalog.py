"""Which model serves each role."""

import logging
import threading
from collections.abc import Mapping
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.errors import ModelError, StartupError
from calliope.core.settings import ROLES, Role, Settings
from calliope.models import gemini, ollama
from calliope.models.backend import Backend
from calliope.models.embedded.backend import DEFAULT_MODEL, EmbeddedBackend
from calliope.models.gateway import CHOOSING, ModelGateway
from calliope.models.registered import Factory, RegisteredBackend

log = logging.getLogger(__name__)

BUILT_IN_PROVIDERS = ("auto", "ollama", "gemini", "embedded")
WORST_FIRST = ("error", "loading", "ready")


class Models:
    def __init__(self, settings: Settings, factories: Mapping[str, Factory]) -> None:
        known = [*BUILT_IN_PROVIDERS, *factories]
        for setting in ("llm_provider", *(f"{role}_provider" for role in ROLES)):
            if (provider := getattr(settings, setting)) and provider not in known:
                raise StartupError(f"{setting.upper()}: no provider is named {provider!r}. Use {', '.join(known)}.")
        self._settings = settings
        self._factories = factories
        self._roles = [role for role in ROLES if role != "sql" or settings.sql_agent_enabled]
        self._lock = threading.RLock()
        self._backends: dict[Role, Backend] = {}
        self._started: set[Backend] = set()
        self._running = self._closed = False
        self._auto_reason = ""
        for role in ROLES:
            if (provider := settings.provider_for(role)) != "auto":
                self._assign(role, provider)

    def start(self) -> None:
        """Returns at once: models are chosen and loaded in the background."""
        with self._lock:
            if self._running:
                return
            self._running = True
        self._start_roles(self._roles)
        if len(self._backends) < len(ROLES):
            threading.Thread(target=self._choose_and_start, name="models-auto", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for backend in set(self._backends.values()):
            backend.close()

    def for_role(self, role: Role, cancel: CancelToken | None = None) -> ModelGateway:
        def find_backend() -> Backend | None:
            # A role that start() left out, such as a disabled agent's, loads when something asks for it after all.
            self.start()
            self._start_roles([role])
            return self._backends.get(role)

        return ModelGateway(settings=self._settings, find_backend=find_backend, cancel=cancel or CancelToken())

    def health(self) -> dict[str, Any]:
        """Never blocks. The top level repeats the role that is worst off."""
        roles = {role: self._describe(role) for role in self._roles}
        return {**min(roles.values(), key=lambda role: WORST_FIRST.index(role["status"])), "roles": roles}

    def diagnose(self) -> list[tuple[bool, str]]:
        self._choose()
        findings = [(True, self._auto_reason)] if self._auto_reason else []
        return findings + [backend.diagnose() for backend in self._in_use()]

    def prefetch(self) -> None:
        self._choose()
        for backend in self._in_use():
            backend.prefetch()

    def _in_use(self) -> list[Backend]:
        return list(dict.fromkeys(self._backends[role] for role in self._roles))

    def _describe(self, role: Role) -> dict[str, str]:
        backend = self._backends.get(role)
        provider, name, status = (backend.provider, backend.name, backend.status) if backend else ("auto", "", CHOOSING)
        message = {"message": status.message} if status.message else {}
        return {"status": status.state, "provider": provider, "name": name, **message}

    def _start_roles(self, roles: list[Role]) -> None:
        with self._lock:
            for role in roles:
                if (backend := self._backends.get(role)) and backend not in self._started and not self._closed:
                    self._started.add(backend)
                    backend.start()

    def _choose_and_start(self) -> None:
        self._choose()
        self._start_roles(self._roles)

    def _choose(self) -> None:
        """Settles `auto`, once. It never picks a hosted model."""
        if len(self._backends) == len(ROLES):
            return
        try:
            provider, found = "ollama", ollama.find_chat_model(self._settings)
            reason = "auto chose ollama, which answers and has a chat model."
        except ModelError as error:
            provider, found = "embedded", ""
            reason = f"auto chose the embedded model. {error.message}"
        if self._settings.google_api_key:
            reason += " GOOGLE_API_KEY is set but unused: LLM_PROVIDER=gemini would use it."
        log.info(reason)
        with self._lock:
            self._auto_reason = reason
            for role in ROLES:
                if role not in self._backends:
                    self._assign(role, provider, found)

    def _assign(self, role: Role, provider: str, default_name: str = "") -> None:
        new = self._create(provider, self._settings.model_for(provider, role) or default_name)
        same = (old for old in self._backends.values() if (old.provider, old.name) == (new.provider, new.name))
        self._backends[role] = next(same, new)

    def _create(self, provider: str, name: str) -> Backend:
        if provider in self._factories:
            return RegisteredBackend(self._settings, provider, name, self._factories[provider])
        if provider == "ollama":
            return ollama.OllamaBackend(self._settings, name)
        if provider == "gemini":
            return gemini.GeminiBackend(self._settings, name or gemini.DEFAULT_MODEL)
        return EmbeddedBackend(self._settings, name or DEFAULT_MODEL)
