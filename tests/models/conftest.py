import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from calliope.core.settings import Settings, is_loopback
from calliope.models import gateway
from calliope.models.catalog import Models
from calliope.models.scripted import ScriptedModel
from tests.models.anthropic_stand_in import AnthropicStandIn
from tests.models.bedrock_stand_in import BedrockStandIn
from tests.models.gemini_stand_in import KEY, GeminiStandIn
from tests.models.ollama_stand_in import OllamaStandIn
from tests.models.openai_stand_in import OpenAIStandIn
from tests.models.stand_in import StandIn


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(gateway, "RETRY_DELAYS", (0, 0))


@pytest.fixture
def dead_port() -> Iterator[socket.socket]:
    """Bound but not listening: it refuses connections, and nothing else can take it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


@pytest.fixture
def make_settings(tmp_path: Path, dead_port: socket.socket) -> Callable[..., Settings]:
    """Nothing that these settings leave to a default can reach a server or load a model."""
    nowhere = f"http://127.0.0.1:{dead_port.getsockname()[1]}"
    safe = {
        "llm_provider": "scripted",
        "ollama_base_url": nowhere,
        "gemini_base_url": nowhere,
        "openai_base_url": nowhere,
        "anthropic_base_url": nowhere,
        "bedrock_base_url": nowhere,
        "vertex_base_url": nowhere,
        "openrouter_base_url": nowhere,
        "embedded_model": "nobody/no-such-model",
        "model_cache_dir": tmp_path / "cache",
        "offline": True,
    }
    return lambda **values: Settings(**safe | values)


@pytest.fixture
def scripted() -> ScriptedModel:
    return ScriptedModel()


@pytest.fixture
def make_models(make_settings: Callable[..., Settings], scripted: ScriptedModel) -> Iterator[Callable[..., Models]]:
    made: list[Models] = []

    def make(factory: Any = lambda name: scripted, **values: Any) -> Models:
        made.append(Models(make_settings(**values), {"scripted": factory}))
        return made[-1]

    yield make
    for models in made:
        models.close()


@pytest.fixture
def ollama() -> Iterator[OllamaStandIn]:
    with OllamaStandIn() as server:
        yield server


@pytest.fixture
def gemini() -> Iterator[GeminiStandIn]:
    with GeminiStandIn() as server:
        yield server


@pytest.fixture
def openai() -> Iterator[OpenAIStandIn]:
    with OpenAIStandIn() as server:
        yield server


@pytest.fixture
def anthropic() -> Iterator[AnthropicStandIn]:
    with AnthropicStandIn() as server:
        yield server


@pytest.fixture
def _only_loopback(monkeypatch: pytest.MonkeyPatch) -> None:
    """The clouds' libraries look for credentials at metadata addresses, unless they are given some."""

    def guard(owner: Any, name: str, host_of: Callable[..., str]) -> None:
        real = getattr(owner, name)

        def guarded(*args: Any, **options: Any) -> Any:
            assert is_loopback(host_of(*args)), f"a test tried to reach {host_of(*args)}"
            return real(*args, **options)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *rest: host.decode() if isinstance(host, bytes) else host)
    guard(socket.socket, "connect", lambda own, address: address[0])
    for name in [
        name for name in os.environ if name.upper().startswith(("AWS_", "GOOGLE_")) or "PROXY" in name.upper()
    ]:
        monkeypatch.delenv(name)


@pytest.fixture
def azure_openai(openai: OpenAIStandIn) -> OpenAIStandIn:
    openai.root, openai.key = "/openai/v1", KEY
    return openai


@pytest.fixture
def openrouter(openai: OpenAIStandIn, _only_loopback: None) -> OpenAIStandIn:
    openai.root, openai.key = "/api/v1", KEY
    return openai


@pytest.fixture
def vertex(gemini: GeminiStandIn, _only_loopback: None, monkeypatch: pytest.MonkeyPatch) -> GeminiStandIn:
    from google.oauth2.credentials import Credentials

    monkeypatch.setattr("google.auth.default", lambda **options: (Credentials(KEY), "ours"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ours")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "global")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    gemini.root = "/v1beta1/projects/ours/locations/global/publishers/google/models/"
    return gemini


@pytest.fixture
def bedrock(_only_loopback: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[BedrockStandIn]:
    own = {"ACCESS_KEY_ID": "made-up", "SECRET_ACCESS_KEY": KEY, "REGION": "eu-west-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in (own | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with BedrockStandIn() as server:
        yield server


@pytest.fixture
def stand_in(request: pytest.FixtureRequest, provider: str) -> StandIn:
    """The server of the provider that the test is parametrised with."""
    return request.getfixturevalue(provider)


@pytest.fixture
def its_settings(provider: str, stand_in: StandIn) -> dict[str, str]:
    """The settings that send every role to `stand_in`."""
    own = {
        "ollama": {"ollama_model": "tiny"},
        "openai": {"openai_model": "tiny", "openai_base_url": f"{stand_in.url}/v1"},
        "anthropic": {"anthropic_api_key": AnthropicStandIn.key},
        "gemini": {"google_api_key": KEY},
        "azure_openai": {"azure_openai_model": "gpt-5.4-mini", "azure_openai_api_key": KEY},
        "bedrock": {"bedrock_model": "eu.anthropic.claude-sonnet-5"},
        "vertex": {},
        "openrouter": {
            "openrouter_model": "anthropic/claude-sonnet-5",
            "openrouter_api_key": KEY,
            "openrouter_base_url": f"{stand_in.url}/api/v1",
        },
    }
    address = "azure_openai_endpoint" if provider == "azure_openai" else f"{provider}_base_url"
    return {"llm_provider": provider, address: stand_in.url} | own[provider]
