import pytest

from tests.boards.sales import SALES


@pytest.fixture
def sales(make_database):
    return make_database("sqlite", SALES)


@pytest.fixture
def start(serve, sales):
    """Starts a server on the sales database."""
    return lambda **settings: serve(**{"sql_datasources_json": [{"name": "sales", "url": sales.url}]} | settings)
