"""What a session remembers of each upload."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel

from calliope.core.notice import FileNote, Notice
from calliope.core.table import OR_NEWER


class HowRead(BaseModel):
    """How a file was last read."""

    options: dict[str, Any] = {}
    notes: list[FileNote] = []
    refusal: Notice | None = None  # why it could not be


class UploadRecord(HowRead):
    """A file that was sent. Once it is deleted or replaced, only its path and its time are left."""

    path: str
    created_at: AwareDatetime
    state: Annotated[Literal["present", "replaced", "deleted"], OR_NEWER] = "present"
