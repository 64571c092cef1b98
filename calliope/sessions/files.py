"""A session's files: lists, opens and deletes them."""

from contextlib import suppress
from typing import BinaryIO

from pydantic import Field

from calliope.core.errors import Gone, InvalidInput, NotFound
from calliope.core.fields import Page
from calliope.core.principal import Principal
from calliope.core.uploads import HowRead
from calliope.sandbox.ledger import Ledger
from calliope.sandbox.workspace import FileInfo
from calliope.sessions.opener import SessionOpener
from calliope.sessions.running import SessionRuns
from calliope.sessions.upload_history import history_after_deletion, history_of, save_history
from calliope.sessions.uploads import UploadedTable, with_tables


class ListedFile(HowRead, FileInfo):
    tables: list[UploadedTable] = Field([])


class Files:
    def __init__(self, opener: SessionOpener, runs: SessionRuns) -> None:
        self._runs = runs
        self._opener = opener

    def page(self, principal: Principal, session_id: str, page: Page) -> tuple[list[ListedFile], int]:
        session = self._opener.of(principal, session_id)
        files, total = page.of(session.workspace.list_files())
        present = history_of(session).present()
        uploads = with_tables(session, [present[file.path] for file in files if file.path in present])
        by_path = {each.path: dict(each) for each in uploads}
        return [ListedFile(**dict(file) | by_path.get(file.path, {})) for file in files], total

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
            history = history_after_deletion(session, path)
            if original := workspace.original(path):
                original.unlink()
            session.kernels.forget(workspace, *(upload.variable for upload in uploads))
            if uploads:
                session.sessions.set_uploads(principal, session_id, path, [])
                for upload in uploads:
                    session.results.delete(id=upload.table_id)
                session.drop_copies_of_deleted_tables()
            save_history(workspace, history)
            try:
                workspace.delete(path)
            except NotFound:
                if not (original or uploads):  # A cell may have deleted the upload.
                    raise
