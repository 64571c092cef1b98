"""Training items, and the reply to training, as the API shows them."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from calliope.core.ids import new_id
from calliope.core.notice import Notice
from calliope.core.table import OR_NEWER

# The statuses that a person can give. An item is retired when another takes its place, or its file drops it.
ListedStatus = Literal["active", "pending"]
ItemStatus = Literal[ListedStatus, "retired"]


def phrase(text: str) -> str:
    """Equal for the same words, case and spacing aside. A closing question mark or full stop does not count."""
    return re.sub(r" ?([^\w\s]) ?", r"\1", " ".join(text.casefold().split())).rstrip("?.？。")


class TrainingItem(BaseModel):
    id: str = Field(default_factory=new_id)
    kind: str
    datasource: str | None  # None: every datasource
    content: str
    question: str | None = None
    hint: str | None = None
    name: str | None = None
    description: str | None = None
    details: dict[str, Any] = Field({}, description="The fields that only its kind has, such as a metric's table.")
    always: bool = False
    status: Annotated[ItemStatus, OR_NEWER] = "active"
    disputed: bool = Field(False, description="It is pending because its answer was marked wrong.")

    @property
    def fingerprint(self) -> tuple[str | None, ...]:
        """Equal for the same item trained twice."""
        asked = (phrase(self.question or ""), phrase(self.hint or ""))
        said = (self.content, self.description, json.dumps(self.details, sort_keys=True))
        return (self.kind, self.datasource, self.name, *asked, *said)


class CheckedItem(TrainingItem):
    problem: str | None = Field(None, description="Why it no longer fits the schema. Such an item is not used.")


class Trained(BaseModel):
    ids: list[str]
    removed: list[TrainingItem] = Field(
        [], description="What this retired. Setting an item's status to active restores it."
    )
    notes: list[Notice] = []
