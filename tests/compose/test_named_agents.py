import base64
import io
import json

import pytest
from PIL import Image

from calliope import Client
from tests.compose.scripts import call, results
from tests.harness import sql

POET = {"name": "poet", "description": "writes verse", "system_prompt": "Rhyme."}
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


def said(server, number=-1):
    return [message.text for message in server.model.calls[number]]


@pytest.mark.every_store
def test_an_agent_and_its_memory_window_survive_a_restart(server):
    server.post("/agents", **POET, n_latest_messages=3)
    server.model.script("poet", "a", "b", "c", "d")
    session = server.chat("1")["session_id"]
    assert "poet: writes verse" in server.prompt(0)
    server.chat("2", agent="poet", session_id=session)
    server.restart()
    run = server.chat("3", agent="poet", session_id=session, instructions="In French.")
    assert said(server) == ["Rhyme.\n\nIn French.", "2", "b", "3"]
    assert [(step["name"], step["usage"]["model_calls"]) for step in run["steps"]] == [
        ("router", 0),
        ("poet", 0),
        ("model", 1),
    ]
    server.post(f"/sessions/{session}/reset")
    server.chat("4", agent="poet", session_id=session)
    assert said(server) == ["Rhyme.", "4"]


def test_a_window_of_all_messages(server):
    with Client(server.url) as client:
        client.save_agent("poet", "writes verse", n_latest_messages=None)
        for number in range(30):
            client.add_message(str(number))
        server.model.script("Yes.")
        client.chat(agent="poet")
    assert said(server) == [str(number) for number in range(30)]


def test_storing_replacing_and_deleting(server):
    server.post("/agents", **POET)
    server.post("/agents", **POET | {"system_prompt": "Sing."})
    server.post("/agents", name="editor", description="edits", tools=["poet", "query"])
    assert server.get("/agents/poet")["system_prompt"] == "Sing."
    listed = [(each["name"], each["stored"]) for each in server.get("/agents")["agents"]]
    assert listed == [("sql", False), ("codeact", False), ("editor", True), ("poet", True)]
    assert [server.error(409, "DELETE", f"/agents/{name}")["code"] for name in ("poet", "sql")] == [
        "agent_in_use",
        "agent_is_code",
    ]
    server.call("DELETE", "/agents/editor")
    server.error(404, "POST", "/chat", json={"message": "x", "agent": "editor"})

    for status, change in [
        (404, {"tools": ["os.system"]}),
        (404, {"model": "openai:other"}),
        (404, {"tool_options": {"model": "embedded:some/model"}}),
        (409, {"name": "SQL"}),
        (409, {"name": "query"}),
        (422, {"name": "a b"}),
        (422, {"name": "a\n"}),
        (422, {"n_latest_messages": 0}),
        (422, {"tool_options": {"heat": 1}}),
        (422, {"response_format": {"type": "thing"}}),
        (422, {"response_format": {"$schema": []}}),
        (422, {"response_format": {"count": "int"}}),
    ]:
        server.error(status, "POST", "/agents", json=POET | change)
    assert server.get("/agents/poet")["system_prompt"] == "Sing."


def test_options_for_tool_turns_for_the_reply_and_for_one_call(serve):
    server = serve(extra_models="scripted:large")
    server.post("/agents", **POET, tools=["query"], temperature=0.9, tool_options={"temperature": 0.1})
    server.model.script(call("query", sql="SELECT 1"), "draft", "reply", "draft", "reply")
    assert server.chat("x", agent="poet")["answer"] == "reply"
    server.chat("x", agent="poet", temperature=0.5, max_tokens=7, model="scripted:large")
    assert [each["temperature"] for each in server.model.options] == [0.1, 0.1, 0.9, 0.5, 0.5]
    assert server.model.options[-1]["max_tokens"] == 7
    server.error(404, "POST", "/chat", json={"message": "x", "model": "scripted:other"})


def test_an_agent_that_calls_itself_stops_at_the_depth_limit(serve):
    server = serve(agent_max_depth=2)
    server.post("/agents", **POET, tools=["poet"])
    server.model.script(*[call("poet", request="again")] * 3, "c", "b", "a")
    run = server.chat("x", agent="poet")
    assert (run["answer"], run["usage"]["model_calls"]) == ("a", 6)
    assert "AGENT_MAX_DEPTH" in results(server, 3)[0]


def test_output_is_validated_and_retried(server):
    server.post("/agents", **POET)
    server.model.script('{"count": "many"}', '```json\n{"count": 4}\n```')
    assert server.chat("x", agent="poet", response_format=COUNT)["output"] == {"count": 4}
    assert "'many' is not of type 'integer'" in server.prompt()
    server.model.script(*["No."] * 4)
    assert server.chat("x", agent="poet", response_format="json")["error"]["code"] == "invalid_output"


def test_a_built_in_agent_answers_in_a_format_too(server):
    server.model.script(sql("SELECT name FROM customers"), '{"count": 4}')
    wrapped = {"type": "json_schema", "json_schema": {"name": "n", "schema": COUNT}}
    run = server.chat("Who?", agent="sql", summarize=False, response_format=wrapped)
    assert (run["output"], json.loads(run["answer"])) == ({"count": 4}, {"count": 4})
    assert "O'Neil" in server.prompt()


def test_a_schema_reads_no_file(server, tmp_path):
    (schema := tmp_path / "schema.json").write_text("{}")
    server.model.script("{}")
    run = server.chat("x", agent="chat", response_format={"$ref": schema.as_uri()})
    assert "is not within the schema" in run["error"]["message"]


def test_private_values_reach_no_other_agent(serve, shop_db):
    server = serve(sql_datasources_json=[{"name": "shop", "url": f"sqlite:///{shop_db}", "private": True}])
    server.post("/agents", **POET, tools=["sql", "query"])
    names, leaks = sql("SELECT name FROM customers"), sql("SELECT json_extract('{}', name) FROM customers WHERE id = 2")
    server.model.script(call("sql", request="Who?"), names, call("query", sql="SELECT name FROM customers"))
    server.model.script(call("sql", request="Who?"), leaks, leaks, leaks, "I cannot see them.", names)
    assert ["O'Neil"] in server.chat("x", agent="poet")["tables"][0]["rows"]
    assert server.chat("Who?", agent="sql", response_format="json")["error"]["code"] == "datasource_private"
    assert not any("Neil" in server.prompt(number) for number in range(len(server.model.calls)))


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (2, 2)).save(path := tmp_path / "wrongly named.png", "JPEG")
    return path


def test_an_exported_and_imported_session_continues_with_the_same_prompt(server, picture, tmp_path):
    with Client(server.url) as client:
        client.save_agent("poet", "writes verse", "Rhyme.", tools=["query"])
        client.add_message("Be brief.", role="system")
        server.model.script("A square.", call("query", sql="SELECT 1"), "Here.", "There.")
        client.chat("What is this?", agent="poet", images=[picture])
        (asked,) = client.chat("Count", agent="poet", execute_tools=False).tool_calls
        client.add_message("1", tool_call_id=asked.id)
        archive = client.export_session(tmp_path / "session.zip")
        client.chat()
        client.import_session(archive)
        client.chat()
    here, there = ([each.model_dump(exclude={"id"}) for each in prompt] for prompt in server.model.calls[-2:])
    assert here == there
    image = {"type": "image", "mime_type": "image/jpeg", "base64": base64.b64encode(picture.read_bytes()).decode()}
    assert [each["type"] for each in there] == ["system", "human", "ai", "human", "ai", "tool"]
    assert image in there[1]["content"]


def test_images_that_cannot_be_used_give_a_clear_error(server):
    Image.new("RGB", (2, 2)).save(content := io.BytesIO(), "PNG")
    body = {"message": "What is this?", "agent": "chat"}
    for bad in ("picture.png", "data:image/png;base64,AAAA", "data:image/png;base64,é"):
        assert server.error(422, "POST", "/chat", json=body | {"images": [bad]})["code"] == "invalid_image"
    assert server.get("/sessions")["total"] == 0
    server.model.profile = {"image_inputs": False}
    server.restart()
    good = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    assert server.error(422, "POST", "/chat", json=body | {"images": [good]})["code"] == "model_takes_no_images"


def test_a_retry_uses_no_model_that_is_not_offered(serve):
    server = serve(extra_models="scripted:large")
    server.model.script(ValueError())
    failed = server.ended(server.chat("x", agent="chat", model="scripted:large", background=True)["run_id"])
    server.restart(extra_models="")
    assert server.error(404, "POST", f"/runs/{failed['run_id']}/retry")["code"] == "model_not_offered"
