import csv
import io
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from tests.harness import sql
from tests.support import read_cases


def numbers(count, columns="i"):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT {columns} FROM n"


def download(server, table, file_format, **params):
    response = server.http.get(f"/tables/{table['id']}", params={"format": file_format, **params})
    assert response.status_code == 200, response.text
    return response.content


def test_the_guard_lets_harmless_sql_through_and_nothing_else(server, shop_db):
    before = shop_db.read_bytes()
    for case in read_cases("guard.jsonl"):
        if "sqlite" in case["engines"]:
            status = server.http.post("/sql/run_sql", json={"sql": case["sql"]}).status_code
            assert status == (200 if case["allowed"] else 422), case["sql"]
    assert shop_db.read_bytes() == before


def test_values_arrive_exactly(server):
    for case in read_cases("values.jsonl"):
        if case["engine"] == "sqlite":
            table = server.post("/sql/run_sql", sql=case["sql"])
            assert ([column["name"] for column in table["columns"]], table["rows"]) == (case["columns"], case["rows"])


def test_parameters_are_bound_and_otherwise_colons_are_text(server):
    query = "SELECT id, ':x %s' FROM customers WHERE id IN :ids AND id IN (:ids) AND name != :name"
    assert server.post("/sql/run_sql", sql=query, params={"ids": [1, 2], "name": "O'Neil"})["rows"] == [[1, ":x %s"]]
    assert ":ids" in server.error(422, "POST", "/sql/run_sql", json={"sql": query})["message"]


def test_a_slow_query_is_stopped(serve):
    error = serve(sql_timeout_seconds=0.2).error(422, "POST", "/sql/run_sql", json={"sql": numbers(10**12, "MAX(i)")})
    assert error["code"] == "sql_timeout"


def test_a_large_result_gives_a_page_and_all_of_it_as_files(server):
    table = server.post("/sql/run_sql", sql=numbers(25_000))
    assert (len(table["rows"]), table["truncated"]) == (1000, True)

    assert pq.read_table(io.BytesIO(download(server, table, "parquet")))["i"].to_pylist() == list(range(1, 25_001))
    assert download(server, table, "csv").split()[-1] == b"25000"
    last = server.get(f"/tables/{table['id']}", offset=24_998)
    assert (last["rows"], last["truncated"], last["row_count"], last["snapshot"]) == (
        [[24_999], [25_000]],
        False,
        25_000,
        "complete",
    )


@pytest.mark.parametrize(("count", "max_rows"), [(1000, 1000), (1001, 1000), (5, 2), (5, 0), (1500, 2000)])
def test_truncated_says_whether_more_rows_exist(server, count, max_rows):
    table = server.post("/sql/run_sql", sql=numbers(count), max_rows=max_rows)
    assert (len(table["rows"]), table["truncated"]) == (min(count, max_rows), count > max_rows)


def test_a_column_that_turns_mixed_late_keeps_each_values_type(server):
    table = server.post("/sql/run_sql", sql=numbers(3000, "IIF(i = 3000, '7', i) AS v, IIF(i = 3000, 0.5, i) AS v"))
    last = server.get(f"/tables/{table['id']}", offset=2998)
    assert (last["rows"], [column["type"] for column in last["columns"]]) == (
        [[2999, 2999], ["7", 0.5]],
        ["unknown", "float"],
    )
    assert pq.read_table(io.BytesIO(download(server, table, "parquet"))).slice(2998, 1).to_pylist() == [
        {"v": "2999", "v_2": 2999.0}
    ]


@pytest.mark.parametrize(("limit", "count"), [(2000, 5000), (10, 50), (10, 5000)])
def test_part_of_a_result_never_passes_for_the_whole(serve, limit, count):
    server = serve(max_result_rows=limit)
    table = server.post("/sql/run_sql", sql=numbers(count))
    assert "MAX_RESULT_ROWS" in server.error(413, "GET", f"/tables/{table['id']}?format=csv")["message"]
    server.error(413, "POST", "/sql/generate_summary", json={"table_id": table["id"]})
    assert len(download(server, table, "csv", allow_partial=True).split()) == limit + 1
    assert server.get(f"/tables/{table['id']}")["row_count"] is None


def test_text_stays_text_in_spreadsheets(server):
    table = server.post("/sql/run_sql", sql="SELECT '=1+1' AS \"@x\", -5 AS n, '-2+3' AS t, 9007199254740993 AS id")
    assert list(csv.reader(io.StringIO(download(server, table, "csv").decode("utf-8-sig")))) == [
        ["'@x", "n", "t", "id"],
        ["'=1+1", "-5", "'-2+3", "9007199254740993"],
    ]
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(download(server, table, "xlsx"))).get_sheet_by_index(0)
    assert sheet.to_python() == [["@x", "n", "t", "id"], ["=1+1", -5, "-2+3", "9007199254740993"]]


def test_a_table_whose_rows_are_gone_is_410(server):
    table = server.post("/sql/run_sql", sql="SELECT 1")
    (server.settings.data_dir / "tables" / f"{table['id']}.parquet").unlink()
    assert server.error(410, "GET", f"/tables/{table['id']}?format=csv")["code"] == "table_expired"


def test_each_step_can_be_called_alone(server):
    table_id = server.post("/sql/run_sql", sql="SELECT 城市, 金额 FROM 销售")["id"]
    server.model.script(
        sql("SELECT 1;"),
        sql("SELECT 2"),
        "Sales in 2025?",
        "120 in all.",
        '{"kind": "pie", "x": "城市", "y": "金额"}',
        "- Why?",
    )

    generated = server.post("/sql/generate_sql", question="One")
    assert generated == {"sql": "SELECT 1", "datasource": "shop", "assumptions": [], "warnings": []}
    assert server.post("/sql/fix_sql", question="Two", sql="SELEC 2", error="a typo")["sql"] == "SELECT 2"
    assert "a typo" in server.prompt()
    assert server.post("/sql/rewrite_question", question="And 2025?", previous="Sales in 2024?") == {
        "question": "Sales in 2025?"
    }
    assert server.post("/sql/generate_summary", table_id=table_id)["summary"] == "120 in all."
    assert "北京 | 120" in server.prompt()
    assert server.post("/sql/generate_chart", table_id=table_id)["figure"]["data"][0]["type"] == "pie"
    assert server.post("/sql/generate_followups", table_id=table_id) == {"questions": ["Why?"]}


def test_generate_sql_never_hands_out_a_write(server):
    server.model.script(sql("DROP TABLE customers"))
    assert server.error(422, "POST", "/sql/generate_sql", json={"question": "Drop"})["code"] == "sql_not_read_only"


def test_the_schema_is_live_and_every_name_in_it_can_be_queried(server, shop_db):
    with closing(sqlite3.connect(shop_db)) as connection:
        connection.executescript("CREATE TABLE added (x); CREATE VIEW broken AS SELECT * FROM dropped")
    tables = server.get("/sql/datasources/shop/schema")["tables"]
    assert [table["name"] for table in tables] == ["active_customers", "added", "customers", "order", "销售"]
    assert tables[3]["ddl"].startswith(
        'CREATE TABLE "order" (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers(id), "unit price" REAL'
    )
    for table in tables:
        found = server.post("/sql/run_sql", sql=f'SELECT * FROM "{table["name"]}"')
        assert [column["name"] for column in found["columns"]] == [column["name"] for column in table["columns"]]
    refreshed = server.post("/sql/datasources/shop/refresh")["tables"]
    assert [table["ddl"] for table in refreshed] == [table["ddl"] for table in tables]


def test_an_unreachable_datasource_shows_in_health_and_comes_back(serve, shop_db, tmp_path):
    later = tmp_path / "later.db"
    sources = [
        {"name": "later", "url": f"sqlite:///{later}"},
        {"name": "pg", "url": "postgresql://u:hunter2@127.0.0.1:1/x"},
    ]
    server = serve(sql_datasources_json=sources)
    health = server.get("/health")
    assert (health["status"], [each["status"] for each in health["datasources"]]) == ("degraded", ["error", "error"])
    assert "hunter2" not in f"{health} {server.get('/sql/datasources')}"
    query = {"sql": "SELECT COUNT(*) FROM customers", "datasource": "later"}
    assert "no such file" in server.error(503, "POST", "/sql/run_sql", json=query)["message"]

    shop_db.rename(later)
    assert server.post("/sql/run_sql", **query)["rows"] == [[4]]


def test_a_parameter_may_be_named_like_a_keyword(server):
    query = "SELECT id FROM customers WHERE id BETWEEN :from AND :to AND id IN :values"
    assert server.post("/sql/run_sql", sql=query, params={"from": 2, "to": 3, "values": [1, 3]})["rows"] == [[3]]
