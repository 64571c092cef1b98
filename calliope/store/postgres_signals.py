"""Carries signals between replicas and workers, with LISTEN and NOTIFY."""

import queue
import threading
from collections.abc import Callable
from typing import Any

import psycopg

from calliope.store.signals import Signals

CHANNEL = "calliope"
BATCH_SECONDS = 0.03
RECONNECT_SECONDS = 1


class SharedSignals(Signals):
    """One thread sends them in batches, so that a run's writes do not wait for it."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        super().__init__()
        self._connect = connect
        self._outbox: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, name="signals", daemon=True)
        self._thread.start()

    def send(self, *topics: str) -> None:
        self.wake(*topics)
        for topic in topics:
            self._outbox.put(topic)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(timeout=2)

    def _stay_connected(self) -> None:
        while not self._closed.is_set():
            try:
                with self._connect() as connection:
                    self._relay(connection)
            except psycopg.Error:
                self._take_outbox()
                self._closed.wait(RECONNECT_SECONDS)

    def _relay(self, connection: psycopg.Connection[Any]) -> None:
        connection.execute(f"LISTEN {CHANNEL}")
        while not self._closed.is_set():
            for notice in connection.notifies(timeout=BATCH_SECONDS):
                if notice.pid != connection.info.backend_pid:
                    self.wake(notice.payload)
            if topics := self._take_outbox():
                connection.execute("SELECT pg_notify(%s, unnest(%s::text[]))", [CHANNEL, topics])

    def _take_outbox(self) -> list[str]:
        return list({self._outbox.get() for _ in range(self._outbox.qsize())})
