"""Makes `||` mean what its writer meant. MySQL reads it as OR, so `a || '-' || b` runs, and gives 0."""

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.datasources.guard import Query, check_query, invalid_sql
from calliope.datasources.rewriting import apply_edits

# A parsed tree does not tell `||` from OR, so each is marked by an operand of this name and its position.
_MARK = "calliope_pipes_"
_CONDITIONS = (exp.Predicate, exp.Boolean, exp.RegexpLike, exp.Escape, exp.MatchAgainst, exp.Not)


def without_pipes(query: Query) -> Query:
    """With OR where `||` joins conditions, and CONCAT where it joins values. Refuses one that could be either."""
    pipes = [token.start for token in query.tokens if token.token_type == TokenType.DPIPE]
    if not pipes:
        return query
    marked = check_query(apply_edits(query.sql, [(at, at + 2, f" OR {_MARK}{at} OR ") for at in pipes]), "mysql")
    logical = {node.name for node in marked.tree.walk() if _is_mark(node) and _joins_conditions(node)}
    # `|` binds as the standard's `||` does, so it stands in for the others until their operands are known.
    edits = [(at, at + 2, " OR " if f"{_MARK}{at}" in logical else f" | {_MARK}{at} | ") for at in pipes]
    sql = apply_edits(query.sql, edits)
    if len(logical) < len(pipes):
        try:
            tree = parse_one(sql, "mysql")
        except SqlglotError:
            raise _unclear() from None
        for node in reversed(list(tree.find_all(exp.BitwiseOr))):  # inner ones first
            if isinstance(node.left, exp.BitwiseOr) and _is_mark(node.left.right):
                node.replace(exp.DPipe(this=node.left.left, expression=node.right))
        sql = tree.sql("mysql")
    return check_query(sql, "mysql")


def _joins_conditions(mark: exp.Expr) -> bool:
    whole = mark
    while isinstance(whole.parent, exp.Connector):
        whole = whole.parent
    parts = _operands(whole)
    first = last = at = next(index for index, part in enumerate(parts) if part is mark)
    if _is_condition(parts[at - 1]) and _is_condition(parts[at + 1]):
        return True
    while first > 2 and _is_mark(parts[first - 2]):
        first -= 2
    while last + 2 < len(parts) and _is_mark(parts[last + 2]):
        last += 2
    joined = parts[first - 1 : last + 2 : 2]  # by this and its neighbours, as in `a || '-' || b = c`
    values = [part for part in joined if not _is_condition(part)]
    if any(each.is_string for value in values for each in value.find_all(exp.Literal)):
        return False
    if len(values) < len(joined):
        raise _unclear()  # `a = 'x' || b` reads well both ways.
    while isinstance(whole.parent, exp.Paren | exp.Connector | exp.Not):
        whole = whole.parent
    is_a_test = isinstance(whole.parent, exp.Where | exp.Having | exp.If) and whole.arg_key == "this"
    return is_a_test or whole.arg_key == "on"


def _operands(node: exp.Expr) -> list[exp.Expr]:
    """Of a chain of AND and OR, as they are written."""
    walked = node.dfs(prune=lambda each: not isinstance(each, exp.Connector))
    return [each for each in walked if not isinstance(each, exp.Connector)]


def _is_condition(node: exp.Expr) -> bool:
    while isinstance(node, exp.Paren):
        node = node.this
    return any(isinstance(each, _CONDITIONS) for each in _operands(node))


def _is_mark(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and node.name.startswith(_MARK)


def _unclear() -> InvalidInput:
    return invalid_sql("|| could mean OR here, or join text. Write OR, or CONCAT()")
