import logging

import pytest

from calliope.core.errors import NotFound, StartupError
from tests.models.helpers import failure_of, settled_health


@pytest.mark.parametrize("setting", ["llm_provider", "sql_provider"])
def test_an_unknown_provider_names_its_setting(make_models, setting):
    with pytest.raises(StartupError, match=f"^{setting.upper()}: .*'olama'.*scripted"):
        make_models(**{setting: "olama"})


def test_roles_that_name_one_model_share_it(make_models, scripted, monkeypatch):
    monkeypatch.setenv("SCRIPTED_SQL_MODEL", "big")
    built = []
    health = settled_health(make_models(lambda name: built.append(name) or scripted))
    assert sorted(built) == ["", "big"]
    assert health["status"] == "ready"
    assert health["roles"]["sql"] == {"status": "ready", "provider": "scripted", "name": "big", "profile": "capable"}


def test_health_leads_with_the_role_that_is_broken(make_models):
    health = settled_health(make_models(codeact_provider="gemini"))
    assert (health["status"], health["provider"], health["roles"]["sql"]["status"]) == ("error", "gemini", "ready")
    assert "GOOGLE_API_KEY" in health["message"]


def test_a_disabled_sql_agent_needs_no_model(make_models):
    models = make_models(sql_provider="embedded", sql_agent_enabled=False)
    health = settled_health(models)
    assert (health["status"], list(health["roles"])) == ("ready", ["router", "codeact"])
    assert [ok for ok, _ in models.diagnose()] == [True, True]


def test_a_factory_that_failed_is_tried_again(make_models, scripted):
    outcomes = [scripted]
    models = make_models(lambda name: outcomes[1])
    assert failure_of(models).code == "model_failed"
    outcomes.append(scripted)
    scripted.script("Mended")
    assert models.for_role("sql").invoke("Hello").text == "Mended"
    assert models.health()["status"] == "ready"


def test_auto_takes_a_local_chat_model_from_an_ollama_that_answers(make_models, ollama, caplog):
    caplog.set_level(logging.INFO)
    ollama.models = {"embed:latest": ["embedding"], "big:cloud": ["completion"], "tiny:latest": ["completion"]}
    ollama.cloud_models = {"big:cloud"}
    ollama.script("Hi")
    models = make_models(llm_provider="auto", ollama_base_url=ollama.url)
    assert models.for_role("router").invoke("Hello").text == "Hi"
    assert (models.health()["provider"], ollama.requests[0]["model"]) == ("ollama", "tiny:latest")
    assert "auto chose ollama" in caplog.text


def test_auto_passes_over_an_ollama_with_no_chat_model(make_models, ollama):
    ollama.models = {"embed:latest": ["embedding"]}
    assert settled_health(make_models(llm_provider="auto", ollama_base_url=ollama.url))["provider"] == "embedded"


def test_auto_without_ollama_is_embedded_even_with_a_key(make_models):
    models = make_models(
        llm_provider="auto", google_api_key="unused-1", openai_api_key="unused-2", anthropic_api_key="unused-3"
    )
    (_, choice), (ok, problem) = models.diagnose()
    assert all(f"LLM_PROVIDER={name} " in choice for name in ("gemini", "openai", "anthropic"))
    assert not ok
    assert "OFFLINE" in problem
    assert settled_health(models)["provider"] == "embedded"


def test_an_extra_model_is_offered_and_built_on_first_use(make_models, scripted):
    built = []
    models = make_models(lambda name: built.append(name) or scripted, extra_models="scripted:big:8b, gemini:gemini-x")
    settled_health(models)
    assert (models.offered(), built) == (["scripted:", "scripted:big:8b", "gemini:gemini-x"], [""])

    scripted.script("One", "Two")
    models.check_offered("scripted:big:8b")
    for role in ("sql", "router"):
        models.for_role(role, model="scripted:big:8b").invoke("Hello")
    assert built == ["", "big:8b"]
    with pytest.raises(NotFound, match="Use scripted:, scripted:big:8b, gemini:gemini-x"):
        models.check_offered("scripted:other")


def test_a_model_needs_its_provider(make_models):
    with pytest.raises(StartupError, match=r"^EXTRA_MODELS: 'qwen3:8b' names no provider"):
        make_models(extra_models="qwen3:8b")
    with pytest.raises(NotFound, match="names no provider"):
        make_models().for_role("sql", model="auto:x")
