"""An engine may refuse to compare an enum with a label that it lacks, before any check can find the right one."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.comparisons import comparisons
from calliope.sql.checks.places import as_text
from calliope.sql.repair.change import Change
from calliope.sql.scopes import Schema


def compare_enums_as_text(tree: exp.Expr, schema: Schema) -> Iterator[Change]:
    for comparison in list(comparisons(tree, schema)):
        if comparison.place.type == "ENUM" and not comparison.place.shaped.find(exp.Cast):
            for column in list(comparison.operand.find_all(exp.Column)):
                column.replace(as_text(column))
            yield Change("literal", f"Compared {comparison.place} as text.")
