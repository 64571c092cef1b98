"""A session's kernel, with its uploads and its last SQL result ready as DataFrames."""

import shutil
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from calliope.core.cancel import CancelToken
from calliope.core.principal import Principal
from calliope.core.table import Table
from calliope.datasources.catalog import Datasources
from calliope.sandbox.kernels import CellResult, Kernels
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore, Upload
from calliope.workspace import Workspace

SQL_RESULT = "sql_result"
SAMPLE_ROWS = 3


@dataclass(frozen=True)
class Frame:
    variable: str
    path: str | None  # the upload that it came from
    table: Table


@dataclass(frozen=True)
class Workbench:
    principal: Principal
    session_id: str
    workspace: Workspace
    kernels: Kernels
    sessions: SessionStore
    results: ResultStore
    datasources: Datasources

    def frames(self, fetched: Mapping[str, str] | None = None) -> list[Frame]:
        """`fetched` gives the ids of further tables, by variable. A private datasource's rows are never offered."""
        sources: list[tuple[str, str | None, str]] = [
            (upload.variable, upload.path, upload.table_id) for upload in self.sessions.uploads(self.session_id)
        ]
        sources += [(variable, None, table_id) for variable, table_id in (fetched or {}).items()]
        if not fetched and (table_id := self.results.latest_query(self.session_id)):
            sources.append((SQL_RESULT, None, table_id))
        frames = (Frame(name, path, self.results.get(self.principal, id_, SAMPLE_ROWS)) for name, path, id_ in sources)
        return [frame for frame in frames if not self.datasources.is_private(frame.table.datasource)]

    def variables(self) -> dict[str, str]:
        return self.kernels.variables(self.session_id)

    def run(self, code: str, cancel: CancelToken, fetched: Mapping[str, str] | None = None) -> CellResult:
        named = unicodedata.normalize("NFKC", code)
        tables = {
            each.variable: self._hand_over(each.table.id) for each in self.frames(fetched) if each.variable in named
        }
        return self.kernels.execute(self.session_id, self.workspace, code, tables=tables, cancel=cancel)

    def forget_upload(self, upload: Upload) -> None:
        self.results.delete(id=upload.table_id)
        self._copy_of(upload.table_id).unlink(missing_ok=True)
        self.kernels.forget(self.session_id, upload.variable)

    def forget_queries(self) -> None:
        for table_id in self.results.delete_queries(self.session_id):
            self._copy_of(table_id).unlink(missing_ok=True)

    def _copy_of(self, table_id: str) -> Path:
        return self.workspace.inputs_dir / f"{table_id}.parquet"

    def _hand_over(self, table_id: str) -> Path:
        """The kernel cannot read the server's store, so it gets a copy."""
        copy = self._copy_of(table_id)
        if not copy.exists():
            draft = copy.with_suffix(".draft")
            shutil.copyfile(self.results.snapshot(self.principal, table_id), draft)
            draft.replace(copy)
        return copy
