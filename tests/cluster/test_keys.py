"""Keys and rights change under two replicas and a worker."""

import json
from contextlib import closing

import pytest

from tests import daemons
from tests.api.test_access import entry, key_of
from tests.cluster.cluster import Cluster
from tests.harness import sql

ROOT = entry("root", admin=True)


@pytest.fixture
def cluster(tmp_path, postgres, chroma, shop_db):
    settings = {
        "API_KEYS_JSON": json.dumps([ROOT, entry("ann"), entry("eve")]),
        "SQL_DATASOURCES_JSON": json.dumps([{"name": "shop", "url": f"sqlite:///{shop_db}"}]),
        "CODE_APPROVAL": "auto",
        "EMBEDDING_PROVIDER": "none",
    }
    with (
        daemons.redis(tmp_path) as redis,
        closing(Cluster(tmp_path, postgres.new_database(), chroma, redis, **settings)) as cluster,
    ):
        yield cluster
        print(cluster.log[-10_000:])


def test_every_process_follows_a_change_and_an_old_environment_does_not_undo_it(cluster):
    def statuses(user):
        headers = {"Authorization": f"Bearer {key_of(user)}"}
        return [api.http.get("/sessions", headers=headers).status_code for api in cluster.replicas]

    first, second = cluster.fill(workers=1)
    for api in (first, second):
        api.http.headers["Authorization"] = f"Bearer {key_of('ann')}"
    assert (statuses("eve"), statuses("bob")) == ([200, 200], [401, 401])
    gate = cluster.gate(sql("SELECT COUNT(*) FROM customers"))
    run = first.post("/sql/ask", question=gate.question, background=True)
    assert gate.reached() in cluster.workers

    changed = [ROOT, entry("ann", row_filters={"shop": {"customers": "id = 1"}}), entry("bob")]
    with second.http.stream("GET", f"/sessions/{run['session_id']}/events") as stream:
        assert cluster.start("keys", "apply", API_KEYS_JSON=json.dumps(changed)).wait() == 0
        assert b"event: done" not in stream.read()
    assert (statuses("eve"), statuses("bob")) == ([401, 401], [200, 200])
    assert second.ended(run["run_id"])["error"]["code"] == "rights_changed"
    gate.open()
    assert second.post(f"/runs/{run['run_id']}/retry")["tables"][0]["rows"] == [[1]]

    cluster.kill(first.process.pid)
    cluster.fill(workers=1)
    assert (statuses("eve"), statuses("bob")) == ([401, 401], [200, 200])
    assert ("has replaced" in cluster.log, key_of("") in cluster.log) == (True, False)
