import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage

from tests.models.helpers import AFTER_A_RESULT, PNG_BASE64, failure_of, price, read_png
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


@pytest.mark.parametrize(("name", "requests"), [("o3", 2), ("ours", 3)])
def test_a_reasoning_model_behind_a_proxy_gets_no_option_that_it_refuses(models, openai, name, requests):
    openai.script("One END more", "Two")
    model = models.for_role("sql", model=f"openai:{name}")
    assert [model.invoke("Count", stop=[" END"], max_tokens=24).text for _ in range(2)] == ["One", "Two"]
    assert (len(openai.requests), openai.requests[-1]["max_completion_tokens"]) == (requests, 24 + 8192)


def test_the_newest_models_call_tools_through_the_responses_api(models, openai):
    openai.script(Reply("", calls=[("price", {"item": "tea"})]), "It costs 3")
    agent = create_agent(models.for_role("sql", model="openai:gpt-6-sol"), [price])
    messages = agent.invoke({"messages": "Tea?"})["messages"]
    assert [message.text for message in messages[2:]] == ["tea costs 3", "It costs 3"]
    assert (openai.requests[1]["input"][-1]["output"], openai.requests[1]["store"]) == ("tea costs 3", False)


def test_the_responses_api_is_given_a_schema_and_tells_of_a_cut(make_models, openai):
    models = make_models(llm_provider="openai", openai_base_url=f"{openai.url}/v1", openai_model="gpt-5.4-pro")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    openai.script('{"n": 1}', Reply("Half a", finish="length"))
    assert models.for_role("sql").invoke("Count", json_schema=schema).text == '{"n": 1}'
    assert openai.requests[0]["text"]["format"]["schema"] == schema
    assert "before its end" in failure_of(models).message
