"""A session's kernel, with its uploads and its last SQL result ready as DataFrames."""

import shutil
import unicodedata
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from calliope.core.cancel import CancelToken
from calliope.core.errors import Gone, NotFound
from calliope.core.logs import audit
from calliope.core.notice import Notice
from calliope.core.principal import Principal, RowFilter
from calliope.core.table import Table
from calliope.sandbox.calls import AdmitCall, Signatures
from calliope.sandbox.kernels import CellResult, Folders, Kernels
from calliope.sandbox.workspace import Workspace
from calliope.sessions.transcript import Transcript
from calliope.sql.catalog import Datasources
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore, Upload
from calliope.store.snapshot import unique_names

SQL_RESULT = "sql_result"
LENT = "lent-"

T = TypeVar("T")


@dataclass(frozen=True)
class Frame:
    variable: str
    path: str | None  # the upload that it came from
    table: Table


@dataclass(frozen=True)
class OpenSession:
    principal: Principal
    session_id: str
    workspace: Workspace
    kernels: Kernels
    sessions: SessionStore
    results: ResultStore
    datasources: Datasources
    folders: Folders  # those that the principal may read

    def frames(self, fetched: Mapping[str, str] | None = None, *, rows: int = 0) -> list[Frame]:
        """The tables that a cell is offered: the uploads, and the last query result, unless it is private.

        `fetched` gives the ids of other results by variable, in place of the last one.
        """

        def read(uploads: list[Upload]) -> list[Frame]:
            return [
                Frame(each.variable, each.path, self.results.get(self.principal, each.table_id, rows))
                for each in uploads
            ]

        frames = self.with_uploads(read) + [
            Frame(variable, None, self.results.get(self.principal, table_id, rows))
            for variable, table_id in (self.last_result() if fetched is None else fetched).items()
        ]
        return [frame for frame in frames if self.datasources.may_show(self.principal, frame.table.datasource)]

    def with_uploads(self, read: Callable[[list[Upload]], T]) -> T:
        """Reads something of the uploads' tables, and starts again if one is replaced or deleted meanwhile."""
        while True:
            uploads = self.sessions.uploads(self.session_id)
            try:
                return read(uploads)
            except (NotFound, Gone, FileNotFoundError):
                if uploads == self.sessions.uploads(self.session_id):
                    raise

    def last_result(self, of_branch: str | None = None) -> dict[str, str]:
        """The id of the table behind `sql_result`. An agent gives its own branch's, as others may work meanwhile."""
        table_id = of_branch or self.results.latest_query(self.session_id)
        transcript = Transcript(self.sessions, self.datasources, self.principal, self.session_id)
        return {SQL_RESULT: table_id} if table_id and (of_branch or not transcript.withholds(table_id)) else {}

    def has_had_restricted_rows(self) -> bool:
        """Whether the kernel was given rows that have since become private, or were not under today's row filters."""
        has_had = self.workspace.has_source
        for source in (each for each in self.datasources if has_had(each.name)):
            filters = self.principal.filters_on(source.name)
            is_as_filtered = has_had(_under(source.name, filters)) and not has_had(_under(source.name, ()))
            if not source.privacy.shows_values or (filters and not is_as_filtered):
                return True
        return False

    def variables(self) -> dict[str, str]:
        return self.kernels.variables(self.session_id, self.workspace)

    def changed_by_cells(self, frames: Sequence[Frame]) -> set[str]:
        """The variables of those frames that no longer hold their table as it is stored."""
        changed = self.kernels.changed_tables(self.session_id, self.workspace)
        return {frame.variable for frame in frames if Path(changed.get(frame.variable, "")).stem == frame.table.id}

    def losses(self) -> Notice | None:
        return self.kernels.losses(self.session_id, self.workspace)

    def prestart(self) -> None:
        self.kernels.prestart(self.session_id, self.workspace, self.folders)

    def frames_for(self, code: str, fetched: Mapping[str, str] | None) -> list[Frame]:
        named = unicodedata.normalize("NFKC", code)
        return [frame for frame in self.frames(fetched) if frame.variable in named]

    def run(
        self, code: str, frames: Sequence[Frame], cancel: CancelToken, admit: AdmitCall, tools: Signatures
    ) -> CellResult:
        audit("code", self.principal.user, code=code)
        uploaded = {frame.variable for frame in frames if frame.path}
        tables = self.with_uploads(
            lambda uploads: {
                each.variable: self.copy_in(each.table_id) for each in uploads if each.variable in uploaded
            }
        )
        tables |= {frame.variable: self.copy_in(frame.table.id) for frame in frames if not frame.path}
        try:
            return self.kernels.execute(
                self.session_id,
                self.workspace,
                code,
                tables=tables,
                cancel=cancel,
                admit=admit,
                tools=tools,
                folders=self.folders,
            )
        finally:
            for file in self.workspace.inputs_dir.glob(f"{LENT}*"):
                file.unlink(missing_ok=True)
            self.drop_copies_of_deleted_tables()

    def store(self, table: pa.Table) -> str:
        named = table.rename_columns(unique_names(table.column_names))
        return self.results.store_upload(self.principal, self.session_id, named)

    def lend(self, table: pa.Table) -> Path:
        """Writes the table to a file that the running cell can read, and that goes when the cell ends."""
        pq.write_table(table, file := self._lent_file())
        return file

    def lend_result(self, table_id: str) -> Path:
        return self._hand_over(self.results.get(self.principal, table_id, 0), self._lent_file())

    def copy_in(self, table_id: str) -> Path:
        """Copies a stored table to where this kernel, or a later one, can read it."""
        table = self.results.get(self.principal, table_id, 0)
        return self._hand_over(table, self.workspace.inputs_dir / f"{table_id}.parquet")

    def drop_copies_of_deleted_tables(self) -> None:
        copies = [file for file in self.workspace.inputs_dir.glob("*.parquet") if not file.name.startswith(LENT)]
        stored = self.sessions.table_ids(self.session_id) if copies else set()
        for copy in copies:
            if copy.stem not in stored:
                copy.unlink(missing_ok=True)

    def _lent_file(self) -> Path:
        return self.workspace.inputs_dir / f"{LENT}{uuid.uuid4().hex}.parquet"

    def _hand_over(self, table: Table, copy: Path) -> Path:
        """Copies a table for the kernel, which cannot read the store, and notes which datasource it came from."""
        if table.datasource:
            self.workspace.record_source(table.datasource)
            self.workspace.record_source(_under(table.datasource, self.principal.filters_on(table.datasource)))
        if not copy.exists():
            draft = copy.with_suffix(".draft")
            shutil.copyfile(self.results.snapshot(self.principal, table.id), draft)
            draft.replace(copy)
        return copy


def _under(datasource: str, filters: Sequence[RowFilter]) -> str:
    return ascii((datasource, *map(tuple, filters)))
