from pydantic import BaseModel, ConfigDict, JsonValue


class Notice(BaseModel):
    """Something that a reader must know: a warning on a run, a note on an upload, or an error."""

    model_config = ConfigDict(frozen=True)

    code: str
    message: str


class Doubt(BaseModel):
    """A choice that the file itself does not settle. Reading it again with `option` set to one of `values` does."""

    option: str
    values: list[JsonValue]


class FileNote(Notice):
    """What the reader inferred about a file, or set aside from it."""

    table: str | None = None  # the label of the table that it is about, where a file may hold several
    lines: list[str] = []  # the file's own words around the table: its titles, units or footnotes
    doubt: Doubt | None = None
