"""How a schema's tables join, going by their foreign keys."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from calliope.sql.schema import TableSchema

LONGEST_PATH = 4


@dataclass(frozen=True)
class Link:
    """One foreign key, walked in either direction."""

    start: str
    end: str
    columns: tuple[tuple[str, str], ...]  # the start's, and the end's


Path = tuple[Link, ...]


class JoinGraph:
    def __init__(self, tables: Iterable[TableSchema], *, with_inferred: bool = True) -> None:
        self._links: dict[str, list[Link]] = {}
        for table in tables:
            for key in (key for key in table.foreign_keys if with_inferred or not key.inferred):
                pairs = tuple(zip(key.columns, key.references, strict=True))
                self._links.setdefault(table.name, []).append(Link(table.name, key.table, pairs))
                self._links.setdefault(key.table, []).append(Link(key.table, table.name, tuple(p[::-1] for p in pairs)))

    def links(self, table: str) -> list[Link]:
        return self._links.get(table, [])

    def shortest_paths(self, starts: Iterable[str], ends: Collection[str]) -> list[Path]:
        """Finds the shortest join paths from any start to any end. If there are several, it gives at least two."""
        reached: dict[str, list[Path]] = {start: [()] for start in starts}
        seen = set(reached)
        for _ in range(LONGEST_PATH):
            before, reached = reached, {}
            for table, paths in before.items():
                for link in self.links(table):
                    if link.end not in seen or link.end in ends:
                        reached.setdefault(link.end, []).extend((*path, link) for path in paths[:2])
            if found := [path for table, paths in reached.items() if table in ends for path in paths]:
                return found
            seen |= reached.keys()
        return []

    def are_keys_to_the_same_rows(self, left: tuple[str, str], right: tuple[str, str]) -> bool:
        """Whether one (table, column) refers to the other, or both refer to a third."""

        def linked(table: str, column: str) -> set[tuple[str, str]]:
            far = {(link.end, end) for link in self.links(table) for start, end in link.columns if start == column}
            return far | {(table, column)}

        return not linked(*left).isdisjoint(linked(*right))
