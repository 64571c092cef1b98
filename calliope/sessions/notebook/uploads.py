"""Lists a session's uploads, present and replaced, in the order in which they came."""

from dataclasses import dataclass
from datetime import datetime

from calliope.store.archive import ArchivedSession, UploadedVariable


@dataclass(frozen=True)
class Version:
    path: str
    uploaded_at: datetime
    tables: list[UploadedVariable]
    sha256: str | None = None  # of one that was replaced
    is_lost: bool = False


def versions_of(session: ArchivedSession) -> list[Version]:
    history = session.upload_history
    times = {upload.path: upload.created_at for upload in session.uploads} | history.uploaded_at
    present = [Version(path, at, [each for each in session.uploads if each.path == path]) for path, at in times.items()]
    replaced = [Version(**dict(each), is_lost=each.sha256 is None) for each in history.replaced]
    return sorted([*replaced, *present], key=lambda version: version.uploaded_at)
