from contextlib import ExitStack
from datetime import date

import pytest

from calliope.sql.engines.base import Datasource
from tests.boards.sales import SALES, as_user, keys_for


@pytest.fixture
def sales(make_database):
    return make_database("sqlite", SALES)


@pytest.fixture
def start(serve, sales):
    """Starts a server on the sales database."""
    return lambda **settings: serve(**{"sql_datasources_json": [{"name": "sales", "url": sales.url}]} | settings)


@pytest.fixture
def team(start):
    """Starts a server with keys, and gives it with the API as each user has it. Keyword arguments are their rights."""
    with ExitStack() as opened:

        def start_team(settings=None, **rights):
            server = start(api_keys_json=keys_for(**rights), **{"code_approval": "auto"} | (settings or {}))
            return server, *(opened.enter_context(as_user(server, user)) for user in rights)

        yield start_team


@pytest.fixture
def set_today(monkeypatch):
    return lambda day: monkeypatch.setattr(Datasource, "today", lambda _: date.fromisoformat(day))
