"""Every session's kernel: who may run now, how many live at once, and for how long."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from calliope.core.cancel import CancelToken
from calliope.core.errors import Unavailable
from calliope.core.settings import Settings
from calliope.sandbox.caches import Caches
from calliope.sandbox.isolation import Mode, choose_isolation
from calliope.sandbox.kernel import POLL_SECONDS, CellResult, Kernel
from calliope.workspace import Workspace

__all__ = ["CellResult", "Kernels"]


class Kernels:
    def __init__(self, settings: Settings, *, max_kernels: int = 8, idle_seconds: float = 3600) -> None:
        self._isolation = choose_isolation(settings)
        self.mode: Mode = self._isolation.mode
        self.detail = self._isolation.detail
        self._cell_seconds = settings.code_timeout_seconds
        self._max_kernels = max_kernels
        self._idle_seconds = idle_seconds
        self._caches = Caches(settings.data_dir)
        self._changed = threading.Condition()  # Guards the three dictionaries.
        self._kernels: dict[str, Kernel] = {}
        self._last_used: dict[str, float] = {}
        self._queues: dict[str, deque[object]] = {}  # Only sessions with a cell running or waiting.
        self._closed = threading.Event()
        threading.Thread(target=self._stop_idle_kernels, name="idle-kernels", daemon=True).start()

    def execute(
        self, session_id: str, workspace: Workspace, code: str, *, tables: Mapping[str, Path], cancel: CancelToken
    ) -> CellResult:
        """Runs a cell after the session's earlier ones. `tables` names Parquet files in `workspace.inputs_dir`.

        A cell that fails is a result. Only a cancel, and a kernel that cannot start (Unavailable), raise.
        """
        with self._turn(session_id, cancel):
            result = self._kernel_for(session_id, workspace, cancel).run(code, tables, self._cell_seconds, cancel)
        if any(file.media_type == "image/png" for file in result.files):  # Some servers never draw one.
            self._caches.index_fonts()
        return result

    def variables(self, session_id: str) -> dict[str, str]:
        """Names and short descriptions, as of the last cell. A table is among them once a cell has used it."""
        kernel = self._kernels.get(session_id)
        return dict(kernel.variables) if kernel and kernel.alive else {}

    def forget(self, session_id: str, variable: str) -> None:
        if kernel := self._kernels.get(session_id):
            kernel.forget(variable)

    def stop(self, session_id: str) -> None:
        """Forgets the session's variables. A cell that is running ends with `kernel_died`."""
        with self._changed:
            kernel = self._remove(session_id)
        if kernel:
            kernel.stop()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            sessions = list(self._kernels)
        for session_id in sessions:
            self.stop(session_id)

    @contextmanager
    def _turn(self, session_id: str, cancel: CancelToken) -> Iterator[None]:
        ticket = object()
        with self._changed:
            queue = self._queues.setdefault(session_id, deque())
            queue.append(ticket)
        try:
            with self._changed:
                while queue[0] is not ticket:
                    cancel.raise_if_cancelled()
                    self._changed.wait(POLL_SECONDS)
            yield
        finally:
            with self._changed:
                queue.remove(ticket)
                if not queue:
                    del self._queues[session_id]
                if session_id in self._kernels:
                    self._last_used[session_id] = time.monotonic()
                self._changed.notify_all()

    def _kernel_for(self, session_id: str, workspace: Workspace, cancel: CancelToken) -> Kernel:
        """At the cap, takes the place of the kernel that has been idle longest, or waits until one is idle."""
        while True:
            with self._changed:
                cancel.raise_if_cancelled()
                if self._closed.is_set():
                    raise Unavailable("shutting_down", "The server is shutting down. Try again when it is back.")
                if session_id in self._kernels and self._kernels[session_id].alive:
                    return self._kernels[session_id]
                if dead := [session for session, kernel in self._kernels.items() if not kernel.alive]:
                    leaving = self._remove(dead[0])
                elif len(self._kernels) < self._max_kernels:
                    self._kernels[session_id] = Kernel(self._isolation, workspace, self._caches)
                    self._last_used[session_id] = time.monotonic()
                    return self._kernels[session_id]
                elif idle := self._idle_sessions():
                    leaving = self._remove(idle[0])
                else:
                    self._changed.wait(POLL_SECONDS)
                    continue
            if leaving:
                leaving.stop()

    def _stop_idle_kernels(self) -> None:
        while not self._closed.wait(self._idle_seconds / 10):
            with self._changed:
                cutoff = time.monotonic() - self._idle_seconds
                stale = [self._remove(idle) for idle in self._idle_sessions() if self._last_used[idle] < cutoff]
            for kernel in filter(None, stale):
                kernel.stop()

    def _idle_sessions(self) -> list[str]:
        """Least recently used first."""
        return sorted(self._kernels.keys() - self._queues.keys(), key=self._last_used.__getitem__)

    def _remove(self, session_id: str) -> Kernel | None:
        self._last_used.pop(session_id, None)
        return self._kernels.pop(session_id, None)
