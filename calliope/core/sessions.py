"""A session and its messages, as the API shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from calliope.core.table import OR_NEWER

MessageRole = Literal["user", "assistant", "system"]


class Session(BaseModel):
    session_id: str
    title: str | None
    created_at: datetime
    updated_at: datetime


class Message(BaseModel):
    role: Annotated[MessageRole, OR_NEWER]
    content: str
    run_id: str | None = None
    table_id: str | None = Field(None, description="Of a query that was sent to `run_sql`, and of its reply.")
    created_at: datetime | None = None
