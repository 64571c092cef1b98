"""Cuts a schema to a prompt budget, by table and then by column."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from functools import lru_cache

from calliope.models.gateway import estimate_tokens
from calliope.sql.schema import TableSchema
from calliope.sql.values import CellValue
from calliope.sql.words import stems

# When a schema has to be cut, no table takes more than this share, so that a very wide one leaves room for its joins.
ONE_TABLE_SHARE = 0.4

_tokens = lru_cache(maxsize=20_000)(estimate_tokens)


def fits(tables: Sequence[TableSchema], room: float) -> bool:
    return sum(_tokens(table.ddl) for table in tables) <= room


def fit_tables(
    ranked: Sequence[TableSchema], question: str, values: Collection[CellValue], room: float
) -> list[TableSchema]:
    most = room if len(ranked) == 1 else room * ONE_TABLE_SHARE
    kept: list[TableSchema] = []
    for table in ranked:
        if _tokens(table.ddl) > most and room >= most:
            table = _fit_columns(table, question, {cell.column for cell in values if cell.table == table.name}, most)
        if _tokens(table.ddl) <= room or not kept:
            kept.append(table)
            room -= _tokens(table.ddl)
    return kept


def _fit_columns(table: TableSchema, question: str, holding_values: set[str], room: float) -> TableSchema:
    """Cuts a table to fit. It keeps, in order: the primary key, the columns asked about, foreign keys, the rest."""
    asked = stems(question)
    keys = {name for key in table.foreign_keys for name in key.columns}

    def worth(name: str, comment: str | None) -> tuple[bool, float, bool]:
        named = stems(name)
        matched = len(named & asked) / max(len(named), 1) + 0.1 * len(stems(comment or "") & asked)
        return name in table.primary_key, matched + (name in holding_values), name in keys

    best_first = sorted(table.columns, key=lambda column: worth(column.name, column.comment), reverse=True)

    def first(count: int) -> TableSchema:
        names = {column.name for column in best_first[:count]}
        return table.changed(
            columns=[column for column in table.columns if column.name in names],
            foreign_keys=[key for key in table.foreign_keys if names.issuperset(key.columns)],
            comment=f"and {len(table.columns) - count} more columns. {table.comment or ''}",
        )

    counts = range(1, len(best_first))
    return first(max(1, bisect_right(counts, room, key=lambda count: estimate_tokens(first(count).ddl))))
