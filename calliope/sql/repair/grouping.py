"""Mends a GROUP BY that only some engines accept."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.repair.change import Change
from calliope.sql.scopes import Schema


def complete_grouping(tree: exp.Expr, schema: Schema) -> Iterator[Change]:
    """Some engines want every selected column grouped, although the table's primary key already is."""
    for select in tree.find_all(exp.Select):
        if group := select.args.get("group"):
            grouped = {(found[0].alias, found[2]) for each in group.expressions if (found := schema.origin(each))}
            for selected in select.expressions:
                if (found := schema.origin(selected.unalias())) and (found[0].alias, found[2]) not in grouped:
                    source, table, _ = found
                    if table.primary_key and all((source.alias, key) in grouped for key in table.primary_key):
                        group.append("expressions", selected.unalias().copy())
                        yield Change("grouping", f"Grouped by {selected.unalias().sql()} too.")
