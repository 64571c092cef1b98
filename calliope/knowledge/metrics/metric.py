"""A figure that the business has defined."""

from dataclasses import dataclass
from typing import Self

from calliope.core.training import TrainingItem
from calliope.sql.scopes import Schema


@dataclass(frozen=True)
class Lifted:
    """A usual condition that a count goes without."""

    column: tuple[str, str]  # with its table
    values: frozenset[str]  # that the condition lets pass


@dataclass(frozen=True)
class Metric:
    name: str
    description: str
    expression: str  # an aggregate over `rows`; with no rows, arithmetic over other metrics
    rows: str | None  # a FROM clause, with any joins and WHERE
    time: str | None  # the column of `rows` that puts a row in a period
    item_id: str  # the training item that defines it
    read_from: str = ""  # where it is from, in words, if it was not trained as a metric
    lifted: Lifted | None = None

    @property
    def sentence(self) -> str:
        """Its definition, for an answer to quote."""
        meaning = f" ({self.description.strip().rstrip('.')})" if self.description else ""
        rows = f" over {self.rows.strip()[len('FROM ') :].replace(' WHERE ', ' where ')}" if self.rows else ""
        origin = f" It comes from {self.read_from}." if self.read_from else ""
        return " ".join(f"{self.name}{meaning} is {self.expression}{rows}.{origin}".split())

    def shown(self, *, in_short: bool) -> str:
        """For a prompt. In short it has no SQL, which a small model would piece into queries that do not run."""
        return (
            f"{self.name}: {self.description}"
            if in_short
            else self.sentence + f" Dated by {self.time}." * bool(self.time)
        )

    @classmethod
    def of(cls, item: TrainingItem, schema: Schema) -> Self:
        rows = None
        if name := item.details.get("table"):
            rows = f"FROM {table.sql_name if (table := schema.named(name)) else name}"
            rows += f" WHERE {condition}" if (condition := item.details.get("filter")) else ""
        return cls(str(item.name), item.description or "", item.content, rows, item.details.get("time"), item.id)
