import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from calliope.core.errors import TooMany
from calliope.core.settings import Settings


class WaitingSlots:
    """Each request that waits holds a server thread. Where there are several users, none may hold over half."""

    def __init__(self, settings: Settings) -> None:
        self._most = settings.max_waiting_requests
        has_several = len({key.user for key in settings.api_keys_json or ()}) > 1
        self._share = max(1, self._most // 2) if has_several else self._most
        self._held = Counter[str]()
        self._lock = threading.Lock()

    @contextmanager
    def taken_by(self, user: str) -> Iterator[None]:
        with self._lock:
            if self._held.total() >= self._most or self._held[user] >= self._share:
                message = "Too many requests are waiting or streaming (MAX_WAITING_REQUESTS). Try again shortly."
                raise TooMany("too_many_requests", message)
            self._held[user] += 1
        try:
            yield
        finally:
            with self._lock:
                self._held[user] -= 1
