"""Reads a SQL file: its DDL, and its saved queries with their titles."""

import re
from itertools import groupby
from pathlib import PurePosixPath

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

from calliope.knowledge.ddl import VERBS
from calliope.knowledge.importers.findings import Findings, refusal, tidied

_QUERY_WORDS = {"SELECT", "WITH", "("}
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_KEPT_OR_ODD_SPACE = re.compile(rf"""('[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|{_COMMENT})|[^\S\x00-\x7f]""", re.DOTALL)

# As Metabase, Redash, Mode, Superset and DBeaver write a parameter.
_PLACEHOLDER = r"(?:\{\{\s*@?\w[\w .-]*\}\}|\$\{\w+\})"
_OPTIONAL_CLAUSE = re.compile(r"\[\[(?:(?!\]\]).)*?\{\{.*?\]\]", re.DOTALL)
_PLACEHOLDER_OR_KEPT = re.compile(rf"""('{_PLACEHOLDER}'|{_PLACEHOLDER})|'[^']*'|"[^"]*"|{_COMMENT}""", re.DOTALL)
_TEMPLATE = re.compile(r"\{\{\s*[\w#@][^{}]*\}\}|\{%[-+\s]")

_TITLE_LABELS = "question|title|name|report|query|frage|titel|pregunta|t[ií]tulo|titre"
_PURPOSE_LABELS = "description|purpose|summary|beschreibung|zweck|descripci[oó]n|objet"
_BOOKKEEPING = re.compile(
    r"@?(?:last\s+)?(?:authors?|owner|by|date|created?|written|updated?|modified|changed|edited|reviewed|requested"
    r"|version|ticket|jira|team|contact|file(?:name)?|schedule|dashboard|tags?|todo|autor|auteur|datum|erstellt|stand"
    r"|fecha)(?:\s+(?:by|on|at|date|von|am))?\s*:"
    r"|@\w+|(?:created|written|updated|modified)\s+(?:by|on|\d)|copyright\b|[\d./-]{8,10}$",
    re.IGNORECASE,
)


def read_queries(text: str, found: Findings) -> None:
    """A query's question is the comment above it. One that is alone in its file may go by the file's name."""
    found.is_all_or_none = True
    text = _with_parameters(text)
    statements = _statements(text)
    queries, others, previous_end = [], 0, 0
    for first, *rest in statements:
        end = (rest[-1] if rest else first).end + 1
        statement, above = with_plain_spaces(text[first.start : end]), text[previous_end : first.start]
        question = _title_in(above.partition("\n")[2] if previous_end else above)
        part = f"line {text.count(chr(10), 0, first.start) + 1}" if len(statements) > 1 else None
        # A query whose first word is mistyped must be refused. If it were left out, its file would drop it.
        is_mistyped = first.token_type == TokenType.VAR and any(each.token_type == TokenType.FROM for each in rest)
        if _TEMPLATE.search(re.sub(_COMMENT, "", statement, flags=re.DOTALL)):
            found.leave("It is a template, which cannot be run as it is.", part)
        elif first.text.upper() in VERBS:
            found.take({"ddl": statement}, part)
        elif first.text.upper() in _QUERY_WORDS or (question and is_mistyped):
            queries.append(query := {"sql": statement, "question": question})
            found.take(query, part)
        else:
            others += 1
        previous_end = end
    if len(queries) == len(found.entries) == 1 and not queries[0]["question"]:
        header = text[: statements[0][0].start]  # It may stand above a USE or a SET.
        queries[0]["question"] = _title_in(header) or _title_of_file(found.name)
    if others:
        found.leave(f"Statements that are neither DDL nor queries: {others}.")


def with_plain_spaces(sql: str) -> str:
    """Replaces the no-break spaces of SQL from a web page, which a database takes for letters. Quoted ones stay."""
    return _KEPT_OR_ODD_SPACE.sub(lambda found: found[1] or " ", sql)


def _statements(text: str) -> list[list[Token]]:
    for dialect in ("sqlite", "mysql"):  # The first reads every way of quoting a name, the second \' in a string.
        try:
            tokens = sqlglot.tokenize(text, dialect)
        except sqlglot.errors.TokenError:
            continue
        groups = groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON)
        return [list(group) for is_separator, group in groups if not is_separator]
    raise refusal("A quote or comment is never closed.")


def _with_parameters(text: str) -> str:
    """Turns a BI tool's placeholders into `:name`, and drops the clauses that apply only when one is filled in."""

    def parameter(found: re.Match[str]) -> str:
        return ":" + "_".join(re.findall(r"[^\W_]+", found[1])) if found[1] else found[0]

    return _PLACEHOLDER_OR_KEPT.sub(parameter, _OPTIONAL_CLAUSE.sub("", text))


def _title_in(comments: str) -> str | None:
    """Finds the title in the nearest comment that has one, past any lines about authors and dates."""
    for block in reversed(re.split(r"\n\s*\n(?=\s*(?:--|/\*))", tidied(comments).strip())):
        lines = [re.sub(r"^[\s*/#=~_-]+|[\s*/#=~_-]+$", "", line) for line in block.splitlines()]
        said = "\n".join("" if _BOOKKEEPING.match(line) else line for line in lines).strip()
        for labels in (_TITLE_LABELS, _PURPOSE_LABELS):
            if labelled := re.search(rf"(?im)^(?:{labels})(?: name)?\s*:\s*(.+(?:\n(?![\w ]+:).+)*)", said):
                return " ".join(labelled[1].split())
        if any(map(str.isalnum, said)):
            return " ".join(said.split("\n\n")[0].split())
    return None


def _title_of_file(name: str) -> str | None:
    words = re.sub(r"[\s_]+|(?<=[^\W\d])-|(?<=[a-z])(?=[A-Z][a-z])", " ", PurePosixPath(name).stem)
    title = re.sub(r"^(?:0\d+[ .-]+|\d{1,3}[.-] *)", "", words).strip()  # A leading number only sorts the files.
    return title[0].upper() + title[1:] if any(map(str.isalpha, title)) else None
