"""A table that is read without a condition that the team's saved queries put on it."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import unused_name
from calliope.sql.checks.subject import Subject
from calliope.sql.conditions import Condition, Hop, Reading, Usual, listed_values, mentioned, with_column
from calliope.sql.repair.names import identifier, names_an_output, qualify
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema, Source
from calliope.sql.words import plain, stems

_FLAG = re.compile(r"^(is|has|was) |\b(flag|flg|ind)$|(ed|paid|active|valid)$")


def usual_condition_left_out(subject: Subject) -> Iterator[Doubt]:
    for habit in left_out(subject.tree, subject.schema, subject.habits):
        add_condition(counter := subject.tree.copy(), habit, subject.schema, subject.habits)
        who, lead = "The saved queries count", "As in the saved queries"
        if habit.is_ruled:
            who, lead = "A confirmed rule counts", "By a confirmed rule"
        yield Doubt(
            "usual_condition_left_out",
            f"{who} only {habit.in_words}, and this query does not.",
            counter,
            f"{lead}, the answer is limited to {habit.in_words}.",
            f"The answer covers {plain(habit.table.bare_name)} whatever their {habit.label}.",
            is_a_rule=(stems(habit.label) - stems(habit.table.comment or "")).isdisjoint(stems(subject.question)),
        )


def left_out(tree: exp.Expr, schema: Schema, usual: Usual) -> list[Condition]:
    """The usual conditions of a query's tables on whose columns it says nothing, itself or through a view."""
    selects = tree.find_all(exp.Select) if usual else ()
    wanted = {each.target: each for select in selects for _, each in _wanted(select, schema, usual)}
    return [
        each for target, each in wanted.items() if target not in mentioned(tree, schema, totals=_picks_a_kind(each))
    ]


def _picks_a_kind(condition: Condition) -> bool:
    """SUM(is_test) is about the rows that `is_test = 0` rules out, but AVG(fee) says nothing against `fee <> 0`."""
    if (listed := listed_values(condition.test)) is None:
        return False
    is_among, values = listed
    column = condition.table.column(condition.column)
    is_a_flag = bool(_FLAG.search(plain(condition.column)) or (column and "BOOL" in column.type.upper()))
    return is_among or values <= {"1", "null"} or (values == {"0"} and is_a_flag)


def add_condition(tree: exp.Expr, habit: Condition, schema: Schema, usual: Usual) -> None:
    """Puts a usual condition on each table of the query that it limits."""
    for select in list(tree.find_all(exp.Select)):
        limited: set[int] = set()
        for source, condition in _wanted(select, schema, usual):
            if condition.target == habit.target:
                limit_rows(select, source, condition, schema, limited)


def limit_rows(select: exp.Select, source: Source, condition: Condition, schema: Schema, limited: set[int]) -> None:
    """Adds a condition on a source, with the joins that it lacks. `limited` holds the tables that have it by now."""
    hops, end, path = Reading([select], schema).hops, source, list(condition.path)
    sources = {id(each.node): each for each in schema.sources(select)}
    while path and (parent := next((node for hop, node in hops[id(end.node)] if hop == path[0]), None)) in sources:
        end, path = sources[parent], path[1:]
    if id(end.node) in limited:
        return
    join, is_optional = source.node.parent, _is_optional(source, select)
    if (
        is_optional
        and not condition.path
        and isinstance(join, exp.Join)
        and join.side == "LEFT"
        and join.args.get("on")
    ):
        join.on(_test_of(source, condition), copy=False)
    elif is_optional or (path and any(isinstance(each, exp.Star) for each in select.expressions)):
        # In the query itself, the condition would undo an outer join, or its join would widen the `*`.
        name = (source.node.args.get("alias") or source.node).this
        inner = exp.select(exp.Column(this=exp.Star(), table=name.copy())).from_(source.node.copy())
        limit_rows(inner, schema.sources(inner)[0], condition, schema, set())
        source.node.replace(inner.subquery(exp.TableAlias(this=name.copy())))
    else:
        limited.add(id(end.node))
        for hop in path:
            end = _join(select, end, hop, schema)
        limited.add(id(end.node))
        select.where(_test_of(end, condition), copy=False)


def _wanted(select: exp.Select, schema: Schema, usual: Usual) -> Iterator[tuple[Source, Condition]]:
    """Not of a row that is asked for by its key, nor of a table that an outer join only looks things up in."""
    sources = [
        (source, source.table) for source in schema.sources(select) if source.table and usual.get(source.table.name)
    ]
    if not sources:
        return
    reading = Reading([select], schema)
    looked_up = {parent for hops in reading.hops.values() for hop, parent in hops if hop.is_outer}
    for source, table in sorted(sources, key=lambda each: _is_optional(each[0], select)):
        picked = {each.target for each in reading.conditions(id(source.node)) if isinstance(each.test, exp.EQ | exp.In)}
        for condition in usual[table.name] if id(source.node) not in looked_up else ():
            if not any(key and key <= picked for key in _keys_along(table, condition)):
                yield source, condition


def _keys_along(table: TableSchema, condition: Condition) -> Iterator[set[tuple[str, str]]]:
    yield {(table.name, column) for column in table.primary_key}
    for link in (hop.link for hop in condition.path):
        yield {(link.start, near) for near, _ in link.columns}
        yield {(link.end, far) for _, far in link.columns}


def _is_optional(source: Source, select: exp.Select) -> bool:
    sides = {join.side for join in select.args.get("joins") or []}
    return bool(sides & {"RIGHT", "FULL"}) or (
        isinstance(join := source.node.parent, exp.Join) and bool(join.side or join.kind in ("SEMI", "ANTI"))
    )


def _join(select: exp.Select, child: Source, hop: Hop, schema: Schema) -> Source:
    table = schema.tables[hop.link.end]
    for column in [each for each in select.find_all(exp.Column) if not each.table and table.column(each.name)]:
        if not names_an_output(column) and (owners := schema.owners(column)) and owners[0].alias:
            qualify(column, owners[0])
    for comma in (
        each
        for each in select.args.get("joins") or []
        if not any(map(each.args.get, ("on", "using", "kind", "method")))
    ):
        comma.set("kind", "CROSS")  # A comma would hide the tables before it from the new ON.
    node = exp.to_table(table.sql_name, dialect=table.dialect)
    taken = [each.alias_or_name for each in select.root().find_all(exp.Table, exp.Subquery)]
    if (alias := unused_name(table.bare_name, taken)) != table.bare_name:
        node.set("alias", exp.TableAlias(this=identifier(alias, table.dialect)))
    parent = Source(node, table, [column.name for column in table.columns])
    on = exp.and_(*(_column(parent, far).eq(_column(child, near)) for near, far in hop.link.columns))
    select.append("joins", exp.Join(this=node, on=on, side="LEFT" if hop.is_outer else None))
    return parent


def _column(source: Source, name: str) -> exp.Column:
    qualify(column := exp.column(name), source)
    return column


def _test_of(source: Source, condition: Condition) -> exp.Expr:
    return with_column(condition.test, _column(source, condition.column))
