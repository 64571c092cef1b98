"""Real kernels, for the sandbox's tests."""

import uuid

import psutil

from calliope.core.cancel import CancelToken
from calliope.core.errors import StartupError
from calliope.core.settings import Settings
from calliope.sandbox.kernels import Kernels
from calliope.sandbox.workspace import Workspace
from tests.support import missing

SANDBOXES = ["bubblewrap", "landlock"]
MODES = [*SANDBOXES, "off"]
NO_MODEL = {"llm_provider": "ollama", "ollama_base_url": "http://127.0.0.1:9", "embedding_provider": "none"}


def make_settings(data_dir, mode, seconds=60, **more):
    return Settings(data_dir=data_dir, code_sandbox=mode, code_timeout_seconds=seconds, **NO_MODEL, **more)


def make_kernels(data_dir, mode, seconds=60, **limits):
    try:
        return Kernels(make_settings(data_dir, mode, seconds, **limits))
    except StartupError as error:
        return missing(str(error))


class Session:
    def __init__(self, kernels, data_dir):
        self.kernels = kernels
        self.id = uuid.uuid4().hex
        self.workspace = Workspace(data_dir / "workspaces" / self.id)

    def run(self, code, cancel=None, **tables):
        return self.kernels.execute(self.id, self.workspace, code, tables=tables, cancel=cancel or CancelToken())

    def prints(self, code, **tables):
        result = self.run(code, **tables)
        assert result.error is None, result.error.message
        return result.stdout.strip()

    @property
    def variables(self):
        return self.kernels.variables(self.id, self.workspace)

    def has(self, name):
        return (self.workspace.files_dir / name).exists()


def running(processes):
    """A killed orphan stays a zombie in a container whose first process reaps nothing."""
    alive = []
    for process in processes:
        try:
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
        except psutil.NoSuchProcess:
            continue
    return alive
