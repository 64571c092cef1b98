"""Finds a principal's runs, steps and messages. Steps and agents are in the event log, so that is where it looks."""

from datetime import UTC, datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import AfterValidator, Field

from calliope.core.fields import Page
from calliope.core.principal import Principal
from calliope.core.runs import UNFINISHED, Event, RunStatus
from calliope.store.database import Store
from calliope.store.matching import Expression, Json, contains
from calliope.store.schema import events, messages, runs

Found = tuple[list[sa.RowMapping], int]

_STEP_TEXT = ("name", "code", "input", "output", "error")
LONGEST_SEARCH = 500


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("is out of range") from None


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class HistoryFilter(Page):
    agent: str | None = None
    status: RunStatus | None = None
    since: Moment | None = Field(None, description="From this time on. With no offset, it is UTC.")
    until: Moment | None = Field(None, description="Before this time.")
    text: str | None = Field(None, max_length=LONGEST_SEARCH, description="Matched as it is typed, in any case.")


class HistoryStore(Store):
    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        self._json = Json(engine)

    def runs(self, principal: Principal, wanted: HistoryFilter, **within: str) -> Found:
        """The `id` and `message` of each, the newest first."""
        its_messages = sa.and_(messages.c.session_id == runs.c.session_id, messages.c.run_id == runs.c.id)
        asked = sa.select(messages.c.content).where(its_messages, messages.c.role == "user").order_by(messages.c.id)
        columns = [runs.c.id, asked.limit(1).scalar_subquery().label("message")]
        query: sa.Select[Any] = sa.select(*columns).filter_by(owner=principal.user, **within)
        query = _narrowed(query, wanted, agent=self._agent(), status=runs.c.status, time=runs.c.created_at)
        if wanted.text:
            in_log = sa.exists().where(
                events.c.run_id == runs.c.id,
                events.c.type.in_(("query", "cell", "done")),
                self._json.contains(events.c.data, ("code", "answer", "error"), wanted.text),
            )
            query = query.where(sa.exists().where(its_messages, contains(messages.c.content, wanted.text)) | in_log)
        return self._page(query.order_by(runs.c.created_at.desc(), runs.c.id), wanted.limit, wanted.offset)

    def steps(self, principal: Principal, wanted: HistoryFilter, **within: str) -> Found:
        """The `run_id`, `step_id` and `agent` of each, in the order in which they first started."""
        of_runs = sa.select(runs.c.id).filter_by(owner=principal.user, **within)
        of_runs = _narrowed(of_runs, wanted, agent=self._agent(), status=None, time=runs.c.created_at)
        steps, started, last = self._steps_of(of_runs), events.alias(), events.alias()
        said = self._json.field(last.c.data, "status")
        # As in the run's own view: a step that was cut off ends as its run did.
        status = sa.case((said.in_(UNFINISHED) & runs.c.status.in_(("failed", "cancelled")), runs.c.status), else_=said)
        query = (
            sa.select(steps.c.run_id, steps.c.step_id, self._agent().label("agent"))
            .join_from(steps, runs, runs.c.id == steps.c.run_id)
            .join(started, started.c.id == steps.c.started)
            .join(last, last.c.id == steps.c.last)
        )
        if wanted.status:
            query = query.where(status == wanted.status)
        if wanted.text:
            found = (self._json.contains(each.c.data, _STEP_TEXT, wanted.text) for each in (started, last))
            query = query.where(sa.or_(*found))
        return self._page(query.order_by(steps.c.first), wanted.limit, wanted.offset)

    def messages(self, principal: Principal, wanted: HistoryFilter, **within: str) -> Found:
        """Each with its run's `agent` and `status`, the oldest first."""
        # A query sent to `run_sql` has no run, and counts as a turn of the SQL agent.
        agent = sa.case((messages.c.table_id.is_not(None), "sql"), else_=self._agent())
        query = sa.select(messages, agent.label("agent"), runs.c.status)
        query = query.outerjoin_from(messages, runs, runs.c.id == messages.c.run_id)
        query = query.where(messages.c.owner == principal.user, *(messages.c[k] == v for k, v in within.items()))
        query = _narrowed(query, wanted, agent=agent, status=runs.c.status, time=messages.c.created_at)
        if wanted.text:
            query = query.where(contains(messages.c.content, wanted.text))
        return self._page(query.order_by(messages.c.id), wanted.limit, wanted.offset)

    def session_events(self, session_id: str, after: int, limit: int) -> list[Event]:
        """A session has one run at a time, so its events are committed in the order of their ids."""
        query = sa.select(events).join(runs).where(runs.c.session_id == session_id, events.c.id > after)
        return [Event(**row) for row in self._rows(query.order_by(events.c.id).limit(limit))]

    def last_event_id(self, session_id: str) -> int:
        query = sa.select(sa.func.max(events.c.id)).join(runs).where(runs.c.session_id == session_id)
        return self._value(query) or 0

    def _agent(self) -> Expression:
        """Of the enclosing query's run. Later `result` events may be those of agents that it called."""
        results = events.alias()
        agent = self._json.field(results.c.data, "agent")
        named = sa.select(agent).where(results.c.run_id == runs.c.id, results.c.type == "result", agent.is_not(None))
        return named.order_by(results.c.id).limit(1).correlate(runs).scalar_subquery()

    def _steps_of(self, run_ids: sa.Select[Any]) -> sa.Subquery:
        """A step that is resumed or retried is logged again under its id. This gives the events that count."""
        log = (
            sa.select(events.c.id, events.c.run_id, events.c.type, self._json.field(events.c.data, "id").label("step"))
            .where(events.c.type.in_(("step_started", "step_finished")), events.c.run_id.in_(run_ids.correlate(None)))
            .subquery()
        )
        query = sa.select(
            log.c.run_id,
            log.c.step.label("step_id"),
            sa.func.min(log.c.id).label("first"),
            sa.func.max(log.c.id).filter(log.c.type == "step_started").label("started"),
            sa.func.max(log.c.id).label("last"),
        )
        return query.group_by(log.c.run_id, log.c.step).subquery()


def _narrowed(
    query: sa.Select[Any], wanted: HistoryFilter, *, agent: Expression, status: Expression | None, time: Expression
) -> sa.Select[Any]:
    if wanted.agent is not None:
        query = query.where(agent == wanted.agent)
    if wanted.status and status is not None:
        query = query.where(status == wanted.status)
    if wanted.since:
        query = query.where(time >= wanted.since)
    if wanted.until:
        query = query.where(time < wanted.until)
    return query
