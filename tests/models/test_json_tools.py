import json

import pytest
from jsonschema import Draft202012Validator
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage

from tests.models.helpers import AFTER_A_RESULT, price
from tests.models.stand_in import Failure, Reply


def calls(*items, name="price"):
    return json.dumps({"tool_calls": [{"name": name, "arguments": {"item": item}} for item in items]})


def stock(item: str) -> int:
    """How many are left."""


@pytest.fixture
def model(make_models, ollama):
    return make_models(llm_provider="ollama", ollama_base_url=ollama.url, ollama_model="tiny").for_role("sql")


def allows(request, text):
    return Draft202012Validator(request["format"]).is_valid(json.loads(text))


def test_an_agent_works_and_no_json_is_streamed(model, ollama):
    ollama.script(calls("tea", "jam", "tea"), '{"answer": "Both cost 3"}')
    agent = create_agent(model, [price], system_prompt="Be brief.")
    streamed = [message.text for message, _ in agent.stream({"messages": "Prices?"}, stream_mode="messages")]

    assert sorted(filter(None, streamed)) == ["Both cost 3", "jam costs 3", "tea costs 3"]
    first, second = ollama.requests
    assert [allows(first, text) for text in (calls("tea"), '{"answer": ""}', calls(1), calls("tea", name="x"))] == [
        True,
        True,
        False,
        False,
    ]
    system, _, call, results = second["messages"]
    assert system == first["messages"][0]
    assert system["content"].startswith("Be brief.\n\nYou have these tools:\n- price: What an item costs.")
    assert (call["content"], results["role"]) == (calls("tea", "jam"), "user")
    assert "jam costs 3" in results["content"]


@pytest.mark.parametrize(("choice", "allowed"), [("required", [True, True, False]), ("price", [True, False, False])])
def test_a_call_is_forced_by_the_schema_even_with_native_tools(model, ollama, choice, allowed):
    ollama.models["tiny:latest"] += ["tools"]
    ollama.script(calls("tea"))
    assert model.bind_tools([price, stock], tool_choice=choice).invoke("Tea?").tool_calls[0]["args"] == {"item": "tea"}
    replies = (calls("tea"), calls("tea", name="stock"), '{"answer": "3"}')
    assert [allows(ollama.requests[0], text) for text in replies] == allowed


def test_a_model_that_repeats_its_call_is_made_to_answer(model, ollama):
    ollama.script(calls("tea"), '{"answer": "3"}')
    reply = model.bind_tools([price]).invoke(AFTER_A_RESULT)
    assert (reply.text, reply.tool_calls, reply.usage_metadata["input_tokens"]) == ("3", [], 22)
    assert not allows(ollama.requests[1], calls("tea"))


@pytest.mark.parametrize(("item", "status"), [("jam", "success"), ("tea", "error")])
def test_a_new_call_or_a_retry_is_let_through(model, ollama, item, status):
    ollama.script(calls(item))
    history = [*AFTER_A_RESULT[:2], ToolMessage("?", tool_call_id="call_0", status=status)]
    assert model.bind_tools([price]).invoke(history).tool_calls[0]["args"] == {"item": item}


def test_the_answer_can_have_a_schema_with_references(model, ollama):
    schema = {"type": "array", "items": {"$ref": "#/$defs/Cost"}, "$defs": {"Cost": {"type": "integer"}}}
    ollama.script('{"answer": [3]}')
    assert model.bind_tools([price], json_schema=schema).invoke(AFTER_A_RESULT).text == "[3]"
    assert [allows(ollama.requests[0], text) for text in ('{"answer": [3]}', '{"answer": ["3"]}')] == [True, False]


def test_a_failure_is_retried_and_a_call_that_was_cut_off_is_invalid(model, ollama):
    ollama.script(Failure(500, "busy"), Reply(calls("teapot")[:-8], finish="length"))
    reply = model.bind_tools([price]).invoke("Teapot?", allow_cut_off=True)
    assert (reply.tool_calls, [call["name"] for call in reply.invalid_tool_calls]) == ([], ["price"])


@pytest.mark.parametrize(
    ("written", "text", "count"),
    [(f"```json\n{calls('tea')}\n```", "", 1), ("It costs 3.", "It costs 3.", 0), ('{"n": 3}', '{"n": 3}', 0)],
)
def test_a_registered_model_without_bind_tools_is_read_leniently(make_models, written, text, count):
    models = make_models(lambda name: FakeMessagesListChatModel(responses=[AIMessage(written)]))
    reply = models.for_role("sql").bind_tools([price]).invoke("Tea?")
    assert (reply.text, len(reply.tool_calls)) == (text, count)
