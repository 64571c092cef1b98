from typing import Any, Literal, TypedDict

from langgraph.graph import MessagesState


class Cell(TypedDict):
    code: str
    status: Literal["ran", "failed", "not_run"]
    output: str  # what it printed, its error, or why it was not run
    made: list[str]  # files, and a mention of each chart
    drew: bool
    advice: str | None  # the reflector's word on what is still to do


class CodeActState(MessagesState):
    task: str  # the first prompt: the data at hand, the recent turns and the request
    database: str | None  # its schema and trained rules, if the request is about one
    fetched: dict[str, str]  # the ids of tables read from datasources, by variable
    plan: list[dict[str, Any]]  # PlanSteps, as first written
    revised_plan: list[dict[str, Any]]
    code: str  # the cell about to run
    cells: list[Cell]
    approved_for_run: bool


class OwnCellState(MessagesState):
    code: str
