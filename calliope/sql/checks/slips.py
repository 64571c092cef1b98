"""Slips of a name that leave a query valid: a column compared with itself, or names taken from numbers."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.subject import Subject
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
