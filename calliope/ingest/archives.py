"""Unpacks gzip and zip files. A member's name is only a label: it never becomes a path."""

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from calliope.core.errors import InvalidInput, TooLarge

MAX_ARCHIVE_BYTES = 2 << 30
MAX_MEMBERS = 1000
_CHUNK_BYTES = 4 << 20


@contextmanager
def gunzipped(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with _clear_errors(), gzip.open(path) as source:
            _copy(source, Path(folder, "member"))  # type: ignore[arg-type]
        yield Path(folder, "member")


def zip_members(
    path: Path, wanted: Callable[[str], bool], most: int = MAX_MEMBERS
) -> Iterator[tuple[str, Path | None]]:
    """Each name, with a file that lasts until the next one if it is wanted."""
    with _clear_errors(), zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = [
            each
            for each in sorted(archive.infolist(), key=lambda each: each.filename)
            if not (each.is_dir() or is_litter(each.filename))
        ]
        unpacked = [each for each in members if wanted(each.filename)]
        # zipfile gives no more of a member than its declared size.
        if sum(each.file_size for each in unpacked) > MAX_ARCHIVE_BYTES or len(unpacked) > most:
            raise _too_large(most)
        if any(each.flag_bits & 1 for each in unpacked):
            raise InvalidInput("protected_archive", "The archive has a password. Pack it again without one.")
        for member in members:
            if is_wanted := wanted(member.filename):
                with archive.open(member) as source:
                    _copy(source, Path(folder, "member"))
            yield PureWindowsPath(member.filename).as_posix(), Path(folder, "member") if is_wanted else None


def is_litter(name: str) -> bool:
    """What macOS and an open Excel leave beside the real files."""
    return PureWindowsPath(name).name.startswith((".", "~$"))


def suffix_of(name: str) -> str:
    return PurePosixPath(name.strip()).suffix.lower()


def without_gz(name: str) -> str:
    return name.strip()[:-3] if suffix_of(name) == ".gz" else name


def _copy(source: IO[bytes], path: Path) -> None:
    with path.open("wb") as target:
        while chunk := source.read(_CHUNK_BYTES):
            if target.tell() + len(chunk) > MAX_ARCHIVE_BYTES:
                raise _too_large()
            target.write(chunk)


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidInput("bad_archive", f"The archive cannot be unpacked ({error}). Pack it again.") from None


def _too_large(most: int = MAX_MEMBERS) -> TooLarge:
    limits = f"{MAX_ARCHIVE_BYTES >> 30} GB or {most:,} files"
    return TooLarge("too_large", f"The archive unpacks to over {limits}. Split it.")
