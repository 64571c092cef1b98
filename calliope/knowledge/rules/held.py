"""The conditions of a rule that the program holds queries to. Each is kept as a FROM clause with its WHERE."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.core.training import TrainingItem
from calliope.sql.checks.habits import limit_rows
from calliope.sql.conditions import Condition, Hop, Reading
from calliope.sql.guard import check_query
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import DEEPEST_NESTING, Schema, conjuncts


def is_rule(item: TrainingItem) -> bool:
    """Whether it is documentation that names the tables it is about, as that from a correction does."""
    return item.kind == "documentation" and bool(item.details)


def conditions_of(item: TrainingItem, schema: Schema, dialect: str) -> list[tuple[str, Condition]]:
    """Each with the table that it limits. Raises if one does not fit the schema."""
    found = []
    for clause in item.details.get("conditions", ()):
        select = check_query(f"SELECT 1 {clause}", dialect).tree
        first = schema.sources(select)[:1] if isinstance(select, exp.Select) else []
        if not (first and first[0].table and (read := list(_reading([select], schema).conditions(id(first[0].node))))):
            example = "FROM accounts WHERE is_test = 0"
            message = f"conditions: {clause!r} does not test a column of this database, as {example!r} would."
            raise InvalidInput("invalid_request", message)
        found += [(first[0].table.name, replace(each, is_ruled=True)) for each in read]
    return found


def added_conditions(
    old: exp.Expr, new: exp.Expr, tests: Sequence[exp.Expr], schema: Schema, dialect: str
) -> list[str]:
    """The clauses for those of the new query's conditions that come from these tests."""
    named = {column.name.casefold() for test in tests for column in test.find_all(exp.Column)}
    before, after = (_reading(selects_of(_with_joins(tree, schema), schema), schema) for tree in (old, new))
    known = {(each.target, each.test) for node in before.tables for each in before.conditions(node)}
    joined = {hop for hops in before.hops.values() for hop, _ in hops}
    clauses = []
    for node, table in after.tables.items():
        for each in after.conditions(node):
            if each.column.casefold() in named and (each.target, each.test) not in known:
                # A join that the query needed anyway does not say that rows with no match are to go.
                may_lose = any(hop in joined and _may_not_match(hop, schema) for hop in each.path)
                clauses.append(_as_clause(table, _keeping_unmatched(each) if may_lose else each, schema, dialect))
    return list(dict.fromkeys(clauses))


def selects_of(query: exp.Expr, schema: Schema, depth: int = 0) -> list[exp.Select]:
    """Those that limit the whole result. One in a test, or in a set operation, may pick the rows that are to go."""
    query = query.unnest()
    if not isinstance(query, exp.Select) or depth > DEEPEST_NESTING:
        return []
    inner = (schema.body_of(each) for each in schema.sources(query) if not each.table and not _is_sided(each.node))
    return [query, *(select for body in filter(None, inner) for select in selects_of(body, schema, depth + 1))]


def _reading(selects: Sequence[exp.Expr], schema: Schema) -> Reading:
    reading = Reading([each for each in selects if isinstance(each, exp.Select)], schema)
    # What picks an outer join's rows limits nothing, and a NULL key after one only asks for rows with no match.
    reading.filters = [
        (test, origins, is_optional)
        for test, origins, is_optional in reading.filters
        if not is_optional
        and not any(_is_sided(source.node) and name in table.primary_key for source, table, name in origins)
    ]
    return reading


def _is_sided(node: exp.Expr) -> bool:
    return isinstance(join := node.parent, exp.Join) and bool(join.side or join.kind == "ANTI")


def _may_not_match(hop: Hop, schema: Schema) -> bool:
    keys = (schema.tables[hop.link.start].column(near) for near, _ in hop.link.columns)
    return not hop.is_outer and any(key is None or key.nullable for key in keys)


def _keeping_unmatched(condition: Condition) -> Condition:
    column = next(condition.test.find_all(exp.Column))
    path = tuple(replace(hop, is_outer=True) for hop in condition.path)
    return replace(condition, path=path, test=exp.or_(condition.test, column.is_(exp.null())))


def _as_clause(table: TableSchema, condition: Condition, schema: Schema, dialect: str) -> str:
    select = exp.select("1").from_(exp.to_table(table.sql_name, dialect=dialect))
    limit_rows(select, schema.sources(select)[0], condition, schema, set())
    return select.sql(dialect, comments=False).removeprefix("SELECT 1 ")


def _with_joins(tree: exp.Expr, schema: Schema) -> exp.Expr:
    """A copy in which each IN or EXISTS over one table is a join. It is only read, so it need not run."""
    tree = tree.copy()
    for select in selects_of(tree, schema):
        for number, (test, inner, is_negated) in enumerate(list(_subquery_tests(select))):
            _qualify(select, inner, f"_{number}", schema)
            parts = conjuncts(inner.args.get("where"))
            keys = [each for each in parts if len({column.table for column in each.find_all(exp.Column)}) > 1]
            limits = [each for each in parts if each not in keys]
            if isinstance(found := test.find(exp.In, exp.Exists), exp.In):
                keys.append(found.this.eq(inner.expressions[0].unalias()))
            if keys and len(limits) == 1 and (column := limits[0].find(exp.Column)):
                limit = exp.or_(exp.not_(limits[0]), column.is_(exp.null())) if is_negated else limits[0].copy()
                table, side = inner.args["from_"].this, "LEFT" if is_negated else None
                select.append("joins", exp.Join(this=table, on=exp.and_(*keys), side=side))
                test.replace(exp.paren(limit))
    return tree


def _qualify(select: exp.Select, inner: exp.Select, alias: str, schema: Schema) -> None:
    """Gives the subquery's table a new alias and every column its table, so that they can share one query."""
    table = inner.args["from_"].this
    for column, owners in [(each, schema.owners(each)) for each in select.find_all(exp.Column)]:
        if len(owners) == 1:
            column.set("table", exp.to_identifier(alias if owners[0].node is table else owners[0].alias))
    table.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))


def _subquery_tests(select: exp.Select) -> Iterator[tuple[exp.Expr, exp.Select, bool]]:
    for test in conjuncts(select.args.get("where")):
        bare = test.this.unnest() if isinstance(test, exp.Not) else test
        inner = bare.args.get("query" if isinstance(bare, exp.In) else "this")
        if isinstance(bare, exp.In | exp.Exists) and inner and isinstance(inner := inner.unnest(), exp.Select):
            clauses = {name for name, value in inner.args.items() if value}
            if clauses - {"distinct"} == {"expressions", "from_", "where"}:
                yield test, inner, bare is not test
