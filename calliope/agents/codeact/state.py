"""What the agent's nodes hand each other. A run that an earlier release paused lacks the keys that are not required."""

from typing import Any, Literal, NotRequired, TypedDict

from langgraph.graph import MessagesState


class Cell(TypedDict):
    code: str
    said: NotRequired[str]  # the model's words before it
    status: Literal["ran", "failed", "not_run"]
    output: str  # what it printed, its error, or why it was not run
    made: list[str]  # files, and a mention of each chart
    drew: bool
    anchors: NotRequired[dict[str, str]]  # what an answer may link to, each with a few words on it
    datasource: NotRequired[str | None]  # of its last query


class SentBack(TypedDict):
    """An answer that the model was asked to mend."""

    after: int  # how many cells had been tried
    draft: str
    figures: list[str]
    links: list[str]


class CodeActState(MessagesState):
    task: str  # the first prompt: the data at hand, the earlier turns and the request
    past: NotRequired[str]  # the start of a follow-up's task, up to the end of the earlier turns, which may be cut
    evidence: NotRequired[str]  # the task, with only what the earlier turns vouch for
    database: str | None  # its schema and trained rules, if the request may be about one
    shown_datasource: NotRequired[str | None]  # the name of that one
    about_data: NotRequired[bool]  # If not, the message may be only "hello".
    fetched: dict[str, str]  # the ids of tables read from datasources, by variable
    plan: list[dict[str, Any]]  # PlanSteps, as first written
    revised_plan: list[dict[str, Any]]
    code: str  # the cell about to run
    said: NotRequired[str]
    cells: list[Cell]
    advice: NotRequired[str]  # to a guided model, on what is still to do
    sent_back: NotRequired[SentBack]
    approved_for_run: bool


class OwnCellState(MessagesState):
    code: str
