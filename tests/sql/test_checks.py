import pytest

from calliope.core.errors import ModelError
from tests.harness import sql
from tests.sql.test_repair import SCHOOL

IN_CLUBS = "FROM pupils p JOIN members m ON m.pupil_id = p.pupil_id JOIN clubs c ON c.club_id = m.club_id"
OFF_KEYS = "SELECT town FROM towns WHERE id NOT IN (SELECT pupil_id FROM pupils)"
ON_KEYS = "SELECT town FROM towns WHERE id NOT IN (SELECT town_id FROM pupils)"
# The question, the query, its warning, and what the second try is told.
DOUBTED = [
    ("Which towns are empty?", OFF_KEYS, "join_off_keys", "towns joins pupils on towns.id = pupils.town_id."),
    (
        "Which clubs have chess and swimming?",
        "SELECT name FROM clubs WHERE sport = 'chess' AND sport = 'swimming'",
        "filter_never_true",
        "INTERSECT",
    ),
    (
        "Which towns are empty?",
        "SELECT town FROM pupils p LEFT JOIN towns t ON t.id = p.town_id WHERE p.pupil_id IS NULL",
        "filter_never_true",
        "NOT IN",
    ),
    (
        "Who is in a club?",
        "SELECT name FROM pupils WHERE EXISTS (SELECT 1 FROM members WHERE fee > 0)",
        "filter_ignores_row",
        "pupils.pupil_id = members.pupil_id",
    ),
    ("Who is there?", f"SELECT p.name {IN_CLUBS}", "join_unused", "pupils has all the columns"),
]
SOUND = [
    ("Which towns are empty?", ON_KEYS),
    ("Who has a sport other than chess?", f"SELECT p.name {IN_CLUBS} WHERE c.sport <> 'chess'"),
    (
        "Who does not have Oslo as a town?",
        "SELECT name FROM pupils JOIN towns ON id = town_id WHERE town <> 'Évora'",
    ),
    ("The fees of both chess and swimming?", f"SELECT SUM(fee) {IN_CLUBS} WHERE sport IN ('chess', 'swimming')"),
    ("The latest birth in each town?", "SELECT town_id, MAX(born) FROM pupils GROUP BY town_id"),
    ("Empty towns?", "SELECT town FROM towns t LEFT JOIN pupils p ON t.id = p.town_id WHERE p.pupil_id IS NULL"),
    ("Who is there?", "SELECT name FROM pupils WHERE pupil_id IS NOT NULL"),
    ("In a club?", "SELECT name FROM pupils p WHERE EXISTS (SELECT 1 FROM members m WHERE m.pupil_id = p.pupil_id)"),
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


def test_a_sound_query_of_the_same_shape_is_left_alone(school):
    for question, written in SOUND:
        school.model.script(sql(written))
        run = school.post("/sql/ask", question=question)
        assert (codes(run), run["usage"]["model_calls"]) == ([], 1), written


@pytest.mark.parametrize("route", ["/sql/ask", "/sql/generate_sql"])
def test_the_second_try_counts_only_if_it_is_sounder(school, route):
    school.model.script(sql(OFF_KEYS), sql(ON_KEYS))
    reply = school.post(route, question="Which towns are empty?")
    assert (reply["sql"], codes(reply)) == (ON_KEYS, [])

    late = ModelError("model_timeout", "Too late.")
    for second in (sql("SELECT nothing FROM towns"), sql("DELETE FROM towns"), "I do not know.", late):
        school.model.script(sql(OFF_KEYS), second)
        reply = school.post(route, question="Which towns are empty?")
        assert (reply["sql"], codes(reply)) == (OFF_KEYS, ["join_off_keys"])


def test_a_retry_is_told_where_a_column_is_and_the_last_one_starts_afresh(school):
    written = "SELECT town FROM trips"
    school.model.script(*[sql(written)] * 3)
    school.post("/sql/ask", question="Where do trips start?")
    _, second, third = (call[-1].text for call in school.model.calls)
    advice = "trips joins towns on trips.origin = towns.id, or else on trips.destination = towns.id."
    assert (advice in second, written in second) == (True, True)
    assert (advice in third, written in third) == (True, False)
