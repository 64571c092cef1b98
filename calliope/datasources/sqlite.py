"""SQLite: opened read-only, behind an authorizer, with a time limit that the engine enforces."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, InvalidInput, Unavailable
from calliope.core.settings import DatasourceSettings
from calliope.datasources.base import Batches
from calliope.datasources.guard import Query, check_query, invalid_sql, not_read_only
from calliope.datasources.rewriting import bind_lists, with_strict_quotes
from calliope.datasources.schema import TableSchema, read_schema

LARGEST_VALUE_BYTES = 64_000_000
BATCH_BYTES = 4_000_000
BATCH_ROWS = 10_000
FIRST_BATCH_ROWS = 1024
INSTRUCTIONS_BETWEEN_CHECKS = 20_000
LOCK_WAIT_SECONDS = 5

# Read-only mode stops writes to the file. These are the ways round it: other files, and changed settings.
_DENIED_ACTIONS = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
_READING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list", "index_info", "index_xinfo"),
    *("data_version", "read_uncommitted", "page_size"),
}
_UNREADABLE = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_IOERR,
}


class SqliteDatasource:
    dialect = "sqlite"

    def __init__(self, settings: DatasourceSettings, url: sa.URL, timeout_seconds: float) -> None:
        self.name = settings.name
        self.description = settings.description
        self._path = Path((url.database or "").removeprefix("file:")).expanduser().resolve()
        self._timeout_seconds = timeout_seconds
        # Opening a file is cheap, and a new connection sees a file that was replaced.
        self._engine = sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)
        self._schema: tuple[object, list[TableSchema]] = (None, [])

    def tables(self) -> list[TableSchema]:
        with self._clear_errors(CancelToken()), self._engine.connect() as connection:
            version = connection.exec_driver_sql("SELECT sql FROM sqlite_master").all()
            if version != (known := self._schema)[0]:
                known = self._schema = (version, read_schema(connection))
        return known[1]

    def refresh(self) -> None:
        self._schema = (None, [])

    def execute(self, query: Query, params: Mapping[str, Any] | None, cancel: CancelToken) -> tuple[list[str], Batches]:
        reader = self._read(query, params or {}, cancel)
        (names,) = next(reader)
        return list(names), reader

    def _read(self, query: Query, params: Mapping[str, Any], cancel: CancelToken) -> Batches:
        """Yields the header, then the rows. As a started generator, it frees the connection however it ends."""
        deadline = time.monotonic() + self._timeout_seconds
        with self._clear_errors(cancel), closing(self._engine.raw_connection()) as pooled:
            connection = cast(sqlite3.Connection, pooled.driver_connection)
            connection.set_progress_handler(
                lambda: cancel.cancelled or time.monotonic() > deadline, INSTRUCTIONS_BETWEEN_CHECKS
            )
            if (strict := with_strict_quotes(query)) != query.sql:
                sql, values = bind_lists(check_query(strict, self.dialect), params)
                connection.execute(f"EXPLAIN {sql}", values).close()
            with closing(connection.execute(*bind_lists(query, params))) as cursor:
                yield [[column[0] for column in cursor.description]]
                yield from _batches(cursor)

    def _open(self) -> sqlite3.Connection:
        if not self._path.is_file():
            raise self._unavailable("there is no such file")
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=ro", uri=True, timeout=LOCK_WAIT_SECONDS, check_same_thread=False
        )
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("PRAGMA query_only = ON")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_VALUE_BYTES)
        connection.set_authorizer(_authorize)
        return connection

    @contextmanager
    def _clear_errors(self, cancel: CancelToken) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError, OverflowError) as error:
            cancel.raise_if_cancelled()
            raise self._explain(getattr(error, "orig", error)) from None

    def _explain(self, error: Exception) -> CalliopeError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            return InvalidInput(
                "sql_timeout",
                f"The query was stopped after {self._timeout_seconds:g} seconds. "
                "Narrow it, or raise SQL_TIMEOUT_SECONDS.",
            )
        if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            return not_read_only(f"The database refused it ({error})")
        return self._unavailable(str(error)) if code in _UNREADABLE else invalid_sql(str(error))

    def _unavailable(self, cause: str) -> Unavailable:
        return Unavailable(
            "datasource_unavailable",
            f"The datasource {self.name!r} cannot be read at {self._path}: {cause}. "
            "Check its url in SQL_DATASOURCES_JSON.",
        )


def _authorize(action: int, first: str | None, _second: str | None, _database: str | None, _source: str | None) -> int:
    denied = action in _DENIED_ACTIONS or (
        action == sqlite3.SQLITE_PRAGMA and str(first).lower() not in _READING_PRAGMAS
    )
    return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK


def _batches(cursor: sqlite3.Cursor) -> Batches:
    """A short first batch makes the first page quick; large values make any batch short."""
    batch, size, most_rows = [], 0, FIRST_BATCH_ROWS
    for row in cursor:
        batch.append(row)
        size += sum(len(value) for value in row if isinstance(value, str | bytes))
        if len(batch) >= most_rows or size > BATCH_BYTES:
            yield batch
            batch, size, most_rows = [], 0, BATCH_ROWS
    if batch:
        yield batch
