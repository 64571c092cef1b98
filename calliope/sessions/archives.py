"""Exports a session as a notebook or an archive, and restores an archive. docs/notebooks.md gives the format."""

import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from pydantic import ValidationError

from calliope.charts import Chart
from calliope.charts.inert import inert_figure
from calliope.core.errors import InvalidInput, NotFound, TooLarge
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.sessions import Session
from calliope.core.settings import Settings
from calliope.sandbox.copies import DIGEST, Copies
from calliope.sandbox.workspace import FileInfo, Workspace, is_file_path
from calliope.sessions.archived_frames import pack_frames, unpack_frames, unpack_member
from calliope.sessions.notebook import compose_notebook, pack_notebook
from calliope.sessions.notebook.composer import Composer
from calliope.sessions.open_session import OpenSession
from calliope.sessions.opener import SessionOpener
from calliope.sessions.running import SessionRuns
from calliope.sessions.upload_history import load_history, save_history
from calliope.sql.catalog import Datasources
from calliope.store.archive import ArchivedSession, ArchiveStore
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore

RECORDS = "session.json"
MAX_RECORDS_MB = 256
MAX_MEMBERS = 100_000
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError, pa.ArrowException),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, sa.exc.StatementError),
)


@dataclass
class Archives:
    _settings: Settings
    _datasources: Datasources
    _store: ArchiveStore
    _sessions: SessionStore
    _results: ResultStore
    _runs: SessionRuns
    _opener: SessionOpener

    def notebook(self, principal: Principal, session_id: str) -> str:
        with self._at_rest(principal, session_id) as (session, archived):
            return str(nbformat.writes(compose_notebook(session.workspace, archived).notebook()))

    def notebook_with_files(self, principal: Principal, session_id: str) -> IO[bytes]:
        with self._at_rest(principal, session_id) as (session, archived):
            return pack_notebook(session.workspace, compose_notebook(session.workspace, archived))

    def export(self, principal: Principal, session_id: str) -> IO[bytes]:
        with self._at_rest(principal, session_id) as (session, archived):
            return self._pack(session, archived)

    @contextmanager
    def _at_rest(self, principal: Principal, session_id: str) -> Iterator[tuple[OpenSession, ArchivedSession]]:
        """Gives the session and its records, while nothing changes them."""
        self._runs.check_free(principal, session_id)
        self._results.wait_for_session(session_id)
        with self._opener.exclusively(principal, session_id) as session:
            archived = self._store.read(session_id)
            archived.upload_history = load_history(session.workspace)
            yield session, archived

    def _pack(self, session: OpenSession, archived: ArchivedSession) -> IO[bytes]:
        workspace = session.workspace
        used = {each.datasource for each in archived.result_tables}
        used |= {each.details.get("datasource") for each in archived.messages}
        used |= {each.data["datasource"] for each in archived.events if each.type == "query"}
        rules = map(self._datasources.privacy, used)
        archived.private_datasources = sorted(each.datasource for each in rules if not each.shows_values)
        file = tempfile.TemporaryFile(dir=self._settings.data_dir)  # noqa: SIM115 - the response closes it
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            pack_frames(workspace, archived, archive)
            archive.writestr(RECORDS, archived.model_dump_json())
            for name, (copies, digest) in _copies(archived, workspace).items():
                if copy := copies.find(digest):
                    archive.write(copy, name)
            for table in archived.result_tables:
                for suffix, path in self._results.files(table.id).items():
                    if path.exists():
                        archive.write(path, f"tables/{table.id}{suffix}", zipfile.ZIP_STORED)
            for name, path in workspace.originals().items():
                archive.write(path, f"originals/{name}")
            for each in workspace.list_files():
                with (
                    suppress(NotFound),
                    workspace.open(each.path) as source,
                    archive.open(f"files/{each.path}", "w", force_zip64=True) as target,
                ):
                    shutil.copyfileobj(source, target)
        file.seek(0)
        return file

    def restore(self, principal: Principal, source: IO[bytes]) -> Session:
        """Makes a new session from an archive. It runs and trains nothing, and a refusal leaves nothing behind."""
        session_id = new_id()
        workspace = self._opener.for_new_session(session_id)
        try:
            with zipfile.ZipFile(source) as archive, ExitStack() as undo:
                self._check_size(archive)
                archived, ids = ArchivedSession.model_validate_json(archive.read(RECORDS)).with_new_ids()
                for event in (event for event in archived.events if event.type == "chart"):
                    event.data = inert_figure(event.data) | {"code": event.data.get("code")}
                for table in (table for table in archived.result_tables if table.chart):
                    chart = Chart.model_validate(table.chart)
                    table.chart = chart.model_dump() | {"figure": inert_figure(chart.figure)}
                _check_file_names(archived)
                self._check_privacy(archived)
                Composer(archived, lambda digest: None).notebook()  # Raises unless its events make a notebook.
                undo.callback(workspace.destroy)
                workspace.root.mkdir(mode=0o700, parents=True)
                _unpack_files(archive, workspace)
                _unpack_copies(archive, archived, workspace)
                save_history(workspace, archived.upload_history)
                self._unpack_tables(archive, ids, undo)
                self._store.write(principal, session_id, archived)
                undo.callback(self._sessions.delete, session_id)
                unpack_frames(self._opener.of(principal, session_id), archived, archive)
                for run in archived.runs:
                    self._runs.get(principal, run.id)  # Raises unless its events make a run.
                undo.pop_all()
        except ValidationError as error:
            raise _not_an_archive(_explain(error)) from None
        except _DAMAGE as error:
            if getattr(error, "errno", None):
                raise  # The fault is this server's.
            raise _not_an_archive(str(error).partition("\n")[0][:200]) from None
        return self._sessions.get(principal, session_id)

    def _check_privacy(self, archived: ArchivedSession) -> None:
        if exposed := sorted(n for n in archived.private_datasources if self._datasources.privacy(n).shows_values):
            raise InvalidInput(
                "datasource_private",
                f"The archive holds values of the private datasource {exposed[0]!r}. This server has no private "
                "datasource of that name, so its model would be shown them. Nothing was imported.",
            )

    def _check_size(self, archive: zipfile.ZipFile) -> None:
        """Refuses an archive that is too large. Declared sizes will do, as zipfile reads no more than those."""
        members, most_mb = archive.infolist(), self._settings.code_disk_mb
        if (
            len(members) > MAX_MEMBERS
            or sum(member.file_size for member in members) > most_mb * 2**20
            or archive.getinfo(RECORDS).file_size > MAX_RECORDS_MB * 2**20
        ):
            raise TooLarge(
                "too_large",
                f"The archive unpacks to more than CODE_DISK_MB ({most_mb:g}), {MAX_MEMBERS:,} files, "
                f"or {MAX_RECORDS_MB} MB of conversation.",
            )

    def _unpack_tables(self, archive: zipfile.ZipFile, ids: Mapping[str, str], undo: ExitStack) -> None:
        names = set(archive.namelist())
        for old, new in ids.items():
            for suffix, path in self._results.files(new).items():
                if (name := f"tables/{old}{suffix}") in names:
                    undo.callback(path.unlink, missing_ok=True)
                    unpack_member(archive, name, path)
                    pq.read_metadata(path)


def _copies(archived: ArchivedSession, workspace: Workspace) -> dict[str, tuple[Copies, str]]:
    """The kept copies of files that the records name, each by its name in the archive."""
    folders = [
        ("outputs", workspace.outputs, [file.get("sha256") for file in archived.written_files()]),
        ("replaced", workspace.replaced_uploads, [each.sha256 for each in archived.upload_history.replaced]),
    ]
    return {f"{name}/{each}": (copies, each) for name, copies, digests in folders for each in digests if each}


def _check_file_names(archived: ArchivedSession) -> None:
    """Refuses unsafe file names, since they become URLs, and names in a notebook's zip."""
    history = archived.upload_history
    uploaded = [*history.uploaded_at, *history.present(), *(each.path for each in history.replaced)]
    uploaded += [each.path for each in archived.uploads]
    written = archived.written_files()
    if not (
        all(map(is_file_path, uploaded))
        and all(is_file_path(FileInfo(**file).path) for file in written)
        and all(re.fullmatch(DIGEST, file["sha256"]) for file in written if file.get("sha256") is not None)
    ):
        raise ValueError("a file has no valid name")


def _unpack_copies(archive: zipfile.ZipFile, archived: ArchivedSession, workspace: Workspace) -> None:
    names = set(archive.namelist())
    for name, (copies, digest) in _copies(archived, workspace).items():
        if name in names:
            with archive.open(name) as source:
                if copies.keep(source, archive.getinfo(name).file_size, float("inf")) != digest:
                    raise ValueError("a kept file is not the one that its name says")


def _unpack_files(archive: zipfile.ZipFile, workspace: Workspace) -> None:
    for member in archive.infolist():
        folder, _, path = member.filename.partition("/")
        if folder in ("files", "originals") and not member.is_dir():
            unpack_member(archive, member.filename, workspace.place_for(path, original=folder == "originals"))


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["loc"] == ("format",) and first["type"] == "literal_error":
        return "a later version made it, so upgrade this server"
    return f"{'.'.join(map(str, first['loc'])) or RECORDS}: {first['msg'].removeprefix('Value error, ')}"


def _not_an_archive(cause: str) -> InvalidInput:
    return InvalidInput("bad_archive", f"This is not a whole session archive ({cause}). Nothing was imported.")
