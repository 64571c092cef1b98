"""What every engine shares: the cached schema, `hide`, the time limit, and rows in batches."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.errors import Forbidden, InvalidInput, Unavailable
from calliope.core.settings import DatasourceSettings
from calliope.core.table import Column
from calliope.datasources.guard import Query, UnknownName, check_query
from calliope.datasources.hiding import VisibleSchema
from calliope.datasources.rewriting import with_blank_parameters
from calliope.datasources.schema import TableSchema

Batches = Generator[Sequence[Sequence[Any]], None, None]

BATCH_BYTES = 4_000_000
BATCH_ROWS = 10_000
FIRST_BATCH_ROWS = 1024
FIRST_FETCH_ROWS = 4
WATCH_SECONDS = 0.1


class Datasource(ABC):
    """Each method that reads raises `Unavailable` when the database cannot be reached."""

    engine: str  # as users name it
    dialect: str  # as sqlglot names it
    # Whether the engine refuses a write that got past the guard.
    enforces_read_only = True
    # How long a schema, or a failure to read it, is believed before the database is asked again.
    schema_seconds = 0.0
    default_namespace: str | None = "main"

    def __init__(self, settings: DatasourceSettings, timeout_seconds: float) -> None:
        self.settings = settings
        self.name = settings.name
        self.description = settings.description
        self.private = settings.private
        self.timeout_seconds = settings.timeout_seconds or timeout_seconds
        # As last read, for those who must not wait for the database.
        self.known = VisibleSchema([], settings.hide, None)
        self._version: object = None
        self._failure: Unavailable | None = None
        self._believed_until = 0.0
        self._reading_schema = threading.Lock()

    def tables(self) -> list[TableSchema]:
        """The visible part of the live schema, by name. The same list comes back for as long as it is unchanged."""
        with self._reading_schema:
            if time.monotonic() >= self._believed_until:
                try:
                    if (version := self._schema_version()) != self._version:
                        self.known = VisibleSchema(self._read_schema(), self.settings.hide, self.default_namespace)
                    self._version, self._failure = version, None
                except Unavailable as failure:
                    self._failure = failure
                self._believed_until = time.monotonic() + self.schema_seconds
            if self._failure:
                raise Unavailable(self._failure.code, self._failure.message)
            return self.known.tables

    def refresh(self) -> None:
        """Makes `tables` read the schema again."""
        with self._reading_schema:
            self._version, self._believed_until = None, 0.0

    def execute(
        self, query: Query, params: Mapping[str, Any] | None, cancel: CancelToken
    ) -> tuple[list[Column], Batches]:
        """The columns and the rows. A connection is held until the rows are used up or closed."""
        reader = self._read(self._confined(query), params or {}, cancel)
        (columns,) = next(reader)
        return list(columns), reader

    def rows(self, sql: str, cancel: CancelToken, params: Mapping[str, Any] | None = None) -> list[Sequence[Any]]:
        """For the service's own small queries."""
        _, batches = self.execute(check_query(sql, self.dialect), params, cancel)
        with closing(batches):
            return [row for batch in batches for row in batch]

    def check(self, query: Query) -> None:
        """Raises what the engine would say of the query, without running it."""
        try:
            self._plan(with_blank_parameters(self._confined(query)))
        except InvalidInput as error:
            # Without real values, an engine may not be able to tell the parameters' types.
            if isinstance(error, UnknownName) or not query.parameters:
                raise

    def today(self) -> date:
        return datetime.now().astimezone(self.settings.timezone).date()

    def refuse_if_private(self, what: str) -> None:
        if self.private:
            raise Forbidden(
                "datasource_private", f"The datasource {self.name!r} is private, and {what} would need its values."
            )

    def can_write(self) -> bool:
        """Whether the account has more rights than Calliope needs."""
        return False

    def close(self) -> None:  # noqa: B027 - a file is opened for each query, so there is nothing to close
        pass

    @abstractmethod
    def _schema_version(self) -> object:
        """Something cheap to get, which differs after any change to the schema."""

    @abstractmethod
    def _read_schema(self) -> list[TableSchema]: ...

    @abstractmethod
    def _read(self, query: Query, params: Mapping[str, Any], cancel: CancelToken) -> Batches:
        """Yields `[columns]`, then the rows. As a started generator, it frees the connection however it ends."""

    @abstractmethod
    def _plan(self, query: Query) -> None: ...

    def _confined(self, query: Query) -> Query:
        if self.settings.hide:
            # An old schema could lack a new column that must be hidden.
            self._believed_until = 0.0
            self.tables()
        return self.known.confine(query, self.dialect)

    @contextmanager
    def _watched(self, cancel: CancelToken, stop: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """Calls `stop` from another thread on a cancel or at the time limit. Gives a check that raises for either."""
        deadline = time.monotonic() + self.timeout_seconds
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(WATCH_SECONDS):
                if cancel.cancelled or time.monotonic() > deadline:
                    with suppress(Exception):
                        stop()

        def raise_if_stopped() -> None:
            cancel.raise_if_cancelled()
            if time.monotonic() > deadline:
                raise self._timed_out()

        watcher = threading.Thread(target=watch, name="query-watch", daemon=True)
        watcher.start()
        try:
            yield raise_if_stopped
        except Exception:
            raise_if_stopped()
            raise
        finally:
            ended.set()
            watcher.join()  # so that it cannot stop the connection's next query

    def _timed_out(self) -> InvalidInput:
        setting = "its timeout_seconds" if self.settings.timeout_seconds else "SQL_TIMEOUT_SECONDS"
        message = f"The query was stopped after {self.timeout_seconds:g} seconds. Narrow it, or raise {setting}."
        return InvalidInput("sql_timeout", message)

    def _unavailable(self, where: object, cause: str) -> Unavailable:
        return Unavailable(
            "datasource_unavailable",
            f"The datasource {self.name!r} cannot be read at {where}: {cause}. Check its url in SQL_DATASOURCES_JSON.",
        )


def in_batches(fetch: Callable[[int], Iterable[Sequence[Any]]], raise_if_stopped: Callable[[], None]) -> Batches:
    """A short first batch makes the first page quick, and large values make any batch short."""
    batch: list[Sequence[Any]] = []
    size, most_rows, step = 0, FIRST_BATCH_ROWS, FIRST_FETCH_ROWS
    while True:
        rows = list(fetch(step))
        # An engine that was stopped may still send rows: MySQL's SLEEP() returns 1.
        raise_if_stopped()
        batch += rows
        fetched = sum([len(value) for row in rows for value in row if type(value) is str or type(value) is bytes])
        size += fetched
        if batch and (not rows or len(batch) >= most_rows or size > BATCH_BYTES):
            yield batch
            batch, size, most_rows = [], 0, BATCH_ROWS
        if not rows:
            return
        step = min(max(1, BATCH_BYTES * len(rows) // (fetched + 1)), FIRST_BATCH_ROWS)
