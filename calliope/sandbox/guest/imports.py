"""Adjusts a library when a cell first imports it, so that a kernel pays only for the libraries that it uses."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _Watcher:
    def __init__(self) -> None:
        self.adjustments: dict[str, list[Callable[[Any], None]]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.adjustments else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: ModuleType) -> None:
                execute(module)
                for adjust in self.adjustments[name]:
                    adjust(module)

            spec.loader.exec_module = execute_and_adjust  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.adjustments.setdefault(name, []).append(adjust)
