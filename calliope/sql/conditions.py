"""The conditions that a query puts on each table that it reads: on the table's own columns, or through its keys."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from calliope.sql.joins import Link
from calliope.sql.repair.names import identifier
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import DEEPEST_NESTING, Schema, Source, conjuncts
from calliope.sql.words import plain

_DATE = re.compile(r"(FY ?)?(19|20)\d\d([-/%].*|[01]\d([0-3]\d)?)?|\d\d?[./]\d\d?[./]\d{4}|now|today", re.IGNORECASE)
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)
_PASSING, _RULING_OUT = (exp.EQ, exp.In, exp.Is, exp.NullSafeEQ), (exp.NEQ, exp.NullSafeNEQ)

Origin = tuple[Source, TableSchema, str]


@dataclass(frozen=True)
class Hop:
    """A join from many rows to one."""

    link: Link
    is_outer: bool = field(compare=False)


@dataclass(frozen=True)
class Condition:
    """A test of one column against constants. `path` leads from the table that it limits to the column's."""

    table: TableSchema = field(compare=False)
    column: str
    test: exp.Expr  # its column has no table
    path: tuple[Hop, ...] = ()
    is_ruled: bool = field(default=False, compare=False)  # a person confirmed it

    @classmethod
    def of(cls, test: exp.Expr, origins: list[Origin]) -> "Condition | None":
        """None unless the test reads one column, and no subquery."""
        if len({(id(source.node), name) for source, _, name in origins}) != 1 or test.find(exp.Query):
            return None
        _, table, name = origins[0]
        return cls(table, name, with_column(test, exp.column(identifier(name, table.dialect))))

    @property
    def sides(self) -> tuple[bool, ...]:
        return tuple(hop.is_outer for hop in self.path)

    @property
    def target(self) -> tuple[str, str]:
        return self.table.name, self.column

    @property
    def label(self) -> str:
        comment = column.comment if (column := self.table.column(self.column)) else None
        return plain(self.column) + (f" ({comment.rstrip('.')})" if comment else "")

    @property
    def in_words(self) -> str:
        is_among, values = listed_values(self.test) or (None, set())
        said = f"is {'' if is_among else 'not '}{' or '.join(sorted(values))}".replace("is null", "is empty")
        return f"{plain(self.table.bare_name)} whose {self.label} {said if values else f'meets {self.test.sql()}'}"

    def agrees_with(self, other: "Condition") -> bool:
        """Whether the two could be spellings of one condition, as `= 'N'` and `<> 'Y'` could."""
        mine, theirs = listed_values(self.test), listed_values(other.test)
        if not (mine and theirs):
            return self.test == other.test
        return mine[1] == theirs[1] if mine[0] == theirs[0] else mine[1].isdisjoint(theirs[1])


Usual = Mapping[str, Sequence[Condition]]  # by the table that they limit


class Reading:
    """A table that is read twice counts twice, so each goes by the `id` of its node. A view counts as a table."""

    def __init__(self, selects: list[exp.Select], schema: Schema) -> None:
        self._schema = schema
        self.tables = {id(s.node): s.table for select in selects for s in schema.sources(select) if s.table}
        self.hops: dict[int, list[tuple[Hop, int]]] = defaultdict(list)
        # Each test that joins nothing, with the columns that it reads, and whether it only picks an outer join's rows.
        self.filters: list[tuple[exp.Expr, list[Origin], bool]] = []
        for select in selects:
            self._read(select)

    @classmethod
    def of(cls, query: exp.Expr, schema: Schema) -> "Reading":
        """Without the subqueries of its tests, which may well pick the very rows that are to be left out."""
        return cls([each for each in query.find_all(exp.Select) if not each.find_ancestor(exp.Predicate)], schema)

    def conditions(self, node: int, seen: tuple[int, ...] = ()) -> Iterator[Condition]:
        """Those that limit this table's rows. Ranges of dates are not among them."""
        tests: dict[str, list[exp.Expr]] = defaultdict(list)
        for test, origins, is_optional in self.filters:
            is_here = origins and id(origins[0][0].node) == node and not (is_optional and seen)
            is_constant = not (test.find(exp.Placeholder, exp.Parameter) or is_dated(test))
            if is_here and is_constant and (own := Condition.of(test, origins)):
                tests[own.column].append(own.test)
        yield from (Condition(self.tables[node], name, exp.and_(*each)) for name, each in tests.items())
        for hop, parent in self.hops[node]:
            if parent not in seen and parent in self.tables:
                yield from (replace(each, path=(hop, *each.path)) for each in self.conditions(parent, (*seen, node)))

    def _read(self, select: exp.Select) -> None:
        joins = [join for join in select.args.get("joins") or [] if join.side in ("", "LEFT")]
        tests = [(test, join) for join in joins for test in (*conjuncts(join.args.get("on")), *self._using(join))]
        matched: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
        outer = [join.this for join in joins if join.side]
        for test, join in [*tests, *((test, None) for test in conjuncts(select.args.get("where")))]:
            columns = list(test.find_all(exp.Column))
            origins = [found[0] for column in columns if (found := origins_of(column, self._schema))]
            owners = [id(source.node) for column in columns for source in self._schema.owners(column)[:1]]
            is_match = isinstance(test, exp.EQ) and all(isinstance(e, exp.Column) for e in test.iter_expressions())
            if is_match and len(origins) == 2 == len(set(owners)):
                for (near, far), owner in zip((origins, origins[::-1]), owners[::-1], strict=True):
                    # What a subquery leaves out, an outer join to it does not.
                    if owner == id(far[0].node) or owner not in map(id, outer):
                        matched[id(near[0].node), id(far[0].node)][far[2]] = near[2]
            elif not join or (set(owners) == {id(join.this)} if join.side else len(set(owners)) == 1):
                self.filters.append((test, origins if len(origins) == len(columns) else [], bool(join and join.side)))
        for (child, parent), pairs in matched.items():
            if {child, parent} <= self.tables.keys() and self._is_key(self.tables[child], self.tables[parent], pairs):
                link = Link(
                    self.tables[child].name,
                    self.tables[parent].name,
                    tuple(sorted(zip(pairs.values(), pairs, strict=True))),
                )
                self.hops[child].append((Hop(link, parent in map(id, outer)), parent))

    def _using(self, join: exp.Join) -> Iterator[exp.Expr]:
        for name in (each.name for each in join.args.get("using") or ()):
            sources = self._schema.sources(join.parent or join)
            first = next((source.alias for source in sources if source.spelling(name)), None)
            test = exp.column(name, first).eq(exp.column(name, join.this.alias_or_name))
            test.parent = join  # so that its columns are looked up there
            yield test

    @staticmethod
    def _is_key(child: TableSchema, parent: TableSchema, pairs: dict[str, str]) -> bool:
        referred_to = (key.references for key in child.foreign_keys if key.table == parent.name)
        return any(key and set(key) <= pairs.keys() for key in (parent.primary_key, *referred_to))


def origins_of(column: exp.Expr, schema: Schema) -> list[Origin]:
    """The column of a table or a view that this is, through CTEs and subqueries, and then those behind that view's."""
    found: list[Origin] = []
    for _ in range(DEEPEST_NESTING):
        found += filter(None, [schema.origin(column)])
        if (inner := schema.behind(column)) is None:
            break
        column = inner.unnest()
    return found


def mentioned(tree: exp.Expr, schema: Schema, depth: int = 0, *, totals: bool = True) -> set[tuple[str, str]]:
    """Each table and column that a query names, or that a view of its own does more with than hand on.

    Without `totals`, a column does not count where it is only aggregated.
    """
    columns = (
        each for each in tree.find_all(exp.Column) if not (depth and isinstance(each.parent, exp.Select | exp.Alias))
    )
    if not totals:
        users = (exp.AggFunc, exp.Predicate, exp.Case, exp.Select)
        columns = (each for each in columns if not isinstance(each.find_ancestor(*users), exp.AggFunc))
    found = {(table.name, name) for column in columns for _, table, name in origins_of(column, schema)}
    for node in tree.find_all(exp.Table) if depth < DEEPEST_NESTING else ():
        if (table := schema.table_of(node)) and (body := schema.body_of(Source(node, table, None))):
            found |= mentioned(body, schema, depth + 1, totals=totals)
    return found


def is_dated(node: exp.Expr) -> bool:
    """Whether it has a date or a year in it, or reads the clock."""
    named = (each.name for each in node.find_all(exp.Literal, exp.Anonymous))
    return bool(node.find(*_CLOCKS)) or any(map(_DATE.fullmatch, named))


def with_column(test: exp.Expr, column: exp.Expr) -> exp.Expr:
    return test.transform(lambda node: column.copy() if isinstance(node, exp.Column) else node)


def listed_values(test: exp.Expr) -> tuple[bool, set[str]] | None:
    """Whether a test lets its values pass or rules them out, and those values. None if it is no such test."""
    test = test.unnest()
    if isinstance(test, exp.Not):
        return (not inner[0], inner[1]) if (inner := listed_values(test.this)) else None
    if isinstance(test, exp.Connector):
        parts = [each for each in map(listed_values, test.flatten()) if each != (True, {"null"})]
        if len(parts) > 1 and all(each and each[0] == isinstance(test, exp.Or) for each in parts):
            return isinstance(test, exp.Or), {value for each in parts if each for value in each[1]}
        return parts[0] if len(parts) == 1 else None
    if isinstance(test, exp.Column | exp.Coalesce):
        return True, {"1"}
    constants = [each for each in test.iter_expressions() if not each.find(exp.Column)]
    is_plain = all(isinstance(each, exp.Literal | exp.Boolean | exp.Null) for each in constants)
    if not (isinstance(test, _PASSING + _RULING_OUT) and constants and is_plain):
        return None
    values = {
        str(int(c.this)) if isinstance(c, exp.Boolean) else "null" if isinstance(c, exp.Null) else c.name
        for c in constants
    }
    return isinstance(test, _PASSING) != bool(test.args.get("negate")), values
