"""Remembers when each upload came, and the replaced ones that a run could have read, for exported notebooks."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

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


def history_without(workspace: Workspace, path: str) -> UploadHistory:
    history = load_history(workspace)
    history.uploaded_at.pop(path, None)
    history.replaced = [each for each in history.replaced if each.path != path]
    return history


def history_after_upload(session: OpenSession, path: str, most_bytes: float) -> UploadHistory:
    """The history once a file is uploaded there now. It copies the one that is replaced, if that may be needed."""
    workspace, sessions, session_id = session.workspace, session.sessions, session.session_id
    history = load_history(workspace)
    if original := workspace.original(path):
        since = history.uploaded_at.get(path) or sessions.uploaded_at(session_id, path) or BEFORE_ANY_RUN
        if sessions.has_run_since(session_id, since):
            with original.open("rb") as file:
                digest = workspace.replaced_uploads.keep(file, os.fstat(file.fileno()).st_size, most_bytes)
            tables = [UploadedVariable(**dict(each)) for each in sessions.uploads(session_id) if each.path == path]
            history.replaced.append(ReplacedUpload(path=path, uploaded_at=since, tables=tables, sha256=digest))
    history.uploaded_at[path] = datetime.now(UTC)
    return history
