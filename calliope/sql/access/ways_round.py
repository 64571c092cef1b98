"""Refuses the parts of a query that could read data without naming the table that holds it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.sql.access.objects import DatabaseObjects, Function
from calliope.sql.guard import Query

# Any other table function might read a catalogue, or a table that it is given by name.
_ROW_MAKERS = re.compile(r"(generate_series|range|unnest|jsonb?_(each|tree|table))\b")
_READS_THE_CATALOGUE = re.compile(r"pg_get_\w+|\w+_description|enum_(range|first|last)\w*|json_serialize_plan")


def refuse_ways_round(
    query: Query,
    objects: DatabaseObjects,
    tables_with_secrets: Iterable[str],
    hidden_functions: Collection[Function],
    trusts_unlisted: Callable[[str], bool],
) -> None:
    """Raises for any such part. Where the engine lists no functions, `trusts_unlisted` judges unknown ones."""
    if any(token.token_type in (TokenType.TABLE, TokenType.DESCRIBE, TokenType.SHOW) for token in query.tokens):
        raise refusal("TABLE, DESCRIBE or SHOW")
    own_types = (each for each in query.tree.find_all(exp.DataType) if each.this == exp.DType.USERDEFINED)
    type_names = {each.sql(objects.dialect).split(".")[-1].strip('"').casefold() for each in own_types}
    if type_names and not type_names.isdisjoint(map(str.casefold, tables_with_secrets)):
        raise refusal("a table's row type")
    for node in query.tree.walk():
        if objects.traits.reads_table_after_in and isinstance(node, exp.In) and node.args.get("field"):
            raise refusal("IN with a bare table name")
        if isinstance(node, exp.Table | exp.Lateral) and not _is_a_known_source(node.this, objects):
            raise refusal("this table function")
        if isinstance(node, exp.Anonymous) and objects.functions is None and not trusts_unlisted(node.name):
            raise _refusal_of_function(node.name)
    for function in hidden_functions:
        if any(sign.strip('"').casefold() in query.sql.casefold() for sign in function.signs):
            raise _refusal_of_function(function.name)
    for name, is_called in _possible_calls(query):
        if _READS_THE_CATALOGUE.fullmatch(name) and (is_called or name.startswith(("pg_", "enum_"))):
            raise refusal("a function that reads the catalogue")
        if any(each.name.casefold() == name and (is_called or each.as_field) for each in hidden_functions):
            raise _refusal_of_function(name)


def refusal(what: str) -> InvalidInput:
    return InvalidInput("sql_hidden", f"This datasource shows only some of its data, so a query cannot use {what}.")


def _is_a_known_source(source: exp.Expr | None, objects: DatabaseObjects) -> bool:
    if isinstance(source, exp.Identifier | exp.Subquery) or not objects.traits.has_table_only_functions:
        return True
    call = source.sql(objects.dialect).lower() if source else ""
    is_listed = any(call.startswith(f"{each.name.lower()}(") for each in objects.functions or ())
    return is_listed or bool(_ROW_MAKERS.match(call))


def _possible_calls(query: Query) -> Iterator[tuple[str, bool]]:
    """Each name before a bracket (True), or after a dot (False)."""
    for first, second in pairwise(query.tokens):
        if second.token_type == TokenType.L_PAREN:
            yield first.text.casefold(), True
        elif first.token_type == TokenType.DOT:
            yield second.text.casefold(), False


def _refusal_of_function(name: str) -> InvalidInput:
    return refusal(f"{name}(), which may read the rest, unless the datasource lists that function under `safe`")
