"""How a table's rows lead to another's, with the keys that views get from the columns that they select."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from sqlglot import exp

from calliope.sql.schema import TableSchema
from calliope.sql.scopes import DEEPEST_NESTING, Schema

Named = tuple[str, str]  # a table and its column


@dataclass(frozen=True)
class Key:
    start: str
    columns: tuple[str, ...]
    end: str
    references: tuple[str, ...]
    is_inherited_identity: bool = False  # a view selects the primary key of `end`

    @property
    def reversed(self) -> "Key":
        return Key(self.end, self.references, self.start, self.columns)


class Keys:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.of, self.back_to, self._lineage = cache(self._of), cache(self._back_to), cache(self._trace)

    def is_unique(self, key: Key) -> bool:
        """Whether the schema claims that the key finds one row at most."""
        primary = self.schema.tables[key.end].primary_key
        return bool(primary) and set(primary) <= set(key.references)

    def origin(self, table: str, column: str) -> Named:
        """The column of which a view's is a plain copy, or else the column itself."""
        return [named for named, is_same in self._lineage(table, column) if is_same][-1]

    def _of(self, name: str) -> list[Key]:
        """The keys that lead from a table to its parents, and to tables that extend it row for row."""
        extending = (key.reversed for key in self._declared_to(name))
        keys = [*self._inherited(name), *filter(self.is_unique, extending)]
        return list({(key.columns, key.end, key.references): key for key in keys}.values())

    def _back_to(self, name: str) -> list[Key]:
        """The keys that may find one row when walked backwards, which only the data can tell."""
        views = (table.name for table in self.schema.tables.values() if table.definition)
        keys = [key for view in views for key in self.of(view) if key.end == name and key.is_inherited_identity]
        return [key.reversed for key in [*keys, *(key for key in self._declared_to(name) if not self.is_unique(key))]]

    def _declared_to(self, name: str) -> Iterator[Key]:
        for other in dict.fromkeys(link.end for link in self.schema.joins.links(name)):
            if other != name and other in self.schema.tables:
                yield from (key for key in _declared(self.schema.tables[other]) if key.end == name)

    def _inherited(self, name: str) -> Iterator[Key]:
        table = self.schema.tables[name]
        yield from (key for key in _declared(table) if key.end in self.schema.tables)
        copies: dict[str, dict[str, list[str]]] = {}
        for column in table.columns if table.definition else ():
            for (source, original), _ in self._lineage(name, column.name)[1:]:
                copies.setdefault(source, {}).setdefault(original, []).append(column.name)
        for source, copied in copies.items():
            primary = tuple(self.schema.tables[source].primary_key)
            for key in [*_declared(self.schema.tables[source]), Key(source, primary, source, primary, True)]:
                if key.end in self.schema.tables:
                    for columns in zip(*(copied.get(each, []) for each in key.columns), strict=False):
                        yield Key(name, columns, key.end, key.references, key.is_inherited_identity)

    def _trace(self, name: str, column: str) -> list[tuple[Named, bool]]:
        """The column and those that it is copied from, each with whether it means the same.

        It does not where a view reads a table twice, as for an employee and a manager.
        """
        lineage, is_same = [((name, column), True)], True
        if not self.schema.tables[name].definition:
            return lineage
        node: exp.Expr = exp.column(column, quoted=True)
        node.parent = exp.Select().from_(exp.table_(name, quoted=True))
        for _ in range(DEEPEST_NESTING):
            if (inner := self.schema.behind(node)) is None or not isinstance(node := inner.unnest(), exp.Column):
                break
            owners, select = self.schema.owners(node), node.find_ancestor(exp.Select)
            read = [each.node.name for each in self.schema.sources(select)] if select else []
            is_same &= not any(each.node.name and read.count(each.node.name) > 1 for each in owners)
            if found := self.schema.origin(node):
                lineage.append(((found[1].name, found[2]), is_same))
        return lineage


def _declared(table: TableSchema) -> list[Key]:
    return [Key(table.name, tuple(key.columns), key.table, tuple(key.references)) for key in table.foreign_keys]
