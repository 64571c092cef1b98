"""Reads a model's reply: its look-ups, or its query and what it says of that."""

import json
import re
from contextlib import suppress
from typing import Any

from sqlglot import exp

from calliope.agents.sql.prose import CLAUSE, READ, WRITE, parsed, queries_in_prose
from calliope.agents.sql.state import Draft
from calliope.core.errors import InvalidInput
from calliope.core.fences import blocks_and_prose, fenced_blocks

SEVERAL_QUERIES = "The model wrote several different queries, and did not say which one answers the question."
LAST_VERSION = "The model wrote more than one version of its query, and the last was used."

_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_DECLINING = re.compile(r"(?i)--\s*(cannot answer|ask):")
_DETAILS = {"sql", "question", "assumptions", "chart", "rule", "ask", "cannot_answer"}


class NoQuery(InvalidInput):
    """The model declined or asked back. The code is the run's outcome, and the message is in the model's words."""


def lookups_in(reply: str) -> list[str]:
    return [body for language, body in fenced_blocks(reply) if language == "lookup"]


def is_undecided(reply: str, dialect: str) -> bool:
    """Whether it has several queries, and no details after the last to mark it as final."""
    return len(_offered(reply, dialect)) > 1


def read_draft(reply: str, dialect: str, question: str) -> Draft:
    draft = read_details(reply, question)
    if (blocks := fenced_blocks(reply)) and _DECLINING.match(last := blocks[-1][1]) and not _opens(last, READ):
        raise _said_instead(last)
    is_revised = is_undecided(reply, dialect)
    if (sql := extract_sql(reply, dialect)) is None:
        raise _said_instead(SEVERAL_QUERIES if is_revised else "" if lookups_in(reply) else reply)
    return {**draft, "sql": sql, "assumptions": [LAST_VERSION] if is_revised else draft["assumptions"]}


def read_details(reply: str, question: str) -> Draft:
    """What a reply says beside its query, as a draft with no SQL yet. Raises `NoQuery` if it declines or asks."""
    details = _details(reply)
    for key, outcome in (("ask", "needs_clarification"), ("cannot_answer", "cannot_answer")):
        if said := details.get(key):
            raise NoQuery(outcome, str(said))
    assumed = details.get("assumptions") or []
    return Draft(
        sql="",
        question=str(details.get("question") or question),
        assumptions=[str(each) for each in (assumed if isinstance(assumed, list) else [assumed]) if each],
        wants_chart=details.get("chart") is True,
        rule=rule if isinstance(rule := details.get("rule"), str) else None,
    )


def extract_sql(reply: str, dialect: str) -> str | None:
    """The reply's one query, or the last of its versions. An echo of the schema, or a look-up, is not it."""
    if not (offered := _offered(reply, dialect)):
        return None
    *earlier, last = offered
    return last if all(_revises(last, each, dialect) for each in earlier) else None


def _offered(reply: str, dialect: str) -> list[str]:
    """The queries that could be the answer, in order. Details mark the one before them, and withdraw the rest."""
    if "sql" in (details := _details(reply)):
        return list(filter(None, [str(details["sql"] or "").strip()]))
    fenced: list[str] = []
    marked: list[str] = []
    after: list[str] = []  # in the prose that follows the last of them
    for language, text in blocks_and_prose(reply):
        body = re.sub(r"(?i)^sql(ite)?\s+", "", text)
        if _as_details(text if language is not None else text[text.find("{") :]):
            fenced = marked = fenced[-1:]
        elif language is None:
            found = (sql for sql, is_apart in queries_in_prose(text, dialect) if is_apart and _has_a_clause(sql))
            after += [sql for sql in found if _opens(sql, READ) and not any(_has(each, sql) for each in fenced)]
        elif language != "lookup" and (_opens(body, READ) or (fenced and _amends(language, body, fenced[-1]))):
            fenced, after = [*fenced, body], []
    if fenced:
        rivals = (sql for sql in [*fenced, *after] if not marked or sql in marked or _revises(sql, marked[0], dialect))
        return _without_parts(list(rivals))
    if lookups_in(reply):
        return []
    if writes := [body for _, body in fenced_blocks(reply) if _opens(body, WRITE)]:
        return writes[:1]
    in_prose = list(queries_in_prose(reply, dialect))
    likely = [sql for sql, is_apart in in_prose if (is_apart and _has_a_clause(sql)) or _reads_a_table(sql, dialect)]
    return _without_parts(likely) or [sql for sql, _ in in_prose[:1]]


def _amends(language: str, block: str, query: str) -> bool:
    """Whether a block that does not open as a query is still meant to change one, as a lone WHERE is."""
    return "sql" in language and _has_a_clause(block) and not _opens(block, WRITE) and not _has(query, block)


def _without_parts(queries: list[str]) -> list[str]:
    """Each query once, and none that is only a subquery of another."""
    by_words = {_words(sql): sql for sql in reversed(queries)}
    return [sql for words, sql in reversed(by_words.items()) if not any(f"( {words} )" in each for each in by_words)]


def _revises(last: str, earlier: str, dialect: str) -> bool:
    """Whether it gives the same kind of result. One that does not, or only leaves something out, may be an aside."""
    trees = [parsed(sql, dialect) for sql in (last, earlier)]
    if not all(isinstance(tree, exp.Query) for tree in trees):
        return True  # an earlier slip is mended, and a later one is refused
    shapes = {
        (len(tree.selects), tree.is_star, any(each.find(exp.AggFunc) for each in tree.selects))
        for tree in trees
        if isinstance(tree, exp.Query)
    }
    return len(shapes) == 1 and not _has(earlier, last)


def _opens(sql: str, opening: str) -> bool:
    return bool(re.match(rf"[\s(]*(?:{opening})", _COMMENT.sub("", sql), re.IGNORECASE))


def _has_a_clause(sql: str) -> bool:
    return bool(re.search(rf"\b(?:{CLAUSE}|AND|from|where)\b", _COMMENT.sub("", sql)))


def _reads_a_table(sql: str, dialect: str) -> bool:
    return bool((tree := parsed(sql, dialect)) and tree.find(exp.From))


def _has(whole: str, part: str) -> bool:
    return f" {_words(part)} " in f" {_words(whole)} "


def _words(sql: str) -> str:
    """The query whatever its layout."""
    return " ".join(re.findall(r"'[^']*'|\w+|[^\s;]", sql))


def _details(reply: str) -> dict[str, Any]:
    """The last JSON object of the reply, in a block or outside any."""
    texts = [*(body for _, body in fenced_blocks(reply)), reply[reply.find("{", reply.rfind("```") + 1) :], reply]
    return next(filter(None, map(_as_details, reversed(texts))), {})


def _as_details(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text, strict=False), dict) and not _DETAILS.isdisjoint(found):
            return found
    return {}


def _said_instead(reply: str) -> NoQuery:
    """Reads the comments that a guided model is taught to decline with, and plain words."""
    words = re.sub(r"```\w*|^\s*--\s*", "", reply, flags=re.MULTILINE).strip()
    text = re.sub(r"^(cannot answer|ask):\s*", "", words, flags=re.IGNORECASE)
    asks = words.lower().startswith("ask:") or (text == words and text.endswith(("?", "？")))
    return NoQuery("needs_clarification" if asks else "cannot_answer", text or "The model wrote no query.")
