import threading
import time
from collections.abc import Callable

from calliope.core.errors import CalliopeError, Cancelled


class CancelToken:
    """Tells slow work (a model call, a query, a cell) to stop: on request, or when the run's time is up."""

    def __init__(self, *, seconds: float | None = None, is_unwanted: Callable[[], bool] = lambda: False) -> None:
        """`is_unwanted` is for a request to stop that must be asked after, such as a client's hanging up."""
        self._is_unwanted = is_unwanted
        self._requested = threading.Event()
        self.reason: CalliopeError | None = None
        self._seconds = seconds
        self._started = time.monotonic()

    def cancel(self, reason: CalliopeError | None = None) -> None:
        """With a `reason`, the run is to fail with it, and not to end as cancelled."""
        if not self._requested.is_set():
            self.reason = reason
        self._requested.set()

    @property
    def cancelled(self) -> bool:
        return self._requested.is_set() or self._is_unwanted() or self._out_of_time

    def raise_if_cancelled(self) -> None:
        if self._requested.is_set() or self._is_unwanted():
            raise Cancelled
        if self._out_of_time:
            raise CalliopeError(
                "run_timeout",
                f"The run did not finish within {self._seconds:g} seconds. Ask for less, or raise RUN_TIMEOUT_SECONDS.",
            )

    def sleep(self, seconds: float) -> None:
        """Waits, but raises as soon as a cancel is requested."""
        self._requested.wait(seconds)
        self.raise_if_cancelled()

    @property
    def _out_of_time(self) -> bool:
        return self._seconds is not None and time.monotonic() - self._started > self._seconds
