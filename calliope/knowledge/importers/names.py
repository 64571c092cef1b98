"""Finds the table that another tool means, whose name for it may hold a database or a schema more, or one less."""

import re

from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

LONGEST_SHEET_NAME = 31  # Excel cuts a longer one.


class TableFinder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._namesakes: dict[str, list[TableSchema]] = {}
        for table in schema.tables.values():
            self._namesakes.setdefault(table.bare_name.casefold(), []).append(table)

    def find(self, name: str, namespace: str = "") -> TableSchema | None:
        """Returns None if there is no such table, or if several could be meant."""
        *qualifiers, bare = parts = parts_of(name)
        if len(parts) > 1 and (table := self.schema.named(".".join(parts))):
            return table
        namespace = qualifiers[-1] if qualifiers else namespace
        alike = self._namesakes.get(bare.casefold(), [])
        there = [table for table in alike if is_in(table, namespace)]
        # The default schema's name is not known, so any name may stand for it.
        found = there or [table for table in alike if not table.namespace] or alike
        if exact := [table for table in found if table.bare_name == bare and table.namespace in (namespace, None)]:
            return exact[0]
        return found[0] if len(found) == 1 else None


def is_in(table: TableSchema, namespace: str) -> bool:
    """dbt puts its target's schema before a custom one, as in `analytics_marts`."""
    return bool(namespace) and f"_{table.namespace or ''}".casefold().endswith(f"_{namespace.casefold()}")


def parts_of(name: str) -> list[str]:
    return [part.strip().strip('"`[]') for part in name.split(".")]


def table_in_title(title: str, tables: TableFinder) -> TableSchema | None:
    """Finds the table in a title such as "orders", "Table: orders" or "2. Order lines"."""
    if table := tables.find(title) or tables.find(re.sub(r"^[\d.\s]+", "", title).replace(" ", "_")):
        return table
    if len(title) == LONGEST_SHEET_NAME:
        named = [each for each in tables.schema.tables.values() if each.name.casefold().startswith(title.casefold())]
        if len(named) == 1:
            return named[0]
    words = re.findall(r"\w[\w.$]*", title)
    named = [table for word in words if (table := tables.find(word))]
    is_marked = len(words) <= 3 or "`" in title or re.match(r"\S+\s*[:(–—-]", title)
    return named[0] if named and is_marked else None
