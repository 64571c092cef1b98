"""A change to the training replaces nothing unasked, tells what it breaks, and leaves an export that imports."""

import sqlite3
from contextlib import closing

import pytest

from calliope import Client
from calliope.core.errors import Conflict

LOCALS = {"name": "locals", "sql": "SELECT id, city FROM customers WHERE city = 'New York'"}
ON_LOCALS = [
    {"definition": {"name": "loyal", "sql": "SELECT id FROM Locals"}},
    {"question": "How many are loyal?", "sql": "SELECT COUNT(*) FROM loyal"},
    {"metric": {"name": "heads", "table": "locals", "expression": "COUNT(*)"}},
    {"metric": {"name": "hands", "expression": "heads * 2"}},
    {"column": {"name": "locals.city", "description": "Always New York."}},
]
BESIDE = {"question": "How many?", "sql": "SELECT COUNT(*) AS locals FROM customers"}


def said(client):
    return sorted((item.fingerprint, item.status, item.always) for item in client.items())


def test_without_replace_nothing_gives_way(server):
    client = Client(server.url)
    client.train(definition=LOCALS, **BESIDE)
    (other,) = client.train(question="Who?", sql="SELECT name FROM customers", replace=False)
    before = said(client)
    client.train(definition=LOCALS, replace=False)
    with pytest.raises(Conflict, match=r"locals, which is now .*New York"):
        client.train(definition={"name": "Locals", "sql": "SELECT 1"}, documentation="New.", replace=False)
    with pytest.raises(Conflict, match="the answer to “How many"):
        client.update_item(other, question="how many", replace=False)
    assert said(client) == before

    client.update_item(other, question="how many")
    assert [item.superseded_by.id for item in client.items(status="retired")] == [other]


def test_what_needs_a_definition_is_named_before_and_after_it_is_deleted(server, capsys):
    client = Client(server.url)
    definition, *needing, _ = client.train(items=[{"definition": LOCALS}, *ON_LOCALS, BESIDE])
    assert {item.id for item in client.dependents(definition)} == set(needing)
    client.delete_item(definition)
    assert "No longer used, as it needs locals: How many are loyal?" in capsys.readouterr().err


@pytest.mark.parametrize("cause", ["deleted", "retired", "pending", "replaced", "column dropped"])
def test_every_export_imports(server, shop_db, tmp_path, cause):
    client = Client(server.url)
    rule = {"documentation": "Only some count.", "tables": ["locals"], "conditions": ["FROM locals WHERE id = 2"]}
    others = [
        rule,
        {"sql": "SELECT 1", "hint": "Be brief."},
        {"ddl": "CREAT TABEL oops (((", "problem": "It was stored before DDL was checked."},
        {"documentation": "Prices are in “€”.\u2028So are costs.", "always": True, "source": "notes.md"},
    ]
    definition, *_ = client.train(items=[{"definition": LOCALS}, *ON_LOCALS, BESIDE, *others])
    match cause:
        case "deleted":
            client.delete_item(definition)
        case "retired":
            client.retire_item(definition)
        case "pending":
            client.update_item(definition, status="pending")
        case "replaced":
            client.train(definition={"name": "locals", "sql": "SELECT name FROM customers"})
        case _:
            with closing(sqlite3.connect(shop_db)) as database:
                database.execute("ALTER TABLE customers RENAME city TO town")
    before, exported = said(client), client.export_items(tmp_path / "training.jsonl")
    client.clear_items(everything=True)

    notes = client.import_files(exported).notes

    assert said(client) == before
    assert cause == "pending" or any("Kept, but not used: How many are loyal?" in note.message for note in notes)


def test_a_lower_limit_on_text_stops_no_export(server):
    server.post("/rag/train", documentation="word " * 100)
    server.restart(max_message_characters=200)
    assert server.http.get("/rag/export").json()["documentation"].count("word") == 100
