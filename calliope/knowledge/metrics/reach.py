"""Finds the columns that have one value for each of a metric's rows, and the joins that lead to them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from calliope.core.errors import InvalidInput
from calliope.core.text import listed
from calliope.knowledge.metrics.fragments import refusal
from calliope.knowledge.metrics.keys import Key, Keys

LONGEST_PATH = 6
MOST_EQUAL_PATHS = 6
MOST_LISTED = 25


@dataclass(frozen=True)
class Path:
    alias: str  # of the table among the metric's own at which it starts
    root: str
    keys: tuple[Key, ...] = ()

    @property
    def table(self) -> str:
        return self.keys[-1].end if self.keys else self.root

    def then(self, key: Key) -> "Path":
        return replace(self, keys=(*self.keys, key))


@dataclass(frozen=True)
class Place:
    path: Path
    column: str

    @property
    def name(self) -> str:
        return f"{self.path.table}.{self.column}"

    @property
    def steps(self) -> int:
        return len(self.path.keys)


class OutOfReach(InvalidInput):
    """The column exists, but one of the metric's rows has no single value of it."""

    def __init__(self, message: str, table: str) -> None:
        super().__init__("metric_invalid", message)
        self.table = table


class Reach:
    def __init__(self, keys: Keys, roots: Sequence[Path], repeats: Callable[[Key], bool]) -> None:
        """`repeats` is asked only of a key that is about to be used, since it may have to read the data."""
        self.keys, self.roots, self._repeats = keys, roots, repeats
        self.repeating: set[Key] = set()
        self._found: dict[tuple[str | None, bool], dict[str, list[Path]]] = {}

    def paths(self, via: str | None = None, *, backwards: bool = False) -> dict[str, list[Path]]:
        """The shortest paths to each table, nearest first. `via` is an alias or a key's column that they must take."""
        if (via, backwards) not in self._found:
            starts = self._through(via.casefold()) if via else self.roots
            self._found[via, backwards] = self._search(starts, backwards)
        return self._found[via, backwards]

    def find(self, parts: Sequence[str]) -> Place:
        """Resolves `column`, `table.column` or `key_column.table.column`."""
        while True:
            places = self._candidates(parts)
            if not any(self.is_repeated(place.path) for place in places):
                break
        if len(places) > 1:
            ways = " or ".join(self.names_apart(places))
            raise refusal(f"{'.'.join(parts)} can be reached in more than one way. Say which: {ways}.")
        return places[0]

    def is_repeated(self, path: Path) -> bool:
        """Whether joining along the path would repeat rows. The key that does so is not taken again."""
        for key in path.keys:
            if self._repeats(key):
                self.repeating.add(key)
                self._found.clear()
                return True
        return False

    def places(self) -> Iterator[tuple[str, Place]]:
        """Every column, with a name that `find` takes."""
        for table, paths in self.paths().items():
            for column in self.keys.schema.tables[table].columns:
                places = [Place(path, column.name) for path in paths]
                yield from zip(self.names_apart(places), places, strict=True)

    def names_apart(self, places: Sequence[Place]) -> list[str]:
        def marks(place: Place) -> list[str]:
            return [*(column for key in place.path.keys for column in key.columns), place.path.alias]

        def name(place: Place) -> str:
            rivals = [other for other in places if other is not place and other.name == place.name]
            own = (mark for mark in marks(place) if not any(mark in marks(other) for other in rivals))
            return f"{next(own, marks(place)[0])}.{place.name}" if rivals else place.name

        return list(map(name, places))

    def _candidates(self, parts: Sequence[str]) -> list[Place]:
        schema, (*before, column) = self.keys.schema, parts
        qualifier = ".".join(before).casefold()
        own = [root for root in self.roots if qualifier in ("", root.alias.casefold())]
        if places := self._having(own, column):
            return places[:1]  # as USING has it
        if not before and (places := self._having(self._all(None, False), column)):
            return places
        for via, name in ((None, qualifier), (before[0], ".".join(before[1:])), (None, before[-1])) if before else ():
            if (table := schema.named(name)) and (found := table.column(column)):
                if via is None or self.paths(via):
                    return self._of_table(table.name, found.name, via)
                if via.casefold() not in (str(table.namespace).casefold(), "main", "public"):
                    raise refusal(f"{'.'.join(parts)}: no key that leads from {self._own} is called {via}.")
        raise InvalidInput("column_not_found", f"There is no column {'.'.join(parts)}. {self._instead(parts)}")

    def _of_table(self, table: str, column: str, via: str | None) -> list[Place]:
        origin = self.keys.origin(table, column)

        def copies(paths: Iterable[Path]) -> list[Place]:
            columns = ((path, each.name) for path in paths for each in self.keys.schema.tables[path.table].columns)
            return self._nearest(Place(p, name) for p, name in columns if self.keys.origin(p.table, name) == origin)

        for backwards in (False, True):
            named = [Place(path, column) for path in self.paths(via, backwards=backwards).get(table, [])]
            needs_join = not via and origin == (table, column) and all(place.steps for place in named)
            if places := (copies(self.roots) if needs_join else []) or named or copies(self._all(via, backwards)):
                return places
        if key := next((key for key in self.repeating if key.end == table), None):
            cause = (
                f"{table} has several rows with the same {', '.join(key.references)}, so a join would count rows twice"
            )
        elif self.keys.schema.joins.shortest_paths([root.table for root in self.roots], [table]):
            cause = f"a row of {self._own} can have many rows of {table}, so a join would count it many times"
        else:
            cause = f"no key leads from {self._own} to {table} (if one should, train the relationship)"
        usable = listed(list(self.paths()), MOST_LISTED)
        raise OutOfReach(f"{table}.{column} cannot be used: {cause}. These can: {usable}.", table)

    def _all(self, via: str | None, backwards: bool) -> list[Path]:
        return [path for paths in self.paths(via, backwards=backwards).values() for path in paths]

    def _having(self, paths: Iterable[Path], column: str) -> list[Place]:
        tables = self.keys.schema.tables
        return self._nearest(Place(path, found.name) for path in paths if (found := tables[path.table].column(column)))

    def _nearest(self, places: Iterable[Place]) -> list[Place]:
        distinct: dict[object, Place] = {}
        for place in sorted(places, key=lambda place: place.steps):
            distinct.setdefault((self._meaning(place.path), self.keys.origin(place.path.table, place.column)), place)
        return [place for place in distinct.values() if place.steps == next(iter(distinct.values())).steps]

    def _meaning(self, path: Path) -> object:
        """Equal for two paths that differ only in taking a view in the place of its table."""
        return path.alias, tuple(self.keys.origin(key.start, column) for key in path.keys for column in key.columns)

    def _through(self, via: str) -> list[Path]:
        if named := [root for root in self.roots if root.alias.casefold() == via]:
            return named
        onward = (path.then(key) for path in self._all(None, False) for key in self.keys.of(path.table))
        paths = [path for path in onward if path.keys[-1] not in self.repeating]
        paths = [path for path in paths if via in map(str.casefold, path.keys[-1].columns)]
        return [path for path in paths if len(path.keys) == len(paths[0].keys)]

    def _search(self, starts: Iterable[Path], backwards: bool) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for _ in range(LONGEST_PATH + 1):
            level: dict[str, dict[object, Path]] = {}
            for path in starts:
                if path.table not in found:
                    level.setdefault(path.table, {}).setdefault(self._meaning(path), path)
            found |= {table: list(paths.values())[:MOST_EQUAL_PATHS] for table, paths in level.items()}
            onward = {t: [*self.keys.of(t), *(self.keys.back_to(t) if backwards else ())] for t in level}
            starts = [
                path.then(key) for t in level for path in found[t] for key in onward[t] if key not in self.repeating
            ]
        return found

    @property
    def _own(self) -> str:
        return " and ".join(dict.fromkeys(root.table for root in self.roots))

    def _instead(self, parts: Sequence[str]) -> str:
        names = [name for name, _ in self.places()]
        of_table = [name for name in names if name.casefold().startswith(f"{'.'.join(parts[:-1]).casefold()}.")]
        near = get_close_matches(".".join(parts), names)
        return f"There are: {listed(list(dict.fromkeys([*near, *(of_table or names)])), MOST_LISTED)}."
