"""Upgrades runs that were stored without copies of their files, by copying those that are unchanged since."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa

from calliope.sandbox.kernel import MAX_FILES
from calliope.sandbox.workspace import FileInfo, Workspace
from calliope.sessions.open_session import OpenSession


def adopt_earlier_outputs(
    session: OpenSession, most_bytes: float, locked: Callable[[], AbstractContextManager[object]]
) -> None:
    """Makes the copies, once for each session, before anything new can overwrite the files."""
    workspace, sessions = session.workspace, session.sessions
    done = workspace.root / "outputs.adopted"
    if done.exists() or not workspace.root.exists():
        return
    if any(map(_lacks_a_copy, sessions.cell_events(session.session_id))):
        with locked():
            events = _still_as_written(sessions.cell_events(session.session_id), workspace)
            for file in workspace.keep_outputs([FileInfo(**event.data) for event in events.values()], most_bytes):
                sessions.amend_event(events[file.path].id, events[file.path].data | {"sha256": file.sha256})
    done.touch()


def _lacks_a_copy(event: sa.Row[Any]) -> bool:
    return event.type == "file" and "sha256" not in event.data


def _still_as_written(events: Sequence[sa.Row[Any]], workspace: Workspace) -> dict[str, sa.Row[Any]]:
    """The last write to each file, unless an upload or a cell whose writes were not all recorded may have followed."""
    unrecorded = _cells_not_fully_recorded(events)
    now, found = workspace.snapshot(), {}
    for path, event in {event.data["path"]: event for event in events if event.type == "file"}.items():
        if _lacks_a_copy(event) and path in now and not workspace.is_as_uploaded(path):
            size, written_ns, *_ = now[path]
            in_doubt = any(cell.id > event.id and cell.created_at.timestamp() < written_ns / 1e9 for cell in unrecorded)
            if size == event.data["bytes"] and not in_doubt:
                found[path] = event
    return found


def _cells_not_fully_recorded(events: Sequence[sa.Row[Any]]) -> list[sa.Row[Any]]:
    """The cells that were cut off, or wrote more files than are listed."""
    cells, running, files = {}, {}, Counter[int | None]()
    for event in events:
        step = (event.run_id, event.data.get("step_id"))
        if event.type == "cell":
            cells[event.id], running[step] = event, event.id
        elif event.type == "file":
            files[running.get(step)] += 1
        elif files[running.get(step)] < MAX_FILES:
            cells.pop(running.get(step), None)
    return list(cells.values())
