"""Which model serves each role."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.errors import ModelError, NotFound, StartupError
from calliope.core.settings import KEY_SETTINGS, ROLES, Role, Settings
from calliope.models import anthropic, gemini, ollama, openai
from calliope.models.backend import Backend
from calliope.models.embedded.backend import DEFAULT_MODEL, EmbeddedBackend
from calliope.models.gateway import CHOOSING, ModelGateway
from calliope.models.images import ReadImage
from calliope.models.prompts import Prompts
from calliope.models.registered import Factory, RegisteredBackend

log = logging.getLogger(__name__)

BUILT_IN_PROVIDERS = ("auto", "ollama", "gemini", "embedded", "openai", "anthropic")
WORST_FIRST = ("error", "loading", "ready")


class Models:
    def __init__(self, settings: Settings, factories: Mapping[str, Factory]) -> None:
        known = [*BUILT_IN_PROVIDERS, *factories]
        for setting in ("llm_provider", *(f"{role}_provider" for role in ROLES)):
            if (provider := getattr(settings, setting)) and provider not in known:
                raise StartupError(f"{setting.upper()}: no provider is named {provider!r}. Use {', '.join(known)}.")
        self._providers = [provider for provider in known if provider != "auto"]
        for model in settings.extra_models:
            if model.partition(":")[0] not in self._providers:
                raise StartupError(f"EXTRA_MODELS: {self._misnamed(model)}")
        self._settings = settings
        self._prompts = Prompts(settings.prompts_dir)
        self._factories = factories
        self._roles = [role for role in ROLES if role != "sql" or settings.sql_agent_enabled]
        self._lock = threading.RLock()
        self._backends: dict[Role, Backend] = {}
        self._made: dict[tuple[str, str], Backend] = {}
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
            backends = set(self._made.values())
        for backend in backends:
            backend.close()

    def for_role(
        self,
        role: Role,
        cancel: CancelToken | None = None,
        *,
        model: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        images: Sequence[str] = (),
        read_image: ReadImage | None = None,
    ) -> ModelGateway:
        """`model` is any `provider:name`. One that a client named must pass `check_offered` first."""
        named = self._named(model) if model else None

        def find_backend() -> Backend | None:
            # What start() left out, such as a disabled agent's model, loads when something asks for it after all.
            self.start()
            backend = named or self._backends.get(role)
            self._start(backend)
            return backend

        return ModelGateway(
            settings=self._settings,
            prompts=self._prompts,
            find_backend=find_backend,
            role=role,
            cancel=cancel or CancelToken(),
            temperature=temperature,
            max_tokens=max_tokens,
            images=tuple(images),
            read_image=read_image,
        )

    def offered(self) -> list[str]:
        """The models that the deployer configured, as `provider:name`."""
        self._choose()
        return list(dict.fromkeys(f"{backend.provider}:{backend.name}" for backend in self._in_use()))

    def check_offered(self, model: str) -> None:
        if model not in (offered := self.offered()) and model not in self._settings.extra_models:
            message = f"The model {model!r} is not offered. Use {', '.join(offered)}, or add it to EXTRA_MODELS."
            raise NotFound("model_not_offered", message)

    def health(self) -> dict[str, Any]:
        """Never blocks. The top level repeats the role that is worst off."""
        roles = {role: self._describe(role) for role in self._roles}
        return {**min(roles.values(), key=lambda role: WORST_FIRST.index(role["status"])), "roles": roles}

    def diagnose(self) -> list[tuple[bool, str]]:
        self._choose()
        findings = [(True, self._auto_reason)] if self._auto_reason else []
        findings += [backend.diagnose() for backend in self._in_use()]
        if all(works for works, _ in findings):
            profiles = (f"{role} is {self._backends[role].profile_for(role).name}" for role in self._roles)
            findings.append((True, f"Profiles: {', '.join(profiles)}."))
        return findings

    def prefetch(self) -> None:
        self._choose()
        for backend in self._in_use():
            backend.prefetch()

    def _in_use(self) -> list[Backend]:
        extra = [self._named(model) for model in self._settings.extra_models]
        return list(dict.fromkeys([*(self._backends[role] for role in self._roles), *extra]))

    def _describe(self, role: Role) -> dict[str, str]:
        backend = self._backends.get(role)
        provider, name, status = (backend.provider, backend.name, backend.health) if backend else ("auto", "", CHOOSING)
        message = {"message": status.message} if status.message else {}
        profile = backend.profile_for(role).name if backend else self._settings.profile_for(role)
        return {"status": status.state, "provider": provider, "name": name, "profile": profile, **message}

    def _start_roles(self, roles: list[Role]) -> None:
        for role in roles:
            self._start(self._backends.get(role))

    def _start(self, backend: Backend | None) -> None:
        with self._lock:
            if backend and backend not in self._started and not self._closed:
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
        in_use = {*map(self._settings.provider_for, ROLES), *(m.partition(":")[0] for m in self._settings.extra_models)}
        for hosted, key in KEY_SETTINGS.items():
            if getattr(self._settings, key.lower()) and hosted not in in_use:
                reason += f" {key} is set but unused: LLM_PROVIDER={hosted} would use it."
        log.info(reason)
        with self._lock:
            self._auto_reason = reason
            for role in ROLES:
                if role not in self._backends:
                    self._assign(role, provider, found)

    def _assign(self, role: Role, provider: str, default_name: str = "") -> None:
        self._backends[role] = self._shared(provider, self._settings.model_for(provider, role) or default_name)

    def _named(self, model: str) -> Backend:
        provider, _, name = model.partition(":")
        if provider not in self._providers:
            raise NotFound("model_not_offered", self._misnamed(model))
        return self._shared(provider, name)

    def _misnamed(self, model: str) -> str:
        return f"{model!r} names no provider. Write provider:name, with one of {', '.join(self._providers)}."

    def _shared(self, provider: str, name: str) -> Backend:
        with self._lock:
            if (provider, name) not in self._made:
                new = self._create(provider, name)
                same = (old for old in self._made.values() if (old.provider, old.name) == (new.provider, new.name))
                self._made[provider, name] = next(same, new)
            return self._made[provider, name]

    def _create(self, provider: str, name: str) -> Backend:
        if provider in self._factories:
            return RegisteredBackend(self._settings, provider, name, self._factories[provider])
        if provider == "ollama":
            return ollama.OllamaBackend(self._settings, name)
        if provider == "gemini":
            return gemini.GeminiBackend(self._settings, name or gemini.DEFAULT_MODEL)
        if provider == "openai":
            return openai.OpenAIBackend(self._settings, name or openai.DEFAULT_MODEL)
        if provider == "anthropic":
            return anthropic.AnthropicBackend(self._settings, name or anthropic.DEFAULT_MODEL)
        return EmbeddedBackend(self._settings, name or DEFAULT_MODEL)
