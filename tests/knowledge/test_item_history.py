"""Every change to the training is logged, and can be taken back."""

import pytest

from calliope import Client
from tests.api.test_access import entry, key_of
from tests.harness import Api

COUNT = "SELECT COUNT(*) FROM customers"


def state(server):
    listed = [*server.get("/rag/items")["items"], *server.get("/rag/items", status="retired")["items"]]
    return {item["id"]: item | {"origin": item["origin"]["files"]} for item in listed}


def in_use(server):
    return sorted(item["content"] for item in server.get("/rag/items", status="active")["items"])


@pytest.mark.every_store
def test_each_kind_of_change_is_logged_and_undone(server):
    client = Client(server.url)
    notes = [{"documentation": "Tea is sold by the tin."}, {"documentation": "Cups come in pairs."}]
    tea, cups = client.train(items=notes, source="notes.md")
    (draft,) = client.train(documentation="Pots are fragile.", status="pending")
    client.train(definition={"name": "chosen", "sql": "SELECT 1 AS n"}, question="How many?", sql=COUNT)
    run = client.ask("How many?")
    changes = [
        ("train", lambda: client.train(items=[notes[0], {"documentation": "Cups come singly."}], source="notes.md")),
        ("train", lambda: client.train(definition={"name": "chosen", "sql": "SELECT 2 AS n"})),
        ("edit", lambda: client.update_item(tea, content="Tea is sold loose.")),
        ("confirm", lambda: client.update_item(draft, status="active")),
        ("retire", lambda: client.retire_item(cups)),
        ("delete", lambda: client.delete_item(cups)),
        ("forget", lambda: client.clear_items(source="notes.md")),
        ("feedback", lambda: client.feedback(run, False)),
    ]
    before = state(server)
    for action, make in changes:
        make()
        change = client.changes()[0]
        assert (change.action, state(server) != before) == (action, True)
        assert change.run_id == (run.run_id if action == "feedback" else None)
        client.undo(change)
        assert state(server) == before, action
        assert server.error(409, "POST", f"/rag/changes/{change.id}/undo")["code"] == "changed_since"

    *_, edit, added = client.changes(tea)
    assert (added.user, added.files, added.items[0].before) == ("local", ["notes.md"], None)
    assert [each.content for each in (edit.items[0].before, edit.items[0].after)] == [
        "Tea is sold by the tin.",
        "Tea is sold loose.",
    ]
    assert server.post("/rag/train", items=notes, source="notes.md")["change_id"] is None


def test_an_undo_leaves_what_changed_since_and_a_retired_item_stays_retired(server):
    client, pair = Client(server.url), {"question": "How many?", "sql": COUNT}
    trained = server.post("/rag/train", items=[{"documentation": "Tea is sold loose."}, pair], source="notes.json")
    client.train(question="How many?", sql="SELECT 2")
    assert [note.message for note in client.undo(trained["change_id"]).notes] == [
        "Left as it is, as it changed since: How many?"
    ]
    assert in_use(server) == ["SELECT 2"]

    client.retire_item(client.items(kind="sql")[0].id)
    assert in_use(server) == [COUNT]
    client.retire_item(client.items(kind="sql")[0].id)
    client.train(items=[pair], source="notes.json")
    assert in_use(server) == []

    (typed,) = client.train(**pair)
    client.delete_item(typed)
    deletion = client.changes()[0]
    client.train(question="How many?", sql="SELECT 3")
    server.error(409, "POST", f"/rag/changes/{deletion.id}/undo")
    client.erase_history(typed)
    server.error(404, "GET", f"/rag/items/{typed}/changes")


def test_history_is_seen_as_items_are_and_a_clear_erases_it(serve, shop_db, make_database):
    keys = [entry("root", admin=True), entry("ann"), entry("bob", admin=True, datasources=["other"])]
    other = make_database("sqlite", "CREATE TABLE notes (id INT)")
    sources = [{"name": "shop", "url": f"sqlite:///{shop_db}"}, {"name": "other", "url": other.url}]
    server = serve(code_approval="auto", api_keys_json=keys, sql_datasources_json=sources)
    root, ann, bob = users = [Api(server.url) for _ in keys]
    for user, key in zip(users, keys, strict=True):
        user.http.headers["Authorization"] = f"Bearer {key_of(key['user'])}"
    trained = root.post("/rag/train", datasource="shop", question="How many?", sql="SELECT 'early'", source="/a.json")
    (item,), undo = trained["ids"], f"/rag/changes/{trained['change_id']}/undo"
    root.call("PATCH", f"/rag/items/{item}", json={"content": "SELECT 1"})
    hers = ann.post(f"/runs/{ann.post('/sql/ask', question='How many?')['run_id']}/feedback", correct=True)

    assert [user.get("/rag/changes")["total"] for user in users] == [3, 1, 0]
    assert (ann.get(f"/rag/items/{item}/changes")["changes"], ann.get(f"/rag/items/{item}")["origin"]) == ([], None)
    for user in (ann, bob):
        user.error(404, "POST", undo)
    ann.error(403, "POST", f"/rag/changes/{hers['change_id']}/undo")
    ann.error(403, "DELETE", f"/rag/items/{item}/changes")
    for_all = root.post("/rag/train", documentation="Tea is sold loose.")
    bob.error(403, "POST", f"/rag/changes/{for_all['change_id']}/undo")

    root.post("/rag/clear", datasource="shop")
    assert [change["id"] for change in root.get("/rag/changes")["changes"]] == [for_all["change_id"]]
    root.post("/rag/clear", all=True)
    assert root.get("/rag/changes")["total"] == 0
    for user in users:
        user.http.close()


def test_an_edit_checks_the_details_of_its_kind(server):
    metric = {"name": "people", "table": "customers", "expression": "COUNT(*)", "filter": "deleted = 0"}
    path = f"/rag/items/{server.post('/rag/train', metric=metric)['ids'][0]}"
    for details in ({"colour": "red"}, {"table": 3}):
        assert server.error(422, "PATCH", path, json={"details": details})["message"].startswith("details: ")
    assert server.call("PATCH", path, json={"details": {"filter": None}})["details"] == {"table": "customers"}
