import pytest

from calliope.models.scripted import ScriptedModel
from tests.models.helpers import settled_health


@pytest.mark.parametrize(
    ("parameters", "profile", "num_ctx", "num_predict"),
    [(2.5e9, "small", 8192, 2048), (6.7e9, "capable", 32_768, 8192), (None, "capable", 32_768, 8192)],
)
def test_an_ollama_models_size_settles_its_profile(make_models, ollama, parameters, profile, num_ctx, num_predict):
    ollama.parameters = parameters
    models = make_models(llm_provider="auto", ollama_base_url=ollama.url)
    model = models.for_role("sql")
    assert (model.model_profile.name, model.prompt_budget + model.reply_budget) == (profile, num_ctx)
    ollama.script("Hi")
    model.invoke("Hello")
    options = ollama.requests[0]["options"]
    assert (options["num_ctx"], options["num_predict"]) == (num_ctx, num_predict)
    assert settled_health(models)["roles"]["sql"]["profile"] == profile
    assert f"sql is {profile}" in models.diagnose()[-1][1]


def test_roles_with_different_profiles_do_not_reload_their_model_in_turn(make_models, ollama):
    models = make_models(llm_provider="ollama", ollama_base_url=ollama.url, sql_profile="capable")
    ollama.script("One", "Two")
    for role in ("sql", "router"):
        models.for_role(role).invoke("Hello")
    assert [request["options"]["num_ctx"] for request in ollama.requests] == [32_768, 32_768]
    assert models.for_role("router").prompt_budget == 6144


@pytest.mark.parametrize(
    ("facts", "settings", "budgets"),
    [
        ({}, {}, (32_768, 8192)),
        ({}, {"context_tokens": 6000}, (6000, 2048)),
        ({"max_input_tokens": 1_000_000}, {}, (120_000, 8192)),
        ({"max_input_tokens": 1_000_000}, {"context_tokens": 500_000}, (500_000, 8192)),
        ({"max_input_tokens": 1_000_000}, {"model_profile": "small"}, (32_768, 2048)),
        ({"max_input_tokens": 16_000}, {}, (12_000, 4000)),
        ({"max_input_tokens": 64_000, "max_output_tokens": 4096}, {}, (59_904, 4096)),
    ],
)
def test_budgets_follow_the_models_window(make_models, facts, settings, budgets):
    models = make_models(lambda name: ScriptedModel(profile=facts), **settings)
    settled_health(models)
    model = models.for_role("codeact")
    assert (model.prompt_budget, model.reply_budget) == budgets


@pytest.mark.parametrize("provider", ["ollama", "embedded", "auto"])
def test_a_model_that_is_down_still_has_a_budget(make_models, provider):
    model = make_models(llm_provider=provider).for_role("sql")
    assert (model.model_profile.name, model.prompt_budget) == ("small", 6144)
