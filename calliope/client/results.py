"""What the client gives back. Each shows itself in a notebook, and as plain text elsewhere."""

import builtins
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, PrivateAttr

from calliope.client import display
from calliope.client.frames import read_frame
from calliope.client.transport import StrPath, Transport, route
from calliope.core.errors import CalliopeError, NotFound
from calliope.core.notice import FileNote, Notice
from calliope.core.runs import Reading, Run
from calliope.core.table import Table
from calliope.core.table_views import table_as_html, table_as_text
from calliope.core.training import Learnt

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class _Remote(BaseModel):
    _transport: Transport = PrivateAttr()

    @classmethod
    def of(cls, transport: Transport, fields: dict[str, Any]) -> Self:
        return cls.model_validate(fields, context=transport)

    def model_post_init(self, transport: Any, /) -> None:
        self._transport = transport  # It comes as the context of validation, which reaches nested models too.


class ResultTable(Table, _Remote):
    """`rows` is the first page. `df` and `save` fetch them all."""

    variable: str | None = None  # of an upload, in the session's kernel

    @cached_property
    def df(self) -> "pd.DataFrame":
        return self.to_pandas()

    def to_pandas(self, *, allow_partial: bool = False) -> "pd.DataFrame":
        """`allow_partial` accepts a result that the server capped."""
        return read_frame(self._transport.read(self._route(), format="parquet", allow_partial=allow_partial))

    def count(self) -> int | None:
        """All of its rows, also where only some are stored. None if the database cannot count them in time."""
        counted: int | None = self._transport.post(f"{self._route()}/count")["row_count"]
        return counted

    def save(self, path: StrPath, *, allow_partial: bool = False) -> Path:
        """As CSV, XLSX or Parquet, by the suffix."""
        file_format = Path(path).suffix.lower().removeprefix(".")
        if file_format not in ("csv", "xlsx", "parquet"):
            raise ValueError("The file's name must end in .csv, .xlsx or .parquet.")
        return self._transport.save(self._route(), path, format=file_format, allow_partial=allow_partial)

    def _route(self) -> str:
        if not self.id:
            raise NotFound(
                "table_not_found", "A preview is not stored, and has only its `rows`. Reread the file first."
            )
        return route("tables", self.id)

    def __repr__(self) -> str:
        return display.printable(table_as_text(self))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return table_as_html(self)


class File(_Remote):
    """A file of a run, as that run left it; or of a session, as it is now."""

    session_id: str
    path: str
    media_type: str
    bytes: int
    url: str | None = None  # of a run's file
    # Of an upload: its tables, and how it was read or why it could not be.
    tables: list[ResultTable] = []
    notes: list[FileNote] = []
    options: dict[str, Any] = {}
    refusal: Notice | None = None

    def read(self, *, original: bool = False) -> builtins.bytes:
        return self._transport.read(self._route(original), original=original or None)

    def save(self, target: StrPath = ".", *, original: bool = False) -> Path:
        """`target` is a file's name, or a folder that exists."""
        place = Path(target).expanduser()
        name = Path(PurePosixPath(self.path).name).name  # Windows would take a backslash in it for a step.
        place = place / name if place.is_dir() else place
        return self._transport.save(self._route(original), place, original=original or None)

    def _route(self, original: bool) -> str:
        if self.url and not original:
            return self.url.removeprefix("/api")
        return route("sessions", self.session_id, "files", *self.path.split("/"))


class ResultReading(Reading):
    table: ResultTable | None = None


class Result(Run):
    """A run, with the fields that docs/api.md lists."""

    tables: list[ResultTable] = Field([])  # type: ignore[assignment]
    readings: list[ResultReading] = Field([])  # type: ignore[assignment]
    files: list[File] = Field([])  # type: ignore[assignment]

    @classmethod
    def of(cls, transport: Transport, fields: dict[str, Any]) -> Self:
        files = [file | {"session_id": fields["session_id"]} for file in fields.get("files", ())]
        return cls.model_validate(fields | {"files": files}, context=transport)

    @property
    def df(self) -> "pd.DataFrame":
        """All rows of the last table: a query's result, or the DataFrame that a cell printed last."""
        if not self.tables:
            cause = self.error.message if self.error else self.answer or f"It is {self.status}."
            raise NotFound("no_table", f"This run gave no table. {cause}")
        return self.tables[-1].df

    @property
    def figure(self) -> "Figure | None":
        """The last Plotly chart."""
        return self.figures[-1] if self.charts else None

    @cached_property
    def figures(self) -> "list[Figure]":
        from plotly.graph_objects import Figure

        return [Figure(chart["figure"], skip_invalid=True) for chart in self.charts]

    def __repr__(self) -> str:
        return display.run_as_text(self, [file.path for file in self.files])

    __str__ = __repr__

    def _ipython_display_(self) -> None:
        pictures = {file.path: file.read for file in self.files if file.media_type == "image/png"}
        display.show_run(self, [file.path for file in self.files], pictures)


class LearntIds(list[str]):
    """The ids of the pairs that feedback trained or set aside."""

    def __init__(self, learnt: Learnt) -> None:
        super().__init__(learnt.ids)
        self.proposed_rule, self.change_id = learnt.proposed_rule, learnt.change_id

    def __repr__(self) -> str:
        rule = display.rule_as_text(self.proposed_rule)
        return display.printable(f"{list(self)}\n{rule}".strip())

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


class RunFailed(CalliopeError):
    """The agent could not finish. `result` holds what it did."""

    status = 200

    def __init__(self, code: str, message: str, result: Result) -> None:
        super().__init__(code, message)
        self.result = result


@dataclass(repr=False)
class Uploaded:
    """The files of one `upload`, the tables that they became, and what the reader inferred."""

    paths: list[str] = field(default_factory=list)
    tables: list[ResultTable] = field(default_factory=list)
    notes: list[FileNote] = field(default_factory=list)
    is_preview: bool = False

    @property
    def variables(self) -> list[str]:
        return [str(table.variable) for table in self.tables]

    def __repr__(self) -> str:
        lines = [f"{'Preview of' if self.is_preview else 'Uploaded'} {', '.join(self.paths)}"]
        for each in self.tables:
            lines.append(f"{each.variable}: {each.row_count:,} rows, {len(each.columns)} columns")
            lines += [table_as_text(each)] if self.is_preview else []
        return display.printable("\n".join([*lines, *(f"Note: {note.message}" for note in self.notes)]))
