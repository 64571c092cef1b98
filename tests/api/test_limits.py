import json
import logging

import pytest

from calliope.core.logs import labelled, start_logging
from calliope.core.settings import Settings
from tests.harness import Gate, sql
from tests.support import wait_for


def test_a_request_past_a_limit_names_the_setting(serve):
    server = serve(max_body_mb=0.2, max_json_depth=8, max_message_characters=10)
    for setting, content in [
        ("MAX_BODY_MB", " " * 300_000),
        ("MAX_JSON_DEPTH", "[" * 9 + "]" * 9),
        ("MAX_JSON_DEPTH", "[" * 100_000),
        ("MAX_MESSAGE_CHARACTERS", json.dumps({"message": "x" * 11})),
    ]:
        assert setting in server.error(413, "POST", "/chat", content=content)["message"]
    server.error(422, "POST", "/chat", content="[" * 8 + "]" * 8)
    assert server.post(f"/sessions/{server.new_session()}/messages", content="x" * 10)["content"] == "x" * 10


def test_runs_queue_and_past_their_limit_are_refused(serve):
    server = serve(max_concurrent_runs=1, max_runs_per_user=2)
    server.model.script(gate := Gate(sql("SELECT 1")), sql("SELECT 2"))
    server.post("/sql/ask", question="One", background=True)
    assert gate.reached.wait(60)
    second = server.post("/sql/ask", question="Two", background=True)
    assert server.error(429, "POST", "/sql/ask", json={"question": "Three"})["code"] == "too_many_runs"
    assert (server.get(f"/runs/{second['run_id']}")["status"], server.get("/sessions")["total"]) == ("queued", 2)
    gate.opened.set()
    assert server.ended(second["run_id"])["status"] == "completed"


def test_old_results_expire_and_uploads_do_not(server):
    session = server.new_session()
    result = server.post("/sql/run_sql", sql="SELECT 1", session_id=session)["id"]
    upload = server.upload(session, "a.csv", b"a\n1\n")["tables"][0]["id"]
    server.restart()
    assert server.http.get(f"/tables/{result}?format=csv").status_code == 200
    server.restart(result_keep_days=1e-9)
    wait_for(lambda: server.http.get(f"/tables/{result}?format=csv").status_code == 410)
    assert server.get(f"/tables/{result}")["rows"] == [[1]]
    assert server.http.get(f"/tables/{upload}?format=csv").status_code == 200


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_log_line_has_its_ids_and_no_secret(log_format, monkeypatch, capsys):
    key = "0123456789abcdefgh"
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging(Settings(log_format=log_format, api_keys_json=[{"user": "a", "key": key}]), "NOTSET")
    with labelled(run_id="r17"):
        logging.getLogger("calliope").error("At postgresql://me:hunter2@db", exc_info=ValueError(key))
    line = capsys.readouterr().err
    assert [words in line for words in ("r17", "ValueError", key, "hunter2")] == [True, True, False, False]
    assert log_format == "text" or json.loads(line)["run_id"] == "r17"
