"""This process's place among the replicas and workers of a deployment."""

from collections.abc import Callable
from contextlib import suppress

from calliope.core.errors import StartupError, StoreError
from calliope.core.ids import new_id
from calliope.core.settings import Settings
from calliope.sandbox.workspace import Workspace
from calliope.store.nodes import Node, NodeRole, NodeStore

FORGET_AFTER_SECONDS = 24 * 3600
HAS_KEYS = "has-keys"  # an empty file in a node's folder


class Membership:
    def __init__(self, store: NodeStore, settings: Settings, role: NodeRole, problem: Callable[[], str | None]) -> None:
        """Joins the deployment, unless it has other files, or only one of us has keys. `problem` is our health."""
        self._store = store
        self._folders = settings.data_dir / "nodes"
        self._has_keys = settings.api_keys_json is not None
        self._problem = problem
        self._takes_runs: Callable[[], bool] = lambda: False
        self._node = Node(id=new_id(), role=role)
        self.id = self._node.id
        self.folder = self._folders / self.id
        # The folder before the row, and the row before the check: of two that start together, one sees the other.
        self.folder.mkdir(parents=True)
        if self._has_keys:
            (self.folder / HAS_KEYS).touch()
        self.renew()
        if conflict := next(filter(None, map(self._conflict_with, store.alive())), None):
            self.close()
            raise StartupError(conflict)
        for node_id in store.remove_silent(FORGET_AFTER_SECONDS):
            Workspace(self._folders / node_id).destroy()

    def renew(self) -> None:
        self._store.renew(self._node.model_copy(update={"problem": self._problem(), "takes_runs": self._takes_runs()}))

    def take_runs(self, whenever: Callable[[], bool]) -> None:
        self._takes_runs = whenever
        with suppress(StoreError):  # The next renewal tells it.
            self.renew()

    def close(self) -> None:
        with suppress(StoreError):  # Its folder then stays, for as long as its row may.
            self._store.remove(self.id)
            Workspace(self.folder).destroy()

    def _conflict_with(self, node: Node) -> str | None:
        theirs = self._folders / node.id
        if not theirs.exists():
            return (
                f"DATA_DIR: a {node.role} of this deployment does not share {self._folders.parent}. "
                "Every replica and worker needs the same folder."
            )
        if (theirs / HAS_KEYS).exists() == self._has_keys:
            return None
        return (
            f"API_KEYS_JSON: a {node.role} of this deployment has {'no keys' if self._has_keys else 'keys'}. "
            "To switch keys on or off, stop every replica and worker first."
        )
