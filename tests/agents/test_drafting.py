import json

import pytest

from calliope import Client
from tests.vets import clinic

DRAFTS = "/sql/datasources/vets/drafts"


def described(server):
    tables = server.get("/sql/datasources/vets/schema")["tables"]
    pets = next(table for table in tables if table["name"] == "pets")
    comments = {None: pets["comment"]} | {column["name"]: column["comment"] for column in pets["columns"]}
    return {name: comment for name, comment in comments.items() if comment}


def test_drafts_fill_only_gaps_and_are_used_only_once_confirmed(serve, make_database):
    server = serve(**clinic(make_database, hide=["pets.owner_phone"]))
    server.post("/rag/train", column={"name": "pets.id", "description": "The patient number."})
    server.indexed()
    columns = {"name": "Its name.", "species": "Its kind.", "extras": ""}
    server.model.script("Gladly!", json.dumps({"table": "One patient.", "columns": columns}))
    with Client(server.url) as client:
        ids = {draft["column"]: draft["id"] for draft in client.draft_descriptions("vets", "PETS")}
        assert set(ids) == {None, "name", "species"}
        assert "'cat'" in server.prompt(0)
        assert "refer to it: visits" in server.prompt(0)
        assert "phone" not in server.prompt(0)
        assert described(server) == {"id": "The patient number."}

        server.model.script(json.dumps({"columns": {"extras": "Odds and ends."}}))
        ids = {draft["column"]: draft["id"] for draft in client.draft_descriptions("vets", "pets")}
        assert len(client.draft_descriptions("vets", "pets")) == 4  # with no call

        server.post("/rag/train", column={"name": "pets.name", "description": "What the owner calls it."})
        late = server.error(409, "POST", f"{DRAFTS}/review", json={"confirm": [ids[None], ids["name"]]})
        assert late["code"] == "draft_not_waiting"
        assert [draft["column"] for draft in client.drafts("vets")] == [None, "species", "extras"]

        verdicts = {"confirm": [ids[None]], "edit": {ids["species"]: "Cat or dog."}, "reject": [ids["extras"]]}
        assert client.review_drafts("vets", **verdicts) == []
    assert described(server) == {
        None: "One patient.",
        "id": "The patient number.",
        "name": "What the owner calls it.",
        "species": "Cat or dog.",
    }


@pytest.mark.parametrize("options", [{"private": True}, {"index_values": False}])
def test_only_an_admin_drafts_and_the_model_sees_no_withheld_value(serve, make_database, options):
    keys = [{"key": "a" * 32, "user": "admin", "admin": True}, {"key": "b" * 32, "user": "reader"}]
    server = serve(**clinic(make_database, **options), api_keys_json=keys, code_approval="auto")
    server.http.headers["Authorization"] = f"Bearer {'a' * 32}"
    server.indexed()
    columns = dict.fromkeys(["id", "pet_id", "seen_on", "reason", "fee"], "")
    server.model.script(json.dumps({"table": "One appointment.", "columns": columns}))
    (draft,) = server.post(DRAFTS, table="visits")["drafts"]
    assert "seen_on" in server.prompt()
    assert not any(value in server.prompt() for value in ("surgery", "2021", "310"))

    server.http.headers["Authorization"] = f"Bearer {'b' * 32}"
    assert server.get(DRAFTS)["drafts"] == []
    server.error(403, "POST", DRAFTS, json={"table": "pets"})
    server.error(403, "POST", f"{DRAFTS}/review", json={"confirm": [draft["id"]]})


def test_a_model_that_writes_nothing_usable_is_no_fault_of_the_server(serve, make_database):
    server = serve(**clinic(make_database))
    server.model.script(*["Gladly!"] * 4)
    assert server.error(422, "POST", DRAFTS, json={"table": "pets"})["code"] == "invalid_output"
    assert server.get(DRAFTS)["drafts"] == []
