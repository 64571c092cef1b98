"""What was trained last is used, and what it took the place of can be restored."""

import pytest

from tests.harness import sql

pytestmark = pytest.mark.every_store

QUESTION = "What is the id figure?"
SUM, MAX, MIN = (f"SELECT {function}(id) FROM customers" for function in ("SUM", "MAX", "MIN"))


def answered_with(server):
    return server.post("/sql/ask", question=QUESTION)["sql"]


def examples(server):
    return [item["content"] for item in server.post("/rag/search", question="The id figure by city")["items"]]


def listed(server, **query):
    items = server.get("/rag/items", **query)["items"]
    return [(item["content"], item["status"]) for item in items if "tables" not in item["details"]]  # no proposed rule


def patch(server, item_id, **changes):
    return server.call("PATCH", f"/rag/items/{item_id}", json=changes)


def feedback(server, **verdict):
    return server.post(f"/runs/{server.post('/sql/ask', question=QUESTION)['run_id']}/feedback", **verdict)


def move_through_an_export(server):
    exported = server.http.get("/rag/export").content
    server.post("/rag/clear", all=True)
    server.call("POST", "/rag/import", files={"file": ("training.jsonl", exported)})


def by_route(server, query):
    return server.post("/rag/train", question=QUESTION, sql=query)["ids"][0]


def in_other_spelling(server, query):
    server.post("/rag/train", question="what is the  ID figure", sql=query)


def by_batch(server, query):
    server.post("/rag/train", items=[{"question": QUESTION, "sql": each} for each in (query, MIN, query)])


def by_import(server, query):
    return server.call("POST", "/rag/import", files={"file": (f"{query[7:10]}.sql", f"-- {QUESTION}\n{query};")})


def by_feedback(server, query):
    feedback(server, correct=False, sql=query)


def by_editing_another(server, query):
    (other,) = server.post("/rag/train", question="Something else?", sql=query)["ids"]
    patch(server, other, question=QUESTION)


def by_approval(server, query):
    (waiting,) = server.post("/rag/train", question=QUESTION, sql=query, status="pending")["ids"]
    patch(server, waiting, status="active")


def test_the_pair_trained_last_is_the_answer_and_the_only_example(server):
    for train in (by_route, in_other_spelling, by_batch, by_import, by_feedback, by_editing_another, by_approval):
        server.post("/rag/clear", all=True)
        by_route(server, SUM)
        for query in (MAX, SUM, MAX, SUM):
            train(server, query)
            assert (train.__name__, answered_with(server), examples(server)) == (train.__name__, query, [query])
        move_through_an_export(server)
        assert (answered_with(server), listed(server)) == (SUM, [(SUM, "active")])


def test_a_pair_that_waits_takes_no_others_place(server):
    by_route(server, SUM)
    server.post("/rag/train", question=QUESTION, sql=MAX, status="pending")
    move_through_an_export(server)
    assert (answered_with(server), listed(server)) == (SUM, [(SUM, "active"), (MAX, "pending")])


def test_an_example_that_has_a_hint_and_no_question_is_edited_and_exported(server):
    (pair,) = server.post("/rag/train", hint="All of them", sql=SUM)["ids"]
    patch(server, pair, question=None, content=MAX)
    move_through_an_export(server)
    assert [(item["question"], item["hint"]) for item in server.get("/rag/items")["items"]] == [(None, "All of them")]


def test_a_definition_that_waits_leaves_the_one_in_use(server):
    server.post("/rag/train", definition={"name": "figure", "sql": SUM})
    server.post("/rag/train", definition={"name": "figure", "sql": MAX}, status="pending")
    move_through_an_export(server)
    assert server.post("/sql/run_sql", sql="SELECT * FROM figure")["rows"] == [[10]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            {"column": {"name": "customers.city", "description": "FIRST"}},
            {"column": {"name": '"Customers"."city"', "description": "SECOND"}},
        ),
        (
            {"definition": {"name": "cities", "sql": "SELECT city FROM customers", "description": "FIRST"}},
            {"definition": {"name": "Cities", "sql": "SELECT city FROM customers", "description": "SECOND"}},
        ),
        (
            {"ddl": "CREATE TABLE customers (city TEXT /* FIRST */)"},
            {"ddl": 'create table if not exists "customers"(id INT, city TEXT /* SECOND */);'},
        ),
        (
            {"ddl": "CREATE TABLE customers (city TEXT /* FIRST */)"},
            {"ddl": "CREATE TABLE customers (city TEXT /* SECOND */, tags text[] DEFAULT '{}'::text[])"},
        ),
        (
            {"ddl": "COMMENT ON COLUMN customers.city IS 'FIRST'"},
            {"ddl": "COMMENT ON COLUMN customers.city IS 'SECOND'"},
        ),
    ],
    ids=["column", "definition", "create", "create in another dialect", "comment"],
)
def test_only_the_last_word_on_a_subject_reaches_the_prompt(server, first, second):
    for lesson in (first, second, first):
        server.post("/rag/train", **lesson)
    server.model.script(sql("SELECT 1"))
    server.post("/sql/ask", question="Which city has customers?")
    assert ("FIRST" in server.prompt(), "SECOND" in server.prompt()) == (True, False)


def test_ddl_that_tells_of_other_columns_or_tables_adds_up(server):
    statements = [
        "CREATE TABLE customers (city TEXT /* of birth */); CREATE TABLE notes (id INT)",
        "CREATE TABLE customers (deleted INT /* 1 when gone */)",
        "CREATE TABLE customers (city TEXT)",
    ]
    server.post("/rag/train", items=[{"ddl": each} for each in statements])
    assert listed(server) == [(each, "active") for each in statements]


def test_a_flag_that_is_given_counts_for_an_item_that_is_known(server):
    (note,) = server.post("/rag/train", documentation="A rule.", always=True, status="pending")["ids"]
    server.post("/rag/train", documentation="A rule.", always=False, status="active")
    item = server.get(f"/rag/items/{note}")
    assert (item["always"], item["status"]) == (False, "active")


def test_a_thumbs_down_sets_the_pair_aside_until_it_is_restored(server):
    by_route(server, MAX)
    pair = by_route(server, SUM)

    reply = feedback(server, correct=False)

    assert (reply["ids"], reply["status"], examples(server)) == ([pair], "pending", [])
    assert [(item["id"], item["disputed"]) for item in server.get("/rag/items")["items"]] == [(pair, True)]
    server.model.script(sql(MIN))
    assert answered_with(server) == MIN
    assert patch(server, pair, status="active")["disputed"] is False
    assert answered_with(server) == SUM


def test_a_thumbs_down_on_other_sql_leaves_the_pair(server):
    server.model.script(sql(MIN))
    run = server.post("/sql/ask", question=QUESTION)
    by_route(server, SUM)
    assert server.post(f"/runs/{run['run_id']}/feedback", correct=False)["ids"] == []
    assert answered_with(server) == SUM


def test_a_pair_marked_wrong_returns_if_trained_anew_but_not_with_its_old_file(server):
    by_import(server, SUM)
    feedback(server, correct=False)
    assert "pending" in by_import(server, SUM)["notes"][0]["message"]
    move_through_an_export(server)
    assert listed(server) == [(SUM, "pending")]
    by_route(server, SUM)
    assert answered_with(server) == SUM


def test_confirming_an_answer_approves_the_same_pair_if_it_waits(server):
    server.post("/rag/train", question=QUESTION, sql=SUM, status="pending")
    server.model.script(sql(SUM))
    feedback(server, correct=True)
    assert listed(server) == [(SUM, "active")]


@pytest.mark.parametrize("train", [by_route, by_import, by_feedback, by_editing_another, by_approval])
def test_a_replaced_pair_is_restored_in_one_step(server, train):
    first = by_route(server, SUM)
    train(server, MAX)
    assert listed(server, status="retired") == [(SUM, "retired")]
    patch(server, first, status="active")
    assert (answered_with(server), listed(server)) == (SUM, [(SUM, "active")])


def test_a_definition_keeps_its_id_and_its_earlier_versions(server):
    ids = server.post("/rag/train", definition={"name": "figure", "sql": SUM})["ids"]
    reply = server.post("/rag/train", definition={"name": "figure", "sql": MAX})
    patch(server, ids[0], content=MIN)
    versions = [each["items"][0]["after"]["content"] for each in server.get(f"/rag/items/{ids[0]}/changes")["changes"]]
    assert (reply["ids"], listed(server, status="retired"), versions) == (ids, [(SUM, "retired")], [MIN, MAX, SUM])
    patch(server, reply["removed"][0]["id"], status="active")
    assert server.post("/sql/run_sql", sql="SELECT * FROM figure")["rows"] == [[10]]
