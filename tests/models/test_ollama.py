import threading

import pytest
from langchain.agents import create_agent

from calliope.core.cancel import CancelToken
from calliope.core.errors import Cancelled, ModelError
from calliope.models import ollama as provider
from tests.models.helpers import PNG_BASE64, failure_of, price, read_png, settled_health, wait_until
from tests.models.ollama_stand_in import OllamaStandIn
from tests.models.stand_in import Failure, Reply

FENCED = {"prefill": "```sql\n", "stop": ["```"]}


@pytest.fixture
def models(make_models, ollama):
    return make_models(llm_provider="ollama", ollama_base_url=ollama.url, ollama_model="tiny")


def test_every_call_has_the_same_window_and_forbids_truncation(models, ollama):
    ollama.context_length = 4096
    ollama.script("Good day", "Again")
    model = models.for_role("sql")
    reply = model.invoke("Hello", max_tokens=50)
    model.invoke("Hello " * 500)

    assert (reply.text, reply.usage_metadata["input_tokens"], model.prompt_budget) == ("Good day", 11, 3072)
    assert [request["options"]["num_ctx"] for request in ollama.requests] == [4096, 4096]
    first = ollama.requests[0]
    assert first["options"]["repeat_penalty"] == 1
    assert (first["options"]["num_predict"], first["truncate"], first["think"]) == (50, False, False)


def test_a_prefill_is_continued(models, ollama):
    ollama.script("```sql\nSELECT 1\n``` and some talk")
    assert models.for_role("sql").invoke("Hello", **FENCED).text == "```sql\nSELECT 1\n"
    assert ollama.requests[0]["messages"][-1]["content"] == "```sql\n"


def test_a_template_that_closes_the_turn_gets_no_prefill(models, ollama):
    ollama.continues_replies = False
    ollama.script("Here:\n```sql\nSELECT 1\n```")
    assert models.for_role("sql").invoke("Hello", **FENCED).text == "Here:\n```sql\nSELECT 1\n```"


def test_a_model_that_opens_a_second_fence_is_asked_afresh(models, ollama):
    ollama.script("```sql\n```sql\nSELECT 1\n```", "```sql\nSELECT 2\n```")
    assert models.for_role("sql").invoke("Hello", **FENCED).text == "```sql\nSELECT 2\n```"


def test_choices_become_a_schema(models, ollama):
    ollama.script("codeact")
    assert models.for_role("router").invoke("Hello", choices=["sql", "codeact"]).text == "codeact"
    assert ollama.requests[0]["format"]["enum"] == ["sql", "codeact"]


@pytest.mark.parametrize(
    ("failure", "code", "status", "attempts"),
    [
        (Failure(401, "unauthorized"), "model_key_invalid", 502, 1),
        (Failure(429, "too many requests"), "model_rate_limited", 503, 3),
        (Failure(500, "model requires more system memory (9 GiB) than is available"), "model_out_of_memory", 503, 1),
        (Failure(400, "the input length exceeds the context length"), "prompt_too_long", 413, 1),
        (Failure(500, "llama runner process has terminated"), "model_failed", 502, 3),
        (Reply("Half a", finish="length"), "model_cut_off", 502, 1),
        (Reply("Half a", finish=None), "model_cut_off", 502, 1),
    ],
)
def test_each_failure_has_its_code(models, ollama, failure, code, status, attempts):
    ollama.script(*[failure] * 4)
    error = failure_of(models)
    assert (error.code, error.status, len(ollama.requests)) == (code, status, attempts)


def test_a_cut_off_reply_is_counted_and_can_be_allowed(models, ollama):
    ollama.script(*[Reply("Half a", finish="length")] * 2)
    chunks = []
    with pytest.raises(ModelError):
        chunks.extend(models.for_role("sql").stream("Hello"))
    assert chunks[-1].usage_metadata["output_tokens"] == 2
    assert models.for_role("sql").invoke("Hello", allow_cut_off=True).text == "Half a"


def test_a_missing_model_says_how_to_pull_it(make_models, ollama):
    models = make_models(llm_provider="ollama", ollama_base_url=ollama.url, ollama_model="absent")
    error = failure_of(models)
    assert error.code == "model_not_found"
    assert "ollama pull absent" in error.message
    assert models.diagnose() == [(False, error.message)]


@pytest.mark.parametrize("said", ["", "Some words "])
def test_cancel_hangs_up_on_the_server(models, ollama, said):
    ollama.script(Reply(said, stall=True))
    cancel = CancelToken()
    threading.Thread(target=lambda: ollama.stalled.wait(30) and cancel.cancel()).start()
    with pytest.raises(Cancelled):
        models.for_role("sql", cancel).invoke("Hello")
    assert ollama.hung_up.wait(20)


def test_a_server_that_was_down_recovers(make_models, dead_port, monkeypatch):
    monkeypatch.setattr(provider, "WATCH_SECONDS", 0.05)
    port = dead_port.getsockname()[1]
    models = make_models(llm_provider="ollama", ollama_base_url=f"http://me:pa55@127.0.0.1:{port}")
    assert "ollama serve" in settled_health(models)["message"]
    error = failure_of(models)
    assert (error.code, error.status) == ("model_unreachable", 503)
    assert "pa55" not in error.message

    dead_port.close()
    with OllamaStandIn(port) as ollama:
        ollama.script("Back")
        wait_until(lambda: models.health()["status"] == "ready")
        assert models.for_role("sql").invoke("Hello").text == "Back"


def test_a_model_with_tools_calls_them_natively(models, ollama):
    ollama.models["tiny:latest"] += ["tools"]
    ollama.script(Reply("", calls=[("price", {"item": "tea"})]), "It costs 3")
    messages = create_agent(models.for_role("sql"), [price]).invoke({"messages": "Tea?"})["messages"]

    assert [message.text for message in messages[2:]] == ["tea costs 3", "It costs 3"]
    assert [turn["role"] for turn in ollama.requests[1]["messages"]] == ["user", "assistant", "tool"]


def test_an_optional_argument_keeps_its_type_and_a_schema_leaves_room_for_a_call(models, ollama):
    def top(count: int | None = None) -> str:
        """The best sellers."""

    ollama.models["tiny:latest"] += ["tools"]
    ollama.script("1", "1")
    models.for_role("sql").bind_tools([top]).invoke("Top?", json_schema={"type": "integer"})
    models.for_role("sql").invoke("Top?", json_schema={"type": "integer"}, temperature=0.5)
    with_tools, without = ollama.requests
    assert with_tools["tools"][0]["function"]["parameters"]["properties"]["count"]["type"] == "integer"
    assert (with_tools.get("format"), without["format"]) == (None, {"type": "integer"})
    assert without["options"]["temperature"] == 0.5


def test_images_need_the_vision_capability(models, ollama):
    ollama.models["eye:2b"] = ["completion", "vision"]
    ollama.script("A dot")
    sent = {"images": ["a.png"], "read_image": read_png}
    with pytest.raises(ModelError, match="takes no images"):
        models.for_role("sql", **sent).invoke("Look")
    models.for_role("sql", model="ollama:eye:2b", **sent).invoke("Look")
    assert ollama.requests[0]["messages"][0]["images"] == [PNG_BASE64]
