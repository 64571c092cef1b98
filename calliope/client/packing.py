"""Packs a folder for training, as the zip that the server reads."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from calliope.core.training_paths import is_passed_over, is_readable


@contextmanager
def as_upload(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Opens a file, or a zip of a folder, with the name to send it under."""
    with TemporaryFile() if path.is_dir() else path.open("rb") as file:
        if path.is_dir():
            _pack(path, file)
        yield printable(f"{path.resolve().name}.zip" if path.is_dir() else path.name), file


def _pack(folder: Path, target: IO[bytes]) -> None:
    """A file of a kind that is not read goes in empty, so that the server can list it as left."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in _files_in(folder, folder.resolve().name if folder.resolve().name == "target" else ""):
            name = printable(f"folder/{path.relative_to(folder).as_posix()}")
            if is_readable(name):
                archive.write(path, name)
            else:
                archive.writestr(name, b"")
    target.seek(0)


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _files_in(folder: Path, within: str, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads in a circle
        return
    for path in sorted(folder.iterdir()):
        if not is_passed_over(name := f"{within}/{path.name}"):
            if path.is_dir():
                yield from _files_in(path, name, (*above, real))
            elif path.is_file():
                yield path
