"""Lists a session's uploads, present and replaced, in the order in which they came."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from calliope.store.archive import ArchivedSession, UploadedVariable


@dataclass(frozen=True)
class Version:
    """One reading of a file."""

    path: str
    sent_at: datetime  # the same for each reading of one upload
    uploaded_at: datetime
    tables: list[UploadedVariable]
    sha256: str | None = None  # of one that was replaced
    is_lost: bool = False


def versions_of(session: ArchivedSession) -> list[Version]:
    history = session.upload_history

    def version(path: str, uploaded_at: datetime, **rest: Any) -> Version:
        sent = (each.created_at for each in history.records if each.path == path and each.created_at <= uploaded_at)
        return Version(path, max(sent, default=uploaded_at), uploaded_at, **rest)

    times = {upload.path: upload.created_at for upload in session.uploads} | history.uploaded_at
    present = [
        version(path, at, tables=[each for each in session.uploads if each.path == path]) for path, at in times.items()
    ]
    replaced = [version(**dict(each), is_lost=each.sha256 is None) for each in history.replaced]
    return sorted([*replaced, *present], key=lambda version: version.uploaded_at)
