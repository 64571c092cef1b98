"""A session and its messages, as the API shows them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from calliope.core.table import OR_NEWER

MessageRole = Literal["user", "assistant", "system", "tool"]


class Session(BaseModel):
    session_id: str
    title: str | None
    created_at: datetime
    updated_at: datetime


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: dict[str, Any]


class Message(BaseModel):
    role: Annotated[MessageRole, OR_NEWER]
    content: str
    run_id: str | None = None
    table_id: str | None = Field(None, description="Of a query that was sent to `run_sql`, and of its reply.")
    images: list[str] = Field([], description="Paths among the session's files.")
    tool_calls: list[ToolCall] = Field([], description="Those that were left for the caller to execute.")
    tool_call_id: str | None = Field(None, description="The call that this is the result of.")
    created_at: datetime | None = None
