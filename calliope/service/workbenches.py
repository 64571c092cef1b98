from pathlib import Path

from calliope.core.principal import Principal
from calliope.core.settings import Settings
from calliope.datasources.catalog import Datasources
from calliope.sandbox.kernels import Kernels, node_with_kernel
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore
from calliope.tools.workbench import Workbench
from calliope.workspace import Workspace


class Workbenches:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        kernels: Kernels,
        sessions: SessionStore,
        results: ResultStore,
        datasources: Datasources,
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._kernels = kernels
        self._sessions = sessions
        self._results = results
        self._datasources = datasources

    def for_new_session(self, session_id: str) -> Workspace:
        """For an id that the server has just made."""
        return Workspace(self._folder / session_id)

    def node_with_kernel(self, session_id: str) -> str:
        return node_with_kernel(Workspace(self._folder / session_id))

    def of(self, principal: Principal, session_id: str) -> Workbench:
        """The only way to an existing session's folder, so an id reaches the disk only if the principal owns it."""
        self._sessions.get(principal, session_id)
        workspace = Workspace(self._folder / session_id)
        # Kept DataFrames would outlast the restart that made their datasource private.
        if any(source.private and workspace.has_source(source.name) for source in self._datasources):
            workspace.forget_variables()
        return Workbench(
            principal,
            session_id,
            workspace,
            self._kernels,
            self._sessions,
            self._results,
            self._datasources,
            self._settings.seen_by(principal).folders_json,
        )
