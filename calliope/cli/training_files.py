"""Turns a file into items for `POST /api/rag/train`."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot.tokenizer_core import TokenType

from calliope.cli.text_files import read_text
from calliope.core.errors import InvalidInput

Lesson = dict[str, Any]

_COLUMNS = ("question", "sql", "ddl", "documentation", "datasource")
_DDL_WORDS = {"CREATE", "ALTER", "COMMENT"}
_QUERY_WORDS = {"SELECT", "WITH", "("}


def read_lessons(path: Path, tell: Callable[[str], None]) -> list[Lesson]:
    """`tell` hears of whatever in the file is left out."""
    lessons: Iterator[Lesson]
    match path.suffix.lower():
        case ".sql" | ".ddl":
            lessons = _from_sql(path, tell)
        case ".md" | ".txt":
            lessons = _from_prose(read_text(path))
        case ".json" | ".jsonl" | ".ndjson":
            lessons = _from_json(path)
        case ".csv" | ".tsv" | ".xlsx" | ".xls":
            lessons = _from_table(path, tell)
        case _:
            raise _refusal(path, "train reads .sql, .md, .txt, .json, .jsonl, .csv and .xlsx files")
    if not (found := list(lessons)):
        raise _refusal(path, "it holds nothing to train on")
    return found


def _from_sql(path: Path, tell: Callable[[str], None]) -> Iterator[Lesson]:
    """A comment above a query is its question."""
    text = read_text(path)
    try:
        tokens = sqlglot.tokenize(text, "sqlite")
    except sqlglot.errors.TokenError:
        raise _refusal(path, "a quote or comment is never closed") from None
    left_out, previous_end = 0, 0
    for is_separator, group in groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON):
        first, *rest = group
        end = (rest[-1] if rest else first).end + 1
        statement, above = text[first.start : end], text[previous_end : first.start]
        if first.text.upper() in _DDL_WORDS:
            yield {"ddl": statement}
        elif first.text.upper() in _QUERY_WORDS:
            yield {"sql": statement, "question": _comment_in(above.partition("\n")[2] if previous_end else above)}
        elif not is_separator:
            left_out += 1
        previous_end = end
    if left_out:
        tell(f"{path}: left out {left_out} statements that are neither DDL nor queries.")


def _comment_in(text: str) -> str | None:
    last_paragraph = re.split(r"\n\s*\n", text.strip())[-1]
    return " ".join(re.sub(r"^\s*--+|/\*+|\*+/", " ", last_paragraph, flags=re.MULTILINE).split()) or None


def _from_prose(text: str) -> Iterator[Lesson]:
    """One item for each paragraph, under its heading."""
    heading = ""
    for paragraph in re.split(r"\n\s*\n|\n(?=#+ )", text):
        if titled := re.match(r"\s*#+ +(.*)", paragraph):
            heading, paragraph = f"{titled[1].strip()}: ", paragraph[titled.end() :]
        if paragraph.strip():
            yield {"documentation": heading + "\n".join(line.rstrip() for line in paragraph.strip().splitlines())}


def _from_json(path: Path) -> Iterator[Lesson]:
    """Any run of objects and lists of objects, which covers JSON Lines. An object may hold its list as `items`."""
    text, position = read_text(path), 0
    while start := re.compile(r"\S").search(text, position):
        try:
            value, position = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise _refusal(path, f"line {error.lineno} is not valid JSON ({error.msg})") from None
        shared = {}
        if isinstance(value, dict) and isinstance(value.get("items"), list):
            shared, value = value, value.pop("items")
        for lesson in value if isinstance(value, list) else [value]:
            if not isinstance(lesson, dict):
                raise _refusal(path, 'each item must be an object, such as {"question": "...", "sql": "..."}')
            yield shared | lesson


def _from_table(path: Path, tell: Callable[[str], None]) -> Iterator[Lesson]:
    from calliope.ingest import ReadOptions, read_tables

    reading = read_tables(path, path.name, ReadOptions())
    for note in reading.notes:
        tell(f"{path}: {note.message}")
    for table in reading.tables:
        fields = {name: name.strip().lower() for name in table.data.column_names if name.strip().lower() in _COLUMNS}
        if not fields:
            raise _refusal(path, f"its header must name some of these columns: {', '.join(_COLUMNS)}")
        if others := [name for name in table.data.column_names if name not in fields]:
            tell(f"{path}: left out the columns {', '.join(others)}.")
        for row in table.data.to_pylist():
            if lesson := {field: str(row[name]) for name, field in fields.items() if row[name] not in (None, "")}:
                yield lesson


def _refusal(path: Path, cause: str) -> InvalidInput:
    return InvalidInput("invalid_training_file", f"{path}: {cause}. Nothing was trained.")
