"""One reading of a metric's rows, to which joins and conditions are added as a request needs them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.knowledge.metrics.fragments import Fragment, refusal, split_rows
from calliope.knowledge.metrics.keys import Key, Keys
from calliope.knowledge.metrics.reach import OutOfReach, Path, Place, Reach
from calliope.sql.dialects import written
from calliope.sql.rewriting import is_compared_value
from calliope.sql.schema import ColumnSchema, TableSchema, quote
from calliope.sql.scopes import Schema, Source


class Scan:
    def __init__(self, rows: str, keys: Keys, dialect: str, repeats: Callable[[Key], bool]) -> None:
        tree, self._tables, condition = split_rows(rows, dialect)
        self._dialect, self._repeats = dialect, repeats
        sources = keys.schema.sources(tree)
        if derived := [_as_table(source, keys.schema, dialect) for source in sources if not source.table]:
            keys = Keys(Schema([*keys.schema.tables.values(), *derived]))
        self._aliases = {_root(source): _alias_sql(source, dialect) for source in sources}
        self.reach = Reach(keys, list(self._aliases), repeats)
        self.schema = keys.schema
        self._joins: list[str] = []
        self.conditions: list[str] = []
        self.notes: list[str] = []
        self.keep([condition] if condition else [])

    def clauses(self) -> list[str]:
        where = ["WHERE " + "\n  AND ".join(self.conditions)] if self.conditions else []
        return [self._tables, *self._joins, *where]

    def sql(self, place: Place) -> str:
        return f"{self._joined(place.path)}.{quote(place.column, self._dialect)}"

    def expression(self, fragment: Fragment, *, exact: bool = False) -> str:
        def column_sql(column: exp.Column) -> str | None:
            return self.sql(place) if (place := self._place(fragment, column)) else None

        return fragment.written(self.schema, column_sql, exact=exact)

    def keep(self, conditions: Iterable[Fragment]) -> None:
        """Keeps the rows that meet these. Those on one table that has many rows for each must hold in one of them."""
        by_child: dict[tuple[Path, Path], list[Fragment]] = {}
        for condition in (part for each in conditions for part in each.conjuncts()):
            if condition.aggregates:
                raise refusal(f"{condition.text} holds an aggregate, but a condition is on single rows.")
            far = [error for column in condition.columns(self.schema) if (error := self._beyond(condition, column))]
            if far:
                by_child.setdefault(self._child_for(far, condition), []).append(condition)
            else:
                sql = self.expression(condition)
                is_loose = isinstance(condition.node, exp.Connector | exp.DPipe)
                self.conditions.append(f"({sql})" if is_loose else sql)
        for (anchor, upward), own in by_child.items():
            child, key = self._of(upward.root), upward.keys[-1]
            child.keep(own)
            holder = Path(child.reach.roots[0].alias, upward.root, upward.keys[:-1])
            inner = ", ".join(child.sql(Place(holder, column)) for column in key.columns)
            outer = ", ".join(self.sql(Place(anchor, column)) for column in key.references)
            outer = f"({outer})" if len(key.columns) > 1 else outer
            self.conditions.append(f"{outer} IN (SELECT {inner} {' '.join(child.clauses())})")
            said = " AND ".join(each.text for each in own)
            self.notes.append(f"A row of {anchor.root} counts whole if at least one of its {upward.root} has {said}.")

    def _place(self, fragment: Fragment, column: exp.Column) -> Place | None:
        try:
            return self.reach.find([part.name for part in column.parts])
        except InvalidInput as error:
            # It may be a subquery's own alias, or text in double quotes. The engine knows.
            may_be_other = not fragment.is_own(column) or (column.this.args.get("quoted") and is_compared_value(column))
            if error.code == "column_not_found" and not column.table and may_be_other:
                return None
            raise

    def _beyond(self, fragment: Fragment, column: exp.Column) -> OutOfReach | None:
        try:
            self._place(fragment, column)
        except OutOfReach as error:
            return error
        return None

    def _child_for(self, far: Sequence[OutOfReach], condition: Fragment) -> tuple[Path, Path]:
        """The path to one of the metric's own rows, and that to it from the nearest table that has the far columns."""
        wanted = {error.table for error in far}
        if len(far) < len(condition.columns(self.schema)):
            raise refusal(f"{far[0].message} To filter by {far[0].table}, give it a condition of its own.")
        ways = sorted(self._children(wanted), key=lambda way: way[0])
        best = [(anchor, upward) for length, anchor, upward in ways if length == ways[0][0]]
        if len({upward for _, upward in best}) > 1:
            keys = " or ".join(f"{up.keys[-1].start}.{up.keys[-1].columns[0]}" for _, up in best)
            raise refusal(f"{condition.text} could be meant through {keys}. Write it as a subquery, with IN.")
        if not best or self._of(best[0][1].root).reach.is_repeated(Path("", "", best[0][1].keys[:-1])):
            raise far[0]
        return best[0]

    def _children(self, wanted: set[str]) -> Iterator[tuple[int, Path, Path]]:
        reached = [path for paths in self.reach.paths().values() for path in paths]
        anchors = [path for path in reached if all(key.is_inherited_identity for key in path.keys)]
        for table in self.schema.tables.values():
            if table.name in wanted or (table.foreign_keys and not table.definition):
                paths = self._of(table.name).reach.paths()
                if wanted <= paths.keys():
                    down = sum(len(paths[name][0].keys) for name in wanted)
                    for anchor in anchors:
                        for upward in (each for each in paths.get(anchor.table, []) if each.keys):
                            yield len(anchor.keys) + len(upward.keys) + down, anchor, upward
        for key in self.reach.repeating:
            for anchor in (path for path in reached if path.table == key.start and wanted == {key.end}):
                if key in self.reach.keys.of(key.start):
                    yield len(anchor.keys) + 1, anchor, Path(key.end, key.end, (key.reversed,))

    def _of(self, table: str) -> "Scan":
        return Scan(f"FROM {self.schema.tables[table].sql_name}", self.reach.keys, self._dialect, self._repeats)

    def _joined(self, path: Path) -> str:
        """The alias of the path's last table. A LEFT JOIN keeps the rows whose key is NULL or matches nothing."""
        if path not in self._aliases:
            before, key = self._joined(Path(path.alias, path.root, path.keys[:-1])), path.keys[-1]
            table = self.schema.tables[key.end]
            name = unused(table.bare_name, (alias.strip('"`') for alias in self._aliases.values()))
            alias = self._aliases[path] = quote(name, self._dialect)
            on = " AND ".join(
                f"{alias}.{quote(far, self._dialect)} = {before}.{quote(near, self._dialect)}"
                for near, far in zip(key.columns, key.references, strict=True)
            )
            self._joins.append(f"LEFT JOIN {table.sql_name}{'' if name == table.bare_name else f' AS {alias}'} ON {on}")
        return self._aliases[path]


def unused(name: str, taken: Iterable[str]) -> str:
    """The name, with a number after it if it is taken."""
    folded = {each.casefold() for each in taken}
    names = (name, *(f"{name}_{number}" for number in range(2, len(folded) + 2)))
    return next(each for each in names if each.casefold() not in folded)


def _root(source: Source) -> Path:
    return Path(source.alias, source.table.name if source.table else f"({source.alias})")


def _alias_sql(source: Source, dialect: str) -> str:
    return str((source.node.args.get("alias") or source.node).this.sql(dialect))


def _as_table(source: Source, schema: Schema, dialect: str) -> TableSchema:
    """Describes a subquery among a metric's rows as a view, so that it too has keys."""
    if source.columns is None or not source.alias:
        raise InvalidInput("table_not_found", f"There is no table {source.node.name or source.alias!r}.")
    definition = written(body, dialect) if (body := schema.body_of(source)) else None
    columns = [ColumnSchema(name=name, type="") for name in source.columns]
    return TableSchema(name=_root(source).root, kind="view", columns=columns, dialect=dialect, definition=definition)
