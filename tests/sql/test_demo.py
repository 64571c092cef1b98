import sqlite3
from contextlib import closing
from datetime import date

from calliope.sql.demo import create_demo


def test_the_shop_is_seeded_consistent_and_runs_up_to_the_day_it_is_made(tmp_path):
    for name in ("a.db", "b.db"):
        create_demo(tmp_path / name, date(2030, 3, 1))
    assert (tmp_path / "a.db").read_bytes() == (tmp_path / "b.db").read_bytes()
    with closing(sqlite3.connect(tmp_path / "a.db")) as shop:
        assert shop.execute("PRAGMA foreign_key_check").fetchall() == []
        assert shop.execute("SELECT MAX(order_date) FROM orders").fetchone() == ("2030-03-01",)
        assert shop.execute("SELECT COUNT(*) FROM order_items").fetchone()[0] > 20_000
        early = "SELECT COUNT(*) FROM orders o JOIN customers c ON c.id = customer_id WHERE order_date < signup_date"
        assert shop.execute(early).fetchone() == (0,)


def test_with_no_datasource_the_demo_is_served_and_its_examples_run(serve):
    server = serve(sql_datasources_json=None)
    examples = server.get("/rag/items", kind="sql", datasource="demo")["items"]
    assert examples
    assert all(server.post(f"/rag/items/{example['id']}/run")["rows"] for example in examples)

    server.post("/rag/clear", all=True)
    server.restart()
    assert server.get("/rag/items")["total"] == 0
