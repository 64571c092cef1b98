"""The first read-only layer: a walk of the whole parsed statement. The engine's own controls are the second."""

import logging
from dataclasses import dataclass
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from calliope.core.errors import InvalidInput

# sqlglot warns of every statement that it does not know; those are refused here.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock, exp.Set, exp.Pragma)
_UNSAFE_FUNCTIONS = {"load_extension", "readfile", "writefile", "edit", "fts3_tokenizer"}
_WRITING_WORDS = {
    *("ALTER", "ANALYZE", "ATTACH", "BEGIN", "COMMIT", "COPY", "CREATE", "DELETE", "DETACH", "DROP", "GRANT"),
    *("INSERT", "MERGE", "PRAGMA", "REINDEX", "REPLACE", "ROLLBACK", "SAVEPOINT", "TRUNCATE", "UPDATE", "VACUUM"),
}


@dataclass(frozen=True)
class Query:
    """One statement that only reads. Positions in `tokens` and `tree` refer to `sql`."""

    sql: str
    tokens: list[Token]
    tree: exp.Expr


def check_query(sql: str, dialect: str) -> Query:
    """The statement as it was written, less its closing semicolon."""
    sql = sql.lstrip("\ufeff; \t\r\n")
    grammar = Dialect.get_or_raise(dialect)
    try:
        tokens = _only_statement(grammar.tokenize(sql))
        if tokens[0].text.upper() in _WRITING_WORDS:
            raise not_read_only(f"{tokens[0].text.upper()} is not allowed")
        _name_placeholders(tokens)
        (tree,) = grammar.parser().parse(tokens, sql)
    except TokenError:
        raise invalid_sql("a quote or comment is never closed") from None
    except ParseError as error:
        where = error.errors[0] if error.errors else {}
        raise invalid_sql(f"syntax error near {where.get('highlight')!r} on line {where.get('line')}") from None
    except RecursionError:
        raise invalid_sql("it is nested too deeply") from None

    for node in tree.walk() if tree else ():
        if isinstance(node, _WRITES):
            raise not_read_only(f"{(node.name if isinstance(node, exp.Command) else node.key).upper()} is not allowed")
        if isinstance(node, exp.Anonymous) and node.name.lower() in _UNSAFE_FUNCTIONS:
            raise not_read_only(f"{node.name}() is not allowed")
    if not isinstance(tree, exp.Query | exp.Values):
        raise invalid_sql("it is not a SELECT query")
    return Query(sql[: tokens[-1].end + 1], tokens, tree)


def not_read_only(cause: str) -> InvalidInput:
    return InvalidInput("sql_not_read_only", f"{cause}: Calliope only reads data. Send one SELECT query.")


def invalid_sql(cause: str) -> InvalidInput:
    return InvalidInput("sql_invalid", f"The SQL does not run: {cause}.")


def _name_placeholders(tokens: list[Token]) -> None:
    """In `:from`, "from" is a parameter's name."""
    for colon, name in pairwise(tokens):
        is_bare_word = name.text.isidentifier() and name.end - colon.end == len(name.text)
        if colon.token_type == TokenType.COLON and is_bare_word:
            name.token_type = TokenType.VAR


def _only_statement(tokens: list[Token]) -> list[Token]:
    kept = [index for index, token in enumerate(tokens) if token.token_type != TokenType.SEMICOLON]
    if not kept:
        raise invalid_sql("it is empty")
    if kept[-1] - kept[0] >= len(kept):
        raise not_read_only("More than one statement is not allowed")
    return tokens[kept[0] : kept[-1] + 1]
