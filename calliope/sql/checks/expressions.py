"""What a query's expressions stand for, through its aliases, subqueries, CTEs, views and definitions."""

from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp

from calliope.sql.checks.subject import Subject
from calliope.sql.schema import ColumnSchema
from calliope.sql.scopes import DEEPEST_NESTING, Node, Schema, cte_of, own

# What people write in a column of numbers or dates to say that there is none.
MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "none", "unknown")


def bare(node: exp.Expr) -> exp.Expr:
    """The expression inside any brackets and alias."""
    while isinstance(node, exp.Paren | exp.Alias):
        node = node.this
    return node


def outermost(node: exp.Expr) -> exp.Expr:
    """The expression with the brackets around it."""
    while isinstance(node.parent, exp.Paren | exp.Subquery) and node.arg_key == "this":
        node = node.parent
    return node


def is_within(node: exp.Expr | None, outer: exp.Expr | None) -> bool:
    while node is not None and node is not outer:
        node = node.parent
    return node is not None


def branches(query: exp.Expr) -> list[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return branches(query.this) + branches(query.expression)
    return [query] if isinstance(query, exp.Select) else []


def outputs_of(schema: Schema, select: exp.Select) -> list[exp.Expr] | None:
    """A query's columns, with each `*` written out. None if that cannot be done."""
    outputs: list[exp.Expr] = []
    for each in select.expressions:
        if not each.is_star or isinstance(each, exp.Subquery):
            outputs.append(each)
            continue
        sources = [s for s in schema.sources(select) if each.text("table").casefold() in ("", s.alias.casefold())]
        if any((each.find(exp.Star) or each).args.values()) or not all(s.columns for s in sources):
            return None
        for source in sources:
            alias, join = source.node.args.get("alias"), source.node.parent or select
            table = alias.this if alias else source.node.this if isinstance(source.node, exp.Table) else None
            shared = [source.spelling(key.name) for key in join.args.get("using") or () if len(sources) > 1]
            # Engines differ in where they put the columns of a USING, unless those come first anyway.
            leading = [source.spelling(name) for name in (sources[0].columns or [])[: len(shared)]]
            if shared != leading or join.text("method") or (shared and join.text("side") in ("RIGHT", "FULL")):
                return None
            names = (name for name in source.columns or () if name not in shared)
            outputs += [exp.column(exp.to_identifier(name, quoted=True), table) for name in names]
    return outputs


def selected(schema: Schema, node: exp.Expr) -> exp.Expr | None:
    """What a name or a position stands for, where it refers to a column of its own query's result."""
    clause = node.find_ancestor(exp.Order, exp.Group, exp.Query)
    query = node.find_ancestor(exp.Query)
    if query is None or not (selects := branches(query)):
        return None
    outputs = selects[0].expressions
    is_key = isinstance(node.parent, exp.Ordered | exp.Group) and clause is not None and clause.parent is query
    if node.is_int and is_key:
        before = outputs[: node.to_py()]
        return bare(before[-1]) if before and not any(each.is_star for each in before) else None
    if not isinstance(node, exp.Column) or node.table:
        return None
    if schema.owners(node) and not (is_key and isinstance(clause, exp.Order)):
        return None
    named = (each for each in outputs if each.output_name.casefold() == node.name.casefold())
    return next((bare(each) for each in named if not is_within(node, each)), None)


def beneath(schema: Schema, node: exp.Expr) -> list[exp.Expr]:
    """What a name or a subquery is made of, one level down: several things under a UNION, and none for a table's."""
    if isinstance(node, exp.Subquery):
        return [bare(select.expressions[0]) for select in branches(node) if select.expressions]
    if found := selected(schema, node):
        return [found]
    owners = schema.owners(node) if isinstance(node, exp.Column) else []
    if len(owners) != 1:
        return []
    source = owners[0]
    if isinstance(source.node, exp.Table) and (cte := cte_of(source.node)) and is_within(node, cte):
        return []
    if isinstance(body := schema.body_of(source), exp.SetOperation) and source.columns:
        position = source.columns.index(source.spelling(node.name) or "")
        listed = [select.expressions for select in branches(body) if not select.is_star]
        return [bare(outputs[position]) for outputs in listed if position < len(outputs)]
    if (behind := schema.behind(node)) is None:
        return []
    inner = bare(behind)
    # Where the trail is lost, the catalogue still knows the view's own column.
    is_lost = source.table and isinstance(inner, exp.Column) and not schema.owners(inner)
    return [] if is_lost else [inner]


def descent(schema: Schema, node: exp.Expr) -> list[exp.Expr]:
    """An expression, and then what it stands for at each level down. Of a UNION it takes the first branch."""
    found = [bare(node)]
    while len(found) < DEEPEST_NESTING and (inner := beneath(schema, found[-1])):
        found.append(inner[0])
    return found


def made_of(schema: Schema, node: exp.Expr) -> exp.Expr:
    return descent(schema, node)[-1]


def declared(schema: Schema, node: exp.Expr) -> ColumnSchema | None:
    """The catalogue's entry for a plain column."""
    origin = schema.origin(node)
    return origin[1].column(origin[2]) if origin else None


def conditions(select: exp.Expr) -> Iterator[exp.Expr]:
    """What every row of a query's result has met."""
    inner = [join.args.get("on") for join in select.args.get("joins", []) if not join.side]
    waiting = [*filter(None, inner), *(each.this for key in ("where", "having") if (each := select.args.get(key)))]
    while waiting:
        if isinstance(condition := bare(waiting.pop()), exp.And):
            waiting += [condition.this, condition.expression]
        else:
            yield condition


def aggregates(node: exp.Expr) -> list[exp.AggFunc]:
    """The functions in an expression, or in a query, that merge its rows. Those of windows and subqueries do not."""
    select = node if isinstance(node, exp.Select) else node.parent_select
    merging = (each for each in (own(select, exp.AggFunc) if select else ()) if is_within(each, node))
    calls = ((each, each.parent if isinstance(each.parent, exp.Filter) else each) for each in merging)
    return [each for each, call in calls if not (isinstance(call.parent, exp.Window) and call.arg_key == "this")]


def group_keys(group: exp.Group) -> list[exp.Expr]:
    """What rows are grouped by. For GROUP BY ALL, that is each column of the result that merges none."""
    if group.expressions or not (group.args.get("all") and group.parent):
        return group.expressions
    outputs = map(bare, group.parent.expressions)
    return [each for each in outputs if not (each.is_star or aggregates(each) or each.find(exp.Window))]


def label(schema: Schema, node: exp.Expr) -> str:
    """Names an expression for someone who reads no SQL."""
    node = selected(schema, node) or bare(node)
    if isinstance(node.parent, exp.Alias) and len(node.parent.alias) > 2:
        return node.parent.alias.replace("_", " ")
    if isinstance(node, exp.Count):
        return "count"
    column = node.find(exp.Column)
    name = column.name.replace("_", " ") if column else "value"
    return f"average {name}" if isinstance(node, exp.Avg) else name


def with_each(subject: Subject, nodes: Sequence[Node], edit: Callable[[Node], exp.Expr | None]) -> exp.Expr:
    """Like `Subject.rewritten`, for several nodes below the root. Inner ones are edited first."""
    tree, wanted = subject.tree.copy(), set(map(id, nodes))
    twins = [twin for each, twin in zip(subject.tree.walk(), tree.walk(), strict=True) if id(each) in wanted]
    for twin in reversed(twins):
        if (replacement := edit(twin)) is not None:  # type: ignore[arg-type]
            twin.replace(replacement)
    return tree.root()
