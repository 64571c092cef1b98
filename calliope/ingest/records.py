"""Finds the tables in JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid, cells_from_columns, cells_from_rows, check_size
from calliope.ingest.headers import unique_names
from calliope.ingest.reading import Reading, listed

Record = dict[str, Any]
MAX_JSON_CELLS = 100_000_000
BETWEEN_VALUES = re.compile(r"(?:[\s,]+|//.*|/\*(?s:.*?)\*/|```\w*)*+")  # Comments too, and a chat's code fence.


def read_json(text: bytes, reading: Reading, *, lines: bool) -> list[Grid]:
    try:
        values = list(json_values(text.decode()))
        document = values[0] if len(values) == 1 and not (lines and isinstance(values[0], dict)) else values
        if grid := _as_grid(document):
            return [grid]
        return _nested_tables(document, reading) if isinstance(document, dict) else []
    except (ValueError, RecursionError) as error:
        message = f"The file is not valid JSON ({error}). Look there for a stray comma, a comment or a cut."
        raise InvalidInput("bad_json", message) from None


def json_values(text: str) -> Iterator[Any]:
    """Any run of values, which covers JSON Lines."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while (gap := BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        value, position = decoder.raw_decode(text, gap.end())
        yield value


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and any(values) and all(isinstance(value, kind | None) for value in values)


def _as_grid(document: Any) -> Grid | None:
    """The shapes that pandas and most APIs write."""
    match document:
        case list() if _all(document, dict):
            return _from_records([record or {} for record in document])
        case list() if _all(document, list):
            return Grid(cells_from_rows(row or [""] for row in document))
        case {"columns": list(names), "data": list(rows)} if _all(rows, list) and _all(names, str):
            return Grid(cells_from_rows([names, *(row or [""] for row in rows)]))
        case dict() if _all(columns := list(document.values()), list) and None not in columns:
            if len(set(map(len, columns))) == 1 and not any(_all(column, dict) for column in columns):
                return _from_records([dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)])
        case dict() if len(document) > 1 and _all(parts := list(document.values()), dict) and None not in parts:
            if any(part.keys() != parts[0].keys() for part in parts):
                return None
            if all(key.isdigit() for key in parts[0]):
                return _from_records([{name: part[key] for name, part in document.items()} for key in parts[0]])
            key_name = unique_names([*parts[0], "key"])[-1]
            return _from_records([{key_name: key, **part} for key, part in document.items()])
    return None


def _nested_tables(document: Record, reading: Reading) -> list[Grid]:
    """The lists of records in an envelope such as {"count": 2, "results": [...]}."""
    members = dict(_flatten(document))
    grids = {key: grid for key, value in members.items() if _all(value, dict) and (grid := _as_grid(value))}
    if grids:
        rest = [key for key in members if key not in grids]
        left = f" Not part of a table: {listed(rest)}." if rest else ""
        reading.note("json_tables", f"The records under {listed(grids)} were read.{left}")
    for key, grid in grids.items():
        grid.name = key if len(grids) > 1 else None
    return list(grids.values())


def _flatten(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        # An object whose dotted names could collide with a neighbour's stays whole.
        if isinstance(value, dict) and value and not any(other.startswith(f"{key}.") for other in record):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_records(records: list[Record]) -> Grid:
    nested = any(isinstance(value, dict | list) for record in records for value in record.values())
    if nested:
        records = [dict(_flatten(record)) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    # A null in place of an object only says that the object's columns are empty.
    parents = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)} if nested else set()
    keys = [key for key in keys if key not in parents or any(record.get(key) not in (None, {}) for record in records)]
    check_size(len(records), len(keys), MAX_JSON_CELLS)
    columns = [[record.get(key) for record in records] for key in keys]
    grid = Grid(cells_from_columns(unique_names(keys), columns), has_names=True)
    if nested:
        grid.note("nested_json", "Nested objects became columns named parent.child, and lists stay as JSON text.")
    return grid
