"""Finds the queries in text that has no fence around them.

A query ends where the layout shows that it does, never where it stops parsing: one with a slip must fail whole.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp

READ = r"SELECT\b|WITH\s+(?:RECURSIVE\s+)?(?:\w+|\"[^\"]+\")\s*(?:\([^)]*\)\s*)?AS\s*(?:\w+\s*){0,2}\(|VALUES\s*\("
# Writes are found too, so that they are refused for what they are.
WRITE = r"INSERT\s+(OR\s+\w+\s+)?INTO\b|DELETE\s+FROM\b|UPDATE\s+\S+\s+SET\b|(DROP|CREATE|ALTER)\s+(TABLE|VIEW|INDEX)\b"
CLAUSE = r"FROM|WHERE|GROUP|HAVING|ORDER|LIMIT|OFFSET|FETCH|JOIN|LEFT|RIGHT|INNER|CROSS|FULL|UNION|EXCEPT|INTERSECT"

# In prose, "select" is SQL only in capitals, or where a line or a quotation starts.
_OPENING = re.compile(rf"(?<![\w(])(?:\(\s*)*(?:{READ}|{WRITE})|(?:^[ \t]*|(?<=`))\(*(?i:{READ}|{WRITE})", re.MULTILINE)
_LEADS_INTO_A_SUBQUERY = re.compile(r"(?:[(=<>]|\b(?:IN|AS|ALL|EXISTS|FROM|JOIN|UNION|EXCEPT|INTERSECT))\s*\Z")
_STRING_OR_BREAK = re.compile(r"""'[^']*'|"[^"\n]*"|--[^\n]*|(?P<break>;|\n\s*|```|\Z)""")
_SENTENCE = re.compile(r"(?!--).*[.!?:。！？：][*_)]*\s*")
_KEYWORD = rf"(?:{CLAUSE}|ON|AND|OR)\b"
_MOST_BREAKS = 200


def queries_in_prose(text: str, dialect: str) -> Iterator[tuple[str, bool]]:
    """Each query, and whether it is set apart: by a line of its own, a colon or backticks."""
    text, position = re.sub(r"(?m)^[ \t]*--.*", "", text), 0
    while opening := _OPENING.search(text, position):
        start, before = opening.start(), text[position : opening.start()]
        line = text[start:].partition("\n")[0]
        lead = text[:start].rpartition("\n")[2].strip(" \t*")
        is_apart = not lead or lead.endswith((":", "：", "`"))
        if not opening[0].strip("( \t")[:2].isupper() and _SENTENCE.fullmatch(line) and not lead:
            position = opening.end()  # "Select the count:"
            continue
        position = start + _length(text[start:], dialect, is_quoted=lead.endswith("`") and not lead.endswith("```"))
        if _LEADS_INTO_A_SUBQUERY.search(before[-40:]) or (opening[0].startswith("(") and not is_apart):
            start -= len(before.rpartition("\n\n")[2])  # the real opening has a slip in it
        yield text[start:position].strip(), is_apart


def parsed(sql: str, dialect: str) -> exp.Expr | None:
    with suppress(sqlglot.errors.SqlglotError, RecursionError):
        return sqlglot.parse_one(sql, dialect)
    return None


def _length(text: str, dialect: str, *, is_quoted: bool) -> int:
    if is_quoted and (closing := _closing_backtick(text)):
        return closing
    breaks = (each for each in _STRING_OR_BREAK.finditer(text) if each["break"] is not None)
    for found, _ in zip(breaks, range(_MOST_BREAKS), strict=False):
        following = text[found.end() :].lstrip().partition("\n")[0]
        if found[0] == "```" or not following or following.startswith("```"):
            return found.start()
        if _goes_on(following):
            continue
        is_a_gap = found[0].count("\n") > 1
        if found[0] == ";" or _SENTENCE.fullmatch(following) or (is_a_gap and parsed(text[: found.start()], dialect)):
            return found.start()
    return len(text)


def _closing_backtick(text: str) -> int | None:
    """Names inside the quotation may have backticks of their own."""
    pieces = re.finditer(r"'[^'\n]*'|(?<=[\s.(,])`[^`\n]+`|(?P<closing>`)", text)
    return next((piece.start() for piece in pieces if piece["closing"]), None)


def _goes_on(line: str) -> bool:
    """Whether a line looks like more of the query above it, even with a slip in its first word."""
    if re.match(rf"{READ}|--", line):
        return False
    if _SENTENCE.fullmatch(line):
        return bool(re.match(rf"{_KEYWORD}|{_KEYWORD.lower()}", line))
    return bool(re.match(rf"(?i:{_KEYWORD})|[A-Z]{{2,}}\s|[,)+|]|[^`]*[=<>]", line))
