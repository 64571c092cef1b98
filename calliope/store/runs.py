"""Runs, and the event log from which everything shown about a run is read."""

import threading
from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from calliope.core.errors import Conflict, NotFound
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.runs import UNFINISHED, Decision, Event, RunOptions, RunStatus
from calliope.store.schema import events, messages, runs
from calliope.store.sessions import Message, insert_message

# Built once, since building a statement takes longer than running it, and every run uses these many times.
_RUN = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
# The lock makes a run's events appear in the order of their ids, which a stream relies on.
_APPEND = events.insert().from_select(
    ["run_id", "type", "data"],
    sa.select(runs.c.id, sa.bindparam("kind", type_=sa.Text), sa.bindparam("fields", type_=sa.JSON))
    .where(runs.c.id == sa.bindparam("run"), runs.c.status == "running")
    .with_for_update(),
)


class Job(BaseModel):
    """All that a worker needs to start a run, or to take it up again."""

    options: RunOptions = RunOptions()
    cell: str | None = None  # the user's own code, in place of a question
    reason: Literal["new", "decided", "retried", "recovered"] = "new"
    decisions: dict[str, Decision] = {}  # by approval id
    allowed_tools: list[str] = []  # those that a person approved for the rest of the run


class RunRecord(BaseModel):
    id: str
    session_id: str
    owner: str
    status: RunStatus
    job: Job
    cancel_requested: bool
    created_at: datetime

    @property
    def principal(self) -> Principal:
        """Enough to reach the owner's records. `Settings.principal_of` gives their rights."""
        return Principal(self.owner, datasources=frozenset(), folders=frozenset())


def session_busy() -> Conflict:
    return Conflict("session_busy", "This session has a run in progress. Wait for it, or cancel it.")


class Signal:
    """Read `count`, look at the store, then wait: nothing that happens in between is missed."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.count = 0

    def send(self) -> None:
        with self._changed:
            self.count += 1
            self._changed.notify_all()

    def wait(self, seen_count: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.count != seen_count, seconds)


class RunStore:
    def __init__(self, engine: sa.Engine, progress: sa.Engine) -> None:
        self._engine = engine
        self._progress = progress
        self.any_event = Signal()
        self.any_ending = Signal()

    def create(self, principal: Principal, session_id: str, job: Job, message: Message | None) -> str:
        run_id = new_id()
        insert = runs.insert().values(
            id=run_id, session_id=session_id, owner=principal.user, status="queued", job=job.model_dump()
        )
        try:
            with self._engine.begin() as connection:
                connection.execute(insert)
                if message is not None:
                    insert_message(connection, principal, session_id, message.model_copy(update={"run_id": run_id}))
        except sa.exc.IntegrityError:
            raise session_busy() from None
        return run_id

    def find(self, run_id: str) -> RunRecord | None:
        return next(iter(self._select(_RUN, run=run_id)), None)

    def get(self, principal: Principal, run_id: str) -> RunRecord:
        record = self.find(run_id)
        if record is None or record.owner != principal.user:
            raise NotFound("run_not_found", f"run_id: there is no run {run_id!r}.")
        return record

    def latest(self, session_id: str) -> RunRecord | None:
        query = sa.select(runs).where(runs.c.session_id == session_id).order_by(runs.c.created_at.desc()).limit(1)
        return next(iter(self._select(query)), None)

    def unfinished(self) -> list[RunRecord]:
        return self._select(sa.select(runs).where(runs.c.status.in_(UNFINISHED)).order_by(runs.c.created_at))

    def count_working(self, principal: Principal) -> int:
        query = sa.select(sa.func.count()).where(runs.c.status.in_(UNFINISHED), runs.c.owner == principal.user)
        with self._engine.connect() as connection:
            return connection.scalar(query.where(runs.c.status != "needs_approval")) or 0

    def claim(self, run_id: str) -> bool:
        with self._engine.begin() as connection:
            return _change(connection, run_id, ["queued"], status="running")

    def request_cancel(self, run_id: str) -> None:
        with self._engine.begin() as connection:
            _change(connection, run_id, UNFINISHED, cancel_requested=True)

    def requeue(self, record: RunRecord, job: Job) -> bool:
        """Takes back the run's ending, so that `done` is only ever its last event."""
        try:
            with self._engine.begin() as connection:
                if not _change(connection, record.id, [record.status], status="queued", job=job.model_dump()):
                    return False
                connection.execute(events.delete().where(events.c.run_id == record.id, events.c.type == "done"))
                connection.execute(
                    messages.delete().filter_by(session_id=record.session_id, run_id=record.id, role="assistant")
                )
        except sa.exc.IntegrityError:
            raise session_busy() from None
        return True

    def end(
        self,
        record: RunRecord,
        status: RunStatus,
        ending: dict[str, Any],
        reply: Message | None = None,
        *,
        only_from: Collection[RunStatus] = UNFINISHED,
    ) -> bool:
        """One change, so that a client which acts on an `approval` or `done` event finds the run ready for it."""
        with self._engine.begin() as connection:
            if not _change(connection, record.id, only_from, status=status):
                return False
            connection.execute(events.delete().where(events.c.run_id == record.id, events.c.type == "done"))
            for approval in ending.get("approvals", ()):
                connection.execute(events.insert().values(run_id=record.id, type="approval", data=approval))
            connection.execute(events.insert().values(run_id=record.id, type="done", data=ending))
            if reply is not None:
                insert_message(connection, record.principal, record.session_id, reply)
        self.any_event.send()
        self.any_ending.send()
        return True

    def append(self, run_id: str, event_type: str, data: dict[str, Any]) -> None:
        """Writes nothing once the run has ended or was deleted, so a straggling worker cannot change it."""
        # That a cell or a call has started must be known even after a power cut, or it would be run again.
        with (self._engine if event_type in ("cell", "call") else self._progress).begin() as connection:
            connection.execute(_APPEND, {"run": run_id, "kind": event_type, "fields": data})
        self.any_event.send()

    def events(self, run_id: str, *, after: int = 0, tokens: bool = True) -> list[Event]:
        query = sa.select(events).where(events.c.run_id == run_id, events.c.id > after).order_by(events.c.id)
        with self._engine.connect() as connection:
            rows = connection.execute(query if tokens else query.where(events.c.type != "token"))
            return [Event(**row) for row in rows.mappings()]

    def _select(self, query: sa.Select[Any], **parameters: str) -> list[RunRecord]:
        with self._engine.connect() as connection:
            return [RunRecord(**row) for row in connection.execute(query, parameters).mappings()]


def _change(connection: sa.Connection, run_id: str, only_from: Collection[RunStatus], **values: Any) -> bool:
    update = runs.update().where(runs.c.id == run_id, runs.c.status.in_(only_from)).values(**values)
    return connection.execute(update).rowcount == 1
