"""Looks for the joins that let a query run and be wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from calliope.agents.sql.probes import Probes
from calliope.agents.sql.repair.names import equated_columns
from calliope.core.notice import Notice
from calliope.datasources.schema import TableSchema
from calliope.datasources.scopes import Schema, own
from calliope.rag.ranking import stems


@dataclass(frozen=True)
class _Side:
    alias: str
    table: TableSchema
    column: str

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column}"


def doubts_about(tree: exp.Expr, question: str, schema: Schema, probes: Probes) -> Iterator[Notice]:
    for select in tree.find_all(exp.Select):
        sides = ((_side(a, schema), _side(b, schema)) for a, b in equated_columns(select))
        joins = [(a, b) for a, b in sides if a and b and a.alias != b.alias]
        for left, right in joins:
            yield from _doubt_join(left, right, schema, probes)
        yield from _doubt_totals(select, joins, schema, probes)
        yield from _doubt_idle_tables(select, joins, question, schema, probes)


def _doubt_join(left: _Side, right: _Side, schema: Schema, probes: Probes) -> Iterator[Notice]:
    if probes.join_matches(left.table, right.table, (left.column, right.column)) is False:
        yield Notice(code="join_matches_nothing", message=f"The join {left} = {right} matches no rows.")
    elif schema.is_off_keys(left.table, left.column, right.table, right.column):
        message = f"The join {left} = {right} does not follow the foreign keys between these tables."
        yield Notice(code="join_off_keys", message=message)


def _doubt_totals(
    select: exp.Select, joins: list[tuple[_Side, _Side]], schema: Schema, probes: Probes
) -> Iterator[Notice]:
    group = select.args.get("group", exp.Group())
    grouped = {side.alias for each in group.expressions if (side := _side(each, schema))}
    for total in [*own(select, exp.Sum), *own(select, exp.Avg)]:
        summed = [side for column in total.find_all(exp.Column) if (side := _side(column, schema))]
        if summed and not total.find(exp.Distinct):
            # With columns of several tables, the rows of the finest one are meant.
            found = [_repeating_table(side.alias, joins, grouped, probes) for side in summed]
            if all(found):
                message = f"The join to {found[0]} repeats rows of {summed[0].table.name}, so {total.sql()} counts some"
                yield Notice(code="join_multiplies_rows", message=f"{message} of them more than once.")


def _doubt_idle_tables(
    select: exp.Select, joins: list[tuple[_Side, _Side]], question: str, schema: Schema, probes: Probes
) -> Iterator[Notice]:
    """A table that is joined, but neither used nor asked about, can only drop or repeat rows."""
    if select.is_star or select.args.get("group") or select.args.get("distinct"):
        return
    uses = Counter(owner.alias for column in select.find_all(exp.Column) for owner in schema.owners(column))
    for side in (side for pair in joins for side in pair):
        is_idle = uses[side.alias] == 1 and stems(side.table.bare_name).isdisjoint(stems(question))
        if is_idle and side.table.primary_key != [side.column] and probes.repeats(side.table, [side.column]):
            message = f"The query joins {side.table.name} and uses nothing of it, which repeats or drops rows."
            yield Notice(code="join_unused", message=message)


def _repeating_table(start: str, joins: list[tuple[_Side, _Side]], grouped: set[str], probes: Probes) -> str | None:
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
