from flask import Response
from pydantic import Field

from calliope.agents.feedback import StandingFeedback, Verdict
from calliope.api.current import principal, services, until_hung_up
from calliope.api.delivery import Delivery, deliver, event_stream, last_event_id
from calliope.api.routes import Routes
from calliope.api.sql import Followups
from calliope.core.runs import Decision, Run
from calliope.core.training import Learnt, Trained

blueprint = Routes("runs", __name__)


class ApproveRequest(Delivery):
    approval_id: str
    approved: bool
    reason: str | None = Field(None, description="With a refusal: told to the model, which tries again.")
    rest_of_run: bool = Field(False, description="With an approval: do not ask again during this run.")


class RetryRequest(Delivery):
    or_ask_again: bool = Field(False, description="If it was stopped, or would fail alike, ask again as a new run.")


class ReadingRequest(Delivery):
    index: int | None = Field(None, description="Its place in `readings`. By default, the first that was not chosen.")


@blueprint.get("/runs/<run_id>")
def get_run(run_id: str) -> Run:
    """Get a run"""
    return services().runs.get(principal(), run_id)


@blueprint.get("/runs/<run_id>/events", waits=True)
def events(run_id: str) -> Response:
    """Stream a run's events, from the start or after `Last-Event-ID`"""
    services().runs.get(principal(), run_id)
    return event_stream(run_id, last_event_id() or 0)


@blueprint.post("/runs/<run_id>/cancel")
def cancel(run_id: str) -> Run:
    """Stop a run; one that has ended stays as it is"""
    services().runs.cancel(principal(), run_id)
    return services().runs.get(principal(), run_id)


@blueprint.post("/runs/<run_id>/approve", waits=True)
def approve(run_id: str, body: ApproveRequest) -> Run | Response:
    """Approve or refuse the cell that a run waits on"""
    after = services().runs.last_event_id(principal(), run_id)
    services().runs.approve(principal(), run_id, body.approval_id, Decision(**body.model_dump()))
    return deliver(run_id, body, after=after)


@blueprint.post("/runs/<run_id>/retry", waits=True)
def retry(run_id: str, body: RetryRequest) -> Run | Response:
    """Resume a failed run at the step that failed"""
    after = services().runs.last_event_id(principal(), run_id)
    return deliver(services().runs.retry(principal(), run_id, or_ask_again=body.or_ask_again), body, after=after)


@blueprint.post("/runs/<run_id>/followups", waits=True)
def suggest_followups(run_id: str) -> Followups:
    """Suggest questions to ask next, and keep them with the run; hanging up stops this"""
    return Followups(questions=services().afterwards.followups(principal(), run_id, until_hung_up()))


@blueprint.post("/runs/<run_id>/take_reading", waits=True)
def take_reading(run_id: str, body: ReadingRequest) -> Run | Response:
    """Answer with another of a run's readings, as a new turn and with no model"""
    return deliver(services().runs.take_reading(principal(), run_id, body.index), body)


@blueprint.post("/runs/<run_id>/feedback", waits=True)
def feedback(run_id: str, body: Verdict) -> Learnt:
    """Confirm an answer, mark it wrong, or correct it, which also proposes a rule"""
    return services().feedback.give(principal(), run_id, body)


@blueprint.get("/runs/<run_id>/feedback", waits=True)
def get_feedback(run_id: str) -> StandingFeedback:
    """Get the last feedback on an answer, and what it does now"""
    return services().feedback.standing(principal(), run_id)


@blueprint.delete("/runs/<run_id>/feedback", waits=True)
def withdraw_feedback(run_id: str) -> Trained:
    """Take back the last feedback on an answer, and what it changed in the training"""
    return services().feedback.withdraw(principal(), run_id)
