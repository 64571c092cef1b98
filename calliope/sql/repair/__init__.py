"""Mends a model's query by program, wherever the schema leaves only one reading.

The structure of a query is touched only if the engine refuses it, and only until the engine accepts it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product

from sqlglot import exp
from sqlglot.errors import SqlglotError, UnsupportedError

from calliope.core.errors import InvalidInput
from calliope.sql.dialects import traits_of, written
from calliope.sql.probes import Probes
from calliope.sql.repair.change import Change, Repair
from calliope.sql.repair.enums import compare_enums_as_text
from calliope.sql.repair.grouping import complete_grouping
from calliope.sql.repair.joins import add_missing_tables, rebuild_joins
from calliope.sql.repair.names import keep_aggregates_inside, mend_qualifiers, mend_spelling
from calliope.sql.repair.translation import translated, without_misreadings
from calliope.sql.repair.translation.syntax import keeps_its_words, with_limit_for_top, with_own_quotes
from calliope.sql.scopes import Schema
from calliope.sql.verbatim import parse

__all__ = ["Repair", "repair_structure", "without_misreadings"]

Pass = Callable[[exp.Expr, Schema], Iterator[Change]]

# In order. Qualifiers come last, since a table that is added may be the one that a column belongs to.
PASSES: list[Pass] = [mend_spelling, rebuild_joins, add_missing_tables, mend_qualifiers, keep_aggregates_inside]


def repair_structure(sql: str, schema: Schema, probes: Probes, check: Callable[[str], None]) -> list[Repair]:
    """The fewest repairs that lead to a query that `check` accepts, or none. Raises for one that would be misread."""
    dialect, tried = probes.dialect, {sql}
    every_pass = PASSES if traits_of(dialect).selects_ungrouped_columns else [*PASSES, complete_grouping]
    stages: list[list[Pass]] = [[], [mend_spelling, compare_enums_as_text], [*every_pass, compare_enums_as_text]]
    syntax, misreadings = partial(_syntax, schema=schema, dialect=dialect), partial(without_misreadings, schema, probes)
    for passes, translation in product(stages, [[], [partial(translated, schema, probes)]]):
        repairs: list[Repair] = []
        with suppress(SqlglotError, RecursionError):
            # What a column holds is known only once its name is right, so misreadings are sought last.
            for step in (syntax, *translation, partial(_mended, passes, schema, dialect), misreadings):
                repairs += step(repairs[-1].sql if repairs else sql)
            if repairs and repairs[-1].sql not in tried:
                tried.add(repairs[-1].sql)
                with suppress(InvalidInput):
                    check(repairs[-1].sql)
                    return repairs
    return []


def _syntax(sql: str, schema: Schema, dialect: str) -> Iterator[Repair]:
    if (plain := with_limit_for_top(with_own_quotes(sql, schema, dialect), dialect)) != sql:
        yield Repair(Change("dialect", "Wrote its quotes and its limit in the database's dialect."), plain)


def _mended(passes: list[Pass], schema: Schema, dialect: str, sql: str) -> Iterator[Repair]:
    if not passes:
        return
    tree = parse(sql, dialect)
    if not keeps_its_words(sql, rewritten := written(tree, dialect), dialect):
        raise UnsupportedError("the dialect lacks one of its clauses")
    repairs = [Repair(change, written(tree, dialect)) for mend in passes for change in mend(tree, schema)]
    # Writing it out again may be enough, as for FETCH FIRST on SQLite.
    yield from repairs or [Repair(Change("dialect", "Wrote its clauses in the database's dialect."), rewritten)]
