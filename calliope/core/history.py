"""Runs, steps and messages as their lists show them, and what narrows those lists."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from calliope.core.runs import Run, RunStatus, StepDetail
from calliope.core.sessions import Message
from calliope.core.table import OR_NEWER

LONGEST_SEARCH = 500


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("is out of range") from None


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class HistoryFilter(BaseModel):
    agent: str | None = None
    status: RunStatus | None = None
    since: Moment | None = Field(None, description="From this time on. With no offset, it is UTC.")
    until: Moment | None = Field(None, description="Before this time.")
    text: str | None = Field(None, max_length=LONGEST_SEARCH, description="Matched as it is typed, in any case.")


class ListedRun(Run):
    message: str | None = Field(None, description="What was asked, while the transcript holds it.")


class ListedStep(StepDetail):
    run_id: str
    session_id: str
    agent: str | None = Field(description="Its run's.")
    created_at: datetime = Field(description="Its run's.")


class ListedMessage(Message):
    session_id: str
    agent: str | None = Field(description="Its run's.")
    status: Annotated[RunStatus | None, OR_NEWER] = Field(description="Its run's.")
