import pytest

from calliope import Client


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened
