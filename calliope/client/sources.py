"""Turns what a user passes to `upload` or `train` into files."""

import glob
from pathlib import Path

from calliope.client.transport import StrPath


def files_of(source: StrPath) -> list[Path]:
    """A file, or those of a folder or a glob."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    pattern = str(Path(glob.escape(str(path)), "**")) if path.is_dir() else str(path)
    matches = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207 - it passes over hidden files
    files = [each for each in matches if each.is_file() and not each.name.startswith("~$")]  # Excel's lock files
    if not files:
        raise FileNotFoundError(f"{str(source)!r} names no file, from the folder {Path.cwd()}.")
    return files
