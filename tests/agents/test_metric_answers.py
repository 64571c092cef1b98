"""The SQL agent on a business with metrics: the program writes their SQL, and says what the data cannot answer."""

import json

import pytest

from tests import clinic
from tests.harness import sql
from tests.support import wait_for

FERRIES = """
CREATE TABLE ports (port_cd VARCHAR(3) PRIMARY KEY, port_nm VARCHAR(20), coast VARCHAR(1));
CREATE TABLE bkg (bkg_id INT PRIMARY KEY, port_cd VARCHAR(3) REFERENCES ports(port_cd), sail_dt DATE, cls VARCHAR(1),
  state VARCHAR(9), fare_ct INT, seats INT);
CREATE TABLE fuel_log (day DATE, litres INT);
INSERT INTO ports VALUES ('OBN', 'Oban', 'W'), ('ABZ', 'Aberdeen', 'E'), ('ULL', 'Ullapool', 'W');
INSERT INTO bkg VALUES (1, 'OBN', '2024-02-10', 'F', 'sailed', 100, 1), (2, 'OBN', '2024-12-30', 'S', 'sailed', 200, 2),
  (3, 'ABZ', '2025-01-15', 'S', 'sailed', 400, 1), (4, 'OBN', '2025-05-01', 'F', 'sailed', 800, 4),
  (5, 'ULL', '2025-05-02', 'S', 'cancelled', 1600, 1), (6, NULL, '2025-12-30', 'S', 'sailed', 3200, 2);
"""
SAILED = {"table": "bkg", "filter": "state = 'sailed'", "time": "sail_dt"}
FARES = "Fares. Also called takings or turnover."
TRAINING = [
    {"metric": {"name": "ticket_income", "description": FARES, "expression": "SUM(fare_ct) / 100.0", **SAILED}},
    {"metric": {"name": "passengers", "description": "Seats taken.", "expression": "SUM(seats)", **SAILED}},
    {"metric": {"name": "bookings", "description": "Those that sailed.", "expression": "COUNT(*)", **SAILED}},
    {"metric": {"name": "income_per_passenger", "description": "Yield.", "expression": "ticket_income / passengers"}},
    {"column": {"name": "bkg.cls", "description": "Travel class. F first, S standard"}},
    {"column": {"name": "ports.coast", "description": "W west coast, E east coast"}},
    {"documentation": "The fiscal year starts on 1 April and is named for the year in which it ends."},
]


@pytest.fixture
def ferries(serve, make_database):
    def start(profile="small"):
        sources = [{"name": "ferries", "url": make_database("sqlite", FERRIES).url}]
        server = serve(sql_datasources_json=sources, model_profile=profile)
        server.post("/rag/train", items=TRAINING)
        server.indexed()
        return server

    return start


def ask(server, question, *replies):
    server.model.script(*replies)
    return server.post("/sql/ask", question=question, summarize=False, chart=False)


def test_a_small_model_is_not_asked_where_every_word_is_accounted_for(ferries):
    server = ferries()
    expected = {
        "What was our ticket income in 2025?": [[44]],
        "Ticket income in FY2025": [[6]],
        "Passengers by port for 2025": [["Aberdeen", 1], ["Oban", 4], [None, 2]],
        "How many passengers did we have from Aberdeen?": [[1]],
        "Passengers from Abredeen": [[1]],
        "Passengers on the west coast in the second quarter of 2025": [[4]],
        "Standard class bookings and passengers in 2025": [[2, 3]],
        "Turnover in 2024": [[3]],
        "Average ticket income per passenger in 2024": [[1]],
        "Passengers: Oban, Aberdeen": [["Aberdeen", 1], ["Oban", 7]],
        "Passengers excluding Oban": [[3]],
        "Which port had the highest income per passenger in 2024?": [["Oban", 1]],
        "Which port had the most standard class passengers in 2025?": [["Aberdeen", 1]],
        "How did passengers change in 2025 against 2024?": [[7, 3, pytest.approx(133.33, abs=0.01)]],
        "Monthly bookings from January to May 2025": [["2025-01", 1], ["2025-05", 1]],
    }
    for question, rows in expected.items():
        run = ask(server, question)
        assert sorted(run["tables"][0]["rows"], key=lambda row: (row[0] is None, str(row))) == rows, question
        assert "state = 'sailed'" in " ".join(run["assumptions"])
    assert server.model.calls == []


@pytest.mark.parametrize(
    "question",
    [
        "Bookings not from Oban",
        "Bookings with more than 2 seats",
        "How many bookings were cancelled?",  # The metric leaves those out, so it would say 0.
        "Bookings by state",
        "Bookings before 2025",
        "Share of bookings from Oban",
        "Average bookings in 2025",
    ],
)
def test_a_word_that_is_not_understood_leaves_the_query_to_the_model(ferries, question):
    run = ask(ferries(), question, "```sql\n-- ask: Which?")
    assert (run["outcome"], run["tables"]) == ("needs_clarification", [])


def test_the_model_picks_among_metrics_and_translates(ferries):
    server = ferries()
    assert ask(server, "What was the income in 2024?", "ticket_income")["tables"][0]["rows"] == [[3]]
    run = ask(server, "Wie viele Fahrgäste gab es 2024 in Oban?", 'How many passengers were there in Oban in 2024?"')
    assert run["tables"][0]["rows"] == [[3]]


def test_each_key_to_one_table_gives_its_own_names(serve, make_database):
    script = f"""{FERRIES}
    CREATE TABLE agents (id INT PRIMARY KEY, home_port VARCHAR(3) REFERENCES ports(port_cd));
    INSERT INTO agents VALUES (1, 'ULL');
    ALTER TABLE bkg ADD to_cd VARCHAR(3) REFERENCES ports(port_cd);
    ALTER TABLE bkg ADD agent_id INT REFERENCES agents(id);
    UPDATE bkg SET to_cd = 'ABZ', agent_id = 1;
    """
    sources = [{"name": "ferries", "url": make_database("sqlite", script).url}]
    server = serve(sql_datasources_json=sources, model_profile="small")
    roles = {"bkg.port_cd": "Departure port", "bkg.to_cd": "Arrival port", "agents.home_port": "Home port"}
    columns = [{"column": {"name": name, "description": role}} for name, role in roles.items()]
    server.post("/rag/train", items=[*TRAINING, *columns])
    server.indexed()
    saved = "SELECT SUM(b.seats) AS sales FROM bkg b JOIN agents a ON a.id = b.agent_id WHERE a.id > 0"
    server.post("/rag/train", sql=saved, question="Sales")
    for question, replies, rows in (
        ("Sales filtered by port", [], [["Aberdeen", 1], ["Oban", 7], ["Ullapool", 1], [None, 2]]),
        ("Passengers by arrival port", [], [["Aberdeen", 10]]),
        ("Passengers by departure port", [], [["Aberdeen", 1], ["Oban", 7], [None, 2]]),
        ("Passengers by arrival coast", [], [["E", 10]]),
        ("Passengers by home port", [], [["Ullapool", 10]]),
        ("Passengers to Aberdeen", ["to_cd.ports.port_nm"], [[10]]),
    ):
        assert ask(server, question, *replies)["tables"][0]["rows"] == rows, question
    assert "to_cd.ports.port_nm: Arrival port" in server.prompt()


def test_a_small_models_own_query_must_keep_to_the_definition(ferries):
    server, question = ferries(), "Ticket income of bookings with more than 3 seats"
    run = ask(server, question, sql("SELECT SUM(fare_ct) FROM bkg WHERE seats > 3"))
    assert (run["outcome"], run["tables"]) == ("needs_clarification", [])
    assert "SUM(fare_ct) / 100.0" in server.prompt()
    assert "or by travel class" in run["answer"]
    run = ask(server, question, sql("SELECT SUM(fare_ct) / 100.0 FROM bkg WHERE seats > 3 AND state = 'sailed'"))
    assert (run["tables"][0]["rows"], [each["code"] for each in run["warnings"]]) == ([[8]], ["not_from_metrics"])
    assert ask(server, "What is the name of each port?", sql("SELECT port_nm FROM ports"))["warnings"] == []
    assert ask(server, "Ticket income")["warnings"] == []


def test_a_query_that_leaves_out_the_year_is_written_again(ferries):
    server, most = ferries(), "SELECT MAX(seats) FROM bkg WHERE seats < 9"
    run = ask(server, "The maximum seats in 2024, under 9", sql(most), sql(f"{most} AND sail_dt LIKE '2024%'"))
    assert run["tables"][0]["rows"] == [[2]]
    run = ask(server, "The maximum seats in 2024, under 9", sql(most), sql(most))
    assert "year_left_out" in [each["code"] for each in run["warnings"]]


def test_where_there_is_no_sound_query_what_the_data_lacks_is_the_reason(ferries):
    server = ferries()
    for question, queries, reason in (
        ("Which ports have a lighthouse?", ["SELECT seats FROM ports, fuel_log WHERE ("], '"lighthouse"'),
        ("Which ports have a lighthouse?", ["SELECT port_nm FROM ports WHERE coast = 'Q'"] * 2, '"lighthouse"'),
        ("How many litres of fuel?", ["SELECT SUM(x) FROM ports"], "fuel_log, is empty"),
    ):
        run = ask(server, question, *map(sql, queries))
        assert (run["outcome"], reason in run["answer"]) == ("cannot_answer", True), run["answer"]
    atlantis = sql("SELECT coast FROM ports WHERE port_nm = 'Atlantis'")
    run = ask(server, "The coast of the port Atlantis", atlantis)
    assert run["outcome"] == "needs_clarification", run["answer"]


def test_a_capable_model_names_metrics_and_is_told_what_is_wrong_with_its_request(ferries):
    server = ferries("capable")

    def request(**fields):
        return f'```metrics\n{json.dumps(fields)}\n```\n```json\n{{"assumptions": ["Mine."]}}\n```'

    good = request(metrics=["passengers"], group_by=["ports.coast"], where=["bkg.cls = 'F'"], period="2025")
    run = ask(server, "First class by coast, 2025", request(metrics=["riders"]), good)
    assert "There is no metric 'riders'" in server.prompt()
    assert "passengers (Seats taken) is SUM(seats)" in server.prompt(0)
    assert (run["tables"][0]["rows"], run["assumptions"][0]) == ([["W", 4]], "Mine.")
    assert any("SUM(seats)" in each for each in run["assumptions"])


@pytest.mark.parametrize("profile", ["small", "capable"])
def test_a_period_or_a_table_with_no_data_is_declined_and_a_true_zero_is_not(ferries, profile):
    server, count = ferries(profile), "SELECT COUNT(*) FROM bkg WHERE "
    for condition in (
        "sail_dt >= '2023-01-01' AND sail_dt < '2024-01-01'",
        "strftime('%Y', sail_dt) = '2027'",
        "sail_dt LIKE '2026-03%'",
        "sail_dt >= date('now', '-1 month')",
    ):
        run = ask(server, "How many were there then?", sql(count + condition))
        assert (run["outcome"], run["tables"]) == ("cannot_answer", []), condition
        assert "from 2024-02-10 to 2025-12-30" in run["answer"]
    for condition in ("sail_dt = '2025-02-02'", "sail_dt < date('now')", "'2020-01-01' <= sail_dt"):
        run = ask(server, "How many were there then?", sql(f"SELECT COUNT(*) FROM bkg WHERE seats > 9 AND {condition}"))
        assert [each["rows"] for each in run["tables"]] == [[[0]]], condition

    run = ask(server, "And then?", sql(count + "sail_dt BETWEEN '2025-07-01' AND '2026-06-30'"))
    assert run["tables"][0]["rows"] == [[1]]
    assert "only a part of the period" in run["assumptions"][0]

    run = ask(server, "How many litres?", sql("SELECT SUM(litres) FROM fuel_log"))
    assert (run["outcome"], "fuel_log is empty" in run["answer"]) == ("cannot_answer", True)


def test_a_compiled_metric_for_a_period_with_no_data_is_declined(ferries):
    assert ask(ferries(), "Ticket income in 2021")["outcome"] == "cannot_answer"


def test_a_small_models_query_about_what_the_data_lacks_is_declined_with_what_is_there(ferries):
    server = ferries()
    for question, query, word in (
        ("Which ports have a lighthouse?", "SELECT port_nm FROM ports WHERE has_lighthouse = 1", "lighthouse"),
        ("Why do whales migrate south?", "SELECT port_nm FROM ports", "whales migrate"),
        ("Ticket income by weather", "SELECT cls, SUM(fare_ct) FROM bkg GROUP BY cls", "weather"),
    ):
        run = ask(server, question, sql(query))
        assert (run["outcome"], run["tables"]) == ("cannot_answer", []), question
        assert all(each in run["answer"] for each in (word, "ports", "ticket income"))


def test_an_item_that_names_a_column_hidden_later_says_that_it_is_not_in_use(ferries):
    server = ferries()
    (item_id,) = server.post("/rag/train", question="Seats?", sql="SELECT SUM(seats) FROM bkg")["ids"]
    url = server.settings.sql_datasources_json[0].url
    server.restart(sql_datasources_json=[{"name": "ferries", "url": str(url), "hide": ["bkg.seats"]}])
    assert "hidden" in wait_for(lambda: server.get(f"/rag/items/{item_id}")["problem"])


def test_a_small_model_gets_one_try_where_metrics_are_trained(ferries):
    run = ask(ferries(), "Which ports are on the east coast?", sql("SELECT seats FROM ports, fuel_log WHERE ("))
    assert (run["outcome"], "ticket income" in run["answer"]) == ("needs_clarification", True)


def test_saved_queries_alone_give_counts_of_other_statuses_and_rules_that_a_small_model_must_keep(serve, make_database):
    server = serve(sql_datasources_json=[{"name": "vets", "url": make_database("sqlite", clinic.SCRIPT).url}])
    server.post("/rag/train", items=[{"question": title, "sql": query} for title, query in clinic.SAVED.items()])
    server.indexed()
    assert ask(server, "How many visits in 2025 were no-shows?")["tables"][0]["rows"] == [[1]]
    assert sorted(ask(server, "Visits by state")["tables"][0]["rows"]) == [["billed", 1], ["no-show", 1], ["seen", 2]]
    run = ask(server, "What is the sum of each fee?", sql("SELECT SUM(fee) FROM visits"))
    assert (run["tables"][0]["rows"], len(server.model.calls)) == ([[7]], 1)
