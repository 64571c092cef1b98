from typing import TypedDict

from langgraph.graph import MessagesState


class Attempt(TypedDict):
    sql: str
    error: str


class SqlState(MessagesState):
    question: str  # standing on its own
    previous_sql: str | None  # set when the question follows up on the last one
    datasource: str
    database: str  # its schema, as the model is shown it
    knowledge: str  # what was retrieved for this question
    item_ids: list[str]
    recalled_id: str | None  # the trained pair whose SQL this is
    failures: list[Attempt]
    sql: str | None
    table_id: str | None
    extras: list[str]  # the nodes still to run on the result
