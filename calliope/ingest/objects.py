"""Reads a short file of named fields, such as training items or test questions, from JSON or from a table."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from calliope.core.errors import InvalidInput
from calliope.core.text_files import read_text
from calliope.ingest.formats import read_tables
from calliope.ingest.reading import ReadOptions
from calliope.ingest.records import json_values

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")

Fields = dict[str, Any]


def read_objects(path: Path, columns: Collection[str], tell: Callable[[str], None]) -> Iterator[Fields]:
    """Of a table, only `columns` are read, and `tell` hears of the others."""
    return _from_table(path, columns, tell) if path.suffix.lower() in TABLE_SUFFIXES else _from_json(read_text(path))


def field_name(header: str) -> str:
    return "_".join(header.lower().split())


def _from_json(text: str) -> Iterator[Fields]:
    try:
        values = list(json_values(text))
    except json.JSONDecodeError as error:
        raise _refusal(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    for value in values:
        match value:
            case {"items": list(items), **shared}:
                yield from (_as_object(shared) | _as_object(item) for item in items)
            case {"type": "df", "df": str(frame)}:  # as Vanna's server sends a table
                yield from _from_json(frame)
            case dict() if len(value) > 2 and all(isinstance(column, dict) for column in value.values()):
                # As pandas writes a table: by column, then by row.
                rows = dict.fromkeys(row for column in value.values() for row in column)
                yield from ({name: column.get(row) for name, column in value.items()} for row in rows)
            case _:
                yield from map(_as_object, value if isinstance(value, list) else [value])


def _as_object(value: object) -> Fields:
    if not isinstance(value, dict):
        raise _refusal('each item must be an object, such as {"question": "...", "sql": "..."}')
    return value


def _from_table(path: Path, columns: Collection[str], tell: Callable[[str], None]) -> Iterator[Fields]:
    reading = read_tables(path, path.name, ReadOptions())
    for note in reading.notes:
        tell(note.message)
    if not any(field_name(name) in columns for table in reading.tables for name in table.data.column_names):
        raise _refusal(f"its header must name some of these columns: {', '.join(columns)}")
    for table in reading.tables:
        fields = {name: field_name(name) for name in table.data.column_names if field_name(name) in columns}
        if not fields:
            tell(f"left out the sheet {table.name!r}, which has none of the columns {', '.join(columns)}.")
        elif others := [name for name in table.data.column_names if name not in fields]:
            tell(f"left out the columns {', '.join(others)}.")
        for row in table.data.to_pylist():
            if found := {field: str(row[name]) for name, field in fields.items() if row[name] not in (None, "")}:
                yield found


def _refusal(cause: str) -> InvalidInput:
    return InvalidInput("unreadable_file", cause)
