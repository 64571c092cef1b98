import pytest

from tests.tools.web import web_server


@pytest.fixture
def web():
    with web_server() as started:
        yield started
