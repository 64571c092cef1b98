"""`bikes` is a small dbt project, and `bikes_target` what dbt 1.10 built from it, less the fields that are not read."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from calliope.core.cancel import CancelToken
from calliope.core.metrics import MetricQuery
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.knowledge.trained_schema import trained_schema

PROJECT, TARGET = Path(__file__).with_name("bikes"), Path(__file__).with_name("bikes_target")
BIKES = """
CREATE SCHEMA landing; CREATE SCHEMA main_marts;
CREATE TABLE landing.riders (id INT, country TEXT, plan TEXT);
CREATE TABLE landing.trip_log (id INT, rider_id INT, started_at TIMESTAMP, fare INT, dock TEXT);
INSERT INTO landing.riders VALUES (1, 'NO', 'D'), (2, 'SE', 'Y'), (3, 'NO', 'Y');
INSERT INTO landing.trip_log VALUES (1, 1, '2025-01-05', 100, '010'), (2, 2, '2025-01-31 23:00', 200, '007'),
    (3, 3, '2025-01-09', 300, '010'), (4, 1, '2025-02-01', 1000, '007');
CREATE TABLE main_marts.riders AS SELECT * FROM landing.riders;
CREATE TABLE main_marts.fct_rides AS SELECT * FROM landing.trip_log;
CREATE TABLE rider_history AS SELECT * FROM landing.riders;
CREATE TABLE countries (code TEXT, name TEXT)
"""
SCHEMAS = ["main", "main_marts", "landing"]
FIGURES = {
    "takings": 1600,
    "ride_count": 4,
    "dear_rides": 2,
    "people": 3,
    "mean_fare": 400,
    "middle_fare": 250,
    "norway_share": 1400 / 1600,
    "january_takings": 300,
    "dear_less_cheap": 12,
}
NEWER_FORM = """
models:
  - name: fct_rides
    semantic_model: {enabled: true}
    agg_time_dimension: started_at
    columns:
      - {name: id, entity: {type: primary, name: ride}}
      - {name: started_at, granularity: day, dimension: {type: time}}
      - {name: dock, dimension: categorical}
    metrics:
      - {name: takings, type: simple, agg: sum, expr: fare}
      - {name: harbour, type: simple, agg: sum, expr: fare, filter: "{{ Dimension('ride__dock') }} = '010'"}
      - {name: high, type: simple, agg: percentile, expr: fare, percentile: 75.0, percentile_type: discrete}
      - {name: rest, type: derived, expr: a - harbour, input_metrics: [{name: takings, alias: a}, {name: harbour}]}
metrics:
  - {name: share, type: ratio, numerator: harbour, denominator: takings}
"""


@pytest.fixture
def bikes(make_database):
    return make_database("duckdb", BIKES)


@pytest.fixture
def server(serve, bikes):
    return serve(sql_datasources_json=[{"name": "bikes", "url": bikes.url, "schemas": SCHEMAS}])


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(PROJECT, tmp_path / "bikes")


def taught(client):
    return {(item.kind, item.name, item.content) for item in client.items()}


@pytest.fixture
def figures(client, open_source, make_database):
    def compute(names):
        source, items = open_source(make_database("duckdb", BIKES).url, schemas=SCHEMAS), client.items()
        layer = MetricLayer.of(source, trained_schema(source.tables(), items, source.dialect), items)
        (row,) = source.rows(layer.compile(MetricQuery(metrics=list(names)), date(2026, 1, 1)).sql, CancelToken())
        return dict(zip(names, row, strict=True))

    return compute


@pytest.mark.parametrize("path", [PROJECT, TARGET, TARGET / "manifest.json"], ids=lambda path: path.name)
def test_descriptions_and_tests_are_taken_and_the_rest_is_told(client, path):
    imported = client.import_files(path)
    assert taught(client) >= {
        ("table", "landing.trip_log", "Trips as the app logs them."),
        ("table", "landing.riders", "Riders as the app stores them."),
        ("table", "main_marts.riders", "One row for each rider."),
        ("table", "main_marts.fct_rides", "One row for each ride."),
        ("table", "rider_history", "A row for each version of a rider."),
        ("column", "main_marts.fct_rides.fare", "What the rider paid, in cents."),
        ("accepted_values", "main_marts.fct_rides.dock", "'010', '007'"),
        ("accepted_values", "main_marts.riders.plan", "'D', 'Y'"),
        ("relationship", None, "landing.riders.country = countries.code"),
        ("relationship", None, "main_marts.fct_rides.rider_id = main_marts.riders.id"),
    }
    assert {item.content for item in client.items(kind="unique_key")} == {
        "landing.trip_log.rider_id, landing.trip_log.started_at",
        "countries.code",
        "main_marts.fct_rides.id",
        "main_marts.riders.id",
    }
    assert client.items(kind="sql") == []
    left = {each.part: each.reason for each in imported.left if each.part}
    causes = {
        "tests not_null": "Only tests of",
        "model unbuilt": "not in the database",
        "model rides": "no column 'tip'",
        "model rides, unique on dock": "only for some rows",
        "metric last_fare": "non-additive",
        "metric running_takings": "cumulative",
        "metric running_euros": "needs running_takings",
        "metric growth": "offset",
    }
    assert left.keys() == causes.keys()
    assert [part for part, cause in causes.items() if cause not in left[part]] == []


@pytest.mark.parametrize("path", [PROJECT, TARGET, TARGET / "semantic_manifest.json"], ids=lambda path: path.name)
def test_metrics_give_the_figures_that_they_define(client, figures, path):
    client.import_files(path)
    assert figures(FIGURES) == pytest.approx(FIGURES)


def test_metrics_under_a_model_are_read(client, figures, tmp_path):
    (path := tmp_path / "rides.yml").write_text(NEWER_FORM)
    assert client.import_files(path).left == []
    expected = {"harbour": 400, "high": 300, "rest": 1200, "share": 0.25}
    assert figures(expected) == expected


def test_a_sum_of_ones_is_a_count(client, project):
    path = project / "models" / "semantic.yml"
    path.write_text(path.read_text().replace("agg: count, expr: 1", "agg: sum, expr: 1"))
    client.train(project)
    assert client.metrics(["ride_count"], where=["fare < 0"]).rows == [[0]]


def test_a_measure_that_no_metric_uses_is_told(client, project):
    path = project / "models" / "semantic.yml"
    path.write_text(path.read_text().replace("expr: 1, create_metric: true", "expr: 1"))
    assert [each.part for each in client.import_files(project).left if "No metric" in each.reason] == [
        "measure ride_count"
    ]


def test_training_again_updates_and_removes_and_a_broken_file_drops_nothing(client, project):
    client.import_files(project)
    before = taught(client)
    assert client.import_files(project).change_id is None

    (project / "models" / "semantic.yml").write_text("metrics: [")
    assert "not valid YAML" in str(client.import_files(project).left)
    assert taught(client) == before

    (project / "models" / "semantic.yml").unlink()
    (project / "models" / "docs.md").write_text("{% docs fare %}In øre.{% enddocs %}")
    client.import_files(project)
    assert taught(client) - before == {("column", "main_marts.fct_rides.fare", "In øre.")}
    assert client.items(kind="metric") == client.items("cents") == []


def test_a_project_and_its_target_are_one_source(client):
    client.import_files(PROJECT)
    imported = client.import_files(TARGET)
    assert {item.id for item in client.items()} == set(imported.ids)
    assert client.trained_files() == [f"{TARGET.resolve().as_posix()}/dbt:bikes"]
