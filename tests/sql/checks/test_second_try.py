import pytest

from calliope.core.errors import ModelError
from tests.harness import sql
from tests.sql.checks.test_joins import ANY_RATE, RATED, SHOP
from tests.sql.test_repair import SCHOOL

OFF_KEYS = "SELECT sport FROM clubs WHERE club_id NOT IN (SELECT pupil_id FROM pupils)"
ON_KEYS = "SELECT sport FROM clubs WHERE club_id NOT IN (SELECT club_id FROM members)"
UNTIED = "SELECT name FROM pupils WHERE EXISTS (SELECT 1 FROM clubs WHERE sport = 'chess')"
NEVER_NULL = "SELECT town FROM pupils p LEFT JOIN towns t ON t.id = p.town_id WHERE p.pupil_id IS NULL"
EMPTY = "Which sports have nobody?"
# Doubts that have no counter-query: the question, the query, its warning, and what the second try is told.
DOUBTED = [
    (EMPTY, OFF_KEYS, "join_off_keys", "clubs joins pupils on clubs.club_id = members.club_id"),
    ("Who plays chess?", UNTIED, "filter_ignores_row", "pupils.pupil_id = members.pupil_id"),
]


@pytest.fixture
def school(serve, make_database):
    server = serve(sql_datasources_json=[{"name": "school", "url": make_database("sqlite", SCHOOL).url}])
    server.indexed()
    return server


def codes(run):
    return [warning["code"] for warning in run["warnings"]]


def test_a_doubtful_query_is_tried_again_with_advice_and_warned_of_if_that_does_not_help(school):
    for question, written, code, advice in DOUBTED:
        school.model.script(sql(written), sql(written))
        run = school.post("/sql/ask", question=question)
        assert (run["sql"], codes(run), run["usage"]["model_calls"]) == (written, [code], 2)
        task = school.model.calls[-1][-1].text
        assert advice in task
        assert written not in task


def test_a_filter_that_no_row_can_meet_is_not_answered(school):
    school.model.script(sql(NEVER_NULL), sql(NEVER_NULL))
    run = school.post("/sql/ask", question="Which towns are empty?")
    assert (run["outcome"], run["tables"]) == ("needs_clarification", [])
    assert "NOT IN" in school.model.calls[-1][-1].text


@pytest.mark.parametrize("route", ["/sql/ask", "/sql/generate_sql"])
def test_the_second_try_counts_only_if_it_is_sounder(school, route):
    school.model.script(sql(OFF_KEYS), sql(ON_KEYS))
    reply = school.post(route, question=EMPTY)
    assert (reply["sql"], codes(reply)) == (ON_KEYS, [])

    late = ModelError("model_timeout", "Too late.")
    for second in (sql("SELECT nothing FROM towns"), sql("DELETE FROM towns"), "I do not know.", late):
        school.model.script(sql(OFF_KEYS), second)
        reply = school.post(route, question=EMPTY)
        assert (reply["sql"], codes(reply)) == (OFF_KEYS, ["join_off_keys"])


def test_a_join_that_is_incomplete_may_be_completed_but_not_dropped(serve, make_database):
    server = serve(sql_datasources_json=[{"name": "shop", "url": make_database("sqlite", SHOP).url}])
    server.indexed()
    incomplete, complete = (f"SELECT SUM(total * rate) {joins}" for joins in (ANY_RATE, RATED))
    for second, kept, warned in [
        (complete, complete, []),
        ("SELECT SUM(total) FROM invoices", incomplete, ["join_incomplete"]),
    ]:
        server.model.script(sql(incomplete), sql(second))
        reply = server.post("/sql/generate_sql", question="What does it all come to, converted?")
        assert (reply["sql"], codes(reply)) == (kept, warned)


def test_a_retry_is_told_where_a_column_is_and_the_last_one_starts_afresh(school):
    written = "SELECT town FROM trips"
    school.model.script(*[sql(written)] * 3)
    school.post("/sql/ask", question="Where do trips start?")
    _, second, third = (call[-1].text for call in school.model.calls)
    advice = "trips joins towns on trips.origin = towns.id, or else on trips.destination = towns.id."
    assert (advice in second, written in second) == (True, True)
    assert (advice in third, written in third) == (True, False)
