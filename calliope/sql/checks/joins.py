"""Joins that match the wrong rows, or repeat them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.probes import Probes
from calliope.sql.repair.names import equated_columns
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema, own
from calliope.sql.words import stems


@dataclass(frozen=True)
class _Side:
    alias: str
    table: TableSchema
    column: str

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column}"


def doubt_joins(select: exp.Select, question: str, schema: Schema, probes: Probes) -> Iterator[Doubt]:
    joins = joined_sides(select, schema)
    for left, right in joins:
        yield from _doubt_join(left, right, schema, probes)
    for left, right in _matched_with_subqueries(select, schema):
        # That nothing matches may be the very answer to an IN.
        if schema.is_off_keys(left.table, left.column, right.table, right.column):
            yield _off_keys(left, right, schema)
    yield from _doubt_totals(select, joins, schema, probes)
    yield from _doubt_idle_tables(select, joins, question, schema, probes)


def joined_sides(select: exp.Select, schema: Schema) -> list[tuple[_Side, _Side]]:
    sides = ((_side(a, schema), _side(b, schema)) for a, b in equated_columns(select))
    return [(a, b) for a, b in sides if a and b and a.alias != b.alias]


def _matched_with_subqueries(select: exp.Select, schema: Schema) -> Iterator[tuple[_Side, _Side]]:
    for test in [*own(select, exp.In), *own(select, exp.EQ)]:
        query = test.args.get("query") or test.expression
        if isinstance(query, exp.Subquery) and len(query.selects) == 1:
            left, right = _side(test.this, schema), _side(query.selects[0].unalias(), schema)
            if left and right:
                yield left, right


def _doubt_join(left: _Side, right: _Side, schema: Schema, probes: Probes) -> Iterator[Doubt]:
    is_off_keys = schema.is_off_keys(left.table, left.column, right.table, right.column)
    if probes.join_matches(left.table, right.table, (left.column, right.column)) is False:
        advice = _off_keys(left, right, schema).advice if is_off_keys else None
        yield Doubt("join_matches_nothing", f"The join {left} = {right} matches no rows.", advice=advice)
    elif is_off_keys:
        yield _off_keys(left, right, schema)


def _off_keys(left: _Side, right: _Side, schema: Schema) -> Doubt:
    message = f"Matching {left} with {right} does not follow the foreign keys between these tables."
    return Doubt("join_off_keys", message, advice=how_to_join(schema, [left.table.name], [right.table.name]))


def _doubt_totals(
    select: exp.Select, joins: list[tuple[_Side, _Side]], schema: Schema, probes: Probes
) -> Iterator[Doubt]:
    group = select.args.get("group", exp.Group())
    grouped = {side.alias for each in group.expressions if (side := _side(each, schema))}
    for total in [*own(select, exp.Sum), *own(select, exp.Avg)]:
        summed = [side for column in total.find_all(exp.Column) if (side := _side(column, schema))]
        if summed and not total.find(exp.Distinct):
            # With columns of several tables, the rows of the finest one are meant.
            found = [repeating_table(side.alias, joins, grouped, probes) for side in summed]
            if all(found):
                repeats = f"The join to {found[0]} repeats rows of {summed[0].table.name}"
                yield Doubt(
                    "join_multiplies_rows",
                    f"{repeats}, so {total.sql()} counts some of them more than once.",
                    advice=f"Do not join {found[0]} to {summed[0].table.name}.",
                )


def _doubt_idle_tables(
    select: exp.Select, joins: list[tuple[_Side, _Side]], question: str, schema: Schema, probes: Probes
) -> Iterator[Doubt]:
    """A table that is joined, but neither used nor asked about, can only drop or repeat rows."""
    if not joins or select.is_star or select.args.get("group") or select.args.get("distinct"):
        return
    # A condition that ties a subquery to the outer row is no join.
    aliases = {source.alias for source in schema.sources(select)}
    joins = [pair for pair in joins if all(side.alias in aliases for side in pair)]
    uses = Counter(owner.alias for column in select.find_all(exp.Column) for owner in schema.owners(column))
    links = Counter(side.alias for pair in joins for side in pair)
    needed = [source for source in schema.sources(select) if uses[source.alias] > links[source.alias]]
    only = needed[0].table if len(needed) == 1 else None
    asked = stems(question)
    for side in (side for pair in joins for side in pair):
        # By a word's start, since "who ordered" asks about `orders`.
        is_asked_about = any(word.startswith(tuple(stems(side.table.bare_name))) for word in asked)
        if uses[side.alias] != 1 or is_asked_about:
            continue
        repeats_itself = side.table.primary_key != [side.column] and probes.repeats(side.table, [side.column])
        if repeats_itself or (only and repeating_table(needed[0].alias, joins, set(), probes)):
            yield Doubt(
                "join_unused",
                f"The query joins {side.table.name} and uses nothing of it, which repeats or drops rows.",
                advice=f"The table {only.name} has all the columns, so use no join." if only else None,
            )


def repeating_table(start: str, joins: list[tuple[_Side, _Side]], grouped: set[str], probes: Probes) -> str | None:
    """Walking the joins outwards, the first table that has several rows for one of `start`'s within a group."""
    both_ways = [*joins, *((right, left) for left, right in joins)]
    reached = [start]
    for alias in reached:
        onward = [far for near, far in both_ways if near.alias == alias and far.alias not in reached]
        for far_alias in dict.fromkeys(far.alias for far in onward):
            reached.append(far_alias)
            table = next(far.table for far in onward if far.alias == far_alias)
            columns = [far.column for far in onward if far.alias == far_alias]
            is_unique = bool(table.primary_key) and set(table.primary_key) <= set(columns)
            if not is_unique and far_alias not in grouped and probes.repeats(table, columns):
                return table.name
    return None


def _side(node: exp.Expr, schema: Schema) -> _Side | None:
    origin = schema.origin(node)
    return _Side(origin[0].alias, origin[1], origin[2]) if origin else None
