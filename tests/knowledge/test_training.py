import pytest

from tests.harness import sql

pytestmark = pytest.mark.every_store

PAIR = {"question": "Who is active?", "sql": "SELECT name FROM active_customers"}


def contents(server, **query):
    return [item["content"] for item in server.get("/rag/items", **query)["items"]]


def test_every_field_is_stored_once_and_reaches_the_prompt_after_a_restart(server):
    lesson = {
        "ddl": "CREATE TABLE customers (deleted INTEGER /* 1 when not active */)",
        "documentation": "Active means not deleted.",
        **PAIR,
    }
    ids = server.post("/rag/train", **lesson)["ids"]
    assert server.post("/rag/train", **lesson)["ids"] == ids
    server.post("/rag/train", documentation="Refunds take a week.")
    server.restart()
    server.model.script(sql("SELECT 1"))

    run = server.post("/sql/ask", question="How many are active?")

    assert [item["kind"] for item in server.get("/rag/items")["items"]] == [
        "ddl",
        "documentation",
        "sql",
        "documentation",
    ]
    assert sorted(run["used_items"]) == sorted(ids)
    assert all(text in server.prompt() for text in lesson.values())
    assert "Refunds" not in server.model.calls[-1][-1].text  # It is shown only with all the notes, at the start.


def test_documentation_marked_always_enters_every_prompt(server):
    server.post("/rag/train", documentation="Prices are in euros.", always=True)
    server.model.script("sql", sql("SELECT 1"), "One.")
    server.chat("Something unrelated")
    assert all("Prices are in euros." in server.prompt(call) for call in range(3))


def test_a_batch_is_all_or_nothing(server):
    error = server.error(
        422, "POST", "/rag/train", json={"items": [PAIR, {"question": "Wipe", "sql": "DELETE FROM customers"}]}
    )
    assert (error["code"], error["message"].startswith("Item 2 of 2")) == ("sql_not_read_only", True)
    assert contents(server) == []


def test_items_are_edited_held_back_deleted_and_cleared(server):
    first, second, _ = server.post("/rag/train", items=[{"documentation": text} for text in ("tea", "cups", "pots")])[
        "ids"
    ]

    def found(question):
        return [item["id"] for item in server.post("/rag/search", question=question)["items"]]

    server.call("PATCH", f"/rag/items/{first}", json={"content": "coffee"})
    assert (found("tea"), found("coffee")) == ([], [first])
    server.error(409, "PATCH", f"/rag/items/{first}", json={"content": "cups"})
    server.call("PATCH", f"/rag/items/{first}", json={"status": "pending"})
    assert (found("coffee"), contents(server, status="pending")) == ([], ["coffee"])
    server.call("DELETE", f"/rag/items/{second}")
    assert (found("cups"), contents(server, offset=1)) == ([], ["pots"])
    assert server.post("/rag/clear", datasource="shop") == {"removed": 2}


def test_an_item_runs_with_parameters_and_no_model(server):
    note, query = server.post("/rag/train", documentation="x", sql="SELECT name FROM customers WHERE id = :id")["ids"]
    assert server.post(f"/rag/items/{query}/run", params={"id": 4})["rows"] == [["王芳"]]
    server.error(422, "POST", f"/rag/items/{note}/run")


def test_definitions_are_used_like_tables_and_build_on_each_other(server):
    (local,) = server.post(
        "/rag/train", definition={"name": "locals", "sql": "SELECT * FROM customers WHERE city = 'New York'; -- NYC"}
    )["ids"]
    (loyal,) = server.post(
        "/rag/train",
        definition={
            "name": "loyal",
            "sql": "SELECT id FROM locals WHERE NOT deleted",
            "description": "faithful buyers",
        },
    )["ids"]
    server.model.script(sql("WITH n AS (SELECT COUNT(*) FROM Loyal) SELECT * FROM n"))

    run = server.post("/sql/ask", question="How many faithful buyers?")

    assert (run["tables"][0]["rows"], set(run["used_items"])) == ([[1]], {local, loyal})
    assert "CREATE TABLE loyal" in server.prompt()
    assert server.post("/sql/run_sql", sql="SELECT id FROM locals")["rows"] == [[2], [3]]

    circular = {"content": "SELECT * FROM loyal"}
    assert server.error(422, "PATCH", f"/rag/items/{local}", json=circular)["code"] == "definition_cycle"
    assert server.post("/sql/run_sql", sql="SELECT id FROM locals")["rows"] == [[2], [3]]


@pytest.mark.parametrize("name", ["Customers", "drop; --"])
def test_a_definition_needs_a_plain_name_of_its_own(server, name):
    error = server.error(422, "POST", "/rag/train", json={"definition": {"name": name, "sql": "SELECT 1"}})
    assert "definition.name" in error["message"]


def test_a_querys_own_cte_cannot_change_a_definition(server):
    server.post("/rag/train", definition={"name": "people", "sql": "SELECT id FROM customers"})
    shadowing = "WITH Customers AS (SELECT 99 AS id) SELECT * FROM people"
    assert "rename the CTE" in server.error(422, "POST", "/sql/run_sql", json={"sql": shadowing})["message"]
    assert server.post("/sql/run_sql", sql="WITH people AS (SELECT 7) SELECT * FROM people")["rows"] == [[7]]


def test_training_again_keeps_what_was_set_since(server):
    (note,) = server.post("/rag/train", documentation="A rule.")["ids"]
    changed = server.call("PATCH", f"/rag/items/{note}", json={"always": True, "status": "pending"})
    server.post("/rag/train", documentation="A rule.")
    assert server.get(f"/rag/items/{note}") == changed


def test_always_items_must_leave_room_for_a_question(serve):
    server = serve(context_tokens=4096)
    server.post("/rag/train", documentation="one " * 600, always=True)
    server.error(413, "POST", "/rag/train", json={"documentation": "two " * 600, "always": True})
    (note,) = server.post("/rag/train", documentation="two " * 600)["ids"]
    assert server.error(413, "PATCH", f"/rag/items/{note}", json={"always": True})["code"] == "always_too_long"
