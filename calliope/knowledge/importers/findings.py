"""What a reader makes of a file: items in the form that `POST /api/rag/train` takes, and what it left."""

from dataclasses import dataclass, field
from typing import Any

from calliope.core.errors import InvalidInput
from calliope.core.training import Left


@dataclass
class Entry:
    fields: dict[str, Any]
    file: str  # as a message names it
    part: str | None = None  # where in the file, such as "row 12"


@dataclass
class Findings:
    """All that one source gave: a file, or a whole dbt project."""

    name: str  # within its folder
    entries: list[Entry] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    is_whole: bool = True  # If some of it could not be read, what it held before must stay.
    is_all_or_none: bool = False  # It lists items, of which one that is refused may stop the rest.

    def take(self, fields: dict[str, Any], part: str | None = None, file: str | None = None) -> None:
        self.entries.append(Entry(fields, file or self.name, part))

    def leave(self, reason: str, part: str | None = None, file: str | None = None) -> None:
        self.left.append(Left(file=file or self.name, part=part, reason=reason))


def refusal(reason: str) -> InvalidInput:
    return InvalidInput("invalid_training_file", reason)


def tidied(words: str) -> str:
    """Drops what cannot be seen: no-break spaces from a web page, and the NULs that pad a fixed-width export."""
    return words.replace("\xa0", " ").replace("\0", "")
