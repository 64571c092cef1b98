"""One SELECT in a form that is easy to judge, in which each column says which source it is of."""

from sqlglot import exp

from calliope.sql.repair.names import identifier, qualify
from calliope.sql.scopes import Schema, Source, own, unbracket_joins

SOURCE = "source"  # a key of a node's `meta`, which its copies keep


def flattened(select: exp.Select, schema: Schema) -> exp.Select | None:
    """A copy with no `*`, USING or reference to an output. None where its columns cannot all be told."""
    flat = select.copy()
    flat.parent, flat.arg_key = select.parent, select.arg_key  # so that it still sees CTEs and outer rows
    unbracket_joins(flat)
    sources = schema.sources(flat)
    for number, source in enumerate(sources):
        if source.columns is None or not isinstance(source.node, exp.Table | exp.Subquery):
            return None
        if not source.alias:
            source.node.set("alias", exp.TableAlias(this=exp.to_identifier(f"subquery_{number}")))
    has_modified_star = any(any(star.args.values()) for star in own(flat, exp.Star))  # as in `* EXCLUDE (a)`
    if has_modified_star or (shared := _without_using(flat, sources)) is None:
        return None
    _without_stars(flat, sources, shared)
    _qualify(flat, sources, schema)
    _without_references(flat)
    return flat


def source_of(column: exp.Expr) -> str | None:
    """The alias of a column's source, in lower case. None for a column of any other query."""
    return column.meta_get(SOURCE)  # type: ignore[no-any-return]


def columns_in(*nodes: exp.Expr) -> list[exp.Column]:
    return [column for node in nodes for column in node.find_all(exp.Column) if source_of(column)]


def column_of(source: Source, name: str, dialect: str) -> exp.Column:
    qualify(column := exp.Column(this=identifier(name, dialect)), source)
    column.meta[SOURCE] = source.alias.casefold()
    return column


def _without_using(select: exp.Select, sources: list[Source]) -> set[tuple[Source, str | None]] | None:
    """Gives the columns that `*` leaves out."""
    shared: set[tuple[Source, str | None]] = set()
    for at, join in enumerate(select.args.get("joins") or [], 1):
        names = (
            sources[at].columns if join.method == "NATURAL" else [each.name for each in join.args.get("using") or []]
        )
        if (
            join.method not in ("", "NATURAL")
            or join.kind in ("SEMI", "ANTI")
            or (names and join.side in ("RIGHT", "FULL"))
        ):
            return None
        equal = []
        for name in names or ():
            if earlier := next((each for each in sources[:at] if each.spelling(name)), None):
                equal.append(_quoted(earlier, name).eq(_quoted(sources[at], name)))
                shared.add((sources[at], sources[at].spelling(name)))
        if equal:
            join.args.update(using=None, method=None)
            join.set("on", exp.and_(*equal))
    return shared


def _quoted(source: Source, name: str) -> exp.Column:
    body = source.node.this if isinstance(source.node, exp.Subquery) else None
    is_plain = name.isidentifier() and not (body and any(each.quoted for each in body.find_all(exp.Identifier)))
    qualify(column := exp.column(name, quoted=not is_plain), source)
    return column


def _without_stars(select: exp.Select, sources: list[Source], shared: set[tuple[Source, str | None]]) -> None:
    for star in [each for each in select.expressions if isinstance(each, exp.Star | exp.Column) and each.is_star]:
        table = star.text("table").casefold()
        starred = [source for source in sources if table in ("", source.alias.casefold())]
        star.replace(
            [_quoted(s, name) for s in starred for name in s.columns or () if table or (s, name) not in shared]
        )


def _qualify(select: exp.Select, sources: list[Source], schema: Schema) -> None:
    by_node = {id(source.node): source for source in sources}
    for column in list(select.find_all(exp.Column)):
        column.meta.pop(SOURCE, None)
        owners = [] if column.is_star or _is_an_output(column, select) else schema.owners(column)
        if owners and (source := by_node.get(id(owners[0].node))):
            qualify(column, source)
            column.meta[SOURCE] = source.alias.casefold()


def _is_an_output(column: exp.Column, select: exp.Select) -> bool:
    clause = column.find_ancestor(exp.Order, exp.Having, exp.AggFunc, exp.Select)
    is_late = isinstance(clause, exp.Order | exp.Having) and clause.parent is select
    return is_late and not column.table and column.name.casefold() in map(str.casefold, select.named_selects)


def _without_references(select: exp.Select) -> None:
    outputs = {each.output_name.casefold(): each.unalias() for each in select.expressions}
    for column in own(select, exp.Column):
        is_a_sort_key = isinstance(column.parent, exp.Ordered) and column.parent.parent is select.args.get("order")
        output = outputs.get(column.name.casefold())
        if output and output is not column and not (column.table or source_of(column) or is_a_sort_key):
            column.replace(bracketed(output))
    if group := select.args.get("group"):
        for number in [each for each in group.expressions if each.is_int and int(each.name) <= len(select.expressions)]:
            number.replace(select.expressions[int(number.name) - 1].unalias().copy())
        if group.args.get("all") and not group.expressions:
            plain = [each.unalias().copy() for each in select.expressions if not each.find(exp.AggFunc)]
            select.set("group", exp.Group(expressions=plain) if plain else None)


def bracketed(node: exp.Expr) -> exp.Expr:
    return node.copy() if isinstance(node, exp.Column | exp.Func | exp.Literal) else exp.paren(node)
