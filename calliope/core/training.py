"""Training items, and the reply to training, as the API shows them."""

import json
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from calliope.core.ids import new_id
from calliope.core.notice import Notice
from calliope.core.table import OR_NEWER
from calliope.core.text import shorten

LABEL_CHARACTERS = 100

# The statuses that a person can give. An item is retired when another takes its place, or its file drops it.
ListedStatus = Literal["active", "pending"]
ItemStatus = Literal[ListedStatus, "retired"]
ContradictionKind = Literal["replaced", "defined_twice", "nearly_alike", "breaks_rule", "breaks_habit"]
Action = Literal["train", "forget", "edit", "confirm", "retire", "delete", "feedback", "undo"]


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
    disputed: bool = Field(False, description="A person set it aside, so its file does not bring it back.")

    @property
    def label(self) -> str:
        """How a message names it."""
        return shorten(self.name or self.question or self.content, LABEL_CHARACTERS)

    @property
    def fingerprint(self) -> tuple[str | None, ...]:
        """Equal for the same item trained twice."""
        asked = (phrase(self.question or ""), phrase(self.hint or ""))
        said = (self.content, self.description, json.dumps(self.details, sort_keys=True))
        return (self.kind, self.datasource, self.name, *asked, *said)


class Origin(BaseModel):
    user: str = Field(description="Who first stored it.")
    created_at: datetime
    files: list[str] = Field(description="Those that hold it now.")


class CheckedItem(TrainingItem):
    origin: Origin | None = Field(None, description="Told only to an admin.")
    problem: str | None = Field(None, description="Why it no longer fits the schema. Such an item is not used.")
    superseded_by: TrainingItem | None = Field(None, description="Of a retired item: the one in use in its place.")


class Trained(BaseModel):
    ids: list[str]
    removed: list[TrainingItem] = Field(
        [], description="What this retired. Setting an item's status to active restores it."
    )
    notes: list[Notice] = []
    change_id: str | None = Field(None, description="By which to undo it. Null if nothing changed.")


class Contradiction(BaseModel):
    kind: Annotated[ContradictionKind, OR_NEWER]
    reason: str
    items: list[CheckedItem] = Field(description="Retiring one of them settles it.")


class ProposedRule(BaseModel):
    """A pending item of documentation, which a correction led to."""

    id: str = Field(description="The item's. Setting its status to active confirms it, and deleting it rejects it.")
    text: str
    conditions: list[str] = Field([], description="What queries will be held to, each as a FROM clause.")
    needs_review: bool = Field(False, description="Its author is no admin, so it waits for one.")


class Learnt(Trained):
    status: ListedStatus = Field(description="Of the pair: `pending` until an admin approves or restores it.")
    proposed_rule: ProposedRule | None = None


class ChangedItem(BaseModel):
    id: str
    before: TrainingItem | None = Field(description="Null if the change added it.")
    after: TrainingItem | None = Field(description="Null if the change removed it.")


class Change(BaseModel):
    id: str
    action: Annotated[Action, OR_NEWER]
    user: str
    created_at: datetime
    files: list[str] = Field(description="Those that were trained or dropped.")
    run_id: str | None = Field(description="The run that was confirmed or corrected.")
    item_count: int
    items: list[ChangedItem] = Field(description="The first of them.")


class Taken(BaseModel):
    source: str = Field(description="A file or a dbt project, as it is named within what was sent.")
    counts: dict[str, int] = Field(description="Its items, by kind.")

    def __str__(self) -> str:
        return f"{self.source}: {', '.join(f'{count} {kind}' for kind, count in self.counts.items())}"


class Left(BaseModel):
    file: str
    part: str | None = Field(None, description="A row, a line, a model or a metric. Null for the whole file.")
    reason: str

    def __str__(self) -> str:
        return f"{self.file}{f', {self.part}' if self.part else ''}: {self.reason}"


class Imported(Trained):
    taken: list[Taken] = []
    left: list[Left] = Field([], description="What was not taken. `notes` says each as a sentence.")
