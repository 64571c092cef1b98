"""What is exported of a conversation or a board, before it takes a format."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from calliope.core.table import Table


@dataclass(frozen=True)
class Note:
    text: str
    kind: Literal["info", "warning", "error"] = "info"


@dataclass(frozen=True)
class Image:
    name: str
    data_url: str
    place: int = 0  # among its run's files


@dataclass
class Part:
    """A turn of a conversation, or a card of a board."""

    title: str
    at: datetime | None = None  # when its figures were read
    text: str | None = None
    text_html: str | None = None  # the same, made safe by `core/markdown.py`
    output: str | None = None  # what its cells printed
    notes: list[Note] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    sql: str | None = None
    code: str | None = None
    size: str = "large"
    run_id: str | None = None  # names the elements that `text_html` links to


@dataclass
class Document:
    title: str
    kind: Literal["conversation", "board"]
    parts: list[Part]
    facts: list[str] = field(default_factory=list)  # what holds for every part, such as a board's parameters
    made_at: datetime = field(default_factory=lambda: datetime.now(UTC))


def what_is_cut(kept: int, table: Table) -> str | None:
    """Says that only `kept` of a table's rows are there, unless those are all."""
    if kept == table.row_count:
        return None
    if table.row_count is None:
        return f"Only the first {kept:,} rows are here. The result has more."
    return f"Only the first {kept:,} of {table.row_count:,} rows are here."


def in_utc(moment: datetime) -> datetime:
    """To the second and with no zone, as Excel holds a time."""
    return moment.astimezone(UTC).replace(tzinfo=None, microsecond=0)
