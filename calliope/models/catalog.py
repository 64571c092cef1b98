"""Which model serves each role."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.errors import ModelError, NotFound, StartupError
from calliope.core.providers import PROVIDERS
from calliope.core.settings import ROLES, Role, Settings
from calliope.models import ollama
from calliope.models.embedded.model import DEFAULT_MODEL, EmbeddedModel
from calliope.models.gateway import CHOOSING, ModelGateway
from calliope.models.hosted import HostedModel
from calliope.models.images import ReadImage
from calliope.models.prompts import Prompts
from calliope.models.registered import Factory, RegisteredModel
from calliope.models.served import ServedModel

log = logging.getLogger(__name__)

BUILT_IN_PROVIDERS = ("auto", "ollama", "embedded", *PROVIDERS)
WORST_FIRST = ("error", "loading", "ready")


class Models:
    def __init__(self, settings: Settings, factories: Mapping[str, Factory]) -> None:
        known = list(dict.fromkeys([*BUILT_IN_PROVIDERS, *factories]))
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
        self._by_role: dict[Role, ServedModel] = {}
        self._made: dict[tuple[str, str], ServedModel] = {}
        self._started: set[ServedModel] = set()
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
        if len(self._by_role) < len(ROLES):
            threading.Thread(target=self._choose_and_start, name="models-auto", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            made = set(self._made.values())
        for served in made:
            served.close()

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

        def find_model() -> ServedModel | None:
            # What start() left out, such as a disabled agent's model, loads when something asks for it after all.
            self.start()
            served = named or self._by_role.get(role)
            self._start(served)
            return served

        return ModelGateway(
            settings=self._settings,
            prompts=self._prompts,
            find_model=find_model,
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
        return list(dict.fromkeys(f"{served.provider}:{served.name}" for served in self._in_use()))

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
        findings += [served.diagnose() for served in self._in_use()]
        if all(works for works, _ in findings):
            profiles = (f"{role} is {self._by_role[role].profile_for(role).name}" for role in self._roles)
            findings.append((True, f"Profiles: {', '.join(profiles)}."))
        return findings

    def prefetch(self) -> None:
        self._choose()
        for served in self._in_use():
            served.prefetch()

    def _in_use(self) -> list[ServedModel]:
        extra = [self._named(model) for model in self._settings.extra_models]
        return list(dict.fromkeys([*(self._by_role[role] for role in self._roles), *extra]))

    def _describe(self, role: Role) -> dict[str, str]:
        served = self._by_role.get(role)
        provider, name, status = (served.provider, served.name, served.health) if served else ("auto", "", CHOOSING)
        message = {"message": status.message} if status.message else {}
        profile = served.profile_for(role).name if served else self._settings.profile_for(role)
        return {"status": status.state, "provider": provider, "name": name, "profile": profile, **message}

    def _start_roles(self, roles: list[Role]) -> None:
        for role in roles:
            self._start(self._by_role.get(role))

    def _start(self, served: ServedModel | None) -> None:
        with self._lock:
            if served and served not in self._started and not self._closed:
                self._started.add(served)
                served.start()

    def _choose_and_start(self) -> None:
        self._choose()
        self._start_roles(self._roles)

    def _choose(self) -> None:
        """Settles `auto`, once. It never picks a hosted model."""
        if len(self._by_role) == len(ROLES):
            return
        try:
            provider, found = "ollama", ollama.find_chat_model(self._settings)
            reason = "auto chose ollama, which answers and has a chat model."
        except ModelError as error:
            provider, found = "embedded", ""
            reason = f"auto chose the embedded model. {error.message}"
        in_use = {*map(self._settings.provider_for, ROLES), *(m.partition(":")[0] for m in self._settings.extra_models)}
        for hosted, row in PROVIDERS.items():
            if (key := row.key_setting) and getattr(self._settings, key.lower()) and hosted not in in_use:
                reason += f" {key} is set but unused: LLM_PROVIDER={hosted} would use it."
        log.info(reason)
        with self._lock:
            self._auto_reason = reason
            for role in ROLES:
                if role not in self._by_role:
                    self._assign(role, provider, found)

    def _assign(self, role: Role, provider: str, default_name: str = "") -> None:
        self._by_role[role] = self._shared(provider, self._settings.model_for(provider, role) or default_name)

    def _named(self, model: str) -> ServedModel:
        provider, _, name = model.partition(":")
        if provider not in self._providers:
            raise NotFound("model_not_offered", self._misnamed(model))
        return self._shared(provider, name)

    def _misnamed(self, model: str) -> str:
        return f"{model!r} names no provider. Write provider:name, with one of {', '.join(self._providers)}."

    def _shared(self, provider: str, name: str) -> ServedModel:
        with self._lock:
            if (provider, name) not in self._made:
                new = self._create(provider, name)
                same = (old for old in self._made.values() if (old.provider, old.name) == (new.provider, new.name))
                self._made[provider, name] = next(same, new)
            return self._made[provider, name]

    def _create(self, provider: str, name: str) -> ServedModel:
        if provider in self._factories:
            return RegisteredModel(self._settings, provider, name, self._factories[provider])
        if provider == "ollama":
            return ollama.OllamaModel(self._settings, name)
        if provider in PROVIDERS:
            return HostedModel(self._settings, PROVIDERS[provider], name)
        return EmbeddedModel(self._settings, name or DEFAULT_MODEL)
