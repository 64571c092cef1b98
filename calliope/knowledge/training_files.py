"""Turns a file into items for `POST /api/rag/train`."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

import sqlglot
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.core.text_files import read_text
from calliope.ingest.objects import JSON_SUFFIXES, TABLE_SUFFIXES, Fields, read_objects
from calliope.knowledge.kinds import KINDS

_VANNA_COLUMNS = ("id", "content", "training_data_type")
_TEXT_KINDS = [name for name, kind in KINDS.items() if name != "sql" and not kind.content_as]
_COLUMNS = ("question", "sql", "hint", *_TEXT_KINDS, "datasource", *_VANNA_COLUMNS)
_DDL_WORDS = {"CREATE", "ALTER", "COMMENT"}
_QUERY_WORDS = {"SELECT", "WITH", "("}
_KEPT_OR_ODD_SPACE = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/)|[^\S\x00-\x7f]""", re.DOTALL)


def read_training_file(path: Path, tell: Callable[[str], None], name: str | None = None) -> list[Fields]:
    """Reads a file's items. `tell` hears of whatever is left out, and `name` is what messages call the file."""
    name = name or str(path)
    try:
        if not (found := list(_read(path, lambda note: tell(f"{name}: {note}")))):
            raise _refusal("it holds nothing to train on")
    except InvalidInput as error:
        raise _refusal(f"{name}: {error.message.rstrip('.')}. Nothing was trained.") from None
    return list(map(_with_plain_spaces, found))


def _with_plain_spaces(fields: Fields) -> Fields:
    """Replaces the no-break spaces of SQL from a web page, which a database takes for letters. Quoted ones stay."""
    return fields | {
        field: _KEPT_OR_ODD_SPACE.sub(lambda found: found[1] or " ", text)
        for field in ("sql", "ddl")
        if isinstance(text := fields.get(field), str)
    }


def _read(path: Path, tell: Callable[[str], None]) -> Iterator[Fields]:
    suffix = path.suffix.lower()
    if suffix in (".sql", ".ddl"):
        return _from_sql(path, tell)
    if suffix in (".md", ".txt"):
        return _from_prose(read_text(path))
    if suffix in (*JSON_SUFFIXES, *TABLE_SUFFIXES):
        return map(_as_input, read_objects(path, _COLUMNS, tell))
    raise _refusal("train reads .sql, .md, .txt, .json, .jsonl, .csv and .xlsx files")


def _from_sql(path: Path, tell: Callable[[str], None]) -> Iterator[Fields]:
    """Reads a SQL file's DDL and queries. A comment above a query is its question."""
    text = read_text(path)
    try:
        tokens = sqlglot.tokenize(text, "sqlite")
    except sqlglot.errors.TokenError:
        raise _refusal("a quote or comment is never closed") from None
    left_out, previous_end = 0, 0
    for is_separator, group in groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON):
        first, *rest = group
        end = (rest[-1] if rest else first).end + 1
        statement, above = text[first.start : end], text[previous_end : first.start]
        question = _comment_in(above.partition("\n")[2] if previous_end else above)
        # A query whose first word is mistyped must be refused. If it were left out, its file would drop it.
        is_mistyped = first.token_type == TokenType.VAR and any(each.token_type == TokenType.FROM for each in rest)
        if first.text.upper() in _DDL_WORDS:
            yield {"ddl": statement}
        elif first.text.upper() in _QUERY_WORDS or (question and is_mistyped):
            yield {"sql": statement, "question": question}
        elif not is_separator:
            left_out += 1
        previous_end = end
    if left_out:
        tell(f"left out the statements that are neither DDL nor queries: {left_out}.")


def _comment_in(text: str) -> str | None:
    last_paragraph = re.split(r"\n\s*\n", text.strip())[-1]
    comment = " ".join(re.sub(r"^\s*--+|/\*+|\*+/", " ", last_paragraph, flags=re.MULTILINE).split())
    return comment if any(map(str.isalnum, comment)) else None


def _from_prose(text: str) -> Iterator[Fields]:
    """One item for each paragraph, under its heading."""
    heading = ""
    for paragraph in re.split(r"\n\s*\n|\n(?=#+ )", text):
        if titled := re.match(r"\s*#+ +(.*)", paragraph):
            heading, paragraph = f"{titled[1].strip()}: ", paragraph[titled.end() :]
        if paragraph.strip():
            yield {"documentation": heading + "\n".join(line.rstrip() for line in paragraph.strip().splitlines())}


def _as_input(fields: Fields) -> Fields:
    """Puts a row in the form that training takes. Vanna's rows have `content` and `training_data_type`."""
    if "training_data_type" not in fields:
        return {name: value for name, value in fields.items() if name != "id"}
    kind = str(fields["training_data_type"]).strip().lower()
    if kind not in ("sql", "ddl", "documentation"):
        raise _refusal(f"training_data_type must be sql, ddl or documentation, and one is {kind!r}")
    return {kind: fields.get("content")} | ({"question": fields.get("question") or None} if kind == "sql" else {})


def _refusal(cause: str) -> InvalidInput:
    return InvalidInput("invalid_training_file", cause)
