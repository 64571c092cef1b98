"""Makes `||` mean what its writer meant. MySQL reads it as OR, so `a || '-' || b` runs, and gives 0."""

from contextlib import suppress

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from calliope.core.errors import InvalidInput
from calliope.sql.guard import Query, check_query, invalid_sql
from calliope.sql.rewriting import apply_edits

# A parsed tree does not tell `||` from OR, so each is marked by an operand of this name and its position.
_MARK = "calliope_pipes_"
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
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
    marked = check_query(apply_edits(query.sql, edits), "mysql")
    places = {token.text: index for index, token in enumerate(marked.tokens)}
    edits = []
    for mark in filter(_is_mark, marked.tree.walk()):
        before, at, tokens = mark.parent, places[mark.name], marked.tokens
        if not (isinstance(before, exp.BitwiseOr) and isinstance(whole := before.parent, exp.BitwiseOr)):
            raise _unclear()
        edits.append((tokens[at - 2].end + 1, tokens[at + 2].start, ", "))
        if not _is_a_join(before.left):
            start = _last_token(before.left, marked, tokens[at - 2 :: -1]).start
            edits.append((start, start, "CONCAT("))
        if not (isinstance(whole.parent, exp.BitwiseOr) and _is_mark(whole.parent.right)):
            end = _last_token(whole.right, marked, tokens[at + 2 :]).end + 1
            edits.append((end, end, ")"))
    return check_query(apply_edits(marked.sql, edits), "mysql")


def _is_a_join(node: exp.Expr) -> bool:
    return isinstance(node, exp.BitwiseOr) and isinstance(node.left, exp.BitwiseOr) and _is_mark(node.left.right)


def _last_token(operand: exp.Expr, query: Query, outwards: list[Token]) -> Token:
    """Where an operand ends, going by these tokens. The tree does not say, so the text grows until it reads as that."""
    depth = 0
    for token in outwards:
        depth += _BRACKETS.get(token.token_type, 0)
        if depth == 0:
            text = query.sql[min(token.start, outwards[0].start) : max(token.end, outwards[0].end) + 1]
            with suppress(InvalidInput):
                if check_query(f"SELECT {text}", "mysql").tree.expressions == [operand]:
                    return token
    raise _unclear()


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
    if any(value.is_string for value in values):
        return False
    if len(values) < len(joined):
        raise _unclear()  # `a = 'x' || b` reads well both ways.
    while isinstance(whole.parent, exp.Paren | exp.Connector | exp.Not):
        whole = whole.parent
    holder = whole.parent
    if isinstance(holder, exp.If) and holder.arg_key == "ifs" and holder.parent and holder.parent.this:
        return False  # CASE x WHEN a || b
    return whole.arg_key == "on" or (isinstance(holder, exp.Where | exp.Having | exp.If) and whole.arg_key == "this")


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
