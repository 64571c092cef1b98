"""Reads a model's reply: its look-ups, or its query and what it says of that."""

import json
import re
from contextlib import suppress
from typing import Any

import sqlglot

from calliope.agents.sql.state import Draft
from calliope.core.errors import InvalidInput
from calliope.core.fences import fenced_blocks

_READ = r"SELECT\b|WITH\s+(?:RECURSIVE\s+)?(?:\w+|\"[^\"]+\")\s*(?:\([^)]*\)\s*)?AS\s*(?:\w+\s*){0,2}\(|VALUES\s*\("
# Writes are found too, so that they are refused for what they are.
_WRITE = (
    r"INSERT\s+(OR\s+\w+\s+)?INTO\b|DELETE\s+FROM\b|UPDATE\s+\S+\s+SET\b|(DROP|CREATE|ALTER)\s+(TABLE|VIEW|INDEX)\b"
)
_OPENING = rf"\(*\s*(?:{_READ}|{_WRITE})"
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
# In prose, "select" is SQL only in capitals or at the start of a line.
_IN_PROSE = (
    re.compile(rf"(?<![\w(])(?!\s){_OPENING}"),
    re.compile(rf"^[ \t]*(?!\s){_OPENING}", re.IGNORECASE | re.MULTILINE),
)
_POSSIBLE_END = re.compile(r";|`|\n|\Z")
_MOST_ENDS = 200


class NoQuery(InvalidInput):
    """The model declined or asked back. The code is the run's outcome, and the message is in the model's words."""


def lookups_in(reply: str) -> list[str]:
    return [body for language, body in fenced_blocks(reply) if language == "lookup"]


def is_undecided(reply: str) -> bool:
    """Whether it has several queries, and no details after one to mark it as final."""
    return len(set(_blocks(reply, _READ))) > 1 and not _details(reply)


def read_draft(reply: str, dialect: str, question: str) -> Draft:
    details = _details(reply)
    for key, outcome in (("ask", "needs_clarification"), ("cannot_answer", "cannot_answer")):
        if said := details.get(key):
            raise NoQuery(outcome, str(said))
    if (sql := extract_sql(reply, dialect)) is None:
        raise _said_instead("" if lookups_in(reply) else reply)
    assumed = details.get("assumptions") or []
    return Draft(
        sql=sql,
        question=str(details.get("question") or question),
        assumptions=[str(each) for each in (assumed if isinstance(assumed, list) else [assumed]) if each],
        wants_chart=details.get("chart") is True,
    )


def extract_sql(reply: str, dialect: str) -> str | None:
    """The query just before the reply's details, or else its first. An echo of the schema, or a look-up, is not it."""
    if "sql" in (details := _details(reply)):
        return str(details["sql"] or "").strip() or None
    marked = _blocks(reply.partition("```json")[0], _READ)[-1:] if details else []
    if found := marked or _blocks(reply, _READ) or _blocks(reply, _WRITE):
        return found[0]
    return None if lookups_in(reply) else _from_prose(re.sub(r"(?m)^[ \t]*--.*", "", reply), dialect)


def _blocks(reply: str, opening: str) -> list[str]:
    blocks = [re.sub(r"(?i)^sql(ite)?\s+", "", body) for kind, body in fenced_blocks(reply) if kind != "lookup"]
    return [body for body in blocks if re.match(rf"[\s(]*(?:{opening})", _COMMENT.sub("", body), re.IGNORECASE)]


def _details(reply: str) -> dict[str, Any]:
    """The JSON object in a block of the reply, or outside any at its end."""
    for text in [*(body for _, body in fenced_blocks(reply)), reply[reply.find("{", reply.rfind("```") + 1) :], reply]:
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(text, strict=False), dict):
                return found
    return {}


def _said_instead(reply: str) -> NoQuery:
    """Reads the comments that a guided model is taught to decline with, and plain words."""
    words = re.sub(r"```\w*|^\s*--\s*", "", reply, flags=re.MULTILINE).strip()
    text = re.sub(r"^(cannot answer|ask):\s*", "", words, flags=re.IGNORECASE)
    asks = words.lower().startswith("ask:") or (text == words and text.endswith(("?", "？")))
    return NoQuery("needs_clarification" if asks else "cannot_answer", text or "The model wrote no query.")


def _from_prose(reply: str, dialect: str) -> str | None:
    """From the first opening word, the longest stretch that parses as one statement."""
    opening = next(filter(None, (pattern.search(reply) for pattern in _IN_PROSE)), None)
    if opening is None:
        return None
    rest = reply[opening.start() :]
    longest = None
    for end, _ in zip(_POSSIBLE_END.finditer(rest), range(_MOST_ENDS), strict=False):
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            if len(sqlglot.parse(rest[: end.start()], dialect)) == 1:
                longest = rest[: end.start()]
                if end[0] == ";":
                    break
    # What does not parse still goes to the guard, whose error the model can act on.
    return (longest or rest.partition("\n\n")[0]).strip()
