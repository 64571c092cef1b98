"""A session's files. An uploaded table also becomes a variable in its kernel."""

import builtins
import itertools
import keyword
import re
import shutil
import tempfile
import threading
import unicodedata
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from pydantic import BaseModel

from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.core.table import Table
from calliope.ingest import NamedTable, ReadOptions, read_tables
from calliope.service.workbenches import Workbenches
from calliope.store.sessions import Upload
from calliope.tools.workbench import SQL_RESULT, Workbench
from calliope.workspace import FileInfo

_RESERVED = {"pd", "np", "plt", "px", "fig", SQL_RESULT, *keyword.kwlist, *dir(builtins)}
LONGEST_VARIABLE = 40


class UploadedTable(Table):
    variable: str


class Uploaded(BaseModel):
    path: str
    tables: list[UploadedTable]
    notes: list[Notice]


class Files:
    def __init__(self, workbenches: Workbenches) -> None:
        self._workbenches = workbenches
        self._naming = threading.Lock()

    def upload(
        self, principal: Principal, session_id: str, name: str, source: BinaryIO, options: ReadOptions
    ) -> Uploaded:
        workbench = self._workbenches.of(principal, session_id)
        name = PureWindowsPath(name).name
        # Read from a private copy, which no cell can swap. A file that is refused leaves nothing behind.
        with tempfile.TemporaryDirectory(dir=workbench.workspace.files_dir.parent) as folder:
            copy = Path(folder) / "upload"
            with copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            reading = read_tables(copy, name, options)
            with copy.open("rb") as original:
                path = workbench.workspace.save(name, original).path
        notes = list(reading.notes)
        if path != name:
            notes.append(Notice(code="renamed", message=f"{name} is already there, so this file is saved as {path}."))
        several = len(reading.tables) > 1
        tables = [self._keep(workbench, path, table, by_sheet=several) for table in reading.tables]
        return Uploaded(path=path, tables=tables, notes=notes)

    def list(self, principal: Principal, session_id: str) -> list[FileInfo]:
        return self._workbenches.of(principal, session_id).workspace.list_files()

    def open(self, principal: Principal, session_id: str, path: str) -> BinaryIO:
        return self._workbenches.of(principal, session_id).workspace.open(path)

    def delete(self, principal: Principal, session_id: str, path: str) -> None:
        workbench = self._workbenches.of(principal, session_id)
        workbench.workspace.delete(path)
        for upload in workbench.sessions.uploads(session_id):
            if upload.path == path:
                workbench.forget_upload(upload)

    def _keep(self, workbench: Workbench, path: str, table: NamedTable, *, by_sheet: bool) -> UploadedTable:
        principal, session_id = workbench.principal, workbench.session_id
        table_id = workbench.results.store_upload(principal, session_id, table.data)
        label = f"{Path(path).stem} {table.name}" if by_sheet else Path(path).stem
        with self._naming:
            taken = {upload.variable for upload in workbench.sessions.uploads(session_id)}
            variable = variable_name(label, taken | workbench.variables().keys())
            workbench.sessions.add_upload(
                principal, session_id, Upload(path=path, variable=variable, table_id=table_id)
            )
        return UploadedTable(**dict(workbench.results.get(principal, table_id)), variable=variable)


def variable_name(label: str, taken: Collection[str]) -> str:
    # Python itself reads identifiers in NFKC form.
    letters = (
        letter if f"a{letter}".isidentifier() else "_" for letter in unicodedata.normalize("NFKC", label.lower())
    )
    stem = re.sub(r"_+", "_", "".join(letters))[:LONGEST_VARIABLE].strip("_") or "data"
    if not stem.isidentifier() or stem in _RESERVED:
        stem = f"data_{stem}"
    candidates = itertools.chain([stem], (f"{stem}_{copy}" for copy in itertools.count(2)))
    return next(name for name in candidates if name not in taken)
