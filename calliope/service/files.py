"""A session's files. An uploaded table also becomes a variable in its kernel."""

import builtins
import itertools
import keyword
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Collection
from contextlib import nullcontext, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from filelock import FileLock
from pydantic import BaseModel

from calliope.core.errors import InvalidInput, NotFound
from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.core.table import Table
from calliope.ingest import NamedTable, Reading, ReadOptions, read_tables
from calliope.ingest.archives import without_gz
from calliope.sandbox.guest import tools
from calliope.sandbox.ledger import Ledger
from calliope.service.workbenches import Workbenches
from calliope.store.sessions import Upload
from calliope.tools.workbench import SQL_RESULT, Workbench
from calliope.workspace import FileInfo

_RESERVED = {"pd", "np", "plt", "px", "sns", "fig", *tools.NAMES, SQL_RESULT, *keyword.kwlist, *dir(builtins)}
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

    def upload(
        self,
        principal: Principal,
        session_id: str,
        name: str,
        source: BinaryIO,
        options: ReadOptions,
        *,
        replace: bool = False,
    ) -> Uploaded:
        workbench = self._workbenches.of(principal, session_id)
        workbench.prestart()
        name = PureWindowsPath(name).name
        # Read from a private copy, which no cell can swap. A file that is refused leaves nothing behind.
        with tempfile.TemporaryDirectory(dir=workbench.workspace.files_dir.parent) as folder:
            copy = Path(folder) / "upload"
            with copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            reading = read_tables(copy, name, options)
            if replace:
                with suppress(NotFound):
                    self.delete(principal, session_id, name)
            with copy.open("rb") as original:
                path = workbench.workspace.save(name, original).path
            workbench.workspace.keep_original(path, copy)
        notes = list(reading.notes)
        if path != name:
            notes.append(Notice(code="renamed", message=f"{name} is already there, so this file is saved as {path}."))
        tables = [self._keep(workbench, path, table, reading, options, replace) for table in reading.tables]
        return Uploaded(path=path, tables=tables, notes=notes)

    def list(self, principal: Principal, session_id: str) -> list[FileInfo]:
        return self._workbenches.of(principal, session_id).workspace.list_files()

    def open(self, principal: Principal, session_id: str, path: str, *, original: bool = False) -> BinaryIO:
        workspace = self._workbenches.of(principal, session_id).workspace
        if not original:
            return workspace.open(path)
        if (file := workspace.original(path)) is None:
            raise NotFound("file_not_found", f"No file was uploaded as {path[:200]!r}, so there is no original.")
        return file.open("rb")

    def open_variable(self, principal: Principal, session_id: str, name: str) -> BinaryIO:
        """A DataFrame of the session's kernel, as Parquet."""
        workbench = self._workbenches.of(principal, session_id)
        ledger = Ledger.of(workbench.workspace)
        if ledger.kept.get(name) and (file := workbench.workspace.open_kept(name)):
            return file
        is_untouched = ledger.kept.get(name, name not in ledger.variables)
        for frame in workbench.frames():
            if frame.variable == name and is_untouched:
                return workbench.results.snapshot(principal, frame.table.id).open("rb")
        if name in ledger.variables:
            message = (
                f"{name} is not a DataFrame, or is too large or too mixed to be kept. Have a cell save it as a file."
            )
            raise InvalidInput("variable_not_kept", message)
        raise NotFound("variable_not_found", f"This session has no variable {name[:100]!r}.")

    def delete(self, principal: Principal, session_id: str, path: str) -> None:
        workbench = self._workbenches.of(principal, session_id)
        original = workbench.workspace.original(path)
        with suppress(NotFound) if original else nullcontext():  # A cell may have deleted the upload.
            workbench.workspace.delete(path)
        if original:
            original.unlink(missing_ok=True)
        for upload in workbench.sessions.uploads(session_id):
            if upload.path == path:
                workbench.forget_upload(upload)

    def _keep(
        self, workbench: Workbench, path: str, table: NamedTable, reading: Reading, options: ReadOptions, replace: bool
    ) -> UploadedTable:
        principal, session_id = workbench.principal, workbench.session_id
        table_id = workbench.results.store_upload(principal, session_id, table.data)
        with FileLock(workbench.workspace.root / "naming.lock"):
            # The kernel may be in another process, where only the ledger can tell what it holds.
            held = Ledger.of(workbench.workspace).variables
            taken = {upload.variable for upload in workbench.sessions.uploads(session_id)}
            variable = variable_name(_label(path, table, reading), taken.union(() if replace else held))
            if variable in held:
                workbench.kernels.forget(workbench.workspace, variable)
            upload = Upload(
                path=path,
                variable=variable,
                table_id=table_id,
                part=table.label if len(reading.tables) > 1 else None,
                options=options.model_dump(exclude_defaults=True),
            )
            workbench.sessions.add_upload(principal, session_id, upload)
        return UploadedTable(**dict(workbench.results.get(principal, table_id)), variable=variable)


def _label(path: str, table: NamedTable, reading: Reading) -> str:
    stem = Path(without_gz(table.member or path)).stem
    has_siblings = sum(other.member == table.member for other in reading.tables) > 1
    return f"{stem} {table.name}" if has_siblings else stem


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
