"""Reads tables for a cell, from its workspace or the deployer's folders and nowhere else."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from calliope.core.cancel import CancelToken
from calliope.core.errors import NotFound, TooLarge
from calliope.core.settings import Settings
from calliope.ingest import Reading, ReadOptions, read_stacked
from calliope.sandbox.workspace import Workspace


def load_table(
    paths: Sequence[str],
    options: ReadOptions,
    *,
    stack: bool,
    workspace: Workspace,
    settings: Settings,
    cancel: CancelToken,
) -> Reading:
    """A relative path is in the workspace."""

    def private_copies(copy: Path) -> Iterator[tuple[Path, str]]:
        """No cell can change one while it is read."""
        room = settings.max_upload_mb * 2**20
        for path in paths:
            cancel.raise_if_cancelled()
            source, name = _open_in_folder(path, settings) if Path(path).is_absolute() else (workspace.open(path), path)
            with closing(source), copy.open("wb") as target:
                if (room := room - os.fstat(source.fileno()).st_size) < 0:
                    limit = f"MAX_UPLOAD_MB ({settings.max_upload_mb:g})"
                    raise TooLarge("too_large", f"The files hold more than {limit}. Query them with DuckDB.")
                shutil.copyfileobj(source, target)
            yield copy, name

    with tempfile.TemporaryDirectory(dir=workspace.root) as scratch:
        return read_stacked(private_copies(Path(scratch, "table")), options, with_source=stack)


def _open_in_folder(path: str, settings: Settings) -> tuple[BinaryIO, str]:
    real = Path(os.path.realpath(path))
    for folder in settings.folders_json.values():
        if real.is_relative_to(folder) and real.is_file():
            return real.open("rb"), real.relative_to(folder).as_posix()
    raise NotFound("file_not_found", f"There is no file {path[:200]!r} in the workspace or a shared folder.")
