import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage

from calliope.core.cancel import CancelToken
from calliope.core.errors import Cancelled
from tests.models.gemini_stand_in import KEY, PROMPT_BLOCKED, SIGNATURE
from tests.models.helpers import PNG_BASE64, failure_of, price, read_png
from tests.models.stand_in import Failure, Reply


@pytest.fixture
def connect(make_models, gemini):
    base = {"llm_provider": "gemini", "gemini_base_url": gemini.url, "google_api_key": KEY}
    return lambda **values: make_models(**base | values)


def test_a_reply_arrives_whole_without_a_prefill(connect, gemini):
    gemini.script("```sql\nSELECT 1\n```")
    models = connect()
    messages = [SystemMessage("Write SQL."), HumanMessage("One")]
    reply = models.for_role("sql").invoke(messages, prefill="```sql\n", stop=["```", "END"], max_tokens=8)

    assert reply.text == "```sql\nSELECT 1\n```"
    assert (reply.usage_metadata["input_tokens"], reply.usage_metadata["output_tokens"]) == (11, 4)
    (request,) = gemini.requests
    assert request["systemInstruction"]["parts"] == [{"text": "Write SQL."}]
    assert [turn["role"] for turn in request["contents"]] == ["user"]
    assert request["generationConfig"]["stopSequences"] == ["END"]
    assert request["generationConfig"]["maxOutputTokens"] > 1000, "thinking needs room"
    assert [ok for ok, _ in models.diagnose()] == [True, True]


@pytest.mark.parametrize(
    ("failure", "code", "status", "attempts"),
    [
        (Failure(429, "You exceeded your current quota"), "model_rate_limited", 503, 3),
        (Failure(503, "The model is overloaded"), "model_failed", 503, 3),
        (Failure(400, f"Nothing is right with {KEY}"), "model_failed", 502, 1),
        (Failure(400, "The input token count exceeds the maximum number of tokens allowed"), "prompt_too_long", 413, 1),
        (Reply("", finish="safety"), "model_blocked", 502, 1),
        (Reply("", finish=PROMPT_BLOCKED), "model_blocked", 502, 1),
        (Reply("Half a", finish="max_tokens"), "model_cut_off", 502, 1),
    ],
)
def test_each_failure_has_its_code(connect, gemini, failure, code, status, attempts):
    gemini.script(*[failure] * 4)
    error = failure_of(connect())
    assert (error.code, error.status, len(gemini.requests)) == (code, status, attempts)
    assert KEY not in error.message


@pytest.mark.parametrize(
    ("values", "code", "advice"),
    [
        ({"google_api_key": None}, "model_key_missing", "GOOGLE_API_KEY"),
        ({"google_api_key": "a-wrong-key"}, "model_key_invalid", "GOOGLE_API_KEY"),
        ({"gemini_model": "absent"}, "model_not_found", "GEMINI_MODEL"),
    ],
)
def test_a_call_and_the_doctor_name_the_wrong_setting(connect, values, code, advice):
    models = connect(**values)
    error = failure_of(models)
    assert error.code == code
    assert advice in error.message
    assert models.diagnose() == [(False, error.message)]


def test_an_address_that_does_not_answer_is_unreachable(make_models):
    assert failure_of(make_models(llm_provider="gemini", google_api_key=KEY)).code == "model_unreachable"


@pytest.mark.parametrize("said", ["", "Some more words"])
def test_cancel_hangs_up_on_the_server(connect, gemini, said):
    gemini.script(Reply(said, stall=True))
    cancel = CancelToken()
    threading.Thread(target=lambda: gemini.stalled.wait(30) and cancel.cancel()).start()
    with pytest.raises(Cancelled):
        connect().for_role("sql", cancel).invoke("Hello")
    assert gemini.hung_up.wait(20)


def test_a_calls_thought_signature_is_sent_back(connect, gemini):
    gemini.script(Reply("", calls=[("price", {"item": "tea"}), ("price", {"item": "jam"})]), "Both cost 3")
    messages = create_agent(connect().for_role("sql"), [price]).invoke({"messages": "Prices?"})["messages"]

    assert [message.text for message in messages[2:]] == ["tea costs 3", "jam costs 3", "Both cost 3"]
    _, calls, results = (turn["parts"] for turn in gemini.requests[1]["contents"])
    assert [part.get("thoughtSignature") for part in calls] == [SIGNATURE, None]
    assert [part["functionResponse"]["name"] for part in results] == ["price", "price"]


def test_a_schema_an_image_and_a_temperature_are_sent(connect, gemini):
    gemini.script("1")
    model = connect().for_role("sql", temperature=0.5, images=["a.png"], read_image=read_png)
    model.invoke("Count", json_schema={"type": "integer"})
    (request,) = gemini.requests
    config = request["generationConfig"]
    assert (config["temperature"], config["responseJsonSchema"]) == (0.5, {"type": "integer"})
    assert request["contents"][0]["parts"][1]["inlineData"]["data"] == PNG_BASE64.replace("+", "-")


@pytest.mark.parametrize(
    ("values", "sent"),
    [
        ({"gemini_model": "gemini-3.5-flash"}, None),
        ({"gemini_model": "gemini-flash-latest"}, None),
        ({"gemini_model": "gemini-2.0-flash"}, 0),
        ({"gemini_model": "gemini-3-flash-preview", "temperature": 0}, 0),
    ],
)
def test_from_gemini_3_on_only_a_chosen_temperature_is_sent(connect, gemini, values, sent):
    gemini.script("Hi")
    connect(**values).for_role("sql").invoke("Hello")
    assert gemini.requests[0]["generationConfig"].get("temperature") == sent
