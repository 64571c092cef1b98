from flask import Response
from pydantic import BaseModel, Field

from calliope.api.current import principal, services
from calliope.api.delivery import last_event_id, stream_of
from calliope.api.fields import Page, Query
from calliope.api.routes import Routes
from calliope.runs.history import ListedMessage, ListedRun, ListedStep
from calliope.store.history import HistoryFilter

blueprint = Routes("history", __name__)


class Filtered(Page, HistoryFilter):
    pass


class AcrossSessions(Filtered):
    session_id: str | None = None


class Subscription(Query):
    only_new: bool = Field(False, description="Leave out what has already happened. `Last-Event-ID` overrides it.")


class RunList(BaseModel):
    runs: list[ListedRun]
    total: int


class StepList(BaseModel):
    steps: list[ListedStep]
    total: int


class MessageList(BaseModel):
    messages: list[ListedMessage]
    total: int


@blueprint.get("/runs")
def list_runs(query: AcrossSessions) -> RunList:
    """List runs, the newest first"""
    runs, total = services().history.runs(principal(), query, query.limit, query.offset, session_id=query.session_id)
    return RunList(runs=runs, total=total)


@blueprint.get("/steps")
def list_steps(query: AcrossSessions) -> StepList:
    """List the steps of all runs, the oldest first"""
    return _steps(query, session_id=query.session_id)


@blueprint.get("/runs/<run_id>/steps")
def list_steps_of_run(run_id: str, query: Filtered) -> StepList:
    """List a run's steps, with the input and output of each"""
    return _steps(query, run_id=run_id)


@blueprint.get("/messages")
def list_messages(query: AcrossSessions) -> MessageList:
    """List the messages of all sessions, the oldest first"""
    return _messages(query, query.session_id)


@blueprint.get("/sessions/<session_id>/messages")
def list_messages_of_session(session_id: str, query: Filtered) -> MessageList:
    """Read the transcript, oldest first"""
    return _messages(query, session_id)


@blueprint.get("/sessions/<session_id>/events", waits=True)
def session_events(session_id: str, query: Subscription) -> Response:
    """Stream the events of a session's runs, until it is deleted or the server stops"""
    after = last_event_id()
    if after is None and not query.only_new:
        after = 0
    return stream_of(services().subscriptions.follow(principal(), session_id, after))


def _steps(query: Filtered, **within: str | None) -> StepList:
    steps, total = services().history.steps(principal(), query, query.limit, query.offset, **within)
    return StepList(steps=steps, total=total)


def _messages(query: Filtered, session_id: str | None) -> MessageList:
    found, total = services().history.messages(principal(), query, query.limit, query.offset, session_id=session_id)
    return MessageList(messages=found, total=total)
