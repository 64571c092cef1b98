"""A result's rows as Parquet, with nothing lost.

SQLite types each value, not each column, so a column's type is known only after its last row: rows are spooled first.
A column that Parquet cannot give back as it was, such as one of mixed types, is also kept as JSON in a second file.
"""

import json
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from calliope.core.table import Column, ColumnType, json_value
from calliope.store.column_shape import ColumnShape
from calliope.store.disk import sync_to_disk

Rows = Sequence[Sequence[Any]]

BATCH_ROWS = 10_000
SPOOL_MEMORY_BYTES = 8_000_000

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
    def __init__(self, declared: Sequence[Column], path: Path) -> None:
        self._shapes = [ColumnShape(column) for column in declared]
        self._path = path
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES, dir=str(path.parent))  # noqa: SIM115
        self._batches = 0
        self.row_count = 0

    @property
    def size(self) -> int:
        return self._spool.tell()

    @property
    def columns(self) -> list[Column]:
        return [Column(name=shape.name, type=shape.type) for shape in self._shapes]

    def add(self, rows: Rows) -> None:
        by_column = list(zip(*rows, strict=True))
        for shape, values in zip(self._shapes, by_column, strict=True):
            shape.see(values)
        pickle.dump(by_column, self._spool)
        self._batches += 1
        self.row_count += len(rows)

    def finish(self) -> None:
        names = unique_names([shape.name for shape in self._shapes])
        schema = pa.schema(zip(names, (shape.stored_as or pa.string() for shape in self._shapes), strict=True))
        mixed = [index for index, shape in enumerate(self._shapes) if not shape.reads_back]
        with self._spool, _written(self._path):
            with pq.ParquetWriter(self._path, schema) as writer:
                for batch in self._spooled():
                    stored = [shape.to_store(values) for shape, values in zip(self._shapes, batch, strict=True)]
                    writer.write_batch(pa.record_batch(stored, schema=schema))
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


def write_arrow(data: pa.Table, path: Path) -> list[Column]:
    # Dictionaries and statistics would more than double the time, and the file is always read whole.
    with _written(path):
        pq.write_table(data, path, row_group_size=10 * BATCH_ROWS, use_dictionary=False, write_statistics=False)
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


def snapshot_files(path: Path) -> tuple[Path, Path]:
    return path, _mixed_path(path)


def delete_snapshot(path: Path) -> None:
    for file in snapshot_files(path):
        file.unlink(missing_ok=True)


@contextmanager
def deleted_on_failure(path: Path) -> Iterator[None]:
    """Half a file would keep a full disk full."""
    try:
        yield
    except BaseException:
        delete_snapshot(path)
        raise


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


@contextmanager
def _written(path: Path) -> Iterator[None]:
    with deleted_on_failure(path):
        yield
        sync_to_disk(*filter(Path.exists, snapshot_files(path)))


def _plain_rows(path: Path, offset: int) -> Iterator[list[Any]]:
    with pq.ParquetFile(path) as file:
        # A query's row groups are bounded in bytes, and a batch that spanned them would not be.
        groups = (file.iter_batches(batch_size=1024, row_groups=[group]) for group in range(file.num_row_groups))
        for batch in chain.from_iterable(groups):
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
