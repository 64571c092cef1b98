"""A session's folder. Model-written code fills it, so nothing here follows a link or trusts a name."""

import errno
import hashlib
import itertools
import mimetypes
import os
import re
import shutil
import stat
import subprocess
import sys
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from filelock import FileLock
from pydantic import BaseModel

from calliope.core.errors import InvalidInput, NotFound
from calliope.sandbox.copies import Copies
from calliope.store.disk import sync_to_disk

_MAX_DEPTH = 32
_MAX_NAME_BYTES = 240  # File systems allow 255; the rest is room for " (2)".
_MAX_PATH_BYTES = 700
_HAS_DIR_FD = os.open in os.supports_dir_fd
# Without O_NONBLOCK, opening a FIFO waits for ever. Each system lacks one of these flags.
_READ_FLAGS = os.O_RDONLY | sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_IN_THE_WAY = (None, errno.ENOTDIR, errno.ELOOP, errno.EEXIST, errno.ENOENT, errno.EACCES)
_BAD_NAME = re.compile(r"\A\.{0,2}\Z|[\x00/\ud800-\udfff]")
_BAD_WINDOWS_NAME = re.compile(r'[\\<>:"|?*]|[. ]\Z|\A(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)', re.IGNORECASE)
_EXTENSION = re.compile(r"(?<=[^/])(\.\w+)?(\.(gz|bz2|xz|zst))?\Z")

# A table of our own, because the system's differs by machine: Windows calls a CSV file an Excel sheet.
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".gz": "application/gzip",
    ".jsonl": "application/jsonl",
    ".md": "text/markdown",
    ".parquet": "application/vnd.apache.parquet",
    ".zip": "application/zip",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class FileInfo(BaseModel):
    path: str
    media_type: str
    bytes: int


class OutputFile(FileInfo):
    """A file as a cell left it."""

    sha256: str | None  # names its copy; None if there was no room for one


Snapshot = dict[str, tuple[int, ...]]


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def files_dir(self) -> Path:
        """The kernel's working directory: uploads, and whatever its cells write."""
        return self._made("files")

    @property
    def inputs_dir(self) -> Path:
        """Parquet that the host writes and the kernel can only read."""
        return self._made("inputs")

    @property
    def kept_dir(self) -> Path:
        """Where the kernel keeps its DataFrames for the next one. The host never parses them."""
        return self._made("kept")

    @property
    def originals_dir(self) -> Path:
        """Each upload as it came, out of every cell's reach."""
        return self._made("originals")

    @property
    def outputs(self) -> Copies:
        """The files that runs wrote, as they left them."""
        return Copies(self.root / "outputs")

    @property
    def replaced_uploads(self) -> Copies:
        return Copies(self.root / "replaced")

    @property
    def filled_by_cells(self) -> list[Path]:
        return [self.root / name for name in ("files", "kept", "inputs")]

    @property
    def ledger_file(self) -> Path:
        return self.root / "variables.json"

    @property
    def kernel_name(self) -> str | None:
        """Of the one kernel that may work here. Replicas and workers share the folder, and the last to start wins."""
        with suppress(FileNotFoundError):
            return (self.root / "kernel").read_text(encoding="utf-8")
        return None

    def name_kernel(self, name: str | None) -> None:
        if name is None:
            (self.root / "kernel").unlink(missing_ok=True)
        else:
            (self.files_dir.parent / "kernel").write_text(name, encoding="utf-8")

    def take_over(self, other: "Workspace") -> bool:
        """Moves the other's folder here, if this one has none yet."""
        with suppress(OSError):
            self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            other.root.rename(self.root)
            return True
        return False

    def list_files(self) -> list[FileInfo]:
        return self._changed_since({})

    def snapshot(self) -> Snapshot:
        """Each file's size, followed by whatever else differs after a write."""
        return {path: (s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for path, s in self._walk(())}

    def steady(self) -> FileLock:
        """While it is held, the server puts no file in the working directory."""
        return FileLock(self.root / "naming.lock", poll_interval=0.01)

    def outputs_since(self, before: Snapshot, most_files: int, most_bytes: float) -> tuple[list[OutputFile], int]:
        """Keeps the first files that a cell wrote, and counts them all. An upload that came meanwhile is not one."""
        if not self._changed_since(before):
            return [], 0
        with self.steady():
            written = [file for file in self._changed_since(before) if not self._is_new_upload(file.path)]
            return self.keep_outputs(written[:most_files], most_bytes), len(written)

    def keep_outputs(self, files: Sequence[FileInfo], most_bytes: float) -> list[OutputFile]:
        """Copies those that are still there, for as long as all of the session's copies fit in `most_bytes`."""
        copies, kept, left_to_read = self.outputs, [], most_bytes
        for file in files:
            with suppress(NotFound), self.open(file.path) as source:
                digest = None
                if file.bytes <= left_to_read:  # A sparse file costs a cell nothing.
                    left_to_read -= file.bytes
                    with suppress(OSError):
                        digest = copies.keep(source, file.bytes, most_bytes)
                kept.append(OutputFile(**file.model_dump(), sha256=digest))
        return kept

    def open(self, path: str) -> BinaryIO:
        with self._regular_file(path) as (name, folder_fd):
            return _open_regular(name, folder_fd)

    def kept_file(self, variable: str) -> Path:
        return self.kept_dir / variable.encode().hex()

    def open_kept(self, variable: str) -> BinaryIO | None:
        """To pass on as bytes. A cell wrote it, so the server does not parse it."""
        with suppress(OSError):
            file = self.kept_file(variable)
            return None if file.is_symlink() else _open_regular(file, None)
        return None

    def save(self, name: str, source: BinaryIO) -> FileInfo:
        """Stores a file under the first free name."""
        name, files_dir = file_name(name), self.files_dir
        partial = self.root / f"{uuid.uuid4().hex}.partial"  # Out of the kernel's reach until it is whole.
        try:
            with partial.open("xb") as target:
                shutil.copyfileobj(source, target)
                size = target.tell()
            sync_to_disk(partial)
            with self.steady():
                claimed = partial.replace(files_dir / self.free_name(name))
            sync_to_disk(files_dir, self.root)
        finally:
            partial.unlink(missing_ok=True)
        return _describe(claimed.name, size)

    def free_name(self, path: str, giving_way: Collection[str] = ()) -> str:
        """Itself, or `name (2).ext` when it is taken, even by a link or by an upload that a cell has deleted."""
        numbered = (_EXTENSION.sub(rf" ({number})\g<0>", path, count=1) for number in itertools.count(2))
        folders = (self.files_dir, self.originals_dir)
        return next(
            each
            for each in itertools.chain([path], numbered)
            if (each in giving_way and self.is_as_uploaded(each))
            or not any(os.path.lexists(folder / each) for folder in folders)
        )

    @contextmanager
    def place(self, top: str, path: str) -> Iterator[tuple[str | Path, int | None]]:
        """Makes the folders of a path in `files` or `originals`. Yields a name, and the `dir_fd` that goes with it."""
        *parents, name = path.split("/")
        self._made(top)
        with ExitStack() as opened:
            try:
                folder = opened.enter_context(self._folder(parents, top, make=True))
            except OSError as error:
                if error.errno not in _IN_THE_WAY:
                    raise
                message = f"{'/'.join(parents)[:200]!r} cannot be a folder here, as a file has that name. Rename it."
                raise InvalidInput("invalid_file_name", message) from None
            yield (name, folder) if isinstance(folder, int) else (folder / name, None)

    def original(self, path: str) -> Path | None:
        file = self.root / "originals" / path
        with suppress(OSError):  # The name is too long.
            return file if is_file_path(path) and file.is_file() else None
        return None

    def is_as_uploaded(self, path: str) -> bool:
        if (original := self.original(path)) is None:
            return False
        with suppress(NotFound), self.open(path) as now, original.open("rb") as then:
            pieces = iter(lambda: then.read(2**20), b"")
            return all(now.read(len(piece)) == piece for piece in pieces) and not now.read(1)
        return False

    def originals(self) -> dict[str, Path]:
        """By the path of each upload."""
        top = self.root / "originals"
        return {file.relative_to(top).as_posix(): file for file in sorted(top.rglob("*")) if file.is_file()}

    def place_for(self, path: str, *, original: bool) -> Path:
        """Where a file of an archive goes. Only for a workspace in which no cell has run, and so holds no link."""
        place = (self.originals_dir if original else self.files_dir).joinpath(*path.split("/"))
        with suppress(OSError):
            if is_file_path(path):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.touch(exist_ok=False)
                return place
        raise InvalidInput("invalid_file_name", f"{path[:80]!r} cannot be a file's name here. Nothing was imported.")

    def forget_variables(self) -> None:
        """Stop the session's kernel first. One in another process stops when it finds its name gone."""
        self.name_kernel(None)
        self.ledger_file.unlink(missing_ok=True)
        for name in ("kept", "inputs"):
            _remove_folder(self.root / name)

    def record_source(self, datasource: str) -> None:
        """Notes that the kernel has had rows of it."""
        self.add_source_mark(_source_mark(datasource))

    def has_source(self, datasource: str) -> bool:
        return (self.root / "inputs" / f"{_source_mark(datasource)}.source").exists()

    def source_marks(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "inputs").glob("*.source"))

    def add_source_mark(self, mark: str) -> None:
        (self.inputs_dir / f"{mark}.source").touch()

    def delete(self, path: str) -> None:
        with self._regular_file(path) as (name, folder_fd):
            os.unlink(name, dir_fd=folder_fd)

    def destroy(self) -> None:
        """Removes the whole folder. Stop the session's kernel first."""
        _remove_folder(self.root)

    def _made(self, name: str) -> Path:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def _changed_since(self, before: Snapshot) -> list[FileInfo]:
        return [_describe(path, now[0]) for path, now in sorted(self.snapshot().items()) if before.get(path) != now]

    def _is_new_upload(self, path: str) -> bool:
        """An upload has the same time as its original until something writes to it."""
        with suppress(OSError):
            times = {(self.root / folder / path).lstat().st_mtime_ns for folder in ("originals", "files")}
            return len(times) == 1 and self.is_as_uploaded(path)
        return False

    def _walk(self, parts: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
        found = {}
        with suppress(OSError), self._folder(parts) as folder, os.scandir(folder) as entries:
            for entry in entries:
                if _usable(entry.name):
                    with suppress(OSError):  # A cell may be deleting files meanwhile.
                        found[(*parts, entry.name)] = entry.stat(follow_symlinks=False)
        for path, status in found.items():
            if stat.S_ISREG(status.st_mode):
                yield "/".join(path), status
            elif stat.S_ISDIR(status.st_mode) and len(path) <= _MAX_DEPTH:
                yield from self._walk(path)

    @contextmanager
    def _regular_file(self, path: str) -> Iterator[tuple[str | Path, int | None]]:
        """Yields a name and the `dir_fd` that goes with it. Any failure, in the block too, is NotFound."""
        *parents, name = parts = path.split("/")
        try:
            if not all(map(_usable, parts)):
                raise FileNotFoundError
            with self._folder(parents) as folder:
                target, folder_fd = (name, folder) if isinstance(folder, int) else (folder / name, None)
                if not stat.S_ISREG(os.lstat(target, dir_fd=folder_fd).st_mode):
                    raise FileNotFoundError
                yield target, folder_fd
        except OSError:
            raise NotFound("file_not_found", f"This session has no file {path[:200]!r}.") from None

    @contextmanager
    def _folder(self, parts: Sequence[str], top: str = "files", *, make: bool = False) -> Iterator[int | Path]:
        """Goes down one step at a time. A descriptor, unlike a path, cannot be swapped for a link meanwhile."""
        if not _HAS_DIR_FD:
            folder = self.root.joinpath(top, *parts)
            if os.path.realpath(folder) != str(self.root.resolve().joinpath(top, *parts)):
                raise FileNotFoundError
            if make:
                folder.mkdir(parents=True, exist_ok=True)
            yield folder
            return
        with ExitStack() as opened:
            fd = os.open(self.root / top, _READ_FLAGS | os.O_DIRECTORY)
            opened.callback(os.close, fd)
            for part in parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=fd)
                        os.fsync(fd)
                fd = os.open(part, _READ_FLAGS | os.O_DIRECTORY, dir_fd=fd)
                opened.callback(os.close, fd)
            yield fd


def file_name(sent: str, folder: str = "") -> str:
    """The path under which a file that was sent is stored, unless that is taken."""
    parts = [*(folder.split("/") if folder else ()), re.split(r"[/\\]", sent)[-1].strip()]
    for name in parts:
        if not _usable(name) or re.search(r"[\x00-\x1f\x7f\\]", name) or len(name.encode()) > _MAX_NAME_BYTES:
            raise InvalidInput("invalid_file_name", f"{name[:80]!r} cannot be a file's or a folder's name. Rename it.")
    if not is_file_path(path := "/".join(parts)) or len(path.encode()) > _MAX_PATH_BYTES:
        message = f"A path may have {_MAX_DEPTH} folders and {_MAX_PATH_BYTES} bytes. Upload a folder further down."
        raise InvalidInput("invalid_file_name", message)
    return path


def is_file_path(path: str) -> bool:
    """Whether a session could have a file there."""
    parts = path.split("/")
    return all(map(_usable, parts)) and len(parts) <= 1 + _MAX_DEPTH


def suffix_for(media_type: str) -> str:
    suffixes = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".xls", ".parquet", ".zip", ".gz", ".html")
    return next((suffix for suffix in suffixes if _MEDIA_TYPES[suffix] == media_type), "")


def _open_regular(name: str | Path, folder_fd: int | None) -> BinaryIO:
    fd = os.open(name, _READ_FLAGS, dir_fd=folder_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):  # A cell swapped it after the first look.
        os.close(fd)
        raise FileNotFoundError
    return os.fdopen(fd, "rb")


def _source_mark(datasource: str) -> str:
    return hashlib.sha256(datasource.encode()).hexdigest()


def _remove_folder(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and sys.platform != "win32":
        # A cell can leave folders without permissions, or nested deeper than rmtree goes.
        subprocess.run(["chmod", "-R", "u+rwx", folder.absolute()], capture_output=True)
        subprocess.run(["rm", "-rf", folder.absolute()], check=True)


def _usable(name: str) -> bool:
    return not (_BAD_NAME.search(name) or (sys.platform == "win32" and _BAD_WINDOWS_NAME.search(name)))


def _describe(path: str, size: int) -> FileInfo:
    media_type = _MEDIA_TYPES.get(PurePosixPath(path).suffix.lower(), "application/octet-stream")
    return FileInfo(path=path, media_type=media_type, bytes=size)
