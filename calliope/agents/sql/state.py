from typing import TypedDict

from langgraph.graph import MessagesState


class Attempt(TypedDict):
    sql: str
    error: str


class SqlState(MessagesState):
    question: str  # standing on its own
    previous_sql: str | None  # set when the question follows up on the last one
    datasource: str
    system: str
    knowledge: str
    item_ids: list[str]
    failures: list[Attempt]
    sql: str | None
    table_id: str | None
    extras: list[str]  # the nodes still to run on the result
