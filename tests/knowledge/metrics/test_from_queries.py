from datetime import date

import pytest

from calliope.core.cancel import CancelToken
from calliope.core.metrics import MetricQuery
from calliope.core.training import TrainingItem
from calliope.knowledge.corpus import Corpus
from calliope.knowledge.metrics.titles import subject_of
from tests.clinic import REAL, SAVED, SCRIPT, VISITS
from tests.databases import ENGINES

USUAL = {"takings", "millilitres_given", "visits_count", "visits_count_of_any_state", "doses_count", "owners_count"}
FEES, ROWS = "SELECT SUM(2 * v.fee) AS fees FROM", f"{VISITS} WHERE {REAL}"
DOSES, SHIFTS = "JOIN doses d ON d.visit_id = v.id", "JOIN shifts s ON s.vet_id = v.vet_id"
NO_METRIC = [
    f"{FEES} visits v WHERE v.voided = 0",
    f"{FEES} {ROWS} AND v.tip > 0",
    f"{FEES} {ROWS} AND v.vet_id = :vet",
    f"{FEES} {ROWS} GROUP BY v.vet_id HAVING COUNT(*) > 1",
    f"SELECT SUM(SUM(v.fee)) OVER () AS fees FROM {ROWS} GROUP BY v.vet_id",
    f"{FEES} {ROWS} AND v.seen_on > DATE('now', '-30 days')",
    f"{FEES} {ROWS} AND v.seen_on BETWEEN '2025-01-17' AND '2025-04-16'",
    f"{FEES} {ROWS} AND v.seen_on = '2025-04-01'",
    f"{FEES} {ROWS} AND DATE(v.seen_on, '+3 days') >= '2025-01-01'",
    "SELECT COUNT(*) AS staff FROM shifts WHERE first_day <= '2025-01-31' AND last_day >= '2025-01-31'",
    f"SELECT SUM(CASE WHEN v.seen_on >= '2025-01-01' THEN v.fee END) AS fees FROM {ROWS}",
    f"SELECT SUM(v.fee) / 12 AS monthly FROM {ROWS} AND v.seen_on BETWEEN '2025-01-01' AND '2025-12-31'",
    f"{FEES} {VISITS} {SHIFTS} AND v.seen_on BETWEEN s.first_day AND s.last_day WHERE {REAL} GROUP BY s.ward",
    f"{FEES} {VISITS} {DOSES} WHERE {REAL} GROUP BY d.drug",
    f"{FEES} {VISITS} JOIN vets t ON t.id = v.vet_id WHERE {REAL}",
    f"{FEES} {VISITS} JOIN vets t ON t.id = v.vet_id AND t.vet_name = o.town WHERE {REAL} GROUP BY t.id",
    f"{FEES} visits v JOIN owners o ON o.id = v.owner_id WHERE {REAL} GROUP BY o.town",
    f"{FEES} {VISITS} WHERE v.voided = 0 AND o.is_demo = 'N' GROUP BY v.state",
    f"SELECT COUNT(*) AS n FROM vets t LEFT JOIN visits v ON v.vet_id = t.id WHERE {REAL} GROUP BY t.id".replace(
        " WHERE", " LEFT JOIN owners o ON o.id = v.owner_id WHERE"
    ),
    f"SELECT SUM(visits.fee) AS takings FROM {ROWS}".replace("v.", "visits.").replace("visits v", "visits"),
]


@pytest.fixture
def clinic(make_database, open_source):
    """Gives a function from further items to the metrics, and to a function that gives a request's rows."""

    def on(engine):
        source = open_source(make_database(engine, SCRIPT).url)
        saved = [pair(sql, title) for title, sql in SAVED.items()]
        saved += [pair(f"SELECT v.{column} FROM {ROWS}") for column in ("id", "fee")]
        saved.append(TrainingItem(kind="relationship", datasource="shop", content="visits.vet_id = vets.id"))

        def read(*items, broken=()):
            layer = Corpus({source: source.tables()}, [*saved, *items], {"shop": {}}).metrics(
                source, dict.fromkeys(broken, "Gone.")
            )

            def rows(name, **request):
                compiled = layer.compile(MetricQuery(metrics=[name], **request), date(2026, 1, 1))
                return set(map(tuple, source.rows(compiled.sql, CancelToken())))

            return layer.metrics, rows

        return read

    return on


def pair(sql, question=None, **fields):
    return TrainingItem(kind="sql", datasource="shop", content=sql, question=question, **fields)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_saved_measure_serves_other_periods_and_groups(clinic, engine):
    metrics, rows = clinic(engine)()
    assert metrics.keys() == USUAL
    assert rows("takings") == {(7,)}
    assert rows("takings", group_by=["vets.vet_name"], period="2025") == {("north", 2), (None, 4)}
    assert rows("millilitres_given", group_by=["doses.drug"]) == {("a", 3), ("b", 4)}
    assert [rows(f"{table}_count") for table in ("visits", "doses", "owners")] == [{(3,)}] * 3
    assert rows("doses_count", group_by=["year"]) == {(2024, 2), (2025, 1)}
    assert metrics["takings"].sentence.endswith("It comes from the saved query “Takings by vet, 2025”.")


def test_a_query_whose_meaning_might_be_lost_gives_no_metric(clinic):
    read, sound = clinic("sqlite"), f"{FEES} {ROWS} AND v.seen_on < '2025-01-01'"
    assert read(pair(sound))[1]("fees") == {(14,)}
    for item in (*map(pair, NO_METRIC), pair(sound, hint="Doubled."), pair(sound, "Fees as of 31 December 2024")):
        assert read(item)[0].keys() - USUAL == set(), item.content
    assert read(pair(sound, id="old"), broken=["old"])[0].keys() == USUAL


def test_a_later_rule_limits_a_saved_measure_or_sets_it_aside(clinic):
    def rule(**details):
        return TrainingItem(kind="documentation", datasource="shop", content="Small fees are tests.", details=details)

    read = clinic("sqlite")
    metrics, rows = read(rule(tables=["visits"], conditions=["FROM visits WHERE fee > 1"]))
    assert "takings" in metrics
    assert (rows("takings"), rows("visits_count")) == ({(6,)}, {(2,)})
    assert read(rule(tables=["visits"]))[0] == {}


def test_a_condition_of_one_query_is_in_the_name_and_the_description(clinic):
    metrics, rows = clinic("sqlite")(pair(f"{FEES} {ROWS} AND o.town = 'Oban'", "Fees in 2025"))
    assert metrics["fees_town_oban"].description == "Fees; only owners whose town is Oban"
    assert rows("fees_town_oban") == {(4,)}


def test_a_flag_that_a_trained_metric_sets_too_is_not_in_the_name(clinic):
    saved, details = pair(f"{FEES} {ROWS} AND v.fee <> 2"), {"table": "visits", "filter": "fee != 2"}
    trained = TrainingItem(kind="metric", datasource="shop", name="dearest", content="MAX(fee)", details=details)
    read = clinic("sqlite")
    assert read(saved)[0].keys() - USUAL == {"fees_fee_not_2"}
    assert read(saved, trained)[1]("fees") == {(10,)}


def test_a_table_whose_mark_of_deletion_no_query_tests_has_no_count(make_database, open_source):
    source = open_source(make_database("sqlite", f"{SCRIPT} ALTER TABLE owners ADD del_ts DATE;").url)
    saved = [pair(f"SELECT v.{column} FROM {ROWS}") for column in ("id", "fee", "state")]
    metrics = Corpus({source: source.tables()}, saved, {"shop": {}}).metrics(source, {}).metrics
    assert metrics.keys() == {"visits_count", "visits_count_of_any_state"}


def test_a_query_on_a_backup_gives_no_metric(make_database, open_source):
    source = open_source(make_database("sqlite", f"{SCRIPT} CREATE TABLE visits_bak AS SELECT * FROM visits;").url)
    saved = [pair(f"SELECT SUM(fee) AS takings FROM {table}") for table in ("visits_bak", "visits")]
    saved.append(pair("SELECT id FROM visits"))
    metrics = Corpus({source: source.tables()}, saved, {"shop": {}}).metrics(source, {}).metrics
    assert {name: metric.rows for name, metric in metrics.items()} == {"takings": "FROM visits"}


def test_a_table_that_is_there_only_for_its_groups_drops_no_rows(clinic):
    tables = "vets t JOIN visits v ON v.vet_id = t.id LEFT JOIN owners o ON o.id = v.owner_id"
    assert clinic("sqlite")(pair(f"{FEES} {tables} WHERE {REAL} GROUP BY t.vet_name"))[1]("fees") == {(14,)}


def test_a_trained_metric_wins_by_name_or_by_meaning(clinic):
    def metric(name, expression, table):
        return TrainingItem(kind="metric", datasource="shop", name=name, content=expression, details={"table": table})

    saved = pair("SELECT COUNT(t.id) AS heads FROM vets t")
    metrics, rows = clinic("sqlite")(
        saved, metric("Takings", "MAX(fee)", "visits"), metric("staff", "COUNT(id)", "vets")
    )
    assert metrics.keys() == USUAL - {"takings"} | {"Takings", "staff"}
    assert rows("takings") == {(32,)}


def test_a_table_that_its_queries_narrow_further_has_no_count(clinic):
    narrowed = pair(f"SELECT d.ml FROM {VISITS} {DOSES} WHERE {REAL} AND d.drug = 'a'")
    assert clinic("sqlite")(narrowed)[0].keys() == USUAL - {"doses_count"}


@pytest.mark.parametrize(
    ("title", "subject"),
    [
        ("Fee per visit by town and vet, Q3 2024", "Fee per visit"),
        ("Monthly takings, in euros (FY2025)", "Takings, in euros"),
        ("Umsatz nach Ort, März 2024", "Umsatz"),
    ],
)
def test_a_title_loses_its_grouping_and_period(title, subject):
    assert subject_of(title, is_grouped=True) == subject
