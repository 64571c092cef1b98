"""Carries a kernel's DataFrames in an archive. They are Parquet, and only the new session's kernel reads their rows."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from calliope.core.errors import Gone, TooLarge
from calliope.sandbox.guest import MAX_NAME_BYTES
from calliope.sandbox.ledger import Ledger
from calliope.sandbox.workspace import Workspace
from calliope.sessions.notebook.variables import names_bound, names_changed, statements_of
from calliope.sessions.open_session import OpenSession
from calliope.store.archive import ArchivedFrame, ArchivedSession
from calliope.store.disk import sync_to_disk


def pack_frames(workspace: Workspace, archived: ArchivedSession, archive: zipfile.ZipFile) -> None:
    """Writes the kept DataFrames to `archive`, and lists them in `archived`."""
    ledger, tables = Ledger.of(workspace), {table.id for table in archived.result_tables}
    archived.variables, archived.frames, archived.frame_sources = ledger.variables, {}, workspace.source_marks()
    for name in filter(_can_be_kept, ledger.kept):
        table_id = Path(ledger.tables.get(name, "")).stem
        archived.frames[name] = ArchivedFrame(
            is_current=ledger.kept[name], table_id=table_id if table_id in tables else None
        )
        if source := workspace.open_kept(name):
            with source, archive.open(_member(name), "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)


def unpack_frames(session: OpenSession, archived: ArchivedSession, archive: zipfile.ZipFile) -> None:
    """Restores an archive's DataFrames. The next cell reports any that could not be restored as lost."""
    workspace, members = session.workspace, set(archive.namelist())
    ledger, tables = Ledger(variables=archived.variables), {table.id for table in archived.result_tables}
    for mark in archived.frame_sources:
        workspace.add_source_mark(mark)
    for name, frame in (_from_tables(session, archived) if archived.frames is None else archived.frames).items():
        if not _can_be_kept(name) or frame.table_id not in {*tables, None}:
            raise ValueError("a DataFrame has no valid name or table")
        with suppress(Gone, TooLarge):
            if frame.table_id:
                ledger.tables[name] = session.copy_in(frame.table_id).name
        if _unpack(archive, name, workspace) if _member(name) in members else name in ledger.tables:
            ledger.kept[name] = frame.is_current
    ledger.save(workspace)


def unpack_member(archive: zipfile.ZipFile, name: str, path: Path) -> None:
    with archive.open(name) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target)
    sync_to_disk(path)


def _from_tables(session: OpenSession, archived: ArchivedSession) -> dict[str, ArchivedFrame]:
    """Finds the DataFrames of an older archive, which has only the uploads and the last result."""
    cells = [statements_of(event.data["code"]) for event in archived.events if event.type == "cell"]
    changed = {name for statements in cells for name in names_bound(statements) | names_changed(statements)}
    return {
        frame.variable: ArchivedFrame(is_current=frame.variable not in changed, table_id=frame.table.id)
        for frame in session.frames()
        if frame.variable in archived.variables and _can_be_kept(frame.variable)
    }


def _unpack(archive: zipfile.ZipFile, name: str, workspace: Workspace) -> bool:
    unpack_member(archive, _member(name), file := workspace.kept_file(name))
    try:
        pq.read_metadata(file)
    except (pa.ArrowException, OSError):  # A cell can leave anything there, which must not cost the whole archive.
        file.unlink()
        return False
    return True


def _can_be_kept(name: str) -> bool:
    return name.isidentifier() and len(name.encode()) <= MAX_NAME_BYTES


def _member(name: str) -> str:
    return f"frames/{name}.parquet"
