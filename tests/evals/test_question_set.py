"""Test questions and confirmed answers, from keeping them to asking them."""

import json
from pathlib import Path

import pytest

from calliope import Client
from tests.api.test_access import entry, key_of
from tests.harness import sql

COUNT = "SELECT COUNT(*) AS headcount FROM customers"
CITIES = "SELECT COUNT(DISTINCT city) AS towns FROM customers"
LAST_MONTH = {"question": "How many joined last month?", "sql": "SELECT 1 WHERE '2024-05-01' < '2024-06-01'"}


@pytest.mark.parametrize("profile", ["small", "capable"])
def test_eval_asks_the_exported_set_as_if_it_were_not_trained(server, command, profile):
    server.restart(model_profile=profile)
    server.model.script(sql(COUNT))
    run = server.post("/sql/ask", question="How many customers are there?")
    server.post(f"/runs/{run['run_id']}/feedback", correct=True)
    server.post("/rag/train", source="/saved.sql", question="How many customers have a city?", sql="SELECT 77 AS other")
    server.post("/rag/train", **LAST_MONTH)
    server.post("/rag/questions", question="In how many cities are customers?", sql=CITIES)

    written = command("questions", "q.jsonl", CALLIOPE_URL=server.url).output
    assert "LEFT OUT: How many joined last month?" in written
    assert "Test questions: 1. Confirmed: 1." in written
    assert [json.loads(line)["sql"] for line in Path("q.jsonl").read_text().splitlines()] == [CITIES, COUNT]

    server.model.script(sql("SELECT COUNT(DISTINCT city) FROM customers"), sql("SELECT 0"))
    done = command("eval", "q.jsonl", "--min-accuracy", "1", CALLIOPE_URL=server.url)
    assert (done.exit_code, "Right: 1 of 2" in done.output) == (1, True), done.output
    assert ("headcount" in server.prompt(), "SELECT 77" in server.prompt()) == (False, True)
    assert not any("towns" in server.prompt(call) for call in range(len(server.model.calls)))
    assert server.post("/sql/ask", question="How many customers are there?")["sql"] == COUNT


@pytest.mark.every_store
def test_an_admin_keeps_replaces_and_deletes_test_questions(serve, shop_db, make_database, tmp_path):
    keys = [entry("root", admin=True), entry("lead", admin=True, datasources=["other"]), entry("ann")]
    other = make_database("sqlite", "CREATE TABLE t (a INT)")
    sources = [{"name": "shop", "url": f"sqlite:///{shop_db}"}, {"name": "other", "url": other.url}]
    server = serve(api_keys_json=keys, sql_datasources_json=sources, code_approval="auto")
    with Client(server.url, api_key=key_of("root")) as root:
        root.train(question="How many?", sql=COUNT, datasource="shop")
        (confirmed,) = root.questions()
        root.keep_question("How many?", None, datasource="shop")
        assert json.loads(root.export_questions(tmp_path / "q.jsonl").read_text())["sql"] is None
        kept = root.keep_question("how many", CITIES, datasource="shop")
        assert (root.questions(), kept.id, root.questions("other")) == ([kept], confirmed.id, [])

        server.http.headers["Authorization"] = f"Bearer {key_of('ann')}"
        server.error(403, "POST", "/rag/questions", json={"question": "x", "sql": None})
        server.error(403, "GET", "/rag/questions/export")
        server.http.headers["Authorization"] = f"Bearer {key_of('lead')}"
        assert (server.get("/rag/questions")["total"], server.http.get("/rag/questions/export").text) == (0, "")
        server.error(404, "DELETE", f"/rag/questions/{kept.id}")
        server.error(404, "POST", "/rag/questions", json={"question": "x", "sql": None, "datasource": "shop"})

        root.delete_question(kept.id)
        assert root.questions() == [confirmed]


def test_a_query_that_cannot_judge_an_answer_is_refused(server, command):
    for query in ("SELECT absent FROM customers", "DELETE FROM customers", "SELECT :n", LAST_MONTH["sql"]):
        server.error(422, "POST", "/rag/questions", json=LAST_MONTH | {"sql": query})
    server.error(422, "POST", "/rag/questions", json={"question": "No gold?"})
    assert (command("questions", "q.jsonl").exit_code, Path("q.jsonl").exists()) == (1, False)
