"""Where runs execute: never in the request's thread, so a run outlives its connection."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping
from typing import Protocol

from calliope.core.logs import current_labels, labelled

log = logging.getLogger(__name__)


class Executor(Protocol):
    def submit(self, run_id: str) -> None: ...


class ThreadExecutor:
    """Daemon threads: a run that is cut off by exit resumes from its checkpoint at the next start."""

    def __init__(self, execute: Callable[[str], None], workers: int) -> None:
        self._execute = execute
        self._queue: queue.SimpleQueue[tuple[str, Mapping[str, str]] | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name=f"run-{n}", daemon=True) for n in range(workers)]
        for thread in self._threads:
            thread.start()

    def submit(self, run_id: str) -> None:
        self._queue.put((run_id, current_labels()))

    def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join(timeout=3)

    def _work(self) -> None:
        while (queued := self._queue.get()) is not None:
            run_id, labels = queued
            try:
                with labelled(**{**labels, "run_id": run_id}):
                    self._execute(run_id)
            except Exception:
                log.exception("Run %s could not be recorded", run_id)
