import pytest

from calliope.client import Client
from tests.databases import ENGINES
from tests.support import wait_for

SCRIPT = """
CREATE TABLE members (id INT PRIMARY KEY, town VARCHAR(20), phone VARCHAR(20));
CREATE TABLE loans (id INT PRIMARY KEY, member_id INT, lent_on DATE, fee INT, voided INT);
CREATE TABLE fines (id INT PRIMARY KEY, loan_id INT, amount INT);
INSERT INTO members VALUES (1, 'Ayr', '555-0101'), (2, 'Oban', '555-0102');
INSERT INTO loans VALUES (1, 1, '2024-03-31', 10, 0), (2, 1, '2024-04-01', 20, 0), (3, 1, '2025-03-31', 5, 0),
  (4, 2, '2025-02-01', 40, 0), (5, NULL, '2025-04-01', 80, 0), (6, 2, '2025-05-01', 160, 1);
INSERT INTO fines VALUES (1, 1, 1), (2, 1, 2), (3, 3, 4), (4, 5, 8);
"""
FEES = {"name": "fees", "description": "What loans earn", "table": "loans", "expression": "SUM(fee)"}
FEES |= {"filter": "voided = 0", "time": "lent_on"}
TRAINING = [
    {"metric": {"name": "fine_rate", "expression": "fined / fees"}},
    {"metric": {"name": "fined", "table": "fines", "expression": "SUM(amount)", "time": "loans.lent_on"}},
    {"metric": FEES},
    {"relationship": "fines.loan_id = loans.id"},
    {"relationship": "loans.member_id = members.id"},
    {"documentation": "The fiscal year starts on 1 April, and is named for the year in which it ends."},
]


@pytest.fixture
def library(serve, make_database):
    def start(engine="sqlite", **options):
        database = make_database(engine, SCRIPT)
        server = serve(sql_datasources_json=[{"name": "library", "url": database.url, **options}])
        server.database, server.ids = database, server.post("/rag/train", items=TRAINING)["ids"]
        return server

    return start


def rows(server, *metrics, group_by=(), **request):
    table, width = server.post("/sql/metrics", metrics=metrics, group_by=group_by, **request), len(group_by)
    return {(*row[:width], *(each and round(float(each), 4) for each in row[width:])) for row in table["rows"]}


@pytest.mark.parametrize("engine", ENGINES)
def test_metrics_are_computed_with_no_model(library, engine):
    server = library(engine)
    assert rows(server, "fees", "fined", "fine_rate", group_by=["members.town"]) == {
        ("Ayr", 35, 7, 0.2),
        ("Oban", 40, None, 0),
        (None, 80, 8, 0.1),
    }
    assert rows(server, "fees", group_by=["fiscal_year"]) == {("FY2024", 10), ("FY2025", 65), ("FY2026", 80)}
    assert rows(server, "fees", period="FY2025", compare="year_before") == {(65, 10, 550)}
    assert rows(server, "fine_rate", period="2025", compare="year_before") == {(0.096, 0.1, -4)}
    assert rows(server, "fees", where={"members.town": ["Oban", None]}) == {(120,)}
    assert rows(server, "fees", where="fines.amount < 5") == {(15,)}

    table = Client(server.url).metrics("fees", "year", period="FY2025", order_by="-fees", limit=1)
    assert ([each.name for each in table.columns], float(table.rows[0][1])) == (["year", "fees"], 45)
    assert table.definitions[0] == "fees (What loans earn) is SUM(fee) over loans where voided = 0."
    assert "The period is FY2025 (2024-04-01 to 2025-03-31)." in table.definitions


def test_a_bad_metric_or_request_gets_its_reason(library):
    server = library()
    for changes, reason in [
        ({"table": "lends"}, "no table 'lends'"),
        ({"table": None}, "metric.table: required"),
        ({"expression": "fee"}, "must be an aggregate"),
        ({"expression": "SUM(fe)"}, "no column fe"),
        ({"expression": "SUM(unheard_of(fee))"}, "unheard_of"),
        ({"expression": "SUM(fines.amount)"}, "many rows of fines"),
        ({"filter": "voided = 0 GROUP BY id"}, "more than that"),
        ({"filter": "voided = :flag"}, ":flag"),
        ({"time": "fee"}, "neither dates"),
        ({"table": None, "filter": None, "time": None, "expression": "fined * fine_rate"}, "made of itself"),
        ({"table": None, "filter": None, "time": None, "expression": "2 * tips"}, "no metric 'tips'"),
    ]:
        assert reason in server.error(422, "POST", "/rag/train", json={"metric": FEES | changes})["message"]
    for request, reason in [
        ({"metrics": ["fess"]}, "There are: fees"),
        ({"metrics": []}, "metrics"),
        ({"group_by": ["members.twon"]}, "members.town"),
        ({"group_by": ["fines.amount"]}, "count it many times"),
        ({"group_by": ["."]}, "no column"),
        ({"where": "fee > 1; DELETE FROM loans"}, "one"),
        ({"where": "SUM(fee) > 1"}, "aggregate"),
        ({"period": "spring"}, "not understood"),
        ({"compare": "year_before"}, "needs a period"),
        ({"order_by": ["town"]}, "no column 'town'"),
    ]:
        assert reason in server.error(422, "POST", "/sql/metrics", json={"metrics": ["fees"]} | request)["message"]
    assert rows(server, "fees", where={"members.town": "x' OR 'a' = 'a"}) == {(None,)}
    assert rows(server, "fees") == {(155,)}


def test_a_metric_is_edited_exported_and_imported(library, tmp_path):
    server = library()
    client, fees = Client(server.url), server.ids[2]
    server.error(422, "PATCH", f"/rag/items/{fees}", json={"details": {"filter": "void = 0"}})
    client.update_item(fees, content="SUM(2 * fee)", details={"filter": None})
    before = [each | {"item_id": None} for each in client.list_metrics()]
    assert [(each["name"], each["time"]) for each in before] == [
        (name, ["loans.lent_on"]) for name in ("fees", "fine_rate", "fined")
    ]

    exported = client.export_items(tmp_path / "items.jsonl")
    client.clear_items("library")
    assert client.list_metrics() == []
    client.train(exported)
    assert [each | {"item_id": None} for each in client.list_metrics()] == before
    assert rows(server, "fees") == {(630,)}


def test_a_metric_that_loses_a_part_says_so_until_it_returns(library):
    server = library()
    rate, _, fees = server.ids[:3]
    server.post(f"/rag/items/{fees}/retire")
    assert "no metric 'fees'" in wait_for(lambda: server.get(f"/rag/items/{rate}")["problem"])
    assert "no metric 'fees'" in server.error(422, "POST", "/sql/metrics", json={"metrics": ["fine_rate"]})["message"]
    server.post("/rag/train", metric=FEES)
    wait_for(lambda: not server.get(f"/rag/items/{rate}")["problem"])
    assert rows(server, "fine_rate", period="2024") == {(0.1,)}


def test_a_trained_key_that_repeats_inflates_nothing(library):
    server = library()
    server.database.run("CREATE TABLE cards (holder INT, tier TEXT); INSERT INTO cards VALUES (1, 'a'), (1, 'b')")
    server.restart()
    server.post("/rag/train", relationship="loans.member_id = cards.holder", unique_key="cards.holder")
    error = server.error(422, "POST", "/sql/metrics", json={"metrics": ["fees"], "group_by": ["cards.tier"]})
    assert "count rows twice" in error["message"]


def test_what_is_hidden_is_out_of_a_metrics_reach(library):
    server = library()
    server.post("/rag/train", metric=FEES | {"name": "called", "filter": "members.phone = '555-0101'"})
    server.restart(sql_datasources_json=[{"name": "library", "url": server.database.url, "hide": ["members.phone"]}])
    listed = server.get("/sql/metrics")
    assert (listed["total"], "phone" in str(listed), "members.town" in str(listed)) == (3, False, True)
    assert "phone" not in server.error(422, "POST", "/sql/metrics", json={"metrics": ["called"]})["message"]
    for request in (
        {"group_by": ["members.phone"]},
        {"where": {"phone": "555-0101"}},
        {"where": "member_id IN (SELECT id FROM members WHERE phone LIKE '%1')"},
    ):
        assert "555" not in server.error(422, "POST", "/sql/metrics", json={"metrics": ["fees"]} | request)["message"]
    server.error(422, "POST", "/rag/train", json={"metric": FEES | {"expression": "MAX(members.phone)"}})


def test_a_key_reaches_only_the_metrics_of_its_datasources(library, shop_db):
    server, key = library(), "ann-0123456789abcdef"
    sources = [{"name": "library", "url": server.database.url}, {"name": "shop", "url": f"sqlite:///{shop_db}"}]
    keys = [{"user": "ann", "key": key, "datasources": ["shop"]}]
    server.restart(sql_datasources_json=sources, api_keys_json=keys, code_approval="auto")
    server.http.headers["Authorization"] = f"Bearer {key}"
    assert server.get("/sql/metrics")["metrics"] == []
    server.error(404, "GET", "/sql/metrics", params={"datasource": "library"})
    server.error(404, "POST", "/sql/metrics", json={"metrics": ["fees"], "datasource": "library"})
    assert server.error(422, "POST", "/sql/metrics", json={"metrics": ["fees"]})["code"] == "metric_not_found"
    server.error(403, "POST", "/rag/train", json={"metric": FEES})
