from contextlib import closing

import pytest

from tests import daemons, databases
from tests.cluster.cluster import Cluster


@pytest.fixture(scope="session")
def chroma(tmp_path_factory):
    with daemons.chroma(tmp_path_factory.mktemp("chroma")) as started:
        yield started


@pytest.fixture(scope="module")
def started_cluster(tmp_path_factory):
    """Its servers are its own, as its tests stop them."""
    folder = tmp_path_factory.mktemp("cluster")
    with (
        databases.postgres() as postgres,
        daemons.chroma(folder) as chroma,
        daemons.redis(folder) as redis,
        closing(Cluster(folder, postgres.new_database(), chroma, redis)) as cluster,
    ):
        yield cluster


@pytest.fixture
def cluster(started_cluster):
    started_cluster.fill()
    yield started_cluster
    print(started_cluster.log[-10_000:])
    assert "not-to-be-shown" not in started_cluster.log
