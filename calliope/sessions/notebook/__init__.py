"""A session as a Jupyter notebook that reruns with no model."""

import base64
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, BinaryIO

import nbformat

from calliope.core.errors import NotFound
from calliope.sandbox.workspace import Workspace
from calliope.sessions.notebook.composer import Composer
from calliope.store.archive import ArchivedSession

NOTEBOOK_NAME = "session.ipynb"
MAX_PICTURE_BYTES = 10_000_000


def pack_notebook(workspace: Workspace, composer: Composer) -> IO[bytes]:
    """A zip of the notebook, and of the files as they were before any cell ran."""
    file = tempfile.TemporaryFile(dir=workspace.files_dir.parent)  # noqa: SIM115 - the response closes it
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, source in _inputs(workspace, composer):
            with source, archive.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
        name = NOTEBOOK_NAME
        while name in archive.namelist():
            name = f"_{name}"
        archive.writestr(name, nbformat.writes(composer.notebook()))
    file.seek(0)
    return file


def compose_notebook(workspace: Workspace, archived: ArchivedSession) -> Composer:
    def picture(digest: str | None) -> str | None:
        copy = workspace.outputs.find(digest)
        fits = copy and copy.stat().st_size <= MAX_PICTURE_BYTES
        return base64.b64encode(copy.read_bytes()).decode() if copy and fits else None

    return Composer(archived, picture)


def _inputs(workspace: Workspace, composer: Composer) -> Iterator[tuple[str, BinaryIO]]:
    """Yields the files that a rerun reads. What its cells write is left out, or an append would happen twice."""
    placed_later = {version.path for version in composer.set_aside.values()}
    stored = {path: workspace.outputs.find(digest) for path, digest in composer.downloaded.items()}
    stored |= {name: path for name, path in workspace.originals().items() if name not in placed_later}
    for name, version in composer.set_aside.items():
        stored[name] = workspace.replaced_uploads.find(version.sha256) or workspace.original(version.path)
    for name, path in stored.items():
        if path:
            yield name, path.open("rb")
    left_out = composer.made_files | placed_later
    for file in workspace.list_files():
        if not stored.get(file.path) and file.path not in left_out:
            with suppress(NotFound):
                yield file.path, workspace.open(file.path)
