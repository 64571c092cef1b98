"""Other engines' quoting and `TOP`, which have to be rewritten before a query can be parsed."""

import re
from collections import Counter

import sqlglot
from sqlglot.tokenizer_core import TokenType

from calliope.sql.rewriting import Edit, apply_edits
from calliope.sql.schema import quote
from calliope.sql.scopes import Schema
from calliope.sql.words import words

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|`(?P<ticked>[^`]+)`|(?<![\w\])])\[(?P<bracketed>[^\]']+)\]""")
_SET_OPERATORS = (TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT)
# What sqlglot may put into other words: the ways to limit rows and to place NULL, and words that say nothing.
_REWORDED = {"LIMIT", "FETCH", "FIRST", "NEXT", "ROW", "ROWS", "ONLY", "NULLS", "LAST", "AS", "ASC", "ALL", "OUTER"}


def with_own_quotes(sql: str, schema: Schema, dialect: str) -> str:
    """Brackets also make lists, so they are taken for quotes only around a name that is known."""
    known = [name for table in schema.tables.values() for name in (table.bare_name, *(c.name for c in table.columns))]
    names = {"".join(words(name)) for name in (*known, *re.findall(r"(?i)\bAS\s+\[([^\]]+)\]", sql))}

    def requoted(found: re.Match[str]) -> str:
        name = found["ticked"] or found["bracketed"]
        return quote(name, dialect) if found["ticked"] or (name and "".join(words(name)) in names) else found[0]

    opening = sqlglot.Dialect.get_or_raise(dialect).tokenizer_class.IDENTIFIERS
    own = {each if isinstance(each, str) else each[0] for each in opening}
    return _QUOTED.sub(lambda found: found[0] if found[0][0] in own else requoted(found), sql)


def with_limit_for_top(sql: str, dialect: str) -> str:
    """Not in a union, where LIMIT would apply to the whole, nor with PERCENT or WITH TIES."""
    tokens = sqlglot.tokenize(sql, dialect)
    edits: list[Edit] = []
    depths = [0]
    for token in tokens:
        depths.append(depths[-1] + {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0))
    for index, token in enumerate(tokens[1:], 1):
        top = re.match(r"(?i)TOP(?:\s+(\d+)|\s*\(\s*(\d+)\s*\))\s+(?!\s|PERCENT\b|WITH\b)", sql[token.start :])
        if not top or tokens[index - 1].token_type not in (TokenType.SELECT, TokenType.DISTINCT):
            continue
        first = next((at for at in range(index, 0, -1) if depths[at] < depths[index]), -1) + 1
        end = next((at for at in range(index, len(tokens)) if depths[at + 1] < depths[index]), len(tokens))
        inside = [at for at in range(first, end) if tokens[at].token_type != TokenType.SEMICOLON]
        if not any(tokens[at].token_type in _SET_OPERATORS and depths[at] == depths[index] for at in inside):
            after = tokens[inside[-1]].end + 1
            edits += [(token.start, token.start + top.end(), ""), (after, after, f" LIMIT {top[1] or top[2]}")]
    return apply_edits(sql, edits)


def keeps_its_words(before: str, after: str, dialect: str) -> bool:
    """False where sqlglot left a clause out, or built it from others: its FULL JOIN for MySQL splits every total."""

    def counted(sql: str) -> Counter[str]:
        return Counter(
            word for token in sqlglot.tokenize(sql, dialect) for word in re.findall(r"\w+", token.text.upper())
        )

    return (counted(before) - counted(after)).keys() <= _REWORDED
