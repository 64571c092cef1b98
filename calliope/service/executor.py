"""Where runs execute: never in the request's thread, so a run outlives its connection."""

import logging
import queue
import threading
from collections.abc import Callable
from typing import Protocol

log = logging.getLogger(__name__)


class Executor(Protocol):
    def submit(self, run_id: str) -> None: ...


class ThreadExecutor:
    """Daemon threads: a run that is cut off by exit resumes from its checkpoint at the next start."""

    def __init__(self, execute: Callable[[str], None], workers: int) -> None:
        self._execute = execute
        self._queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name=f"run-{n}", daemon=True) for n in range(workers)]
        for thread in self._threads:
            thread.start()

    def submit(self, run_id: str) -> None:
        self._queue.put(run_id)

    def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join(timeout=3)

    def _work(self) -> None:
        while (run_id := self._queue.get()) is not None:
            try:
                self._execute(run_id)
            except Exception:
                log.exception("Run %s could not be recorded", run_id)
