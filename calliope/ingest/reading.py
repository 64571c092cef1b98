"""What the reader takes and gives."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, field_validator

from calliope.core.faults import in_words
from calliope.core.notice import Doubt, FileNote

Separator = Annotated[str, Field(pattern=r"^[\t !#-~]$"), in_words("must be one character, such as a comma or a tab")]


class ReadOptions(BaseModel):
    """Overrides for what the reader infers. The names are public API."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str | None = Field(default=None, description="Text encoding, such as utf-8 or cp1252.")
    separator: Separator | None = Field(default=None, description="The character between cells.")
    quote: Literal['"', "'", ""] = Field(default='"', description="The character around cells; empty for none.")
    sheet: str | None = Field(default=None, description="Read only this sheet of a workbook.")
    header_row: int | None = Field(default=None, ge=0, description="The row of column names, from 1; 0 for none.")
    header_rows: Literal[1, 2, 3, 4] | None = Field(default=None, description="How many rows the column names take.")
    fill_merged: bool = Field(default=True, description="Repeat a label that is merged down over several rows.")
    keep_footer: bool = Field(default=False, description="Keep totals, and all that is under the table, as data.")
    fill_down: list[str] = Field(default=[], description="Columns whose empty cells stand for the label above them.")
    skip_rows: list[int | str] = Field(default=[], description="Rows to leave out, from 1. Sales!7 is in one sheet.")
    skip_hidden: bool = Field(default=False, description="Leave out the rows that a workbook hides or filters.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark in numbers such as 1,234.")
    day_first: bool | None = Field(default=None, description="Whether 03/04/2026 is the 3rd of April.")
    year_first: bool | None = Field(default=None, description="Whether 26-03-14 is the 14th of March 2026.")
    last_year: int | None = Field(default=None, ge=1100, le=9999, description="The latest year that two digits mean.")
    negative: Literal["Dr", "Cr"] | None = Field(default=None, description="The mark that makes an amount negative.")
    text_columns: list[str] = Field(default=[], description="Columns to keep as written.")
    number_columns: list[str] = Field(default=[], description="Columns of numbers that look like codes, such as 007.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode("utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding; try utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("skip_rows", mode="before")
    @classmethod
    def _numbered_rows(cls, rows: Any) -> Any:
        if not isinstance(rows, list | tuple | range | set):
            return rows
        if odd := [row for row in rows if not re.fullmatch(r"(?:.+!)?[0-9]{1,9}", str(row))]:
            raise ValueError(f"{odd[0]!r} is not a row's number, such as 7, or Sales!7 in the sheet Sales")
        return [row if "!" in str(row) else int(row) for row in rows]

    def within(self, part: str | None) -> Self:
        """The options for one sheet, or one file of an archive: it skips its own rows, and those that name no part."""
        own = [str(row).removeprefix(f"{part}!") for row in self.skip_rows if str(row).startswith(f"{part}!")]
        shared = [row for row in self.skip_rows if isinstance(row, int)]
        return self.model_copy(update={"skip_rows": [*shared, *(int(row) if row.isdecimal() else row for row in own)]})


@dataclass
class NamedTable:
    name: str | None
    data: pa.Table
    member: str | None = None  # its file, in an archive

    @property
    def label(self) -> str:
        """Tells it from the other tables of its upload."""
        return "/".join(filter(None, (self.member, self.name)))


@dataclass(kw_only=True)
class Noted:
    notes: list[FileNote] = field(default_factory=list)

    def note(self, code: str, message: str, lines: Iterable[str] = (), **choice: Iterable[Any]) -> None:
        """`choice` is the option that settles a doubt, with the values to choose from."""
        doubt = next((Doubt(option=option, values=list(values)) for option, values in choice.items()), None)
        self.notes.append(FileNote(code=code, message=message, lines=list(lines), doubt=doubt))

    def confine_rows_to(self, part: str | None) -> None:
        """Makes the rows that the notes offer to skip mean this sheet or file, and not the others too."""
        for index, note in enumerate(self.notes):
            if note.doubt and note.doubt.option == "skip_rows":
                values = [[f"{part}!{row}" for row in rows] for rows in note.doubt.values if isinstance(rows, list)]
                self.notes[index] = note.model_copy(update={"doubt": Doubt(option="skip_rows", values=values)})

    def pass_on(self, notes: Iterable[FileNote], prefix: str, table: str | None = None) -> None:
        self.notes += [note.model_copy(update={"message": prefix + note.message, "table": table}) for note in notes]


@dataclass
class Reading(Noted):
    tables: list[NamedTable] = field(default_factory=list)


def listed(items: Iterable[object], most: int = 5) -> str:
    """Names, values or row numbers for a message, kept short however many or long they are."""
    every = list(items)
    shown = [repr(item[:80] + "…" * (len(item) > 80)) if isinstance(item, str) else str(item) for item in every[:most]]
    return ", ".join(shown) + (f" and {len(every) - most:,} more" if len(every) > most else "")
