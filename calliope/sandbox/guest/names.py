"""The names that a cell can use without defining them: tables, an earlier kernel's DataFrames, and library aliases."""

import ast
import importlib
import re
from contextlib import suppress
from typing import Any

from .kept import KeptFrames
from .places import inputs_dir
from .tables import read_table

MODULES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot", "px": "plotly.express", "sns": "seaborn"}
# DuckDB finds a variable that SQL names, and `DataFrame.query` one after an @.
_NAME_IN_TEXT = re.compile(r"(?:\b(?:from|join)\s+\"?|@)(\w+)", re.IGNORECASE)


class ReadyNames:
    """Loads each just before the first cell that reads it, so the cell sees the real object and not a proxy."""

    def __init__(self, namespace: dict[str, Any], kept: KeptFrames) -> None:
        self._namespace = namespace
        self._kept = kept
        self._tables: dict[str, str] = {}
        self._read_by_functions: set[str] = set()

    def restore(self, kept: list[str], tables: dict[str, str]) -> None:
        self._kept.take_over(kept)
        self._tables = tables

    def offer(self, tables: dict[str, str]) -> None:
        for name, path in tables.items():
            if self._tables.get(name) != path:
                self.forget([name])
                self._tables[name] = path

    def forget(self, names: list[str]) -> None:
        for name in names:
            self._tables.pop(name, None)
            self._kept.discard(name)
            self._namespace.pop(name, None)

    def load_for(self, cell: ast.AST) -> None:
        for name in names_read(cell):
            self._load(name)
        # The cell may call an earlier function, whose table has been replaced since.
        for name in self._read_by_functions:
            with suppress(Exception):
                self._load(name)
        for node in ast.walk(cell):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                self._read_by_functions |= names_read(node)

    def _load(self, name: str) -> None:
        if name in self._namespace:
            return
        if self._kept.has(name):
            self._namespace[name] = self._kept.read(name)
            self._kept.loaded(name)
        elif name in self._tables:
            self._namespace[name] = read_table(inputs_dir() / self._tables[name])
            self._kept.loaded(name)
        elif name in MODULES:
            self._namespace[name] = importlib.import_module(MODULES[name])


def names_read(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                names.add(name)
            case ast.Constant(value=str(text)):
                names.update(_NAME_IN_TEXT.findall(text))
    return names
