"""Conditions that cannot do what their writer meant, whatever the question."""

from collections.abc import Iterator
from itertools import combinations

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.scopes import Schema, own

USE_INTERSECT = "To find what has both of two values, write one SELECT for each value, with INTERSECT between them."
USE_NOT_IN = "To find what has no such row, write WHERE its key NOT IN (SELECT ... of those that have one)."


def doubt_filters(select: exp.Select, schema: Schema) -> Iterator[Doubt]:
    where = select.args.get("where", exp.Where()).this
    required = list(where.flatten()) if isinstance(where, exp.And) else [where] if where else []
    equalities = [test for test in required if isinstance(test, exp.EQ) and isinstance(test.expression, exp.Literal)]
    for first, second in combinations(equalities, 2):
        if first.this == second.this and first.expression != second.expression:
            yield Doubt("filter_never_true", f"No row has both {first.sql()} and {second.sql()}.", advice=USE_INTERSECT)
    for test in required:
        if isinstance(test, exp.Is) and not test.args.get("negate") and _is_never_null(test, select, schema):
            yield Doubt(
                "filter_never_true", f"{test.this.sql()} is a primary key, and is never NULL here.", advice=USE_NOT_IN
            )
    for exists in own(select, exp.Exists):
        yield from _doubt_exists(exists, select, schema)


def _is_never_null(test: exp.Is, select: exp.Select, schema: Schema) -> bool:
    if not isinstance(test.expression, exp.Null) or (origin := schema.origin(test.this)) is None:
        return False
    source, table, column = origin
    sides = {join.side for join in select.args.get("joins", [])}
    may_be_missing = getattr(source.node.parent, "side", "") == "LEFT" or not sides.isdisjoint({"RIGHT", "FULL"})
    return column in table.primary_key and source.node.parent_select is select and not may_be_missing


def _doubt_exists(exists: exp.Exists, select: exp.Select, schema: Schema) -> Iterator[Doubt]:
    inside = {id(node) for node in exists.walk()}
    owners = (owner for column in exists.find_all(exp.Column) for owner in schema.owners(column))
    outer = [source.table.name for source in schema.sources(select) if source.table]
    if outer and all(id(owner.node) in inside and owner.columns is not None for owner in owners):
        inner = [table.name for node in exists.find_all(exp.Table) if (table := schema.table_of(node))]
        message = "The EXISTS does not refer to the row that it tests, so it keeps all rows or none."
        yield Doubt("filter_ignores_row", message, advice=how_to_join(schema, outer, inner))
