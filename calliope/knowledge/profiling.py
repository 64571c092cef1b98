"""Keeps each datasource's profiles in step with its tables, in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from calliope.core.errors import CalliopeError
from calliope.sql.engines.base import Datasource
from calliope.sql.profiles.files import ProfileFiles
from calliope.sql.profiles.profiler import Profiler

log = logging.getLogger(__name__)

POLL_SECONDS = 60
REFRESH_WAIT_SECONDS = 5


class Profiling:
    """One datasource's thread, so that a slow database holds up no other, and no indexing."""

    def __init__(self, source: Datasource, folder: Path, budget: float, on_joins: Callable[[], object]) -> None:
        self.profiler = Profiler(source, ProfileFiles(folder, source), budget)
        self._source, self._on_joins = source, on_joins
        self._changed = threading.Condition()
        self._refreshed_at: datetime | None = None
        self._done: tuple[object, datetime | None] = source.known, None
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="profiler", daemon=True)

    @property
    def is_behind(self) -> bool:
        """Whether a new schema or a refresh is still to be profiled."""
        return self._done != (self._source.known, self._refreshed_at)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def refresh(self) -> None:
        """Has every table read again, and waits briefly for that."""
        with self._changed:
            self._refreshed_at = datetime.now(UTC)
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self.is_behind, REFRESH_WAIT_SECONDS)

    def close(self) -> None:
        self._stopping = True
        self.profiler.stop()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(timeout=5)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self.is_behind, POLL_SECONDS)
            if self._stopping:
                return
            known, since = self._source.known, self._refreshed_at
            try:
                # No tables may mean that the schema was never read, and then the stored profiles must stay.
                if known.tables:
                    with suppress(CalliopeError):  # The database is away. Health says so, and the next round goes on.
                        self.profiler.update(known.tables, since=since)
                with suppress(CalliopeError):
                    self._on_joins()
            except Exception:
                log.exception("Profiling %s failed.", self._source.name)
            with self._changed:
                self._done = known, since
                self._changed.notify_all()
