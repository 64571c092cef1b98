"""Slips that leave a query valid, though no question could mean what it then says."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.subject import Subject
from calliope.sql.repair.names import equated_columns
from calliope.sql.scopes import own
from calliope.sql.values import holds_text
from calliope.sql.words import plain, stems


def compared_with_itself(subject: Subject) -> Iterator[Doubt]:
    """A name that the engine finds somewhere else than its writer meant, so that a test is true for every row."""
    schema = subject.schema
    for select in subject.tree.find_all(exp.Select):
        inside = [source.node for source in schema.sources(select)]
        tables = " or ".join(source.table.name for source in schema.sources(select) if source.table)
        is_compared = isinstance(select.parent, exp.Subquery) and isinstance(select.parent.parent, exp.Predicate)
        for origin in (schema.origin(each.unalias()) for each in select.expressions if is_compared and tables):
            if origin and not any(origin[0].node is node for node in inside):
                risk = f"A test compares {plain(origin[2])} with itself, so it keeps every row or none."
                yield Doubt(
                    "compared_with_itself",
                    risk,
                    advice=f"The column {origin[2]} is in {origin[1].name}, not in {tables}.",
                )
        for test in own(select, exp.EQ):
            left, right = schema.origin(test.this), schema.origin(test.expression)
            if left and right and left[0].node is right[0].node and left[2] == right[2]:
                risk = f"A test compares {plain(left[2])} with itself, so it keeps every row."
                yield Doubt(
                    "compared_with_itself", risk, advice=f"Do not compare {left[1].name}.{left[2]} with itself."
                )


def unlike_sets(subject: Subject) -> Iterator[Doubt]:
    """Names taken from numbers, or met with them, as in `SELECT name ... EXCEPT SELECT id ...`."""
    for operation in subject.tree.find_all(exp.Intersect, exp.Except):
        sides = [side.unnest().selects for side in (operation.this, operation.expression)]
        for pair in zip(*sides, strict=False):
            left, right = (subject.schema.trace(each.unalias()) for each in pair)
            if not (left and right) or holds_text(*left) == holds_text(*right) or stems(left[1]) & stems(right[1]):
                continue
            if not subject.schema.joins.are_keys_to_the_same_rows((left[0].name, left[1]), (right[0].name, right[1])):
                risk = f"The query matches {plain(left[1])} with {plain(right[1])}, which are different things."
                way = how_to_join(subject.schema, [right[0].name], [left[0].name]) or ""
                advice = f"Select {left[0].name}.{left[1]} on both sides of {operation.key.upper()}. {way}".strip()
                yield Doubt("unlike_sets", risk, advice=advice)


def any_row_of_a_group(subject: Subject) -> Iterator[Doubt]:
    """SQLite and MySQL show a column that is not grouped, and take it from whichever row they like."""
    select, schema = subject.tree, subject.schema
    groups = select.args.get("group", exp.Group()).expressions if isinstance(select, exp.Select) else []
    keys = [origin for each in groups if (origin := schema.origin(each))]
    if not isinstance(select, exp.Select) or not groups or len(keys) < len(groups):
        return
    # Beside MIN or MAX, SQLite takes it from that row.
    if any(isinstance(each, exp.Min | exp.Max) for each in own(select, exp.AggFunc)):
        return
    grouped = {(source.alias, name) for source, _, name in keys}
    for pair in equated_columns(select):
        sides = {(origin[0].alias, origin[2]) for each in pair if (origin := schema.origin(each))}
        grouped |= sides if sides & grouped else set()
    for shown in (each.unalias() for each in select.expressions):
        if (origin := schema.origin(shown)) is None:
            continue
        source, table, name = origin
        is_keyed = table.primary_key and all((source.alias, key) in grouped for key in table.primary_key)
        if is_keyed or (source.alias, name) in grouped:
            continue
        kinds = exp.Count(this=exp.Distinct(expressions=[shown.copy()]))
        counted = select.select(kinds.as_("kinds_in_group")).subquery("groups_shown")
        if subject.probes.any(exp.select("1").from_(counted).where("kinds_in_group > 1")):
            by = " and ".join(plain(each) for _, _, each in keys)
            risk = f"Each {by} has more than one {plain(name)}, and the answer shows just any one of them."
            advice = "Select only the columns that you group by, or leave GROUP BY to a subquery."
            yield Doubt("any_row_of_a_group", risk, advice=advice)
            return
