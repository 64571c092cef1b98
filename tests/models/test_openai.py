import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage

from tests.models.helpers import AFTER_A_RESULT, PNG_BASE64, price, read_png
from tests.models.stand_in import Reply

IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG_BASE64}"}}


@pytest.fixture
def models(make_models, openai):
    return make_models(llm_provider="openai", openai_base_url=f"{openai.url}/v1", openai_model="tiny")


def test_a_local_server_needs_no_key_and_gets_every_option(models, openai):
    openai.script('{"n": 1}')
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    model = models.for_role("sql", temperature=0.5, max_tokens=40, images=["a.png"], read_image=read_png)
    assert model.invoke("Count", json_schema=schema).text == '{"n": 1}'
    (request,) = openai.requests
    assert (request["temperature"], request["max_tokens"]) == (0.5, 40)
    assert request["response_format"]["json_schema"]["schema"] == schema
    assert IMAGE in request["messages"][0]["content"]


def test_calls_that_the_server_numbers_afresh_get_ids_of_their_own(models, openai):
    both = [("price", {"item": "tea"}), ("price", {"item": "jam"})]
    openai.script(Reply("", calls=both), Reply("", calls=[("price", {"item": "rye"})]), "All cost 3")
    result = create_agent(models.for_role("sql"), [price]).invoke({"messages": "Prices?"})

    assert result["messages"][-1].text == "All cost 3"
    sent = openai.requests[-1]["messages"]
    results = {turn["tool_call_id"]: turn["content"] for turn in sent if turn["role"] == "tool"}
    calls = [call["id"] for turn in sent for call in turn.get("tool_calls", [])]
    assert [results[call] for call in calls] == ["tea costs 3", "jam costs 3", "rye costs 3"]


def test_a_required_call_is_asked_for(models, openai):
    openai.script(Reply("", calls=[("price", {"item": "tea"})]))
    models.for_role("sql").bind_tools([price], tool_choice="any").invoke("Tea?")
    assert openai.requests[0]["tool_choice"] == "required"


def test_a_tools_image_follows_its_result(models, openai):
    openai.script("A dot")
    result = ToolMessage([{"type": "text", "text": "Drawn"}, IMAGE], tool_call_id="call_0")
    models.for_role("sql").bind_tools([price]).invoke([*AFTER_A_RESULT[:2], result])
    turns = [(turn["role"], turn["content"]) for turn in openai.requests[0]["messages"]]
    assert turns[2:] == [("tool", "Drawn"), ("user", [IMAGE])]
