import pytest

from calliope.sql.checks import CHECKS
from calliope.sql.checks.question import QUESTION_CHECKS
from tests.databases import ENGINES

DEPOT = """
CREATE TABLE regions (id INTEGER PRIMARY KEY, name VARCHAR(20));
INSERT INTO regions VALUES (1, 'Nordland'), (2, 'Côte Sud');
CREATE TABLE drivers (id INTEGER PRIMARY KEY, name VARCHAR(20), phone VARCHAR(20), shift VARCHAR(10),
  region_id INTEGER, FOREIGN KEY (region_id) REFERENCES regions (id));
INSERT INTO drivers VALUES (1, 'Ines', '11', 'night', 1), (2, 'Omar', '22', 'day', 2), (3, 'Yuki', '33', 'day', 2);
CREATE TABLE trips (id INTEGER PRIMARY KEY, driver_id INTEGER, gross_weight INTEGER, net_weight INTEGER,
  state VARCHAR(10), left_on DATE, FOREIGN KEY (driver_id) REFERENCES drivers (id));
INSERT INTO trips VALUES (1, 1, 10, 7, 'done', '2026-01-05'), (2, 1, 20, 15, 'done', '2026-02-05'),
  (3, 2, 40, 30, 'lost', '2026-02-06'), (4, 2, 5, 4, 'done', '2026-02-07');
"""
# The question, the query, the doubt, and the right rows.
MENDED = [
    ("Ines有多少trips？", "SELECT COUNT(*) FROM trips", "value_left_out", [(2,)]),
    (
        "How many lost trips has Omar?",
        "SELECT COUNT(*) FROM trips t JOIN drivers d ON d.id = t.driver_id WHERE name = 'Omar'",
        "value_left_out",
        [(1,)],
    ),
    (
        "How many trips are there?",
        "SELECT COUNT(*) FROM trips WHERE left_on >= '2026-02-01'",
        "filter_not_asked_for",
        [(4,)],
    ),
    ("How many drivers work the night?", "SELECT COUNT(*) FROM drivers", "value_left_out", [(1,)]),
    ("Combien de drivers à Côte Sud ?", "SELECT COUNT(*) FROM drivers", "value_left_out", [(2,)]),
    ("How many drivers has Nordland?", "SELECT COUNT(*) FROM drivers WHERE region_id = 2", "value_left_out", [(1,)]),
    (
        "What net weight did Ines carry?",
        "WITH t AS (SELECT net_weight FROM trips) SELECT SUM(net_weight) FROM t",
        "value_left_out",
        [(22,)],
    ),
    ("How many trips are there?", "SELECT COUNT(*) FROM trips WHERE state = 'done'", "filter_not_asked_for", [(4,)]),
    ("What is the net weight of all trips?", "SELECT SUM(gross_weight) FROM trips", "column_left_out", [(56,)]),
    ("The name and phone of driver 1?", "SELECT name FROM drivers WHERE id = 1", "column_left_out", [("Ines", "11")]),
    ("The names of the night drivers?", "SELECT id FROM drivers WHERE shift = 'night'", "column_left_out", [("Ines",)]),
    (
        "The driver's name on lost trips?",
        "SELECT driver_id FROM trips WHERE state = 'lost'",
        "key_stands_in",
        [("Omar",)],
    ),
    (
        "How many drivers made 2 trips?",
        "SELECT COUNT(*) FROM trips GROUP BY driver_id HAVING COUNT(*) = 2",
        "groups_not_asked_for",
        [(2,)],
    ),
    (
        "What is the net weight of the trips?",
        "SELECT state, SUM(net_weight) FROM trips GROUP BY state",
        "groups_not_asked_for",
        [(56,)],
    ),
]
RIGHT = [
    ("Which drivers have not yet done trips, by phone?", "SELECT phone FROM drivers", ""),
    (
        "How much has each driver done so far?",
        "SELECT name, SUM(net_weight) FROM drivers d JOIN trips t ON t.driver_id = d.id GROUP BY d.id, name",
        "",
    ),
    ("How many trips last month?", "SELECT COUNT(*) FROM trips WHERE left_on >= '2026-02-01'", ""),
    ("How many drivers has Nordland?", "SELECT COUNT(*) FROM drivers WHERE region_id = 1", ""),
    ("Wie viele Fahrten sind erledigt?", "SELECT COUNT(*) FROM trips WHERE state = 'done'", ""),
    ("How many trips are there?", "SELECT COUNT(*) FROM trips WHERE state = 'done'", "Count only done trips."),
    ("The net weight of each driver?", "SELECT driver_id, SUM(net_weight) FROM trips GROUP BY driver_id", ""),
    ("Trips by state?", "SELECT state, COUNT(*) FROM trips GROUP BY state", ""),
    ("Night against the other shifts?", "SELECT shift, COUNT(*) FROM drivers GROUP BY shift", ""),
]
ADVISED = [
    ("How many drivers made over 2 trips?", "SELECT COUNT(DISTINCT driver_id) FROM trips", "the number 2"),
    (
        "Who is on the busiest shift?",
        "SELECT name FROM drivers GROUP BY shift ORDER BY COUNT(*) DESC LIMIT 1",
        "that you group by",
    ),
    ("Which regions have drivers?", "SELECT name FROM regions", "Use the table drivers."),
    (
        "The name of each region?",
        "SELECT d.name FROM drivers d JOIN regions r ON r.id = d.region_id",
        "Show regions.name",
    ),
    ("Which driver lost a trip?", "SELECT driver_id FROM trips WHERE state = 'lost'", "Show drivers.name"),
    ("Who drives?", "SELECT name FROM drivers WHERE id IN (SELECT region_id FROM trips)", "region_id is in drivers"),
    ("Who is idle?", "SELECT name FROM drivers EXCEPT SELECT driver_id FROM trips", "drivers.name on both sides"),
]
ALL = [*QUESTION_CHECKS, *CHECKS]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_is_held_against_its_question(settled, make_database, engine):
    settle = settled(make_database(engine, DEPOT).url)
    for question, sql, code, rows in MENDED:
        outcome = settle(sql, question, checks=ALL)
        assert (outcome.rows, outcome.changes, outcome.warnings) == (rows, [code], []), question
    for question, sql, told in RIGHT:
        outcome = settle(sql, question, checks=ALL, told=told, picks_as_written=False)
        assert (outcome.checked.sql, outcome.warnings, outcome.checked.settled.others) == (sql, [], {}), question


def test_what_no_counter_can_settle_has_advice_for_the_model(settled, make_database):
    settle = settled(make_database("sqlite", DEPOT).url)
    for question, sql, advice in ADVISED:
        assert advice in " ".join(settle(sql, question, checks=ALL).checked.settled.advice), question


def test_a_filter_that_other_words_may_ask_for_goes_only_if_the_model_says_so(settled, make_database):
    settle = settled(make_database("sqlite", DEPOT).url)
    asked = "SELECT COUNT(*) FROM trips WHERE state = 'done'", "Wie viele Trips gibt es?"
    kept = settle(*asked, checks=ALL)
    assert (kept.rows, kept.checked.assumptions) == ([(3,)], ["The answer is limited to trips whose state is done."])
    assert settle(*asked, checks=ALL, picks_as_written=True).rows == [(4,)]


def test_a_private_datasource_has_none_of_its_values_put_into_a_query(settled, make_database):
    settle = settled(make_database("sqlite", DEPOT).url, private=True)
    assert "Sud" not in settle("SELECT COUNT(*) FROM drivers", "Drivers in côte sud?", checks=ALL).checked.sql


def test_shares_defined_terms_and_repeated_kinds(settled, make_database):
    more = ", ".join(f"({n}, 3, 1, 1, 'done', '2026-03-01')" for n in range(5, 21))
    settle = settled(make_database("sqlite", f"{DEPOT} INSERT INTO trips VALUES {more};").url)
    share = "SELECT 1.0 * SUM(state = 'lost') / COUNT(*) FROM trips"
    assert settle(f"{share} WHERE state = 'lost'", "What percentage of trips is lost?", checks=ALL).rows == [(5.0,)]
    assert settle(share, "What fraction of trips is lost?", checks=ALL).is_quiet
    assert settle("SELECT DIVIDE(SUM(net_weight), SUBTRACT(COUNT(*), 2)) FROM trips").rows == [(4.0,)]

    told = "Note: Missing means state = 'lost'."
    assert settle("SELECT COUNT(*) FROM trips", "How many trips are missing?", checks=ALL, told=told).rows == [(1,)]
    assert settle("SELECT COUNT(*) FROM trips", "How many trips are there?", checks=ALL, told=told).is_quiet

    kinds = "SELECT state FROM trips", "Which states do trips have?"
    assert sorted(settle(*kinds, checks=ALL).rows) == [("done",), ("lost",)]
    assert len(settle(*kinds, checks=ALL, picks_as_written=True).rows) == 20


def test_the_users_words_pick_the_column_of_a_value_and_the_label_of_a_code(settled, make_database):
    firms = """CREATE TABLE firms (id INTEGER PRIMARY KEY, legal_name TEXT, trade_name TEXT, region_id INTEGER
      REFERENCES regions (id)); INSERT INTO firms VALUES (1, 'Fjord Line AS', 'Fjord Lines', 1), (2, 'S', 'S', 2);"""
    settle = settled(make_database("sqlite", DEPOT + firms).url)
    sql, question = "SELECT region_id FROM firms WHERE legal_name = 'Fjord Lines'", "Where is Fjord Lines?"
    told = "That is its trade name, and I want its region."
    assert settle(sql, question, checks=ALL, told=told).rows == [("Nordland",)]
    assert settle(sql, question, checks=ALL).checked.settled.ask
