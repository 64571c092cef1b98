"""This process's place among the replicas and workers of a deployment."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import TypeAdapter

from calliope.core.errors import StartupError, StoreError
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.settings import Settings
from calliope.sandbox.workspace import Workspace
from calliope.store.nodes import Node, NodeRole, NodeStore

FORGET_AFTER_SECONDS = 24 * 3600
# In each node's folder. It is by user, and empty with no keys.
RIGHTS_FILE = "rights.json"
_RIGHTS = TypeAdapter(dict[str, Principal])


class Membership:
    def __init__(self, store: NodeStore, settings: Settings, role: NodeRole, problem: Callable[[], str | None]) -> None:
        """Joins the deployment, unless another member has other files or rights. `problem` is our health, if bad."""
        self._store = store
        self._folders = settings.data_dir / "nodes"
        self._rights = {key.user: key.principal for key in settings.api_keys_json or ()}
        self._problem = problem
        self._takes_runs: Callable[[], bool] = lambda: False
        self._node = Node(id=new_id(), role=role)
        self.id = self._node.id
        self.folder = self._folders / self.id
        # The folder before the row, and the row before the check: of two that start together, one sees the other.
        self.folder.mkdir(parents=True)
        (self.folder / RIGHTS_FILE).write_bytes(_RIGHTS.dump_json(self._rights))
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
        try:
            theirs = _RIGHTS.validate_json((self._folders / node.id / RIGHTS_FILE).read_bytes())
        except FileNotFoundError:
            return (
                f"DATA_DIR: a {node.role} of this deployment does not share {self._folders.parent}. "
                "Every replica and worker needs the same folder."
            )
        # A user whom only one of the two knows gets nothing from the other, so users can be added process by process.
        differing = [user for user, rights in self._rights.items() if theirs.get(user, rights) != rights]
        if bool(theirs) == bool(self._rights) and not differing:
            return None
        what = f"gives {differing[0]!r} other rights" if differing else "has keys" if theirs else "has no keys"
        return (
            f"API_KEYS_JSON: a {node.role} of this deployment {what}. Every replica and worker needs the same rights. "
            "To change them, stop all of these first."
        )
