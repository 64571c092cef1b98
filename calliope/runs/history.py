"""Runs, steps and messages as lists that can be filtered."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated

from pydantic import Field

from calliope.core import sessions as shown
from calliope.core.errors import NotFound
from calliope.core.principal import Principal
from calliope.core.runs import Run, RunStatus, StepDetail
from calliope.core.table import OR_NEWER
from calliope.runs.runs import Runs
from calliope.store.history import HistoryFilter, HistoryStore
from calliope.store.runs import RunRecord, RunStore
from calliope.store.sessions import Message, SessionStore


class ListedRun(Run):
    message: str | None = Field(None, description="What was asked, while the transcript holds it.")


class ListedStep(StepDetail):
    run_id: str
    session_id: str
    agent: str | None = Field(description="Its run's.")
    created_at: datetime = Field(description="Its run's.")


class ListedMessage(shown.Message):
    session_id: str
    agent: str | None = Field(description="Its run's.")
    status: Annotated[RunStatus | None, OR_NEWER] = Field(description="Its run's.")
    edits_run_id: str | None = Field(None, description="As it was sent to `run_sql`.")


@dataclass
class History:
    """Lists a page at a time. Only the runs on that page are read from their logs."""

    _store: HistoryStore
    _sessions: SessionStore
    _run_store: RunStore
    _runs: Runs

    def runs(
        self, principal: Principal, wanted: HistoryFilter, *, session_id: str | None = None
    ) -> tuple[list[ListedRun], int]:
        rows, total = self._store.runs(principal, wanted, **self._within(principal, session_id))
        listed = []
        for row in rows:
            with suppress(NotFound):
                listed.append(ListedRun(**dict(self._runs.get(principal, row["id"])), message=row["message"]))
        return listed, total

    def steps(
        self, principal: Principal, wanted: HistoryFilter, *, session_id: str | None = None, run_id: str | None = None
    ) -> tuple[list[ListedStep], int]:
        @cache
        def read(run_id: str) -> tuple[RunRecord, dict[str, StepDetail]]:
            steps = {step.id: step for step in self._runs.steps(principal, run_id)}
            return self._run_store.get(principal, run_id), steps

        within = self._within(principal, session_id)
        if run_id is not None:
            within["id"] = self._run_store.get(principal, run_id).id
        rows, total = self._store.steps(principal, wanted, **within)
        listed = []
        for row in rows:
            with suppress(NotFound):
                run, steps = read(row["run_id"])
                place = {"run_id": run.id, "session_id": run.session_id, "created_at": run.created_at}
                listed.append(ListedStep(**dict(steps[row["step_id"]]) | place, agent=row["agent"]))
        return listed, total

    def messages(
        self, principal: Principal, wanted: HistoryFilter, *, session_id: str | None = None
    ) -> tuple[list[ListedMessage], int]:
        rows, total = self._store.messages(principal, wanted, **self._within(principal, session_id))
        return [
            ListedMessage(**dict(row) | Message(**row).model_dump(), edits_run_id=row["details"].get("edits_run_id"))
            for row in rows
        ], total

    def _within(self, principal: Principal, session_id: str | None) -> dict[str, str]:
        return {} if session_id is None else {"session_id": self._sessions.get(principal, session_id).session_id}
