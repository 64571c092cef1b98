import pytest

from calliope.core.errors import StartupError
from tests.harness import sql


@pytest.fixture
def database(postgres):
    return postgres.new_database()


def test_the_store_keeps_to_its_own_schema_and_survives_dropped_connections(serve, database, tmp_path):
    database.run("CREATE TABLE sessions (theirs INT)")
    parts = {"postgres_host": "127.0.0.1", "postgres_port": database.server.port, "postgres_user": "root"}
    server = serve(session_store="postgres", postgres_db=database.name, **parts)
    session = server.new_session()
    server.execute(session, "print('a\\0b')")

    database.server.drop_connections()
    server.model.script(sql("SELECT 1"))

    assert server.post("/sql/ask", question="One\0?")["tables"][0]["rows"] == [[1]]
    assert database.run("SELECT COUNT(*) FROM calliope.sessions") == [(2,)]
    assert not (tmp_path / "data" / "calliope.db").exists()


def test_a_second_server_or_a_wrong_address_stops_start_up(serve, database, tmp_path):
    serve(session_store="postgres", session_database_url=database.owner_url)
    for url, message in [
        (database.owner_url, "SESSION_STORE: another server.*CHROMA_URL"),
        (f"{database.url}x", "SESSION_DATABASE_URL: cannot connect"),
        (None, "SESSION_STORE: postgres needs"),
    ]:
        with pytest.raises(StartupError, match=message):
            serve(session_store="postgres", session_database_url=url, data_dir=tmp_path / "other")


def test_settings_for_postgres_that_are_not_used_draw_a_warning(serve, caplog):
    serve(postgres_host="127.0.0.1")
    assert "POSTGRES_HOST is set but not used" in caplog.text
