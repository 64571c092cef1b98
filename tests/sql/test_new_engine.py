import pytest
from sqlalchemy.dialects import registry

from calliope.sql import dialects, engines

MODULE = """
from calliope.sql.dialects import Traits
from calliope.sql.engines.server import ServerDatasource


class ENGINE(ServerDatasource):
    enforces_read_only = True
    traits = Traits(unsafe_functions="hex")
"""


@pytest.fixture
def drill(tmp_path, monkeypatch):
    """An engine whose driver is really SQLite's."""
    registry.register("drill", "sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite")
    (folder := tmp_path / "engines").mkdir()
    (folder / "drill.py").write_text(MODULE)
    monkeypatch.setattr(engines, "__path__", [*engines.__path__, str(folder)])
    yield
    dialects.engine_for.cache_clear()
    dialects.traits_of.cache_clear()


def test_one_module_is_all_that_a_new_engine_needs(drill, serve, shop_db):
    server = serve(sql_datasources_json=[{"name": "shop", "url": f"drill:///{shop_db}"}])

    assert server.get("/sql/datasources")["datasources"][0]["read_only_layers"] == ["parser", "engine"]
    assert server.post("/sql/run_sql", sql="SELECT abs(-2)")["rows"] == [[2]]
    assert server.error(422, "POST", "/sql/run_sql", json={"sql": "SELECT hex(2)"})["code"] == "sql_not_read_only"
