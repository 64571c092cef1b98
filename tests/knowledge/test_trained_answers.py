import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from tests.harness import sql

COUNT = "SELECT COUNT(*) FROM customers"
ACTIVE = {"name": "live", "sql": "SELECT * FROM customers WHERE NOT deleted", "description": "Customers we keep"}
NEW_YORKERS = {"name": "new_yorkers", "sql": "SELECT * FROM live WHERE city = 'New York'"}


def change(shop_db, server, statement):
    with closing(sqlite3.connect(shop_db)) as connection:
        connection.executescript(statement)
    server.get("/health")
    server.indexed()


def test_a_trained_question_runs_with_no_model_call(server):
    (item,) = server.post("/rag/train", question="How many customers?", sql=COUNT)["ids"]
    first = server.chat("how  many CUSTOMERS ?")
    again = server.chat("How many customers?", session_id=first["session_id"], chart=True)
    for run in (first, again):
        assert (run["tables"][0]["rows"], run["used_items"], run["usage"]["model_calls"]) == ([[4]], [item], 0)
    assert again["charts"]
    assert server.post("/sql/generate_sql", question="How many customers?")["sql"] == COUNT


def test_the_hint_is_part_of_a_trained_question(server):
    server.model.script(sql("SELECT 3"), sql("SELECT 4"))
    hinted = server.post("/sql/ask", question="How many?", hint="Not the deleted.")
    server.post(f"/runs/{hinted['run_id']}/feedback", correct=True)
    assert server.post("/sql/ask", question="How many?")["tables"][0]["rows"] == [[4]]
    assert server.post("/sql/ask", question="How many?", hint="not the deleted.")["tables"][0]["rows"] == [[3]]


@pytest.mark.parametrize(
    ("question", "condition", "recalled"),
    [
        ("Who was updated last month?", "last_update >= '2026-02-01'", False),
        ("Updates in the past two weeks", "last_update LIKE '2026-%'", False),
        ("上个月更新了谁", "last_update >= '2026-02-01'", False),
        ("Kunden in der letzten Woche", "last_update >= '2026-02-01'", False),
        ("Who is in the city?", "city = :city", False),
        ("Who was updated last month?", "last_update >= date('now', '-1 month')", True),
        ("Who was updated since the launch?", "last_update >= '2026-02-01'", True),
        ("Wer wurde 2026 geändert?", "last_update >= '2026-01-01'", True),
    ],
)
def test_a_pair_that_would_go_stale_is_only_an_example(server, question, condition, recalled):
    server.post("/rag/train", question=question, sql=(trained := f"SELECT name FROM customers WHERE {condition}"))
    if not recalled:
        server.model.script(sql("SELECT 1"))
    assert (server.post("/sql/ask", question=question)["sql"] == trained) == recalled
    assert recalled or trained in server.prompt()


def test_a_correction_replaces_the_pair_however_it_was_spelt(server):
    server.post("/rag/train", question="how many customers", sql="SELECT 0")
    run = server.post("/sql/ask", question="How many customers?")
    server.post(f"/runs/{run['run_id']}/feedback", correct=False, sql=COUNT)
    assert [item["content"] for item in server.get("/rag/items")["items"]] == [COUNT]


@pytest.mark.parametrize(
    "written", ["SELECT name FROM new_yorkers", "WITH new_yorkers AS (SELECT 1) SELECT name FROM new_yorkers"]
)
def test_a_definition_is_shown_as_a_table_and_its_logic_is_never_retyped(server, written):
    ids = server.post("/rag/train", items=[{"definition": NEW_YORKERS}, {"definition": ACTIVE}])["ids"]
    server.model.script(sql(written))

    run = server.post("/sql/ask", question="Who are the New Yorkers?")

    assert "CREATE TABLE new_yorkers (id, name, city, last_update, deleted);" in server.prompt()
    assert "NOT deleted" not in server.prompt()
    assert (run["tables"][0]["rows"], set(run["used_items"])) == ([["O'Neil"]], set(ids))


def test_trained_sql_is_checked_when_added_and_when_the_schema_changes(server, shop_db):
    refusal = server.error(422, "POST", "/rag/train", json={"question": "Q", "sql": "SELECT tier FROM customers"})
    assert "tier" in refusal["message"]
    (item,) = server.post("/rag/train", question="Which cities?", sql="SELECT city FROM customers")["ids"]

    change(shop_db, server, "ALTER TABLE customers RENAME city TO town")
    assert "no such column: city" in server.get(f"/rag/items/{item}")["problem"]
    server.model.script(sql("SELECT town FROM customers"))
    assert server.post("/sql/ask", question="Which cities?")["used_items"] == []

    change(shop_db, server, "ALTER TABLE customers RENAME town TO city")
    assert server.post("/sql/ask", question="Which cities?")["used_items"] == [item]


@pytest.mark.parametrize(
    "lesson",
    [
        {"relationship": "visits.who = customers.id"},
        {"relationship": '"customers"."id"=visits.WHO'},
        {"ddl": "ALTER TABLE visits ADD FOREIGN KEY (who) REFERENCES customers (id)"},
        {"ddl": "CREATE TABLE visits (who INT REFERENCES customers, page TEXT)"},
    ],
)
def test_trained_relationships_and_descriptions_serve_the_prompt_and_repair(server, shop_db, lesson):
    change(shop_db, server, "CREATE TABLE visits (who INT, n INT); INSERT INTO visits VALUES (2, 7)")
    server.post("/rag/train", items=[lesson, {"column": {"name": "visits.n", "description": "Pages seen"}}])
    server.model.script(sql("SELECT name FROM visits"))

    assert server.post("/sql/ask", question="Who came?")["tables"][0]["rows"] == [["O'Neil"]]
    assert "(who INTEGER REFERENCES customers(id), n INTEGER /* Pages seen */)" in server.prompt()
    server.error(422, "POST", "/rag/train", json={"relationship": "visits.absent = customers.id"})


def imported(server, name, content, **form):
    return server.call("POST", "/rag/import", files={"file": (name, content)}, data=form)


def test_every_kind_of_item_survives_export_and_import(server):
    lessons = [
        {"definition": NEW_YORKERS},
        {"definition": ACTIVE},
        {"documentation": "Prices\u2028are in €.\nAlways.", "always": True},
        {"question": "How many?", "hint": "All", "sql": COUNT, "status": "pending"},
        {"ddl": "CREATE TABLE x (a INT)", "relationship": "order.customer_id = customers.id"},
        {"column": {"name": "order.2025.qty", "description": "Units"}},
    ]
    server.post("/rag/train", items=lessons)

    def items():
        return sorted(str(item | {"id": "", "origin": None}) for item in server.get("/rag/items")["items"])

    before, exported = items(), server.http.get("/rag/export").content
    server.post("/rag/clear", all=True)
    imported(server, "items.jsonl", exported)
    assert (items(), len(before)) == (before, 7)


VANNA = pd.DataFrame(
    {
        "id": ["1-sql", "2-ddl", "3-doc", "4-sql"],
        "question": ["How many?", None, None, "Gone?"],
        "content": [COUNT, "CREATE TABLE x (\n  a INT\n)", "Prices are in euros.", "SELECT * FROM gone"],
        "training_data_type": ["sql", "ddl", "documentation", "sql"],
    }
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("indexed.csv", VANNA.to_csv()),
        ("plain.csv", VANNA.to_csv(index=False)),
        ("retitled.csv", VANNA.rename(columns=lambda name: name.replace("_", " ").title()).to_csv()),
        ("columns.json", VANNA.to_json()),
        ("lines.jsonl", VANNA.to_json(orient="records", lines=True)),
        ("server.json", json.dumps({"type": "df", "id": "training_data", "df": VANNA.to_json(orient="records")})),
    ],
)
def test_vannas_training_data_imports(server, name, content):
    assert "Item 4 of 4" in server.error(422, "POST", "/rag/import", files={"file": (name, content)})["message"]
    reply = imported(server, name, content, skip_invalid="true")
    items = server.get("/rag/items")["items"]
    assert {(item["kind"], item["content"]) for item in items} == set(
        zip(VANNA.training_data_type[:3], VANNA.content[:3], strict=True)
    )
    assert "no such table: gone" in reply["notes"][-1]["message"]


def test_the_items_of_a_datasource_that_is_gone_do_not_block_an_import(server, shop_db):
    server.post("/rag/train", documentation="Old.")
    server.restart(sql_datasources_json=[{"name": "new", "url": f"sqlite:///{shop_db}"}])
    server.post("/rag/train", documentation="New.")
    current, old = (server.http.get("/rag/export", params=params).content for params in ({}, {"datasource": "shop"}))
    assert len(imported(server, "current.jsonl", current)["ids"]) == 1
    assert len(imported(server, "both.jsonl", old + current, skip_invalid="true")["notes"]) == 1
