import re

from calliope import Client
from tests.vets import clinic

ABOUT_THE_SCHEMA = "Which tables are there, and what do they hold?"


def test_first_questions_come_from_the_data_and_then_from_what_is_trained(serve, make_database):
    server = serve(**clinic(make_database))
    server.indexed()
    with Client(server.url) as client:
        assert set(client.starter_questions("vets")) == {
            "How many visits are there for each reason?",
            "How many visits were there in each month of 2022?",
            "How many visits are there for each pet species?",
            "What is the average fee of visits for each reason?",
            'How many visits have the reason "vaccination"?',
            "How many pets are there for each species?",
            'How many pets have the species "cat"?',
            ABOUT_THE_SCHEMA,
        }
        fees = {"table": "visits", "expression": "SUM(fee)"}
        server.post(
            "/rag/train",
            items=[
                {"metric": fees | {"name": "takings"}},
                {"metric": fees | {"name": "surgery_fees", "filter": "reason = 'surgery'"}},
                {"metric": fees | {"name": "dental_fees", "filter": "reason = 'dental'"}},
                {"question": "Who is the oldest patient?", "sql": "SELECT name FROM pets WHERE id = 1"},
                {"question": "Which pet has this id?", "sql": "SELECT name FROM pets WHERE id = :id"},
                {"question": "Is this reviewed?", "sql": "SELECT 1", "status": "pending"},
            ],
        )
        server.indexed()
        questions = client.starter_questions("vets")
    # 2022 has one month, surgery has one reason, and there is no dental work.
    assert questions[:3] == [
        "Show takings by month in 2021",
        "Who is the oldest patient?",
        "Show surgery fees by species",
    ]
    assert all(question.startswith(("How many", "What is the average")) for question in questions[3:-1])
    assert server.model.calls == []


def test_a_private_datasource_gets_questions_with_no_value_and_about_no_empty_table(serve, make_database):
    server = serve(**clinic(make_database, private=True, hide=["pets"]))
    server.indexed()
    assert server.get("/sql/datasources/vets/questions")["questions"] == [
        "How many visits are there?",
        ABOUT_THE_SCHEMA,
    ]


def test_no_question_names_a_hidden_column_or_its_values(serve, make_database):
    server = serve(**clinic(make_database, hide=["pets.species", "visits.seen_on", "visits_backup"]))
    server.post("/rag/train", metric={"name": "takings", "table": "visits", "expression": "SUM(fee)"})
    server.indexed()
    questions = server.get("/sql/datasources/vets/questions")["questions"]
    assert questions[0] == "Show takings by reason"
    assert [each for each in questions if re.search(r"species|\bcat\b|seen|month|202", each)] == []
