"""Replicas with no broker, and what is refused at start-up."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from calliope.core.errors import StartupError
from tests.harness import Gate, sql
from tests.sessions.test_uploads import held, table_of


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def store(database, chroma):
    return {"session_store": "postgres", "session_database_url": database.owner_url, "chroma_url": chroma.url}


@pytest.mark.parametrize(
    ("differences", "message"),
    [
        ({"data_dir": "elsewhere"}, "DATA_DIR: a replica of this deployment does not share"),
        ({"chroma_url": None}, "DATA_DIR: another server.*CHROMA_URL"),
        ({"session_store": "sqlite"}, "DATA_DIR: another server.*SESSION_STORE=postgres"),
        ({"chroma_url": None, "data_dir": "elsewhere"}, "SESSION_STORE: another server.*CHROMA_URL"),
        ({"chroma_url": None, "broker_url": "redis://127.0.0.1:9"}, "BROKER_URL: workers need shared storage"),
        ({"broker_url": "amqp://127.0.0.1:9"}, "BROKER_URL: it must look like"),
    ],
)
def test_a_replica_without_shared_storage_is_refused(serve, differences, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    serve()
    with pytest.raises(StartupError, match=message):
        serve(**differences)
    assert serve().get("/health")["store"]["status"] == "ok"


def test_a_replica_without_keys_cannot_join_those_with_keys_nor_the_reverse(serve):
    serve = partial(serve, code_approval="auto")
    ann = {"user": "ann", "key": "a" * 16, "datasources": []}
    first = serve(api_keys_json=[ann])
    with pytest.raises(StartupError, match="API_KEYS_JSON: a replica of this deployment has keys"):
        serve()
    first.stop()

    serve()
    with pytest.raises(StartupError, match="has no keys"):
        serve(api_keys_json=[ann])


def test_a_store_from_a_newer_version_is_refused_untouched(serve, database):
    serve().stop()
    database.run(
        "UPDATE calliope.alembic_version SET version_num = 'future'; DELETE FROM calliope.checkpoint_migrations"
    )
    with pytest.raises(StartupError, match="newer"):
        serve()
    counts = "SELECT version_num, (SELECT COUNT(*) FROM calliope.checkpoint_migrations) FROM calliope.alembic_version"
    assert database.run(counts) == [("future", 0)]


def test_a_replica_that_starts_leaves_the_others_run_alone_and_takes_it_when_that_stops(serve):
    one = serve()
    one.model.script(gate := Gate(""))
    run = one.post("/sql/ask", question="Eight?", background=True)
    assert gate.reached.wait(30)
    other = serve()
    other.model.script(sql("SELECT 1"), sql("SELECT 8"))
    assert other.post("/sql/ask", question="One?")["tables"][0]["rows"] == [[1]]

    one.stop()

    assert other.ended(run["run_id"])["tables"][0]["rows"] == [[8]]
    gate.opened.set()


def test_a_session_that_moves_between_replicas_never_sees_an_old_kernels_values(serve):
    one, other = serve(), serve()
    session = one.new_session()
    one.execute(session, "import pandas as pd; frame = pd.DataFrame({'n': [1]}); number = 1")
    moved = other.execute(session, "frame = frame + 1")
    assert "number" in moved["warnings"][0]["message"]
    assert one.execute(session, "print(frame.n[0], 'number' in globals())")["stdout"] == "2 False\n"


def test_replicas_that_replace_one_upload_at_once_leave_it_whole(serve):
    replicas = [serve(), serve()]
    session = replicas[0].new_session()
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda n: replicas[n % 2].upload(session, "a.csv", table_of(n), replace="true"), range(18))
        assert {reply["path"] for reply in replies} == {"a.csv"}
    now = held(replicas[1], session, ["a", "a_2"])
    assert now == {"a.csv": [table_of(now["a"])] * 2, "a": now["a"]}


def test_a_chroma_that_hangs_holds_up_a_search_only_for_a_while(serve, chroma, monkeypatch):
    monkeypatch.setattr("calliope.knowledge.chroma.REQUEST_SECONDS", 2)
    server = serve(embedding_provider="local")
    server.post("/rag/train", documentation="Parcels travel by lorry.")
    server.need_embeddings()
    chroma.process.send_signal(signal.SIGSTOP)
    try:
        assert len(server.post("/rag/search", question="lorry")["items"]) == 1
        assert server.get("/health")["retrieval"]["mode"] == "lexical"
    finally:
        chroma.process.send_signal(signal.SIGCONT)
