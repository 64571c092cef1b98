"""Edits to a query's text. They leave the rest as it was written, since SQLite names result columns by their text."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.datasources.guard import Query, check_query, invalid_sql

Edit = tuple[int, int, str]  # start, end, replacement


def bind_lists(query: Query, params: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Gives each element of a list parameter a placeholder of its own. `IN :ids` and `IN (:ids)` both work."""
    edits: list[Edit] = []
    values = {name: value for name, value in params.items() if not isinstance(value, list)}
    for index, (colon, name) in enumerate(pairwise(query.tokens)):
        if colon.token_type != TokenType.COLON or name.start != colon.end + 1:
            continue
        if name.text not in params:
            raise InvalidInput("sql_parameter_missing", f"params: the SQL uses :{name.text}, which has no value.")
        if isinstance(elements := params[name.text], list):
            named = {f"{name.text}__{position}": element for position, element in enumerate(elements)}
            values |= named
            placeholders = ", ".join(f":{element_name}" for element_name in named)
            bare = query.tokens[index - 1].token_type == TokenType.IN
            edits.append((colon.start, name.end + 1, f"({placeholders})" if bare else placeholders))
    return _apply(query.sql, edits), values


def with_strict_quotes(query: Query) -> str:
    """SQLite reads an unknown "name" as a string, so a misspelt column comes back as text. An unknown `name` fails.

    Where the name is the value in a comparison, people do mean a string, and it is left alone.
    """
    edits: list[Edit] = []
    for column in query.tree.find_all(exp.Column):
        start, end = column.this.meta.get("start"), column.this.meta.get("end")
        if start is not None and query.sql[start] == '"' and not _is_compared_value(column):
            edits.append((start, end + 1, "`" + column.name.replace("`", "``") + "`"))
    return _apply(query.sql, edits)


def with_definitions(query: Query, definitions: Mapping[str, str], dialect: str) -> tuple[Query, list[str]]:
    """Puts the named queries that it uses, and those that they use, in front of it as CTEs. Also gives their names."""
    by_folded_name = {name.casefold(): name for name in definitions}

    def used_by(user: Query) -> list[str]:
        return [by_folded_name[name] for name in sorted(_tables(user) - _ctes(user)) if name in by_folded_name]

    needs: dict[str, list[str]] = {}
    bodies: dict[str, str] = {}
    waiting = used_by(query)
    while waiting:
        if (name := waiting.pop()) not in needs:
            body = check_query(definitions[name], dialect)
            if shadowed := _ctes(query) & (_tables(body) - _ctes(body)):
                raise invalid_sql(f"the CTE {min(shadowed)} would change the meaning of {name}, so rename the CTE")
            bodies[name], needs[name] = body.sql, used_by(body)
            waiting += needs[name]
    if not needs:
        return query, []
    try:
        ordered = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InvalidInput("definition_cycle", f"A definition uses itself: {' -> '.join(error.args[1])}.") from None

    ctes = ",\n".join(f"{exp.to_identifier(name, quoted=True).sql(dialect)} AS ({bodies[name]})" for name in ordered)
    opening = [token for token in query.tokens[:2] if token.token_type in (TokenType.WITH, TokenType.RECURSIVE)]
    if query.tokens[0].token_type == TokenType.WITH:
        after_with = opening[-1].end + 1
        return check_query(_apply(query.sql, [(after_with, after_with, f" {ctes},")]), dialect), ordered
    return check_query(f"WITH {ctes}\n{query.sql}", dialect), ordered


def _tables(query: Query) -> set[str]:
    return {table.name.casefold() for table in query.tree.find_all(exp.Table) if not table.db}


def _ctes(query: Query) -> set[str]:
    return {cte.alias.casefold() for cte in query.tree.find_all(exp.CTE)}


def _is_compared_value(column: exp.Column) -> bool:
    return isinstance(column.parent, exp.Predicate) and column.arg_key != "this"


def _apply(sql: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for start, end, replacement in sorted(set(edits)):
        pieces += [sql[position:start], replacement]
        position = end
    return "".join([*pieces, sql[position:]])
