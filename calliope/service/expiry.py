import logging
import threading
from datetime import timedelta

from calliope.store.results import ResultStore

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600


class Expiry:
    """Removes the rows of old query results, at start-up and then every hour."""

    def __init__(self, results: ResultStore, days: float) -> None:
        self._results = results
        self._age = timedelta(days=days)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._sweep, name="expiry", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(timeout=5)

    def _sweep(self) -> None:
        while True:
            try:
                self._results.expire_queries(self._age)
            except Exception:  # The store may be back by the next round.
                log.exception("Old results could not be removed")
            if self._closed.wait(SWEEP_SECONDS):
                return
