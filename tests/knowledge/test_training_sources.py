"""A file's items belong to that file."""

import json

import pytest

from calliope import Client

pytestmark = pytest.mark.every_store

OLD, NEW = "A customer is dormant after 180 days.", "A customer is dormant after 90 days."
EUROS, VAT = "Prices are in euros.", "Prices include VAT."
MISTYPED = "-- Who?\nSELECT 2;\n-- How many?\nSELCT COUNT(*) FROM customers;"


@pytest.fixture
def two_shops(serve, shop_db):
    return serve(sql_datasources_json=[{"name": name, "url": f"sqlite:///{shop_db}"} for name in "ab"])


def upload(server, *paragraphs, name="handbook.md", **form):
    return server.call("POST", "/rag/import", files={"file": (name, "\n\n".join(paragraphs))}, data=form)


def known(server, **query):
    return sorted(item["content"] for item in server.get("/rag/items", **query)["items"])


def write(path, *paragraphs):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(paragraphs))
    return path


def test_an_edited_file_replaces_its_items_and_the_reply_says_which(server):
    old, kept = upload(server, OLD, EUROS)["ids"]
    reply = upload(server, NEW, EUROS)
    assert [item["content"] for item in server.post("/rag/search", question="Who is dormant?")["items"]] == [NEW]
    assert (reply["ids"][1], [(item["id"], item["content"]) for item in reply["removed"]]) == (kept, [(old, OLD)])
    assert (upload(server, NEW, EUROS)["removed"], known(server)) == ([], [NEW, EUROS])


def test_a_file_is_known_by_where_it_is(server, tmp_path, monkeypatch, capsys):
    client = Client(server.url)
    for folder, rule in (("sales", OLD), ("tax", VAT)):
        monkeypatch.chdir(write(tmp_path / "docs" / folder / "notes.md", rule, EUROS).parent)
        client.train("notes.md")
    (tmp_path / "link").symlink_to(tmp_path / "docs")

    for name in ("../sales/notes.md", tmp_path / "docs", tmp_path / "link" / "*" / "*.md"):
        write(tmp_path / "docs" / "sales" / "notes.md", rule := f"{NEW} See {name}.")
        client.train(name)
        assert known(server) == [rule, EUROS, VAT]
    assert OLD in capsys.readouterr().err


def test_uploads_of_one_name_are_told_apart_by_their_source(server):
    upload(server, OLD, name="sales/notes.md")
    upload(server, VAT, name="notes.md", source="tax/notes.md")
    upload(server, NEW, name="notes.md", source="sales/notes.md")
    assert (known(server), known(server, source="tax/notes.md")) == ([NEW, VAT], [VAT])
    assert server.get("/rag/sources")["sources"] == ["sales/notes.md", "tax/notes.md"]


@pytest.mark.parametrize("sources", [("/docs/notes.md", "notes.md"), ("notes.md", "/docs/notes.md")])
def test_a_file_that_comes_once_without_its_folder_is_known_by_what_it_holds(server, sources):
    upload(server, VAT, source="/tax/notes.md")
    upload(server, OLD, EUROS, source=sources[0])
    upload(server, NEW, EUROS, source=sources[1])
    assert known(server) == [NEW, EUROS, VAT]
    assert server.get("/rag/sources")["sources"] == ["/docs/notes.md", "/tax/notes.md"]


def test_uploads_with_no_file_name_add_up(server):
    for rule in (EUROS, VAT):
        server.call("POST", "/rag/import", files={"file": json.dumps({"documentation": rule}).encode()})
    assert known(server) == [EUROS, VAT]


def test_an_item_stays_while_anything_holds_it_across_an_export_too(server):
    server.post("/rag/train", documentation=EUROS)
    upload(server, OLD, EUROS, VAT, "Typed afterwards.")
    server.post("/rag/train", documentation="Typed afterwards.")
    upload(server, VAT, name="tax.md")
    exported = server.http.get("/rag/export").text
    server.post("/rag/clear", all=True)
    upload(server, exported, name="training.jsonl")

    assert [item["content"] for item in upload(server, NEW)["removed"]] == [OLD]
    assert server.post("/rag/clear", source="tax.md") == {"removed": 1}
    assert known(server) == [NEW, EUROS, "Typed afterwards."]


def test_an_export_brings_back_a_file_as_it_was(server):
    upload(server, OLD, EUROS)
    exported = server.http.get("/rag/export").text
    upload(server, NEW, EUROS)
    upload(server, exported, name="training.jsonl")
    assert known(server) == [OLD, EUROS]


def test_when_a_file_drops_a_question_another_files_answer_is_used_again(server):
    upload(server, "-- How many?\nSELECT 1;", name="a.sql")
    upload(server, "-- How many?\nSELECT 2;", name="b.sql")
    upload(server, "-- How many?\nSELECT 3;", name="b.sql")
    assert known(server) == ["SELECT 3"]
    upload(server, "-- Who?\nSELECT 4;", name="b.sql")
    assert known(server) == ["SELECT 1", "SELECT 4"]


@pytest.mark.parametrize("broken", ["SELECT 'open", "SELECT absent FROM customers", "", MISTYPED])
def test_a_file_that_is_refused_loses_nothing(server, broken):
    upload(server, "-- How many?\nSELECT 1;", name="a.sql")
    server.error(422, "POST", "/rag/import", files={"file": ("a.sql", broken)})
    assert known(server) == ["SELECT 1"]


def test_a_rule_drawn_between_queries_is_not_a_question_that_they_share(server):
    upload(server, "-- =====\nSELECT 1;", "-- =====\nSELECT 2;", name="a.sql")
    assert known(server) == ["SELECT 1", "SELECT 2"]


def test_an_item_that_is_skipped_keeps_its_last_good_version(server):
    upload(server, "-- How many?\nSELECT 1;", "-- Who?\nSELECT 2;", name="a.sql")
    upload(server, "-- How many?\nSELECT absent;", "-- Who?\nSELECT 3;", name="a.sql", skip_invalid="true")
    assert known(server) == ["SELECT 1", "SELECT 3"]


def test_a_file_is_trained_for_each_datasource_apart(two_shops):
    for name in "ab":
        upload(two_shops, OLD, datasource=name)
    upload(two_shops, NEW, datasource="a")
    assert [known(two_shops, datasource=name) for name in "ab"] == [[NEW], [OLD]]
    upload(two_shops, EUROS)
    upload(two_shops, VAT, datasource="unknown", skip_invalid="true")
    assert known(two_shops) == [EUROS]


def test_a_file_that_names_its_datasources_can_drop_one(two_shops):
    lines = [json.dumps({"datasource": name, "documentation": rule}) for name, rule in (("a", OLD), ("b", VAT))]
    upload(two_shops, *lines, name="rules.jsonl")
    upload(two_shops, lines[0], name="rules.jsonl")
    assert known(two_shops) == [OLD]


def test_the_exports_of_two_datasources_may_share_a_name(two_shops):
    two_shops.post("/rag/train", items=[{"datasource": "a", "documentation": OLD}])
    upload(two_shops, VAT, datasource="b")
    exports = [two_shops.http.get("/rag/export", params={"datasource": name}).text for name in "ab"]
    two_shops.post("/rag/clear", all=True)
    for exported in exports:
        upload(two_shops, exported, name="training.jsonl")
    assert known(two_shops) == [OLD, VAT]


def test_an_edit_of_a_files_item_lasts_until_the_file_is_trained_again(server):
    (item,) = upload(server, OLD)["ids"]
    server.call("PATCH", f"/rag/items/{item}", json={"content": "A customer is dormant after 120 days."})
    upload(server, NEW)
    assert known(server) == [NEW]


def test_what_a_file_drops_makes_room_in_every_prompt(serve):
    server = serve(context_tokens=4096)
    for word in ("one ", "two "):
        upload(server, json.dumps({"documentation": word * 600, "always": True}), name="rules.jsonl")
    assert known(server) == [("two " * 600).strip()]


def test_a_folder_drops_a_file_that_has_left_it(server, tmp_path):
    folder, client = tmp_path / "rules", Client(server.url)
    write(folder / "old.md", "Refunds close after 14 days.")
    client.train(folder)
    (folder / "old.md").unlink()
    write(folder / "new.md", "Refunds close after 30 days.")
    client.train(folder)
    assert [item.content for item in client.items()] == ["Refunds close after 30 days."]
    assert [note["code"] for note in upload(server, "Refunds never close.", name="new.md")["notes"]] == ["same_name"]
