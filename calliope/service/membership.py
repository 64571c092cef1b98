"""This process's place among the replicas and workers of a deployment."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from calliope.core.errors import StartupError, StoreError
from calliope.core.ids import new_id
from calliope.store.nodes import Node, NodeRole, NodeStore
from calliope.workspace import Workspace

FORGET_AFTER_SECONDS = 24 * 3600


class Membership:
    def __init__(self, store: NodeStore, data_dir: Path, role: NodeRole, problem: Callable[[], str | None]) -> None:
        """Joins, unless the others keep their files somewhere else. `problem` tells what the others should report."""
        self._store = store
        self._folders = data_dir / "nodes"
        self._problem = problem
        self._takes_runs: Callable[[], bool] = lambda: False
        self._node = Node(id=new_id(), role=role)
        self.id = self._node.id
        self.folder = self._folders / self.id
        # The folder before the row, and the row before the check: of two that start together, one sees the other.
        self.folder.mkdir(parents=True)
        self.renew()
        if strangers := [node for node in store.alive() if not (self._folders / node.id).is_dir()]:
            self.close()
            raise StartupError(
                f"DATA_DIR: a {strangers[0].role} of this deployment does not share {data_dir}. "
                "Every replica and worker needs the same folder."
            )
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
