import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.harness import sql

NOTE = "Turnover is the money earned from selling goods."
# It shares no word with the note, so only the embeddings can find it.
PARAPHRASE = "How much revenue did sales bring?"


def found(server, question, **more):
    return [item["content"] for item in server.post("/rag/search", question=question, **more)["items"]]


def make_database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return {"name": path.stem, "url": f"sqlite:///{path}"}


def keep(folder):
    assert (folder / "chroma.sqlite3").exists()


def damage(folder):
    (folder / "chroma.sqlite3").write_bytes(b"not a database" * 500)


@pytest.mark.parametrize("mishap", [keep, shutil.rmtree, damage])
def test_items_are_found_by_meaning_after_a_restart_whatever_became_of_chroma(serve, mishap):
    server = serve(embedding_provider="local")
    server.need_embeddings()
    server.post("/rag/train", items=[{"documentation": NOTE}, {"documentation": "Penguins live in Antarctica."}])
    server.indexed()
    assert found(server, PARAPHRASE) == [NOTE]

    server.stop()
    mishap(server.settings.data_dir / "chroma")
    server.start()

    assert server.indexed()["retrieval"]["mode"] == "hybrid"
    assert found(server, PARAPHRASE) == [NOTE]
    server.post("/rag/clear", all=True)
    assert found(server, PARAPHRASE) == []


def test_with_no_embedder_retrieval_is_lexical_and_the_index_catches_up_later(serve, tmp_path):
    server = serve(embedding_provider="local", embedding_model=str(tmp_path), offline=True)
    server.post("/rag/train", documentation=NOTE)

    health = server.indexed()
    assert (health["status"], health["retrieval"]["mode"]) == ("degraded", "lexical")
    assert (found(server, PARAPHRASE), found(server, "What is turnover?")) == ([], [NOTE])

    server.restart(embedding_model=None, offline=False)
    server.need_embeddings()
    assert found(server, PARAPHRASE) == [NOTE]


def test_a_terms_definition_is_shown_only_for_questions_about_that_term(server):
    term, rule = "A loyal customer is one with an order in each year.", "Never count a customer who is deleted."
    server.post("/rag/train", items=[{"documentation": term}, {"documentation": rule}])
    assert found(server, "How many customers placed an order?") == [rule]
    assert set(found(server, "How many customers are loyal?")) == {term, rule}


@pytest.mark.parametrize(
    ("question", "table", "value"),
    [
        ("customers in sao paulo", "customers", "São Paulo"),
        ("上海的销售金额", "销售", "上海"),
        ("Orders of CUPS", "order", "cups"),
    ],
)
def test_tables_and_values_are_found_untrained_in_any_script(server, question, table, value):
    server.indexed()
    result = server.post("/rag/search", question=question)
    assert (result["tables"][0], [each["value"] for each in result["values"]]) == (table, [value])


def test_a_schema_too_large_for_the_prompt_is_cut_and_the_run_says_so(serve, tmp_path):
    script = "".join(f"CREATE TABLE filler_{n} (id INTEGER, first_part TEXT, second_part TEXT);" for n in range(300))
    source = make_database(tmp_path / "wide.db", script + "CREATE TABLE ZebraSightings (id INTEGER);")
    server = serve(sql_datasources_json=[source], context_tokens=2048)
    server.model.script(sql("SELECT COUNT(*) FROM ZebraSightings"))

    run = server.post("/sql/ask", question="How many zebras?")

    assert "ZebraSightings" in server.prompt()
    assert [warning["code"] for warning in run["warnings"]] == ["context_cut"]


def test_the_datasource_is_chosen_by_the_question_and_a_conversation_stays_with_it(serve, tmp_path):
    zoo = make_database(tmp_path / "zoo.db", "CREATE TABLE animals (name TEXT);")
    fleet = make_database(tmp_path / "fleet.db", "CREATE TABLE trucks (name TEXT);")
    server = serve(sql_datasources_json=[zoo, fleet])
    server.post("/rag/train", datasource="zoo", documentation="Names are in Latin.")
    server.post("/rag/train", documentation="Names are unique.")
    assert found(server, "names", datasource="fleet") == ["Names are unique."]
    server.model.script(sql("SELECT 1"), "List their names", sql("SELECT 1"))

    first = server.post("/sql/ask", question="How many trucks?")
    second = server.post("/sql/ask", question="List their names", session_id=first["session_id"])

    assert (first["datasource"], second["datasource"]) == ("fleet", "fleet")
    assert server.error(422, "POST", "/sql/run_sql", json={"sql": "SELECT 1"})["code"] == "datasource_required"
