"""A result's rows as Parquet, with nothing lost.

SQLite types each value, not each column, so a column's type is known only after its last row: rows are spooled first.
A column of mixed types is text in the snapshot, and a second file keeps its values as JSON.
"""

import json
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from calliope.core.table import Column, ColumnType, json_value

Rows = Sequence[Sequence[Any]]

BATCH_ROWS = 10_000
LARGEST_EXACT_FLOAT = 2**53
SPOOL_MEMORY_BYTES = 8_000_000

_PYTHON_TYPES: dict[type, ColumnType] = {int: "integer", float: "float", str: "text", bytes: "binary"}
_STORED_AS = {"integer": pa.int64(), "float": pa.float64(), "binary": pa.binary()}
_ARROW_TYPES: list[tuple[Any, ColumnType]] = [
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "integer"),
    (pa.types.is_floating, "float"),
    (pa.types.is_decimal, "decimal"),
    (pa.types.is_string, "text"),
    (pa.types.is_large_string, "text"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (pa.types.is_timestamp, "datetime"),
    (pa.types.is_binary, "binary"),
    (pa.types.is_large_binary, "binary"),
    (pa.types.is_nested, "json"),
]


class SnapshotWriter:
    def __init__(self, names: Sequence[str], path: Path) -> None:
        self._names = names
        self._path = path
        self._types_seen: list[set[type]] = [set() for _ in names]
        self._holds_long_integer = [False for _ in names]
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES, dir=str(path.parent))  # noqa: SIM115
        self._batches = 0
        self.row_count = 0

    @property
    def size(self) -> int:
        return self._spool.tell()

    @property
    def columns(self) -> list[Column]:
        return [Column(name=name, type=self._type_of(index)) for index, name in enumerate(self._names)]

    def add(self, rows: Rows) -> None:
        by_column = list(zip(*rows, strict=True))
        for index, values in enumerate(by_column):
            types = set(map(type, values)) - {type(None)}
            self._types_seen[index] |= types
            if int in types and any(type(v) is int and abs(v) > LARGEST_EXACT_FLOAT for v in values):
                self._holds_long_integer[index] = True
        pickle.dump(by_column, self._spool)
        self._batches += 1
        self.row_count += len(rows)

    def finish(self) -> None:
        types = [column.type for column in self.columns]
        names = unique_names(self._names)
        schema = pa.schema(zip(names, (_STORED_AS.get(kind, pa.string()) for kind in types), strict=True))
        mixed = [index for index, kind in enumerate(types) if kind == "unknown" and self._types_seen[index]]
        with self._spool:
            with pq.ParquetWriter(self._path, schema) as writer:
                for batch in self._spooled():
                    for index in mixed:
                        batch[index] = [None if v is None else str(json_value(v)) for v in batch[index]]
                    writer.write_batch(pa.record_batch(batch, schema=schema))
            if mixed:
                schema = pa.schema((str(index), pa.string()) for index in mixed)
                with pq.ParquetWriter(_mixed_path(self._path), schema) as writer:
                    for batch in self._spooled():
                        as_json = [[json.dumps(json_value(v)) for v in batch[index]] for index in mixed]
                        writer.write_batch(pa.record_batch(as_json, schema=schema))

    def _spooled(self) -> Iterator[list[Sequence[Any]]]:
        self._spool.seek(0)
        for _ in range(self._batches):
            yield pickle.load(self._spool)

    def _type_of(self, index: int) -> ColumnType:
        seen = self._types_seen[index]
        if seen == {int, float} and not self._holds_long_integer[index]:
            return "float"
        return _PYTHON_TYPES.get(next(iter(seen)), "unknown") if len(seen) == 1 else "unknown"


def write_arrow(data: pa.Table, path: Path) -> list[Column]:
    pq.write_table(data, path, row_group_size=10 * BATCH_ROWS)
    return [Column(name=field.name, type=_column_type(field.type)) for field in data.schema]


def read_rows(path: Path, offset: int = 0) -> Iterator[list[Any]]:
    """The rows from `offset` on, each value as the type that it was stored with."""
    rows = _plain_rows(path, offset)
    if not _mixed_path(path).exists():
        yield from rows
        return
    mixed = [int(name) for name in pq.read_schema(_mixed_path(path)).names]
    for row, originals in zip(rows, _plain_rows(_mixed_path(path), offset), strict=True):
        for index, original in zip(mixed, originals, strict=True):
            row[index] = json.loads(original)
        yield row


def delete_snapshot(path: Path) -> None:
    path.unlink(missing_ok=True)
    _mixed_path(path).unlink(missing_ok=True)


def unique_names(names: Sequence[str]) -> list[str]:
    """Parquet and pandas cannot tell repeated names apart: the second `id` becomes `id_2`."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, copy = name, 1
        while candidate in unique or (copy > 1 and candidate in names):
            copy += 1
            candidate = f"{name}_{copy}"
        unique[candidate] = None
    return list(unique)


def _plain_rows(path: Path, offset: int) -> Iterator[list[Any]]:
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(batch_size=1024):
            if offset < batch.num_rows:
                rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
                yield from map(list, islice(rows, offset, None))
            offset = max(0, offset - batch.num_rows)


def _column_type(arrow_type: pa.DataType) -> ColumnType:
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return next((kind for matches, kind in _ARROW_TYPES if matches(arrow_type)), "unknown")


def _mixed_path(path: Path) -> Path:
    return path.with_suffix(".mixed.parquet")
