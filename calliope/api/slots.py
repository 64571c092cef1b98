import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from calliope.core.errors import TooMany
from calliope.core.settings import Settings
from calliope.store.keys import Keys


class WaitingSlots:
    """Each request that waits holds a server thread. Where there are several users, none may hold over half."""

    def __init__(self, settings: Settings, keys: Keys) -> None:
        self._most = settings.max_waiting_requests
        self._keys = keys
        self._held = Counter[str]()
        self._lock = threading.Lock()

    @contextmanager
    def taken_by(self, user: str) -> Iterator[None]:
        share = max(1, self._most // 2) if len(self._keys.users()) > 1 else self._most
        with self._lock:
            if self._held.total() >= self._most or self._held[user] >= share:
                message = "Too many requests are waiting or streaming (MAX_WAITING_REQUESTS). Try again shortly."
                raise TooMany("too_many_requests", message)
            self._held[user] += 1
        try:
            yield
        finally:
            with self._lock:
                self._held[user] -= 1
