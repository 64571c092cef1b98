"""Keys and rights change under two replicas and a worker."""

import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from calliope.cli import main
from tests import daemons
from tests.api.test_access import entry, key_of
from tests.cluster.cluster import Cluster
from tests.harness import sql

pytestmark = [pytest.mark.timeout(400), pytest.mark.xdist_group("cluster")]


def settings(shop_db, *entries):
    return {
        "API_KEYS_JSON": json.dumps(entries),
        "SQL_DATASOURCES_JSON": json.dumps([{"name": "shop", "url": f"sqlite:///{shop_db}"}]),
        "CODE_APPROVAL": "auto",
        "EMBEDDING_PROVIDER": "none",
    }


@pytest.fixture
def cluster(tmp_path, postgres, chroma, shop_db):
    first = settings(shop_db, entry("ann"), entry("eve"))
    with (
        daemons.redis(tmp_path) as redis,
        closing(Cluster(tmp_path, postgres.new_database(), chroma, redis, **first)) as cluster,
    ):
        yield cluster
        print(cluster.log[-10_000:])


def test_every_process_follows_a_change_and_an_old_environment_does_not_undo_it(cluster, shop_db, monkeypatch):
    def statuses(user):
        headers = {"Authorization": f"Bearer {key_of(user)}"}
        return [api.http.get("/sessions", headers=headers).status_code for api in cluster.replicas]

    def apply(*entries):
        environment = settings(shop_db, *entries) | {"DATA_DIR": str(cluster.folder / "data")}
        assert CliRunner().invoke(main, ["keys", "apply"], env=environment).exit_code == 0

    monkeypatch.chdir(cluster.folder)
    (ann,) = cluster.fill(replicas=1, workers=1)
    ann.http.headers["Authorization"] = f"Bearer {key_of('ann')}"
    assert (statuses("eve"), statuses("bob")) == ([200], [401])
    gate = cluster.gate(sql("SELECT COUNT(*) FROM customers"))
    run = ann.post("/sql/ask", question=gate.question, background=True)
    assert gate.reached() in cluster.workers

    with ann.http.stream("GET", f"/sessions/{run['session_id']}/events") as stream:
        apply(entry("ann", row_filters={"shop": {"customers": "id = 1"}}), entry("bob"))
        assert b"event: done" not in stream.read()
    assert ann.ended(run["run_id"])["error"]["code"] == "rights_changed"
    gate.open()
    assert ann.post(f"/runs/{run['run_id']}/retry")["tables"][0]["rows"] == [[1]]
    cell = ann.post(f"/sessions/{run['session_id']}/execute", code="print(len(query('SELECT id FROM customers')))")
    assert cell["stdout"] == "1\n"

    cluster.fill(replicas=2, workers=1)  # The new one starts with the first list.
    assert (statuses("eve"), statuses("bob")) == ([401, 401], [200, 200])
    apply(entry("eve"))
    assert (statuses("eve"), statuses("bob")) == ([200, 200], [401, 401])
    assert ("has replaced" in cluster.log, key_of("") in cluster.log) == (True, False)
