from flask import Response
from pydantic import Field

from calliope.api.current import principal, services
from calliope.api.delivery import last_event_id, stream_of
from calliope.api.routes import Routes
from calliope.core.fields import Query
from calliope.runs.history import ListedMessage, ListedRun, ListedStep
from calliope.store.history import HistoryFilter

blueprint = Routes("history", __name__)


class AcrossSessions(HistoryFilter):
    session_id: str | None = None


class Subscription(Query):
    only_new: bool = Field(False, description="Leave out what has already happened. `Last-Event-ID` overrides it.")


@blueprint.get("/runs")
def list_runs(query: AcrossSessions) -> tuple[list[ListedRun], int]:
    """List runs, the newest first"""
    return services().history.runs(principal(), query, session_id=query.session_id)


@blueprint.get("/steps")
def list_steps(query: AcrossSessions) -> tuple[list[ListedStep], int]:
    """List the steps of all runs, the oldest first"""
    return services().history.steps(principal(), query, session_id=query.session_id)


@blueprint.get("/runs/<run_id>/steps")
def list_steps_of_run(run_id: str, query: HistoryFilter) -> tuple[list[ListedStep], int]:
    """List a run's steps, with the input and output of each"""
    return services().history.steps(principal(), query, run_id=run_id)


@blueprint.get("/messages")
def list_messages(query: AcrossSessions) -> tuple[list[ListedMessage], int]:
    """List the messages of all sessions, the oldest first"""
    return services().history.messages(principal(), query, session_id=query.session_id)


@blueprint.get("/sessions/<session_id>/messages")
def list_messages_of_session(session_id: str, query: HistoryFilter) -> tuple[list[ListedMessage], int]:
    """Read the transcript, oldest first"""
    return services().history.messages(principal(), query, session_id=session_id)


@blueprint.get("/sessions/<session_id>/events", waits=True)
def session_events(session_id: str, query: Subscription) -> Response:
    """Stream the events of a session's runs, until it is deleted or the server stops"""
    after = last_event_id()
    if after is None and not query.only_new:
        after = 0
    return stream_of(services().subscriptions.follow(principal(), session_id, after))
