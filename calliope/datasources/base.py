from collections.abc import Generator, Mapping, Sequence
from typing import Any, Protocol

from calliope.core.cancel import CancelToken
from calliope.datasources.guard import Query
from calliope.datasources.schema import TableSchema

Batches = Generator[Sequence[Sequence[Any]], None, None]


class Datasource(Protocol):
    """One engine's side of a datasource. Each method raises `Unavailable` when the database cannot be reached."""

    name: str
    description: str
    dialect: str  # sqlglot's name for it

    def tables(self) -> list[TableSchema]:
        """The live schema, by name. The same list comes back for as long as the schema is unchanged."""

    def refresh(self) -> None:
        """Makes `tables` read the schema again."""

    def execute(self, query: Query, params: Mapping[str, Any] | None, cancel: CancelToken) -> tuple[list[str], Batches]:
        """The column names and the rows. The connection is held until the rows are used up or closed."""
