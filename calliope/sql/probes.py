"""Small queries that test what a model's query assumes. They share a short time limit, and then give None."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError
from calliope.sql.dialects import traits_of
from calliope.sql.engines.base import Datasource
from calliope.sql.schema import TableSchema, quote
from calliope.sql.values import holds_integers
from calliope.sql.words import spelling_key

PROBE_SECONDS = 2
MOST_CANDIDATES = 20_000


class Probes:
    def __init__(self, source: Datasource) -> None:
        self.dialect = source.dialect
        self._source = source
        self._limit = CancelToken(seconds=PROBE_SECONDS)

    def holds(self, table: TableSchema, column: str, value: str) -> bool | None:
        found = table.column(column)
        # To compare an enum with a label that it lacks is an error, and MySQL takes any word for the number 0.
        is_coded = (found and found.type == "ENUM") or holds_integers(table, column)
        name = self._as_text(column) if is_coded else self._name(column)
        return self._any(f"{table.sql_name} WHERE {name} = {self._text(value)}")

    def holds_unequal(self, table: TableSchema, column: str, value: str, others: list[str]) -> bool | None:
        """False where the column's collation already takes `others` for `value`."""
        name, listed = self._name(column), ", ".join(map(self._text, others))
        return self._any(f"{table.sql_name} WHERE {name} IN ({listed}) AND {name} <> {self._text(value)}")

    def spellings(self, table: TableSchema, column: str, value: str) -> list[str] | None:
        """Candidates for the same value in another spelling. No engine folds accents, so this goes by length."""
        length, cast = len(spelling_key(value)), self._as_text(column)
        letters = f"{traits_of(self.dialect).length_function}(REPLACE({cast}, ' ', ''))"
        rows = self._rows(
            f"SELECT DISTINCT {cast} FROM {table.sql_name} WHERE LOWER(TRIM({cast})) = {self._text(value.lower())}"
        ) or self._rows(
            f"SELECT DISTINCT {cast} FROM {table.sql_name} WHERE {letters} BETWEEN {length - 1} AND {length + 2} "
            f"LIMIT {MOST_CANDIDATES}"
        )
        return None if rows is None else [row[0] for row in rows if isinstance(row[0], str)]

    def join_matches(self, left: TableSchema, right: TableSchema, columns: tuple[str, str]) -> bool | None:
        on = f"a.{self._name(columns[0])} = b.{self._name(columns[1])}"
        return self._any(f"{left.sql_name} a JOIN {right.sql_name} b ON {on}")

    def repeats(self, table: TableSchema, columns: Sequence[str]) -> bool | None:
        names = list(map(self._name, columns))
        filled = " AND ".join(f"{name} IS NOT NULL" for name in names)
        return self._any(f"{table.sql_name} WHERE {filled} GROUP BY {', '.join(names)} HAVING COUNT(*) > 1")

    def _any(self, rows: str) -> bool | None:
        found = self._rows(f"SELECT 1 FROM {rows} LIMIT 1")
        return None if found is None else bool(found)

    def _rows(self, sql: str) -> list[Sequence[Any]] | None:
        try:
            return None if self._limit.cancelled else self._source.rows(sql, self._limit)
        except CalliopeError:
            return None

    def _name(self, column: str) -> str:
        return quote(column, self.dialect)

    def _as_text(self, column: str) -> str:
        return exp.cast(exp.column(column, quoted=True), "TEXT").sql(self.dialect)

    def _text(self, value: str) -> str:
        return exp.Literal.string(value).sql(self.dialect)
