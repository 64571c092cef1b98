"""Takes the SQL out of a model's reply."""

import json
import re
from contextlib import suppress

import sqlglot

from calliope.agents.replies import without_reasoning
from calliope.core.fences import fenced_blocks
from calliope.core.runs import Outcome

# Writes are found too, so that they are refused for what they are.
_OPENING = (
    r"\(*\s*(?:SELECT\b|WITH\s+(?:RECURSIVE\s+)?(?:\w+|\"[^\"]+\")\s*(?:\([^)]*\)\s*)?AS\s*(?:\w+\s*){0,2}\(|VALUES\s*\("
    r"|INSERT\s+(?:OR\s+\w+\s+)?INTO\b|DELETE\s+FROM\b|UPDATE\s+\S+\s+SET\b|(?:DROP|CREATE|ALTER)\s+(?:TABLE|VIEW|INDEX)\b)"
)
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(_OPENING, re.IGNORECASE)
# In prose, "select" is SQL only in capitals or at the start of a line.
_IN_PROSE = (
    re.compile(rf"(?<![\w(])(?!\s){_OPENING}"),
    re.compile(rf"^[ \t]*(?!\s){_OPENING}", re.IGNORECASE | re.MULTILINE),
)
_POSSIBLE_END = re.compile(r";|`|\n|\Z")
_MOST_ENDS = 200


def extract_sql(reply: str, dialect: str) -> str | None:
    reply = without_reasoning(reply)
    blocks = [body for _, body in fenced_blocks(reply)]
    for text in [*blocks, reply]:
        with suppress(ValueError, TypeError, KeyError):
            return str(json.loads(text)["sql"] or "").strip() or None
    for body in blocks:
        body = re.sub(r"^sql(ite)?\s+", "", body, flags=re.IGNORECASE)
        if _STATEMENT.match(_COMMENT.sub("", body).strip()):
            return body
    return _from_prose(_without_comment_lines(reply), dialect)


def said_instead(reply: str) -> tuple[Outcome, str]:
    """What the model said in place of a query: a question of its own, or why it cannot answer."""
    words = re.sub(r"```\w*|^\s*--\s*", "", without_reasoning(reply), flags=re.MULTILINE).strip()
    text = re.sub(r"^(cannot answer|ask):\s*", "", words, flags=re.IGNORECASE)
    asks = words.lower().startswith("ask:") or (text == words and text.endswith(("?", "？")))
    return "needs_clarification" if asks else "cannot_answer", text or "The model wrote no query."


def _without_comment_lines(reply: str) -> str:
    return re.sub(r"^[ \t]*--[^\n]*", "", reply, flags=re.MULTILINE)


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
