"""Keeps each DataFrame variable as Parquet after the cell that changed it, for the session's next kernel."""

import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import MAX_KEPT_BYTES, MAX_NAME_BYTES, MAX_VARIABLES
from .places import kept_dir


class KeptFrames:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        # For each name that would come back: whether it would come back as it is now.
        self.is_current: dict[str, bool] = {}
        # Shallow copies. pandas copies on write, so they cost nothing and do not change with the variable.
        self._as_kept: dict[str, Any] = {}

    def take_over(self, names: list[str]) -> None:
        self.is_current = dict.fromkeys(names, True)
        for path in set(kept_dir().iterdir()) - set(map(_path, names)):
            with suppress(OSError):
                path.unlink()

    def read(self, name: str) -> Any:
        import pandas as pd

        return pd.read_parquet(_path(name))

    def has(self, name: str) -> bool:
        return name in self.is_current and _path(name).exists()

    def loaded(self, name: str) -> None:
        """The variable was just read from where a later kernel can read it too."""
        self._as_kept[name] = self._namespace[name].copy(deep=False)
        self.is_current[name] = True

    def discard(self, name: str) -> None:
        self._as_kept.pop(name, None)
        if self.is_current.pop(name, None) is not None:
            with suppress(OSError):
                _path(name).unlink()

    def doubt(self) -> None:
        """After an interrupt there is no time to look at the frames."""
        for name in self.is_current.keys() & (self._namespace.keys() | self._as_kept.keys()):
            self.is_current[name], self._as_kept[name] = False, None

    def update(self) -> None:
        frame_class = getattr(sys.modules.get("pandas"), "DataFrame", None)
        frames = {name: value for name, value in list(self._namespace.items()) if type(value) is frame_class}
        for name in (self._as_kept.keys() | (self.is_current.keys() & self._namespace.keys())) - frames.keys():
            self.discard(name)
        for name, frame in frames.items():
            has_room = name in self.is_current or len(self.is_current) < MAX_VARIABLES
            if has_room and _is_plain(name) and not _same(frame, self._as_kept.get(name)):
                self._as_kept[name] = frame.copy(deep=False)
                if _write(frame, _path(name)):
                    self.is_current[name] = True
                elif name in self.is_current:
                    self.is_current[name] = False


def _path(name: str) -> Path:
    return kept_dir() / name.encode().hex()  # Some file systems take `df` and `DF` for one name.


def _is_plain(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and name[0] != "_" and len(name.encode()) <= MAX_NAME_BYTES


def _same(frame: Any, kept: Any) -> bool:
    with suppress(Exception):
        return bool(frame.equals(kept) and frame.index.names == kept.index.names)
    return False


def _write(frame: Any, path: Path) -> bool:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if frame.memory_usage().sum() <= MAX_KEPT_BYTES and _comes_back_unchanged(frame):
            frame.to_parquet(draft := path.with_name("draft"))
            draft.replace(path)
            return True
    return False


def _comes_back_unchanged(frame: Any) -> bool:
    """Parquet would turn mixed labels into text, and lists into arrays."""
    from pandas.api.types import infer_dtype

    labels = map(frame.columns.get_level_values, range(frame.columns.nlevels))
    objects = (column for _, column in frame.items() if column.dtype == object)
    return not any(infer_dtype(values).startswith("mixed") for values in (*labels, *objects))
