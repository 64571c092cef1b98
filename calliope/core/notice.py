from pydantic import BaseModel, ConfigDict


class Notice(BaseModel):
    """Something that a reader must know: a warning on a run, a note on an upload, or an error."""

    model_config = ConfigDict(frozen=True)

    code: str
    message: str
