"""Refuses text that is trained as DDL and plainly is none.

It goes by the words and the brackets. No parser reads all that every engine accepts, and DDL is never run.
"""

import re
from contextlib import suppress
from difflib import get_close_matches
from itertools import accumulate, dropwhile

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

from calliope.core.errors import InvalidInput

VERBS = ("CREATE", "ALTER", "COMMENT")

_OBJECTS = ("TABLE", "VIEW", "INDEX")
_MODIFIERS = {"OR", "REPLACE", "TEMP", "TEMPORARY", "UNIQUE", "MATERIALIZED", "VIRTUAL", "ON"}
# One of these follows the name of a new table or view.
_BODIES = {"(", "AS", "LIKE", "OF", "USING", "CLONE", "COPY", "SELECT", "FROM", "LOCATION"}
_LIKENESS = 0.75
_RUN_BY_MYSQL = re.compile(r"/\*M?!\d*(.*?)\*/", re.DOTALL)


def check_ddl(text: str) -> None:
    text = text.removeprefix("\ufeff")  # Python leaves it at the start of a file that Windows tools saved.
    faults = []
    for dialect in ("postgres", "mysql", "sqlite"):  # Each has its own quotes and comments.
        with suppress(sqlglot.errors.TokenError):
            if not (fault := _fault_in(_statements(sqlglot.tokenize(_RUN_BY_MYSQL.sub(r"\1", text), dialect)))):
                return
            faults.append(fault)
    cause = faults[0] if faults else "a quote or a comment is never closed"
    raise InvalidInput("invalid_ddl", f"This is not DDL: {cause}.")


def _statements(tokens: list[Token]) -> list[list[str]]:
    """The words of each statement, in capitals. What is in quotes stands as a ?."""
    statements: list[list[str]] = [[]]
    for token in tokens:
        is_quoted = token.token_type == TokenType.IDENTIFIER or token.token_type.name.endswith("STRING")
        for word in ["?"] if is_quoted else token.text.upper().split():
            if word == ";" or (word == "GO" and token.col == len(word)):  # SQL Server has GO on a line of its own.
                statements.append([])
            else:
                statements[-1].append(word)
    return list(filter(None, statements))


def _fault_in(statements: list[list[str]]) -> str | None:
    for verb, *rest in statements:
        kind = next(dropwhile(_MODIFIERS.__contains__, rest), "")
        if slip := _slip(verb, VERBS[:2]) or (verb in VERBS and _slip(kind, _OBJECTS)):
            return slip
        if verb == "CREATE" and kind in ("TABLE", "VIEW", "") and _BODIES.isdisjoint(rest):
            return "it gives no columns and no query"
    if not any(words[0] in VERBS for words in statements):
        return "no statement starts with CREATE, ALTER or COMMENT ON. Train plain words as documentation"
    depths = list(accumulate((word == "(") - (word == ")") for words in statements for word in words))
    if min(depths) < 0:
        return "a bracket is closed that was never opened"
    return "a bracket is never closed" if depths[-1] else None


def _slip(word: str, known: tuple[str, ...]) -> str | None:
    near = get_close_matches(word, known, 1, _LIKENESS)
    return f"{word} should be {near[0]}" if near and word not in known else None
