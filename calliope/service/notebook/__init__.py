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
from calliope.core.principal import Principal
from calliope.service.notebook.composer import Composer
from calliope.service.runs import Runs
from calliope.service.workbenches import Workbenches
from calliope.store.archive import ArchiveStore
from calliope.store.results import ResultStore
from calliope.workspace import Workspace

NOTEBOOK_NAME = "session.ipynb"
MAX_PICTURE_BYTES = 10_000_000


class Notebooks:
    def __init__(self, store: ArchiveStore, results: ResultStore, runs: Runs, workbenches: Workbenches) -> None:
        self._runs = runs
        self._store = store
        self._results = results
        self._workbenches = workbenches

    def text(self, principal: Principal, session_id: str) -> str:
        return str(nbformat.writes(self._compose(principal, session_id).notebook()))

    def with_files(self, principal: Principal, session_id: str) -> IO[bytes]:
        """A zip of the notebook, and of the files as they were before any cell ran."""
        workspace = self._workbenches.of(principal, session_id).workspace
        file = tempfile.TemporaryFile(dir=workspace.files_dir.parent)  # noqa: SIM115 - the response closes it
        composer = self._compose(principal, session_id)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, source in _inputs(workspace, composer.made_files):
                with source, archive.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
            name = NOTEBOOK_NAME
            while name in archive.namelist():
                name = f"_{name}"
            archive.writestr(name, nbformat.writes(composer.notebook()))
        file.seek(0)
        return file

    def _compose(self, principal: Principal, session_id: str) -> Composer:
        self._runs.check_free(principal, session_id)
        workspace = self._workbenches.of(principal, session_id).workspace

        def picture(path: str) -> str | None:
            with suppress(NotFound), workspace.open(path) as file:
                content = file.read(MAX_PICTURE_BYTES + 1)
                return base64.b64encode(content).decode() if len(content) <= MAX_PICTURE_BYTES else None
            return None

        self._results.wait_for_session(session_id)
        return Composer(self._store.read(session_id), picture)


def _inputs(workspace: Workspace, written: set[str]) -> Iterator[tuple[str, BinaryIO]]:
    """What the notebook's own cells write is left out: a cell that appends, or makes a table, would do it twice."""
    originals = {path.name: path for path in workspace.originals()}
    for name, path in originals.items():
        yield name, path.open("rb")
    for file in workspace.list_files():
        if file.path not in originals and file.path not in written:
            with suppress(NotFound):
                yield file.path, workspace.open(file.path)
