"""A training item, as the API shows it."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from calliope.core.ids import new_id
from calliope.core.table import OR_NEWER

ItemKind = Literal["ddl", "documentation", "sql", "definition", "relationship", "column"]
ItemStatus = Literal["active", "pending"]


class Item(BaseModel):
    id: str = Field(default_factory=new_id)
    kind: Annotated[ItemKind, OR_NEWER]
    datasource: str | None  # None: every datasource
    content: str
    question: str | None = None
    hint: str | None = None
    name: str | None = None
    description: str | None = None
    always: bool = False
    status: Annotated[ItemStatus, OR_NEWER] = "active"

    @property
    def fingerprint(self) -> str:
        """Equal for the same item trained twice. A definition or a column is known by its name."""
        identity = [self.name.casefold()] if self.name else [self.question, self.hint, self.content]
        return hashlib.sha256(json.dumps([self.kind, self.datasource, *identity]).encode()).hexdigest()


class CheckedItem(Item):
    problem: str | None = Field(None, description="Why it no longer fits the schema. Such an item is not used.")
