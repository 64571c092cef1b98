import logging
import threading
from collections.abc import Callable

from calliope.core.errors import CalliopeError

log = logging.getLogger(__name__)


class Periodic:
    """Does a chore now, and again every so often, on a thread of its own. One that fails is tried again."""

    def __init__(self, name: str, seconds: float, chore: Callable[[], object]) -> None:
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._repeat, args=(name, seconds, chore), name=name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(timeout=5)

    def _repeat(self, name: str, seconds: float, chore: Callable[[], object]) -> None:
        failing = False
        while not self._closed.is_set():
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("%s failed: %s", name, error, exc_info=not isinstance(error, CalliopeError))
                failing = True
            self._closed.wait(seconds)
