import pytest

from tests.harness import sql

pytestmark = pytest.mark.every_store


def pairs(server):
    return [(item["question"], item["content"]) for item in server.get("/rag/items", kind="sql")["items"]]


def test_a_confirmed_query_keeps_following_its_definition(server):
    server.post("/rag/train", definition={"name": "chosen", "sql": "SELECT 1 AS n"})
    server.model.script(sql("SELECT n FROM chosen"))
    run = server.post("/sql/ask", question="Which is chosen?")
    (item,) = server.post(f"/runs/{run['run_id']}/feedback", correct=True)["ids"]

    server.post("/rag/train", definition={"name": "chosen", "sql": "SELECT 2 AS n"})

    assert server.post(f"/rag/items/{item}/run")["rows"] == [[2]]


@pytest.mark.parametrize("reply", [sql("DELETE FROM customers"), sql("-- cannot answer: no idea")])
def test_a_follow_up_that_got_no_answer_is_corrected_as_a_whole_question(server, reply):
    server.model.script(sql("SELECT 4"), "How many customers are in Lyon?", reply)
    session = server.post("/sql/ask", question="How many customers?")["session_id"]
    feedback = f"/runs/{server.post('/sql/ask', question='Only Lyon', session_id=session)['run_id']}/feedback"

    assert server.error(422, "POST", feedback, json={"correct": True})["code"] == "nothing_to_confirm"
    server.post(feedback, correct=False, sql="SELECT 0")

    assert pairs(server) == [("How many customers are in Lyon?", "SELECT 0")]
