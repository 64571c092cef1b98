"""What is added to a run after it has ended, and asking one again."""

import pytest

from calliope.core.errors import ModelError
from tests.databases import ENGINES
from tests.harness import sql

TOO_SLOW = ModelError("model_timeout", "Too slow.", status=504)


def test_follow_ups_that_fail_cost_no_answer_and_can_be_had_later(server):
    server.model.script(sql("SELECT 5"), TOO_SLOW, "Why five?")
    run = server.post("/sql/ask", question="Five?", followups=True)
    assert (run["status"], [each["code"] for each in run["warnings"]]) == ("completed", ["no_followups"])
    for _ in range(2):
        assert server.post(f"/runs/{run['run_id']}/followups") == {"questions": ["Why five?"]}
    assert server.ended(run["run_id"])["followups"] == ["Why five?"]


@pytest.mark.every_store
def test_feedback_is_taken_back_last_first(server):
    server.model.script(sql("SELECT 1"))
    route = f"/runs/{server.post('/sql/ask', question='How many?')['run_id']}/feedback"
    server.post(route, correct=True)
    server.post(route, correct=False, sql="SELECT 2")
    for verdict, query in (("corrected", "SELECT 2"), ("right", "SELECT 1")):
        assert (server.get(route)["verdict"], server.post("/sql/ask", question="How many?")["sql"]) == (verdict, query)
        server.call("DELETE", route)
    assert server.error(404, "DELETE", route)["code"] == "feedback_not_found"
    assert server.get("/rag/items")["total"] == 0


def test_only_the_latest_message_is_asked_again_and_a_fault_still_resumes(server):
    server.model.script(sql("DELETE FROM customers"), TOO_SLOW, "Hello.")
    refused = server.post("/sql/ask", question="Delete them")
    body = {"message": "Hi", "agent": "chat", "session_id": refused["session_id"]}
    cut_off = server.http.post("/chat", json=body).json()["run_id"]
    server.error(409, "POST", f"/runs/{refused['run_id']}/retry", json={"or_ask_again": True})
    assert server.post(f"/runs/{cut_off}/retry", or_ask_again=True)["run_id"] == cut_off


@pytest.mark.parametrize("engine", ENGINES)
def test_a_capped_result_is_counted_once(serve, make_database, engine):
    database = make_database(engine, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2), (3), (4), (5)")
    server = serve(max_result_rows=2, sql_datasources_json=[{"name": "shop", "url": database.url}])
    query = "WITH kept AS (SELECT n FROM t WHERE n > :least) SELECT n FROM kept ORDER BY n -- in order"
    route = f"/tables/{server.post('/sql/run_sql', sql=query, params={'least': 1})['id']}/count"
    assert server.post(route) == {"row_count": 4, "capped": True}

    uncounted = server.post("/sql/run_sql", sql="SELECT n FROM t")["id"]
    server.restart(sql_datasources_json=[])
    assert server.post(route)["row_count"] == 4
    assert server.post(f"/tables/{uncounted}/count") == {"row_count": None, "capped": True}


def test_a_count_that_took_too_long_is_not_tried_again(serve, caplog):
    server = serve(max_result_rows=2, sql_timeout_seconds=1)
    endless = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT n FROM up"
    route = f"/tables/{server.post('/sql/run_sql', sql=endless)['id']}/count"
    with caplog.at_level("INFO", "calliope.audit"):
        assert [server.post(route) for _ in range(2)] == [{"row_count": None, "capped": True}] * 2
    assert sum("AS counted" in str(getattr(each, "details", "")) for each in caplog.records) == 1


def test_a_query_with_a_semicolon_is_counted(serve):
    server = serve(max_result_rows=2)
    table = server.post("/sql/run_sql", sql="SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3; -- three")
    assert server.post(f"/tables/{table['id']}/count")["row_count"] == 3
