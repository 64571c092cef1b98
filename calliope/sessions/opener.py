"""The way to each session's folder and kernel."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from calliope.core.errors import NotFound, StoreError
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.settings import Settings
from calliope.sandbox.kernels import Kernels, node_with_kernel
from calliope.sandbox.workspace import Workspace
from calliope.sessions.earlier_outputs import adopt_earlier_outputs
from calliope.sessions.open_session import OpenSession
from calliope.sessions.pending_upload import PendingUpload
from calliope.sql.catalog import Datasources
from calliope.store.keys import Keys
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore

log = logging.getLogger(__name__)

POLL_SECONDS = 0.02


@dataclass
class SessionOpener:
    _settings: Settings
    _folder: Path
    _kernels: Kernels
    _sessions: SessionStore
    _results: ResultStore
    _datasources: Datasources

    def __post_init__(self) -> None:
        # Outside the sessions' folders, which are moved into place and removed while a lock is held.
        self._locks = self._folder.with_name("locks")
        self._locks.mkdir(parents=True, exist_ok=True)
        self._scratch_owners: dict[str, str] = {}

    @property
    def most_copied_bytes(self) -> float:
        """The size limit of each of a session's folders of copies."""
        return self._settings.code_disk_mb * 2**20

    def for_new_session(self, session_id: str) -> Workspace:
        """The folder for a session whose id the server has just made."""
        return Workspace(self._folder / session_id)

    @contextmanager
    def scratch(self, principal: Principal, workspace: Workspace) -> Iterator[OpenSession]:
        """An empty place to run cells that belongs to no conversation. Its kernel and its files end with the block."""
        workspace.destroy()
        self._scratch_owners[session_id := new_id()] = principal.user
        with ExitStack() as afterwards:
            afterwards.callback(self._scratch_owners.pop, session_id)
            afterwards.callback(workspace.destroy)
            afterwards.callback(self._kernels.stop, session_id)
            yield self._at(principal, session_id, workspace)

    def node_with_kernel(self, session_id: str) -> str:
        return node_with_kernel(Workspace(self._folder / session_id))

    def stop_kernels_beyond_rights(self, keys: Keys) -> None:
        """A thread that a cell left running could go on reading a folder that its user has lost."""
        for session_id, folders in self._kernels.readable_folders().items():
            owner = keys.principal_of(self._scratch_owners.get(session_id) or self._sessions.owner_of(session_id) or "")
            if owner is None or folders.keys() - self._settings.seen_by(owner).folders_json.keys():
                self._kernels.stop(session_id)

    def of(self, principal: Principal, session_id: str) -> OpenSession:
        """Opens one of the principal's sessions. Nothing else reaches its folder, so nobody reaches another user's."""
        session = self._open(principal, session_id)
        try:
            self._finish_what_was_cut_off(session)
            adopt_earlier_outputs(session, self.most_copied_bytes, lambda: self._locked(session))
        except (OSError, StoreError) as error:  # Reading and deleting must go on working on a full disk.
            log.warning("A session's folder could not be put in order, so the next request will try: %s", error)
        return session

    @contextmanager
    def exclusively(self, principal: Principal, session_id: str) -> Iterator[OpenSession]:
        """As `of`, while no other thread or process changes the session's uploads."""
        session = self.of(principal, session_id)
        with self._locked(session):
            PendingUpload(session).settle()
            yield session

    @contextmanager
    def deleting(self, principal: Principal, session_id: str) -> Iterator[OpenSession]:
        """Locks a session for deletion. It waits for an upload in hand, and later ones find the session gone."""
        session = self._open(principal, session_id)
        with self._locked(session):
            yield session
        self._remove_lock(session_id)

    @contextmanager
    def _locked(self, session: OpenSession, seconds: float = -1) -> Iterator[None]:
        try:
            with FileLock(self._locks / session.session_id, timeout=seconds, poll_interval=POLL_SECONDS):
                self._sessions.get(session.principal, session.session_id)
                yield
        except NotFound as error:
            if error.code == "session_not_found":
                self._remove_lock(session.session_id)
            raise

    def _remove_lock(self, session_id: str) -> None:
        with suppress(OSError):
            (self._locks / session_id).unlink()

    def _finish_what_was_cut_off(self, session: OpenSession) -> None:
        """Settles an upload that a crash left. A live one holds the lock, and is waited for only while it swaps."""
        pending = PendingUpload(session)
        while pending.exists:
            try:
                with self._locked(session, POLL_SECONDS if pending.is_swapping else 0):
                    return pending.settle()
            except Timeout:
                if not pending.is_swapping:
                    return None
        return None

    def _open(self, principal: Principal, session_id: str) -> OpenSession:
        self._sessions.get(principal, session_id)
        workspace = Workspace(self._folder / session_id)
        session = self._at(principal, session_id, workspace)
        if session.has_had_restricted_rows():  # Kept DataFrames would outlast the change, and even a restart.
            workspace.forget_variables()
        return session

    def _at(self, principal: Principal, session_id: str, workspace: Workspace) -> OpenSession:
        return OpenSession(
            principal,
            session_id,
            workspace,
            self._kernels,
            self._sessions,
            self._results,
            self._datasources,
            self._settings.seen_by(principal).folders_json,
        )
