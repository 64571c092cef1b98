"""Remembers when each upload came and how it was read, and the replaced ones that a run could have used."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from calliope.core.uploads import HowRead, UploadRecord
from calliope.sandbox.workspace import Workspace
from calliope.sessions.open_session import OpenSession
from calliope.store.archive import ReplacedUpload, UploadedVariable, UploadHistory
from calliope.store.disk import sync_to_disk

BEFORE_ANY_RUN = datetime(1970, 1, 1, tzinfo=UTC)


def history_file(workspace: Workspace) -> Path:
    return workspace.root / "uploads.json"


def load_history(workspace: Workspace) -> UploadHistory:
    with suppress(FileNotFoundError):
        return UploadHistory.model_validate_json(history_file(workspace).read_bytes())
    return UploadHistory()


def save_history(workspace: Workspace, history: UploadHistory) -> None:
    """Stores the history, only if it has changed, as the disk may be full. Call it under the session's lock."""
    if history == UploadHistory():
        history_file(workspace).unlink(missing_ok=True)
    elif history != load_history(workspace):
        (draft := workspace.root / "uploads.partial").write_text(history.model_dump_json(), encoding="utf-8")
        sync_to_disk(draft)
        draft.replace(history_file(workspace))
    drop_unlisted_copies(workspace)


def drop_unlisted_copies(workspace: Workspace) -> None:
    workspace.replaced_uploads.remove_all_but({each.sha256 for each in load_history(workspace).replaced})


def history_of(session: OpenSession) -> UploadHistory:
    """The history, with a record for each upload that an earlier release stored without one."""
    history = load_history(session.workspace)
    if unrecorded := session.workspace.originals().keys() - history.present().keys():
        options = {each.path: each.options for each in session.sessions.uploads(session.session_id)}
        history.records += [
            UploadRecord(path=path, created_at=_last_read(session, history, path), options=options.get(path, {}))
            for path in sorted(unrecorded)
        ]
        history.records.sort(key=lambda record: record.created_at)
    return history


def history_after_reset(session: OpenSession) -> UploadHistory:
    return UploadHistory(records=list(load_history(session.workspace).present().values()))


def history_after_deletion(session: OpenSession, path: str) -> UploadHistory:
    history = history_of(session)
    _end(history, path, "deleted")
    history.uploaded_at.pop(path, None)
    history.replaced = [each for each in history.replaced if each.path != path]
    return history


def history_after_reading(
    session: OpenSession, path: str, how: HowRead, most_bytes: float, *, is_reread: bool
) -> UploadHistory:
    """The history once a file is uploaded there now, or read again. It copies the last one, if that may be needed."""
    workspace, sessions, session_id = session.workspace, session.sessions, session.session_id
    history = history_of(session)
    if original := workspace.original(path):
        since = _last_read(session, history, path)
        if sessions.has_run_since(session_id, since):
            with original.open("rb") as file:
                digest = workspace.replaced_uploads.keep(file, os.fstat(file.fileno()).st_size, most_bytes)
            tables = [UploadedVariable(**dict(each)) for each in sessions.uploads(session_id) if each.path == path]
            history.replaced.append(ReplacedUpload(path=path, uploaded_at=since, tables=tables, sha256=digest))
    history.uploaded_at[path] = now = datetime.now(UTC)
    if is_reread:
        record = history.present()[path]
        history.records[history.records.index(record)] = record.model_copy(update=dict(how))
    else:
        _end(history, path, "replaced")
        history.records.append(UploadRecord(path=path, created_at=now, **dict(how)))
    return history


def _last_read(session: OpenSession, history: UploadHistory, path: str) -> datetime:
    return history.uploaded_at.get(path) or session.sessions.uploaded_at(session.session_id, path) or BEFORE_ANY_RUN


def _end(history: UploadHistory, path: str, state: Literal["replaced", "deleted"]) -> None:
    """Its notes go, since they quote the file."""
    if record := history.present().get(path):
        ended = UploadRecord(path=path, created_at=record.created_at, state=state)
        history.records[history.records.index(record)] = ended
