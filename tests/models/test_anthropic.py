import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage

from tests.models.anthropic_stand_in import SIGNATURE
from tests.models.helpers import PNG_BASE64, failure_of, price, read_png
from tests.models.stand_in import Failure, Reply

OPEN = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def models(make_models, anthropic):
    return make_models(llm_provider="anthropic", anthropic_base_url=anthropic.url, anthropic_api_key=anthropic.key)


def test_an_agent_sees_an_image_and_calls_a_tool(models, anthropic):
    anthropic.script(Reply("Let me see.", calls=[("price", {"item": "tea"})]), "It costs 3")
    agent = create_agent(models.for_role("sql", images=["a.png"], read_image=read_png), [price])
    messages = agent.invoke({"messages": "What does this cost?"})["messages"]

    assert [message.content for message in messages[1:]] == ["Let me see.", "tea costs 3", "It costs 3"]
    question, call, result = (turn["content"] for turn in anthropic.requests[1]["messages"])
    assert question[1]["source"] == {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
    assert call[0] == {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}
    assert (call[2]["input"], call[2]["id"]) == ({"item": "tea"}, result[0]["tool_use_id"])


@pytest.mark.parametrize(
    ("given", "sent"), [("required", {"type": "any"}), ("price", {"type": "tool", "name": "price"})]
)
def test_a_call_can_be_forced(models, anthropic, given, sent):
    anthropic.script(Reply("", calls=[("price", {"item": "tea"})]))
    models.for_role("sql").bind_tools([price], tool_choice=given).invoke("Tea?")
    assert anthropic.requests[0]["tool_choice"] == sent


def test_a_model_that_cannot_be_forced_writes_json(models, anthropic):
    anthropic.script('{"tool_calls": [{"name": "price", "arguments": {"item": "tea"}}]}')
    model = models.for_role("sql", model="anthropic:claude-sonnet-5-5").bind_tools([price], tool_choice="price")
    assert model.invoke("Tea?").tool_calls[0]["args"] == {"item": "tea"}
    assert "tool_choice" not in anthropic.requests[0]


@pytest.mark.parametrize(("schema", "enforced"), [(OPEN | {"additionalProperties": False}, True), (OPEN, False)])
def test_a_schema_is_enforced_only_as_it_is(models, anthropic, schema, enforced):
    anthropic.script('{"n": 1}')
    models.for_role("sql").invoke("Count", json_schema=schema)
    assert ("output_config" in anthropic.requests[0]) == enforced


def test_what_the_api_would_refuse_is_mended(models, anthropic):
    anthropic.script("Hi")
    model = models.for_role("sql", model="anthropic:claude-haiku-4-5", temperature=2)
    model.invoke([SystemMessage("One"), HumanMessage("Hello"), SystemMessage("Two")], stop=["\n", "END"])
    (request,) = anthropic.requests
    assert [block["text"] for block in request["system"]] == ["One", "Two"]
    assert (request["temperature"], request["stop_sequences"]) == (1, ["END"])


def test_an_overload_inside_the_stream_is_retried(models, anthropic):
    anthropic.script(Failure(200, "overloaded_error"), "Hi", Failure(200, "invalid_request_error"), "Unused")
    assert models.for_role("sql").invoke("Hello").text == "Hi"
    assert (failure_of(models).code, len(anthropic.requests)) == ("model_failed", 3)
