import pytest

from calliope.core.settings import DatasourceSettings
from calliope.sql.catalog import Datasources


@pytest.fixture
def open_source():
    """Opens a datasource with no server around it. Keyword arguments are its options."""
    opened = []

    def open_datasource(url, **options):
        opened.append(Datasources([DatasourceSettings(name="shop", url=url, **options)], 30))
        return opened[-1].get("shop")

    yield open_datasource
    for each in opened:
        each.close()
