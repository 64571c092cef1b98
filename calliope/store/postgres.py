"""The store and the checkpoints on PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg.rows import dict_row
from psycopg.types.string import StrDumperUnknown
from psycopg_pool import ConnectionPool

from calliope.core.errors import StartupError
from calliope.core.settings import Settings
from calliope.store.database import migrate

SETTING = "SESSION_STORE"
CONNECT_SECONDS = 10
# In a schema of their own, so that the database may hold other tables named "sessions" or "events".
SCHEMA = "calliope"


@contextmanager
def open_postgres(settings: Settings, serde: SerializerProtocol) -> Iterator[tuple[sa.Engine, PostgresSaver]]:
    url = _url(settings)
    place = f"{url.host or ''}/{url.database or ''}"
    engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=20)
    sa.event.listen(engine, "connect", _prepare, insert=True)
    _, options = engine.dialect.create_connect_args(url)
    options = {"connect_timeout": CONNECT_SECONDS, **options, "autocommit": True}
    options.pop("context", None)
    try:
        owner = psycopg.connect(**options)
    except psycopg.Error as error:
        raise StartupError(f"{SETTING}: cannot connect to {place}: {str(error).splitlines()[0]}") from None
    with owner:
        _claim(owner, place)
        pool: ConnectionPool[Any] = ConnectionPool(
            kwargs=options | {"row_factory": dict_row},
            min_size=1,
            max_size=4,
            open=False,
            configure=_prepare,
            check=ConnectionPool.check_connection,
        )
        with pool:
            try:
                migrate(engine, SETTING, place)
                saver = PostgresSaver(pool, serde=serde)
                saver.setup()
                yield engine, saver
            finally:
                engine.dispose()


def _url(settings: Settings) -> sa.URL:
    if settings.session_database_url:
        try:
            url = sa.make_url(settings.session_database_url.get_secret_value())
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
            raise StartupError("SESSION_DATABASE_URL: it must look like postgresql://user:password@host/database")
        return url.set(drivername="postgresql+psycopg")
    if not (settings.postgres_host or settings.postgres_db):
        raise StartupError(f"{SETTING}: postgres needs SESSION_DATABASE_URL, or POSTGRES_HOST and POSTGRES_DB")
    password = settings.postgres_password.get_secret_value() if settings.postgres_password else None
    return sa.URL.create(
        "postgresql+psycopg",
        settings.postgres_user,
        password,
        settings.postgres_host,
        settings.postgres_port,
        settings.postgres_db,
    )


def _claim(owner: psycopg.Connection[Any], place: str) -> None:
    """A second server would take this one's runs for crashed. The lock goes with the connection."""
    # PostgreSQL takes a moment to notice that the last server has gone.
    owner.execute("SET lock_timeout = '2s'")
    try:
        owner.execute("SELECT pg_advisory_lock(hashtext(%s))", [SCHEMA])
    except psycopg.errors.LockNotAvailable:
        message = f"{SETTING}: another server is using {place}. Stop it, or choose another database."
        raise StartupError(message) from None
    if owner.execute("SELECT to_regnamespace(%s)", [SCHEMA]).fetchone() == (None,):
        try:
            owner.execute(f"CREATE SCHEMA {SCHEMA}")
        except psycopg.Error as error:
            raise StartupError(f"{SETTING}: cannot create the schema {SCHEMA} in {place}: {error}") from None


def _prepare(connection: psycopg.Connection[Any], _record: object = None) -> None:
    connection.adapters.register_dumper(str, _WithoutNul)
    connection.execute(f"SET search_path = {SCHEMA}")
    connection.commit()


class _WithoutNul(StrDumperUnknown):
    """PostgreSQL's text cannot hold that character, and a cell's output may."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))
