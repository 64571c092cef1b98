"""The configured datasources, by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from calliope.core.cancel import CancelToken
from calliope.core.errors import InvalidInput, NotFound, StartupError, Unavailable
from calliope.core.settings import DatasourceSettings
from calliope.datasources.base import Batches, Datasource
from calliope.datasources.guard import Query
from calliope.datasources.schema import TableSchema
from calliope.datasources.sqlite import SqliteDatasource


class Datasources:
    def __init__(self, configured: Iterable[DatasourceSettings], timeout_seconds: float) -> None:
        self._by_name = {each.name: _open(each, each.timeout_seconds or timeout_seconds) for each in configured}

    def __iter__(self) -> Iterator[Datasource]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def get(self, name: str | None) -> Datasource:
        """With no name, the only one."""
        if name is None and len(self) == 1:
            return next(iter(self))
        known = f"The datasources are: {', '.join(self._by_name)}." if self else "SQL_DATASOURCES_JSON lists none."
        if name is None:
            raise InvalidInput("datasource_required", f"datasource: name the one to use. {known}")
        if name not in self:
            raise NotFound("datasource_not_found", f"datasource: there is none named {name!r}. {known}")
        return self._by_name[name]


def problem_with(datasource: Datasource) -> str | None:
    try:
        datasource.tables()
    except Unavailable as error:
        return error.message
    return None


class _UnsupportedDatasource:
    """Shows in health with the reason, and leaves the other datasources working."""

    def __init__(self, settings: DatasourceSettings, url: sa.URL) -> None:
        self.name = settings.name
        self.description = settings.description
        self.dialect = url.get_backend_name()

    def tables(self) -> list[TableSchema]:
        raise self._error()

    def refresh(self) -> None:
        raise self._error()

    def execute(self, query: Query, params: Mapping[str, Any] | None, cancel: CancelToken) -> tuple[list[str], Batches]:
        raise self._error()

    def _error(self) -> Unavailable:
        return Unavailable(
            "datasource_unsupported", f"The datasource {self.name!r} is {self.dialect}; this version reads SQLite only."
        )


def _open(settings: DatasourceSettings, timeout_seconds: float) -> Datasource:
    try:
        url = sa.make_url(settings.url)
    except (sa.exc.ArgumentError, ValueError):
        raise StartupError(
            f"SQL_DATASOURCES_JSON: the url of {settings.name!r} is not a database URL, such as sqlite:///shop.db"
        ) from None
    if url.get_backend_name() == "sqlite":
        return SqliteDatasource(settings, url, timeout_seconds)
    return _UnsupportedDatasource(settings, url)
