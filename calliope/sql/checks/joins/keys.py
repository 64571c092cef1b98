"""Tables that are matched on the wrong columns, or on none, and filters on keys that no row can meet."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.flat import column_of, source_of
from calliope.sql.checks.joins.joined import Joined, sources_in
from calliope.sql.checks.joins.semi import linked
from calliope.sql.checks.subject import Subject
from calliope.sql.joins import Link
from calliope.sql.repair.joins import rebuild_joins
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema, Source, own
from calliope.sql.words import readable

USE_NOT_IN = "To find what has no such row, write WHERE its key NOT IN (SELECT ... of those that have one)."


@dataclass(frozen=True)
class _Side:
    source: Source
    table: TableSchema
    column: str

    def __str__(self) -> str:
        return f"the {readable(self.column)} of {readable(self.table.bare_name)}"


def doubt_keys(joined: Joined) -> Iterator[Doubt]:
    schema, subject = joined.subject.schema, joined.subject
    sides = [
        (test, _side(test.this, schema), _side(test.expression, schema))
        for test in joined.conditions
        if isinstance(test, exp.EQ)
    ]
    links = [(test, left, right) for test, left, right in sides if left and right and left.table is not right.table]
    on_keys = [test for test, left, right in links if _is_declared(left, right, schema)]
    for test, left, right in links:
        # Between tables that keys already join, a further comparison is a filter.
        tied = sources_in(test)
        if test in on_keys or (len(tied) == 2 and tied <= linked(on_keys, min(tied))):
            continue
        matches_nothing = len(sources_in(test)) == 2 and _matches_nothing(subject, left, right)
        if not matches_nothing and not _is_off_keys(left, right, schema):
            continue
        select = joined.select.copy()
        if link := _only_link(left.table, right.table, schema):
            twin = next(each for each in select.find_all(exp.EQ) if each == test)
            twin.replace(_equal(left.source, right.source, link, subject.dialect))
        is_mended = link or (matches_nothing and list(rebuild_joins(select, schema)))
        counter = joined.counter(select) if is_mended else None
        yield _no_match(left, right, schema, counter) if matches_nothing else _off_keys(left, right, schema, counter)


def doubt_subqueries(subject: Subject, select: exp.Select) -> Iterator[Doubt]:
    """That nothing matches may be the very answer to an IN, so this asks nothing of the data."""
    schema = subject.schema
    for test in [*own(select, exp.In), *own(select, exp.EQ)]:
        query = test.args.get("query") or test.expression
        if isinstance(query, exp.Subquery) and len(query.selects) == 1:
            left, right = _side(test.this, schema), _side(query.selects[0].unalias(), schema)
            if left and right and _is_off_keys(left, right, schema):
                yield _off_keys(left, right, schema, _in_by_keys(subject, test, left, right))
    for exists in own(select, exp.Exists):
        yield from _doubt_exists(subject, exists, select)


def doubt_null_keys(joined: Joined) -> Iterator[Doubt]:
    for test in joined.filters:
        if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null) and not test.args.get("negate"):
            alias = source_of(test.this)
            table = joined.sources[alias].table if alias and alias not in joined.optional else None
            if table and test.this.name in table.primary_key:
                risk = f"Every row of {readable(table.bare_name)} has its {readable(test.this.name)}, so none is found."
                ask = f"I looked for rows of {readable(table.bare_name)} that cannot exist. What should they lack?"
                yield Doubt("filter_never_true", risk, advice=USE_NOT_IN, ask=ask)


def _off_keys(left: _Side, right: _Side, schema: Schema, counter: exp.Expr | None) -> Doubt:
    risk = f"Matching {left} with {right} does not follow the links that the database declares."
    # A column that is no key of anything may be a link that nobody declared.
    is_slight = not (_is_a_key(left) and _is_a_key(right))
    if counter:
        as_written = f"Rows are matched where {left} equals {right}." if is_slight else ""
        return Doubt("join_off_keys", risk, counter, _by_keys(left, right), as_written, is_slight=is_slight)
    return Doubt(
        "join_off_keys", risk, advice=how_to_join(schema, [left.table.name], [right.table.name]), is_slight=is_slight
    )


def _no_match(left: _Side, right: _Side, schema: Schema, counter: exp.Expr | None) -> Doubt:
    risk = f"No rows match when {left} is compared with {right}."
    ask = f"{risk} How do these tables belong together?"
    if counter:
        return Doubt("join_matches_nothing", risk, counter, _by_keys(left, right), ask=ask)
    advice = how_to_join(schema, [left.table.name], [right.table.name]) or f"{risk} Join them another way."
    return Doubt("join_matches_nothing", risk, advice=advice, ask=ask)


def _by_keys(left: _Side, right: _Side) -> str:
    tables = f"{readable(left.table.bare_name)} and {readable(right.table.bare_name)}"
    return f"Rows of {tables} are matched by the link that the database declares between them."


def _in_by_keys(subject: Subject, test: exp.Expr, left: _Side, right: _Side) -> exp.Expr | None:
    link = _only_link(left.table, right.table, subject.schema)
    if link is None or len(link.columns) > 1 or test.find(exp.SetOperation):
        return None

    def edit(twin: exp.Expr) -> None:
        inner = (twin.args.get("query") or twin.expression).unnest()
        twin.set("this", column_of(left.source, link.columns[0][0], subject.dialect))
        inner.selects[0].unalias().replace(column_of(right.source, link.columns[0][1], subject.dialect))

    return subject.rewritten(test, edit)


def _doubt_exists(subject: Subject, exists: exp.Exists, select: exp.Select) -> Iterator[Doubt]:
    schema, inside = subject.schema, {id(node) for node in exists.walk()}
    owners = (owner for column in exists.find_all(exp.Column) for owner in schema.owners(column))
    outer = [(each, each.table) for each in schema.sources(select) if each.table]
    if not outer or not all(id(owner.node) in inside and owner.columns is not None for owner in owners):
        return
    inner = [(each, each.table) for each in schema.sources(exists.this) if each.table]
    risk = "A condition does not refer to the row that it tests, so it keeps all rows or none."
    ways = [(a, b, link) for a, near in outer for b, far in inner if (link := _only_link(near, far, schema))]
    if len(ways) == 1 and ways[0][0].alias not in [source.alias for source, _ in inner]:
        tied = _equal(*ways[0], subject.dialect)
        counter = subject.rewritten(exists.this, lambda twin: twin.where(tied))
        near, far = readable(ways[0][2].start), readable(ways[0][2].end)
        change = f"Each row of {near} is tested against its own rows in {far}."
        yield Doubt("filter_ignores_row", risk, counter, change, f"Every row of {near} is tested against all of {far}.")
    else:
        advice = how_to_join(schema, [table.name for _, table in outer], [table.name for _, table in inner])
        yield Doubt("filter_ignores_row", risk, advice=advice)


def _side(node: exp.Expr, schema: Schema) -> _Side | None:
    origin = schema.origin(node)
    return _Side(*origin) if origin else None


def _is_declared(left: _Side, right: _Side, schema: Schema) -> bool:
    return not _referred_to(left, schema).isdisjoint(_referred_to(right, schema))


def _referred_to(side: _Side, schema: Schema) -> set[tuple[str, str]]:
    """The column, and each that a chain of foreign keys leads to from it."""
    found = [(side.table.name, side.column)]
    for table, column in found:
        for key in schema.tables[table].foreign_keys if table in schema.tables else ():
            pairs = zip(key.columns, key.references, strict=True)
            found += [(key.table, far) for near, far in pairs if near == column and (key.table, far) not in found]
    return set(found)


def _is_a_key(side: _Side) -> bool:
    return side.column in side.table.primary_key or any(side.column in key.columns for key in side.table.foreign_keys)


def _is_off_keys(left: _Side, right: _Side, schema: Schema) -> bool:
    return schema.is_off_keys(left.table, left.column, right.table, right.column) and not _is_declared(
        left, right, schema
    )


def _matches_nothing(subject: Subject, left: _Side, right: _Side) -> bool:
    """An empty table matches nothing either, and rightly so."""
    if subject.probes.join_matches(left.table, right.table, (left.column, right.column)):
        return False
    return all(subject.probes.sample(side.table, side.column).values for side in (left, right))


def _only_link(start: TableSchema, end: TableSchema, schema: Schema) -> Link | None:
    links = [link for link in schema.joins.links(start.name) if link.end == end.name]
    return links[0] if len(links) == 1 else None


def _equal(start: Source, end: Source, link: Link, dialect: str) -> exp.Expr:
    return exp.and_(*(column_of(start, near, dialect).eq(column_of(end, far, dialect)) for near, far in link.columns))
