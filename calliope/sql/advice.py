"""What the schema says about a query's mistakes, in words for the model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.sql.guard import check_query
from calliope.sql.joins import Path
from calliope.sql.repair.names import names_an_output
from calliope.sql.scopes import Schema, cte_of, selects_around
from calliope.sql.words import singular

MOST_NOTES = 4
MOST_NAMED = 3


def how_to_join(schema: Schema, starts: list[str], ends: list[str]) -> str | None:
    paths = schema.joins.shortest_paths(starts, [end for end in ends if end not in starts])[:MOST_NAMED]
    ways = ", or else on ".join(map(_conditions, paths))
    return f"{paths[0][0].start} joins {paths[0][-1].end} on {ways}." if paths else None


def about_failures(refused: Sequence[str], schema: Schema, dialect: str) -> list[str]:
    notes = (about_names(sql, schema, dialect) for sql in refused)
    return list(dict.fromkeys(chain.from_iterable(notes)))


def about_names(sql: str, schema: Schema, dialect: str) -> list[str]:
    """Where the columns that a refused query could not find really are."""
    with suppress(InvalidInput):
        tree = check_query(sql, dialect).tree
        notes = [note for table in tree.find_all(exp.Table) for note in _about_table(table, schema)]
        notes += [note for column in tree.find_all(exp.Column) for note in _about_column(column, schema)]
        return list(dict.fromkeys(notes))[:MOST_NOTES]
    return []


def _about_table(node: exp.Table, schema: Schema) -> Iterator[str]:
    if isinstance(node.this, exp.Identifier) and not (cte_of(node) or schema.table_of(node)):
        yield f"There is no table {node.name}."
        if holders := [table.name for table in schema.tables.values() if table.column(singular(node.name))]:
            yield f"{singular(node.name)} is a column of {' and '.join(holders[:MOST_NAMED])}."


def _about_column(column: exp.Column, schema: Schema) -> Iterator[str]:
    owners = schema.owners(column)
    if column.is_star or names_an_output(column) or len(owners) == 1:
        return
    holders = [table.name for table in schema.tables.values() if table.column(column.name)]
    if owners:
        yield f"Several tables have a column {column.name}, so write its table before it."
    elif not holders:
        yield f"No table has a column {column.name}."
    elif len(holders) <= MOST_NAMED:
        yield f"The column {column.name} is only in {' and '.join(holders)}."
        used = [s.table.name for select in selects_around(column) for s in schema.sources(select) if s.table]
        if set(used).isdisjoint(holders) and (way := how_to_join(schema, used, holders)):
            yield way


def _conditions(path: Path) -> str:
    return " and ".join(f"{link.start}.{near} = {link.end}.{far}" for link in path for near, far in link.columns)
