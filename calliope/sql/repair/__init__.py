"""Mends a model's query by program, wherever the schema leaves only one reading.

The structure of a query is touched only if the engine refuses it, and only if the engine accepts the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from calliope.core.errors import InvalidInput
from calliope.sql.dialects import traits_of
from calliope.sql.repair.change import Change
from calliope.sql.repair.dialects import readings, with_native_functions
from calliope.sql.repair.enums import compare_enums_as_text
from calliope.sql.repair.joins import add_missing_tables, rebuild_joins
from calliope.sql.repair.names import complete_grouping, keep_aggregates_inside, mend_qualifiers, mend_spelling
from calliope.sql.scopes import Schema

Pass = Callable[[exp.Expr, Schema], Iterator[Change]]

# In order. Qualifiers come last, since a table that is added may be the one that a column belongs to.
PASSES: list[Pass] = [mend_spelling, rebuild_joins, add_missing_tables, mend_qualifiers, keep_aggregates_inside]


@dataclass(frozen=True)
class Repair:
    change: Change
    sql: str  # after it


def repair_structure(sql: str, schema: Schema, dialect: str, check: Callable[[str], None]) -> list[Repair]:
    """The repairs that lead to a query that `check` accepts, or none."""
    for tree, translation in readings(sql, dialect):
        try:
            repairs = list(_repairs(tree, translation, schema, dialect))
            if not repairs:  # writing it out again may be enough, as for ILIKE on SQLite
                repairs = [Repair(Change("dialect", "Rewrote it in the database's dialect."), tree.sql(dialect))]
            # What the dialect cannot say must not be left out in silence.
            tree.sql(dialect, unsupported_level=ErrorLevel.RAISE)
            check(repairs[-1].sql)
        except (InvalidInput, SqlglotError, RecursionError):
            continue
        return repairs
    return []


def _repairs(tree: exp.Expr, translation: Change | None, schema: Schema, dialect: str) -> Iterator[Repair]:
    for change in filter(None, [translation, *with_native_functions(tree, dialect)]):
        yield Repair(change, tree.sql(dialect))
    for mend in [
        *PASSES,
        compare_enums_as_text,
        *([] if traits_of(dialect).selects_ungrouped_columns else [complete_grouping]),
    ]:
        for change in mend(tree, schema):
            yield Repair(change, tree.sql(dialect))
