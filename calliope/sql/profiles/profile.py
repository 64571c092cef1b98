"""What a table held when it was last read. Rows may have been added since, so an answer must not rest on it alone."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from calliope.sql.schema import TableSchema

LONGEST_VALUE = 60
LONGEST_EXAMPLE = 25
SHORT_LIST = 25

Value = bool | int | float | str


class ColumnProfile(BaseModel):
    null_share: float | None = Field(None, description="From 0 to 1. Null, like any count, if it is not known.")
    distinct: int | None = Field(None, description="How many values it has, without NULL.")
    minimum: int | float | str | None = Field(None, description="Of numbers, or of dates in ISO form.")
    maximum: int | float | str | None = None
    holds_dates: bool = Field(False, description="Also where they are stored as text.")
    values: list[Value] = Field([], description="Short texts, or a few integers or booleans. Most common first.")
    is_complete: bool = Field(False, description="Whether it held no other value than these, and NULL.")
    example: str | None = Field(None, description="Its first short text.")
    json_keys: list[str] = Field([], description="Most common first. A nested one is written `a.b`.")
    has_stray_text: bool | None = Field(None, description="Whether a column of numbers holds text too.")

    @property
    def holds_numbers(self) -> bool:
        return isinstance(self.minimum, int | float)

    def cut_to(self, most: int) -> "ColumnProfile":
        is_short = len(self.values) <= most
        return self if is_short else self.model_copy(update={"values": self.values[:most], "is_complete": False})


class TableProfile(BaseModel):
    rows: int | None = Field(None, description="Null if they were not all counted.")
    keys: list[list[str]] = Field([], description="Sets of columns that no two rows share. The first is the grain.")
    columns: dict[str, ColumnProfile] = {}
    made_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    problem: str | None = Field(None, description="Why it is partial or missing. Null if the whole table was read.")

    @property
    def grain(self) -> list[str]:
        return self.keys[0] if self.keys else []

    @property
    def value_count(self) -> int:
        return sum(len(column.values) for column in self.columns.values())

    def in_short(self, table: TableSchema) -> "TableProfile":
        """Returns it for a reader: with the first values only, and no column that the table has lost since."""
        columns = {name: each.cut_to(SHORT_LIST) for name, each in self.columns.items() if table.column(name)}
        keys = [key for key in self.keys if columns.keys() >= set(key)]
        return self.model_copy(update={"columns": columns, "keys": keys})
