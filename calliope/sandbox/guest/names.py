"""The names that a cell can use without defining them: the session's tables, and the usual library aliases."""

import ast
import importlib
from contextlib import suppress
from typing import Any

_MODULES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot", "px": "plotly.express"}


class ReadyNames:
    """Loads each just before the first cell that reads it, so the cell sees the real object and not a proxy."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._tables: dict[str, str] = {}
        self._read_by_functions: set[str] = set()

    def offer(self, tables: dict[str, str]) -> None:
        for name, path in tables.items():
            if self._tables.get(name) != path:
                self._tables[name] = path
                self._namespace.pop(name, None)

    def forget(self, names: list[str]) -> None:
        for name in names:
            self._tables.pop(name, None)
            self._namespace.pop(name, None)

    def load_for(self, cell: ast.AST) -> None:
        for name in _names_read(cell):
            self._load(name)
        # The cell may call an earlier function, whose table has been replaced since.
        for name in self._read_by_functions:
            with suppress(Exception):
                self._load(name)
        for node in ast.walk(cell):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                self._read_by_functions |= _names_read(node)

    def _load(self, name: str) -> None:
        if name in self._namespace:
            return
        if name in self._tables:
            self._namespace[name] = _read_table(self._tables[name])
        elif name in _MODULES:
            self._namespace[name] = importlib.import_module(_MODULES[name])


def _read_table(path: str) -> Any:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    # A database's decimals would be Python objects, which most of pandas and every plotting library refuse.
    as_floats = [
        field.with_type(pa.float64()) if pa.types.is_decimal(field.type) and _fits_a_float(table[field.name]) else field
        for field in table.schema
    ]
    frame = table.cast(pa.schema(as_floats)).to_pandas(date_as_object=False)
    # pandas turns integers with gaps into floats, which would round a long id.
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.int64() and column.null_count and (frame[name].abs() >= 2**53).any():
            frame[name] = column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def _fits_a_float(column: Any) -> bool:
    import pyarrow.compute as pc

    return all(abs(bound or 0) < 2**53 for bound in pc.min_max(column).as_py().values())


def _names_read(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                names.add(name)
    return names
