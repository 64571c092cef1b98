"""Makes an upload's file, original and tables appear together or not at all, through a failure or a crash.

All that is new is made ready in the session's `pending` folder, beside a plan and links to what it replaces. Then the
files are swapped, and one transaction in the store commits the upload. `settle` reads from that folder how far it
came, and finishes or undoes it, so the same code follows a success, an error and a crash. Hold the session's lock.
"""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pydantic import BaseModel

from calliope.core.errors import StoreError
from calliope.sandbox.ledger import Ledger
from calliope.sessions.open_session import OpenSession
from calliope.sessions.upload_history import drop_unlisted_copies, history_file
from calliope.store.archive import UploadHistory
from calliope.store.disk import sync_to_disk
from calliope.store.sessions import Upload

log = logging.getLogger(__name__)

_FOLDERS = ("originals", "files")


class _Plan(BaseModel):
    path: str
    new_in: list[str]  # the folders in which it replaces nothing
    table_ids: set[str]
    stale_variables: set[str]


class PendingUpload:
    def __init__(self, session: OpenSession) -> None:
        self._session = session
        self._workspace = session.workspace
        self._folder = session.workspace.root / "pending"
        self._plan = self._folder / "plan.json"
        self._swapped = self._folder / "swapped"
        self._history = self._folder / "history.json"
        self._stored: list[str] = []

    @property
    def exists(self) -> bool:
        return self._folder.exists()

    @property
    def is_swapping(self) -> bool:
        return self._plan.exists()

    @contextmanager
    def settled_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            try:
                self.settle()
            except (OSError, StoreError) as error:  # It would hide whether the upload was committed.
                log.warning("An upload could not be tidied up, so the session's next request will: %s", error)

    def receive(self, source: BinaryIO) -> Path:
        """Stages the uploaded bytes, and returns a copy that no cell can swap while it is read."""
        (self._workspace.files_dir.parent / self._folder.name).mkdir()
        with self._new("originals").open("xb") as target:
            shutil.copyfileobj(source, target)
        shutil.copy2(self._new("originals"), self._new("files"))
        sync_to_disk(*map(self._new, _FOLDERS))
        return self._new("originals")

    def store(self, table: pa.Table) -> str:
        session = self._session
        self._stored.append(session.results.store_upload(session.principal, session.session_id, table))
        self._delete_if_unused(self._stored[-1])
        return self._stored[-1]

    def place_for(self, name: str, *, replace: bool) -> str:
        there = self._workspace.files_dir / name
        is_folder = not there.is_symlink() and there.is_dir()
        return name if replace and not is_folder else self._workspace.free_name(name)

    def commit(self, path: str, uploads: Sequence[Upload], history: UploadHistory) -> None:
        session, workspace = self._session, self._workspace
        places = {"originals": workspace.originals_dir / path, "files": workspace.files_dir / path}
        replaced = self._uploads_at(path)
        for upload in replaced:
            self._delete_if_unused(upload.table_id)
        made_by_cells = {upload.variable for upload in uploads} & Ledger.of(workspace).variables.keys()
        plan = _Plan(
            path=path,
            new_in=[folder for folder, place in places.items() if not os.path.lexists(place)],
            table_ids={upload.table_id for upload in uploads},
            stale_variables=made_by_cells | {upload.variable for upload in replaced},
        )
        self._history.write_text(history.model_dump_json(), encoding="utf-8")
        (draft := self._plan.with_suffix(".partial")).write_text(plan.model_dump_json(), encoding="utf-8")
        sync_to_disk(self._history, draft)
        sync_to_disk(draft.replace(self._plan), self._folder)
        for folder, place in places.items():
            if folder not in plan.new_in:
                _set_aside(place, self._old(folder))
                sync_to_disk(self._folder, self._plan)
            self._new(folder).replace(place)
        sync_to_disk(workspace.originals_dir, workspace.files_dir)
        self._swapped.touch()
        try:
            sync_to_disk(self._swapped)
            session.sessions.set_uploads(session.principal, session.session_id, path, uploads)
        except BaseException:
            if not (uploads or replaced):  # The store cannot tell that one with no tables has failed.
                self._swapped.unlink()
            raise

    def settle(self) -> None:
        """Finishes or undoes the upload. It can be cut off at any point, and called again."""
        if not self.exists:
            return
        if self.is_swapping:
            plan = _Plan.model_validate_json(self._plan.read_bytes())
            if self._swapped.exists() and plan.table_ids == {each.table_id for each in self._uploads_at(plan.path)}:
                self._finish(plan)
            else:
                self._undo(plan)
            sync_to_disk(self._workspace.originals_dir, self._workspace.files_dir)
            self._plan.unlink()
            sync_to_disk(self._folder)
        # Files first, since deleting from the store takes room.
        for folder in _FOLDERS:
            self._new(folder).unlink(missing_ok=True)
        drop_unlisted_copies(self._workspace)
        in_use = {upload.table_id for upload in self._session.sessions.uploads(self._session.session_id)}
        for table_id in {*self._stored, *(mark.stem for mark in self._folder.glob("*.table"))} - in_use:
            self._session.results.delete(id=table_id)
        shutil.rmtree(self._folder)

    def _finish(self, plan: _Plan) -> None:
        for folder in _FOLDERS:
            self._old(folder).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self._history.replace(history_file(self._workspace))
        self._session.kernels.forget(self._workspace, *plan.stale_variables)

    def _undo(self, plan: _Plan) -> None:
        for folder in _FOLDERS:
            place = self._workspace.root / folder / plan.path
            if os.path.lexists(self._old(folder)):
                self._old(folder).replace(place)
            elif folder in plan.new_in and not self._new(folder).exists():
                place.unlink(missing_ok=True)

    def _delete_if_unused(self, table_id: str) -> None:
        """Marks a table for `settle` to delete, unless an upload then uses it."""
        (self._folder / f"{table_id}.table").touch()

    def _uploads_at(self, path: str) -> list[Upload]:
        return [each for each in self._session.sessions.uploads(self._session.session_id) if each.path == path]

    def _new(self, folder: str) -> Path:
        return self._folder / f"new-{folder}"

    def _old(self, folder: str) -> Path:
        return self._folder / f"old-{folder}"


def _set_aside(file: Path, backup: Path) -> None:
    """Backs a file up, by a hard link where the file system has them, so that a reader never finds the file missing."""
    with suppress(FileNotFoundError):  # A cell has just deleted it.
        try:
            os.link(file, backup, follow_symlinks=False)
        except (OSError, NotImplementedError):
            file.replace(backup)
