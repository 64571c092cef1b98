import pytest

from tests.databases import ENGINES

SHOP = """
CREATE TABLE digits (d INT);
INSERT INTO digits VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE dim_clients (id INT);
CREATE TABLE dim_clients_bak (id INT);
CREATE TABLE banks (branch_no INT PRIMARY KEY);
CREATE TABLE coupons (id INT);
CREATE TABLE couriers (id INT);
CREATE TABLE lines (id INT);
INSERT INTO dim_clients SELECT d FROM digits;
INSERT INTO dim_clients_bak SELECT d FROM digits;
INSERT INTO banks SELECT d FROM digits;
INSERT INTO coupons SELECT d FROM digits;
INSERT INTO couriers SELECT a.d FROM digits a, digits b WHERE b.d < 3;
INSERT INTO lines SELECT a.d * 10 + b.d - 10 FROM digits a, digits b;
CREATE TABLE sales (client_id INT, client_id_2 INT, branch_no INT, coupon_id INT, courier_id INT, line_no INT, qty INT);
INSERT INTO sales SELECT a.d, b.d, a.d, a.d + 4, a.d, b.d, a.d FROM digits a, digits b;
INSERT INTO sales (client_id) VALUES (-1)
""".replace("lines", '"lines"')


def joins(profiler):
    return {(table, *key.columns, key.table) for table, keys in profiler.joins.items() for key in keys}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_join_needs_a_name_that_suggests_it_and_data_that_bears_it_out(profiled, make_database, engine):
    """Half of the coupons are unknown, a courier's id repeats, and a line number is no line's id."""
    assert joins(profiled(make_database(engine, SHOP).url)) == {
        ("sales", "client_id", "dim_clients"),
        ("sales", "client_id_2", "dim_clients"),
        ("sales", "branch_no", "banks"),
    }


def test_no_join_names_what_is_hidden(profiled, make_database):
    url = make_database("sqlite", SHOP).url
    assert joins(profiled(url, hide=["dim_clients*"])) == {("sales", "branch_no", "banks")}
