"""A session's files. An uploaded table also becomes a variable in its kernel."""

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from calliope.core.errors import Gone, InvalidInput, NotFound
from calliope.core.notice import FileNote
from calliope.core.principal import Principal
from calliope.core.table import Table
from calliope.ingest import NamedTable, Reading, ReadOptions, read_tables
from calliope.ingest.archives import without_gz
from calliope.sandbox.guest import tools
from calliope.sandbox.ledger import Ledger
from calliope.sandbox.workspace import FileInfo, file_name
from calliope.sessions.open_session import SQL_RESULT, OpenSession
from calliope.sessions.opener import SessionOpener
from calliope.sessions.pending_upload import PendingUpload
from calliope.sessions.running import SessionRuns
from calliope.sessions.upload_history import history_after_upload, history_without, save_history
from calliope.store.sessions import Upload

_RESERVED = {"pd", "np", "plt", "px", "sns", "fig", *tools.NAMES, SQL_RESULT, *keyword.kwlist, *dir(builtins)}
LONGEST_VARIABLE = 40


class UploadedTable(Table):
    variable: str


class Uploaded(BaseModel):
    path: str
    tables: list[UploadedTable]
    notes: list[FileNote]


class Files:
    def __init__(self, opener: SessionOpener, runs: SessionRuns) -> None:
        self._runs = runs
        self._opener = opener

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
        with self._opener.exclusively(principal, session_id) as session:
            name = file_name(name)
            session.prestart()
            with (pending := PendingUpload(session)).settled_afterwards():
                reading = read_tables(pending.receive(source), name, options)
                tables = [session.results.get(principal, pending.store(each.data)) for each in reading.tables]
                with session.workspace.steady():
                    path = pending.place_for(name, replace=replace)
                    uploads = _as_uploads(session, path, reading, tables, options, replace=replace)
                    history = history_after_upload(session, path, self._opener.most_copied_bytes)
                    pending.commit(path, uploads, history)
        notes = list(reading.notes)
        if path != name:
            notes.append(FileNote(code="renamed", message=f"{name} is already there, so this file is saved as {path}."))
        named = [
            UploadedTable(**dict(table), variable=each.variable) for table, each in zip(tables, uploads, strict=True)
        ]
        return Uploaded(path=path, tables=named, notes=notes)

    def list(self, principal: Principal, session_id: str) -> list[FileInfo]:
        return self._opener.of(principal, session_id).workspace.list_files()

    def open(self, principal: Principal, session_id: str, path: str, *, original: bool = False) -> BinaryIO:
        workspace = self._opener.of(principal, session_id).workspace
        if not original:
            return workspace.open(path)
        with suppress(FileNotFoundError):
            if file := workspace.original(path):
                return file.open("rb")
        raise NotFound("file_not_found", f"No file was uploaded as {path[:200]!r}, so there is no original.")

    def open_of_run(self, principal: Principal, run_id: str, path: str) -> BinaryIO:
        """Opens a file as that run left it."""
        workspace = self._opener.of(principal, self._runs.get(principal, run_id).session_id).workspace
        # Read again, since opening the session gives an earlier release's runs their copies.
        for file in self._runs.get(principal, run_id).files:
            if file["path"] == path:
                if copy := workspace.outputs.find(file.get("sha256")):
                    return copy.open("rb")
                message = f"This run has no copy of {path[:200]!r}. The session's file of that name may be a later one."
                raise Gone("file_not_kept", message)
        raise NotFound("file_not_found", f"This run wrote no file {path[:200]!r}.")

    def open_variable(self, principal: Principal, session_id: str, name: str) -> BinaryIO:
        """A DataFrame of the session's kernel, as Parquet."""
        session = self._opener.of(principal, session_id)
        ledger = Ledger.of(session.workspace)
        if ledger.kept.get(name) and (file := session.workspace.open_kept(name)):
            return file
        is_untouched = ledger.kept.get(name, name not in ledger.variables)

        def open_table(_: object) -> BinaryIO | None:
            table = next((frame.table for frame in session.frames() if frame.variable == name), None)
            return session.results.snapshot(principal, table.id).open("rb") if table else None

        if is_untouched and (file := session.with_uploads(open_table)):
            return file
        if name in ledger.variables:
            message = (
                f"{name} is not a DataFrame, or is too large or too mixed to be kept. Have a cell save it as a file."
            )
            raise InvalidInput("variable_not_kept", message)
        raise NotFound("variable_not_found", f"This session has no variable {name[:100]!r}.")

    def delete(self, principal: Principal, session_id: str, path: str) -> None:
        """Deletes a file, with its original and its tables. The file goes last, so a failed try can be repeated."""
        with self._opener.exclusively(principal, session_id) as session:
            workspace = session.workspace
            uploads = [upload for upload in session.sessions.uploads(session_id) if upload.path == path]
            if original := workspace.original(path):
                original.unlink()
            session.kernels.forget(workspace, *(upload.variable for upload in uploads))
            if uploads:
                session.sessions.set_uploads(principal, session_id, path, [])
                for upload in uploads:
                    session.results.delete(id=upload.table_id)
                session.drop_copies_of_deleted_tables()
            save_history(workspace, history_without(workspace, path))
            try:
                workspace.delete(path)
            except NotFound:
                if not (original or uploads):  # A cell may have deleted the upload.
                    raise


def _as_uploads(
    session: OpenSession, path: str, reading: Reading, stored: list[Table], options: ReadOptions, *, replace: bool
) -> list[Upload]:
    """Gives each table its variable."""
    taken = {upload.variable for upload in session.sessions.uploads(session.session_id) if upload.path != path}
    if not replace:  # The kernel may be in another process, where only the ledger can tell what it holds.
        taken.update(Ledger.of(session.workspace).variables)
    uploads, given = [], options.model_dump(exclude_defaults=True)
    for named, table in zip(reading.tables, stored, strict=True):
        taken.add(variable := variable_name(_label(path, named, reading), taken))
        part = named.label if len(stored) > 1 else None
        uploads.append(Upload(path=path, variable=variable, table_id=table.id, part=part, options=given))
    return uploads


def _label(path: str, table: NamedTable, reading: Reading) -> str:
    stem = Path(without_gz(table.member or path)).stem
    has_siblings = sum(other.member == table.member for other in reading.tables) > 1
    return f"{stem} {table.name}" if has_siblings and table.name else stem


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
