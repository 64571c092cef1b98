import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from calliope.core.settings import Settings
from calliope.models import gateway
from calliope.models.catalog import Models
from calliope.models.scripted import ScriptedModel
from tests.models.anthropic_stand_in import AnthropicStandIn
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
    }
    return {"llm_provider": provider, f"{provider}_base_url": stand_in.url} | own[provider]
