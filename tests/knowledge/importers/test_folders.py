import pandas as pd
import pytest

from tests.ingest.files import zipped

TEAM = {
    "dictionary.csv": "table,column,description\ncustomers,city,Where they are billed\n",
    "dbt/dbt_project.yml": "name: shop",
    "dbt/profiles.yml": "password: secret",
    "dbt/models/a.yml": "models: [{name: customers, columns: [{name: city, description: Spelt as locals do.}]}]",
    "saved/01_customers_by_city.sql": "SELECT city, COUNT(*) FROM customers GROUP BY city",
    "saved/flash.sql": "-- Author: Sales\n-- Title: Daily flash\nSELECT total FROM customers",
    "saved/one.sql": "-- One customer\nSELECT name FROM customers WHERE id = {{id}} [[AND city = {{city}}]]",
    "handbook.md": "# Dormant\nNo order in 90 days.",
    "slides.pdf": "%PDF",
}


@pytest.fixture
def team(tmp_path):
    for name, text in TEAM.items():
        (path := tmp_path / "team" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "team"


def city(server):
    (table,) = [each for each in server.get("/sql/datasources/shop/schema")["tables"] if each["name"] == "customers"]
    return next(column["comment"] for column in table["columns"] if column["name"] == "city")


def test_a_zip_reports_what_was_taken_and_what_was_left(server):
    reply = server.call("POST", "/rag/import", files={"file": ("team.zip", zipped(TEAM))})
    assert {each["source"]: each["counts"] for each in reply["taken"]} == {
        "dbt/dbt:shop": {"column": 1},
        "dictionary.csv": {"column": 1},
        "saved/01_customers_by_city.sql": {"sql": 1},
        "saved/one.sql": {"sql": 1},
        "handbook.md": {"documentation": 1},
    }
    left = {each["file"]: each["reason"] for each in reply["left"]}
    assert left.keys() == {"saved/flash.sql", "slides.pdf"}
    assert "no such column: total" in left["saved/flash.sql"]
    assert {each["question"]: each["content"] for each in server.get("/rag/items", kind="sql")["items"]} == {
        "Customers by city": TEAM["saved/01_customers_by_city.sql"],
        "One customer": "SELECT name FROM customers WHERE id = :id",
    }


def test_a_folder_again_updates_and_removes_and_never_duplicates(server, client, team):
    ids = client.train(team)
    assert client.import_files(team).change_id is None
    server.call("POST", "/rag/import", files={"file": ("team.zip", zipped(TEAM))})
    client.train(team / "saved", team / "dbt", team / "dictionary.csv")
    assert {item.id for item in client.items()} == set(ids)

    (team / "saved" / "one.sql").unlink()
    (team / "saved" / "01_customers_by_city.sql").write_text("SELECT town FROM customers")
    (team / "handbook.md").write_text("# Dormant\nNo order in 60 days.")
    removed = client.import_files(team).removed
    assert {item.question or item.content for item in removed} == {"One customer", "Dormant: No order in 90 days."}
    assert [item.content for item in client.items(kind="sql")] == [TEAM["saved/01_customers_by_city.sql"]]


@pytest.mark.parametrize("steps", [["."], ["dbt", "dictionary.csv"], ["dictionary.csv", "dbt"], [".", "dbt"]], ids=str)
def test_what_two_files_say_of_a_column_adds_up_in_any_order(server, client, team, steps):
    for step in steps:
        client.train(team / step)
    assert city(server) == "Spelt as locals do. Where they are billed"

    (team / "dictionary.csv").write_text("table,column,description\ncustomers,city,Where they live\n")
    client.train(team / "dictionary.csv")
    assert city(server) == "Spelt as locals do. Where they live"


def test_a_typed_description_replaces_those_of_files_until_it_is_undone(server, client, team):
    client.train(team)
    typed = server.post("/rag/train", column={"name": "customers.city", "description": "Typed."})
    assert city(server) == "Typed."
    server.post(f"/rag/changes/{typed['change_id']}/undo")
    assert city(server) == "Spelt as locals do. Where they are billed"


def test_undoing_an_edit_of_one_file_brings_its_description_back_beside_anothers(server, client, team):
    client.train(team)
    (team / "dictionary.csv").write_text("table,column,description\ncustomers,city,Where they live\n")
    server.post(f"/rag/changes/{client.import_files(team).change_id}/undo")
    assert city(server) == "Spelt as locals do. Where they are billed"


def test_the_documented_export_from_vanna(client, tmp_path):
    # Vanna stacks a table for each kind, so the index repeats, and to_json fails without an orient.
    kinds = [("sql", "How many?", "SELECT COUNT(*) FROM customers"), ("documentation", None, "Prices are in €.")]
    frame = pd.concat(
        pd.DataFrame([{"id": kind, "question": question, "content": content, "training_data_type": kind}])
        for kind, question, content in kinds
    )
    frame.to_json(tmp_path / "vanna.json", orient="records")
    client.train(tmp_path / "vanna.json")
    assert {(item.kind, item.question, item.content) for item in client.items()} == set(kinds)
