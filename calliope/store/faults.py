"""Tells a store that is away or full from a fault in the code."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from calliope.core.errors import DiskFull, StoreError

log = logging.getLogger(__name__)

_SQLITE_AWAY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
_POSTGRES_FULL = "53100"


class StoreUnavailable(StoreError):
    def __init__(self) -> None:
        message = "The database that holds sessions and training is out of reach. Try again shortly."
        super().__init__("store_unavailable", message)


def explain_faults(engine: sa.Engine) -> None:
    def explain(context: sa.engine.ExceptionContext) -> StoreError | None:
        # A pooled connection that fails its test is replaced, and nobody need know.
        return None if context.is_pre_ping else _explained(context.original_exception)

    sa.event.listen(engine, "handle_error", explain, retval=True)


@contextmanager
def explaining_faults() -> Iterator[None]:
    """For the checkpoints, which do not go through SQLAlchemy."""
    try:
        yield
    except Exception as error:
        if fault := _explained(error):
            raise fault from error
        raise


def _explained(error: BaseException) -> StoreError | None:
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", 0)
        is_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
        is_away = code & 0xFF in _SQLITE_AWAY
    else:
        is_full = getattr(error, "sqlstate", None) == _POSTGRES_FULL
        # By name, so that a server on SQLite need not import psycopg.
        is_away = any(kind.__name__ == "OperationalError" for kind in type(error).__mro__)
    if is_away and not is_full:
        log.warning("The store failed: %s", str(error).partition("\n")[0])
    return DiskFull() if is_full else StoreUnavailable() if is_away else None
