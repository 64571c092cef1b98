"""Where the session's folders are, and what `/data/x` means."""

import builtins
import functools
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

_DATA = "/data"

folders: list[str] = []  # The deployer's, set at start-up.


@functools.cache
def files_dir() -> Path:
    """First asked for by the first cell, since a spare kernel's folder is moved when a session takes it."""
    return Path.cwd()


def inputs_dir() -> Path:
    return files_dir().with_name("inputs")


def kept_dir() -> Path:
    return files_dir().with_name("kept")


def local(path: Any) -> Any:
    """Models are used to `/data/x`. It means the workspace's `x`, unless only the real one is there."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not f"{text}/".startswith(f"{_DATA}/"):
        return path
    if any(map(Path(text).is_relative_to, folders)):
        return path
    inner = text.removeprefix(_DATA).lstrip("/")
    first = inner.partition("/")[0]
    is_real = Path(_DATA, first).exists() and not (files_dir() / first).exists()
    return path if is_real else str(files_dir() / inner)


def redirect_data_paths() -> None:
    """pandas passes every path through `expanduser`."""
    builtins.open = io.open = _redirected(io.open)
    os.path.expanduser = _redirected(os.path.expanduser)


def _redirected(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def redirected(*arguments: Any, **options: Any) -> Any:
        return function(*map(local, arguments[:1]), *arguments[1:], **options)

    return staticmethod(redirected)  # Like the built-in, it must not become a method when a class holds it.
