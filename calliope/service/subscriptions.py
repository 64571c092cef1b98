"""Following a session, across its runs."""

import time
from collections.abc import Iterator
from contextlib import suppress

from calliope.core.errors import NotFound
from calliope.core.principal import Principal
from calliope.core.runs import Event
from calliope.service.runs import HEARTBEAT_SECONDS, POLL_SECONDS, PUBLIC_EVENTS, Runs
from calliope.store.history import HistoryStore
from calliope.store.runs import Signal
from calliope.store.sessions import SessionStore

BATCH = 500


class Subscriptions:
    def __init__(self, store: HistoryStore, sessions: SessionStore, runs: Runs, any_event: Signal) -> None:
        self._store = store
        self._sessions = sessions
        self._runs = runs
        self._any_event = any_event
        self._closed = False

    def follow(self, principal: Principal, session_id: str, after: int | None) -> Iterator[Event | None]:
        """With no `after`, from now on. None is a heartbeat. An unknown session raises here, not in the stream."""
        self._sessions.get(principal, session_id)
        return self._follow(principal, session_id, self._store.last_event_id(session_id) if after is None else after)

    def close(self) -> None:
        """Call it before the HTTP server stops, which waits for its requests."""
        self._closed = True
        self._any_event.send()

    def _follow(self, principal: Principal, session_id: str, after: int) -> Iterator[Event | None]:
        last_sent = time.monotonic()
        with suppress(NotFound):  # The session was deleted.
            while not self._closed:
                seen = self._any_event.count
                self._sessions.get(principal, session_id)
                events = self._store.session_events(session_id, after, BATCH)
                for event in events:
                    after = event.id
                    if event.type in PUBLIC_EVENTS:
                        yield self._runs.public(principal, event)
                        last_sent = time.monotonic()
                if time.monotonic() - last_sent > HEARTBEAT_SECONDS:
                    yield None
                    last_sent = time.monotonic()
                if len(events) < BATCH:
                    self._any_event.wait(seen, POLL_SECONDS)
