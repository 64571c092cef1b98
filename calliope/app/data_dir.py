"""Takes DATA_DIR at start-up."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import filelock

from calliope.core.address import forget_address, server_lock
from calliope.core.errors import StartupError
from calliope.core.principal import LOCAL_USER
from calliope.core.settings import DatasourceSettings, Settings
from calliope.knowledge.changes import IncomingItem
from calliope.knowledge.store import TrainingStore
from calliope.sql import demo


@contextmanager
def own_data_dir(settings: Settings, *, serves: bool = True) -> Iterator[bool]:
    """Tells whether this is the server that clients find through the folder. Of replicas, that is the first.

    Any other server must be alone there: two processes on one Chroma folder would damage it.
    """
    data_dir = settings.data_dir
    lock = server_lock(data_dir)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if serves:
            lock.acquire()
    except filelock.Timeout:
        if not settings.allows_replicas:
            raise StartupError(
                f"DATA_DIR: another server is using {data_dir}. Stop it, or choose another folder. "
                "Replicas need SESSION_STORE=postgres and CHROMA_URL."
            ) from None
    except OSError as error:
        raise StartupError(f"DATA_DIR: cannot write to {data_dir}: {error.strerror}") from None
    try:
        if lock.is_locked:
            forget_address(data_dir)  # that a crash left
        yield lock.is_locked
    finally:
        lock.release()


def ensure_demo(data_dir: Path, training: TrainingStore) -> DatasourceSettings:
    """Trains only when it makes the shop, so an item that the user deleted stays deleted."""
    with filelock.FileLock(data_dir / "demo.lock"):  # Replicas may start together.
        if not (path := data_dir / demo.FILE).exists():
            item = partial(IncomingItem, datasource=demo.NAME)
            with training.change(LOCAL_USER) as change:
                change.train([item(kind="documentation", content=text) for text in demo.DOCUMENTATION])
                change.train([item(kind="sql", question=asked, content=sql) for asked, sql in demo.EXAMPLES.items()])
            demo.create_demo(path, datetime.now().astimezone().date())
    return demo.settings_in(data_dir)
