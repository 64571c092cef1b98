"""Wakes the threads that wait for news of a run or a session. They poll too, so a lost signal costs only time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


def events_of(run_or_session_id: str) -> str:
    return f"events {run_or_session_id}"


def ending_of(run_id: str) -> str:
    return f"ending {run_id}"


class Watch:
    def __init__(self) -> None:
        self.news = threading.Event()

    def wait(self, seconds: float) -> None:
        """Look at the store after it: what happens from then on ends the next wait."""
        self.news.wait(seconds)
        self.news.clear()


class Signals:
    def __init__(self) -> None:
        self._watches: dict[str, set[Watch]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, topic: str) -> Iterator[Watch]:
        watch = Watch()
        with self._lock:
            self._watches.setdefault(topic, set()).add(watch)
        try:
            yield watch
        finally:
            with self._lock:
                self._watches[topic].remove(watch)
                if not self._watches[topic]:
                    del self._watches[topic]

    def send(self, *topics: str) -> None:
        self.wake(*topics)

    def wake(self, *topics: str) -> None:
        """This process's threads alone; with no topic, all of them."""
        with self._lock:
            for topic in topics or self._watches:
                for watch in self._watches.get(topic, ()):
                    watch.news.set()
