from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages


class Attempt(TypedDict):
    sql: str
    error: str


class Draft(TypedDict):
    """A query, and what its writer said of it."""

    sql: str
    question: str  # standing on its own
    assumptions: NotRequired[list[str]]
    wants_chart: NotRequired[bool]
    rule: NotRequired[str | None]  # that the message teaches, if it corrects the last answer
    metric_ids: NotRequired[list[str]]  # the items that it was compiled from, if no model wrote it
    metric_request: NotRequired[dict[str, Any]]  # the `MetricQuery` that it was compiled from


class Brief(Draft):
    """What the model is told when it is to write a query."""

    datasource: str
    database: str  # its schema, as the model is shown it
    knowledge: str  # what was retrieved for this question
    failures: list[Attempt]
    rules: NotRequired[str]  # the items that hold for every question, which `database` shows
    has_metrics: NotRequired[bool]
    message: NotRequired[str]  # the user's own words
    earlier: NotRequired[str]  # the conversation so far
    readings: NotRequired[list[str]]  # that the user took, the latest first
    previous_sql: NotRequired[str | None]  # set when the question follows up on the last one
    looked_up: NotRequired[list[tuple[str, str]]]  # each look-up, and what it gave


class SqlState(Brief):
    messages: Annotated[list[AnyMessage], add_messages]
    item_ids: list[str]
    recalled_id: str | None  # the trained pair whose SQL this is
    table_id: str | None
    extras: list[str]  # the nodes still to run on the result
