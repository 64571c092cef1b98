"""One kernel process, and the server's side of the conversation with it. Nothing that it sends is trusted."""

import json
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import zmq
from jupyter_client.session import Session

from calliope.core.cancel import CancelToken
from calliope.core.errors import Unavailable
from calliope.core.notice import Notice
from calliope.sandbox import guest
from calliope.sandbox.caches import Caches
from calliope.sandbox.calls import AdmitCall, Calls, Signatures, refuse_every_call
from calliope.sandbox.isolation import Isolation, clean_environment
from calliope.sandbox.ledger import Ledger
from calliope.sandbox.output import Output
from calliope.sandbox.report import Report
from calliope.sandbox.watchdog import MB, Watchdog
from calliope.sandbox.workspace import OutputFile, Workspace

POLL_SECONDS = 0.05
_BUSY_POLL_SECONDS = 0.005  # While the cell waits for a tool.
_START_SECONDS = 120
_GRACE_SECONDS = 1.5  # From the first interrupt to the kill.
_INTERRUPT_EVERY_SECONDS = 0.5  # The first may arrive before the cell has begun, or be caught by it.
MAX_FILES = 200
_MAX_TEMP_PATH_BYTES = 70  # A socket's whole path must fit in about 100 bytes.
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


@dataclass(frozen=True)
class CellResult:
    stdout: str
    error: Notice | None
    charts: list[dict[str, Any]]
    tables: list[pa.Table]
    files: list[OutputFile]
    losses: Notice | None  # of the session's last kernel, if this cell is a new one's first


class _Sockets(NamedTuple):
    shell: "zmq.Socket[bytes]"
    calls: "zmq.Socket[bytes]"


class Kernel:
    """`run` is for one thread at a time; any thread may `stop` it."""

    def __init__(self, isolation: Isolation, workspace: Workspace, caches: Caches, preload: Sequence[str] = ()) -> None:
        self.name: str | None = None  # once it is a session's
        self.workspace = workspace
        self.folders = isolation.settings.folders_json  # those of the deployer's that it can read
        self._most_output_bytes = isolation.settings.code_disk_mb * MB
        self._breach: Notice | None = None
        self._session = Session(key=secrets.token_hex(32).encode())
        self._sockets: _Sockets | None = None
        self._running = threading.RLock()
        self._scratch = scratch = _make_scratch()
        caches.prepare(scratch)
        address = {"transport": "ipc", "ip": str(scratch / "k")}
        if sys.platform == "win32":
            address = {"transport": "tcp", "ip": "127.0.0.1"}
        (scratch / guest.CONNECTION_FILE).write_text(json.dumps({**address, "key": self._session.key.decode()}))
        command = isolation.command("serve", workspace, scratch, preload)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, scratch, *command],
            env=clean_environment(scratch),
            cwd=scratch.parent,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self._supervisor.stdin is not None
        assert self._supervisor.stdout is not None
        self._orders = self._supervisor.stdin
        self._output = Output(self._supervisor.stdout)
        self._watchdog = Watchdog(isolation.settings, self._supervisor.pid)

    @property
    def alive(self) -> bool:
        return not self._orders.closed and self._supervisor.poll() is None

    @property
    def has_workspace(self) -> bool:
        """False once the session was reset or deleted through another process, or has run a cell there."""
        return self.workspace.kernel_name == self.name

    @property
    def is_ready(self) -> bool:
        """Whether it has started, and has run no cell yet."""
        return self.alive and self._sockets is None and self._output.ended.is_set()

    @property
    def holds_variables(self) -> bool:
        return self.alive and self._sockets is not None and self.has_workspace

    def run(
        self,
        code: str,
        tables: Mapping[str, Path],
        seconds: float,
        cancel: CancelToken,
        admit: AdmitCall,
        tools: Signatures,
    ) -> CellResult:
        with self._running:
            is_new = self._sockets is None
            self._sockets = self._sockets or self._connect(cancel)
            # Read only now, since an upload may have changed it while the kernel was starting.
            ledger, restore, losses = Ledger.of(self.workspace), None, None
            if is_new:
                losses, ledger = ledger.losses(), ledger.restored()
                restore = {"kept": list(ledger.kept), "tables": ledger.tables}
            names = {name: path.name for name, path in tables.items()}
            forgotten = ledger.forgotten
            ledger = ledger.during_cell(names)
            ledger.save(self.workspace)
            before = self.workspace.snapshot()
            self._watchdog.begin_cell(self._folders)
            cell = {"code": code, "tables": names, "forgotten": forgotten, "restore": restore, "tools": tools}
            report, error = self._execute(self._sockets, cell, seconds, cancel, admit)
            if report is not None and self.has_workspace:
                meanwhile = Ledger.of(self.workspace).forgotten
                ledger = ledger.after_cell(report.variables, report.kept).forgetting(*meanwhile)
                ledger.save(self.workspace)
            if error and not self.alive and (lost := ledger.losses()):
                error = Notice(code=error.code, message=f"{error.message} {lost.message}")
            self._output.ended.wait(2)
            stdout = self._output.take()
        cancel.raise_if_cancelled()
        files, count = self.workspace.outputs_since(before, MAX_FILES, self._most_output_bytes)
        if count > MAX_FILES:
            stdout += f"\n[The cell wrote {count:,} files. The first {MAX_FILES} are listed.]\n"
        charts, shown = (report.charts, report.arrow_tables()) if report else ([], [])
        return CellResult(stdout, error, charts, shown, files, losses)

    def enforce_caps(self) -> None:
        if self.alive and (breach := self._watchdog.breach(self._folders)):
            self._breach = breach
            self._orders.close()

    def stop(self) -> None:
        self._orders.close()
        with suppress(subprocess.TimeoutExpired):  # It is still removing a large scratch folder.
            self._supervisor.wait(5)
        with self._running:
            for socket in self._sockets or ():
                socket.close()

    @property
    def _folders(self) -> list[Path]:
        return [*self.workspace.filled_by_cells, self._scratch]

    def _connect(self, cancel: CancelToken) -> _Sockets:
        deadline = time.monotonic() + _START_SECONDS
        while not self._output.ended.wait(POLL_SECONDS) and not cancel.cancelled and time.monotonic() < deadline:
            pass
        printed = self._output.take().strip()
        try:
            # No cell has run yet, so the scratch folder can still be believed.
            shell, calls = (self._scratch / guest.ENDPOINT_FILE).read_text(encoding="utf-8").splitlines()
            cancel.raise_if_cancelled()
        except Exception:
            self.stop()
            cancel.raise_if_cancelled()
            cause = printed.rpartition("\n")[2][-300:] or "it was stopped, or took too long"
            cause = self._breach.message if self._breach else cause
            raise Unavailable("kernel_unavailable", f"The Python kernel did not start: {cause}") from None
        # Quoting the report can double it.
        most = 3 * (guest.MAX_CHART_BYTES + guest.MAX_TABLE_BYTES)
        sockets = _Sockets(_dial(shell, most), _dial(calls, guest.MAX_CALL_BYTES))
        sockets.calls.send(b"{}")
        return sockets

    def _execute(
        self, sockets: _Sockets, cell: dict[str, Any], seconds: float, cancel: CancelToken, admit: AdmitCall
    ) -> tuple[Report | None, Notice | None]:
        report, late, cause = None, False, None
        try:
            request = {"code": json.dumps(cell), "silent": False, "stop_on_error": False}
            self._session.send(sockets.shell, "execute_request", request)
            with closing(Calls(sockets.calls, admit)) as calls:
                report = self._await_report(sockets, seconds, cancel, calls)
            if late := report is None and self.alive:
                report = self._interrupt(sockets)
        except Exception:  # Whatever a malformed message makes the decoders raise.
            cause = "it stopped answering properly"
        if report is None:
            cause = cause or self._cause_of_death()
            self.stop()
        self.enforce_caps()  # A quick cell can end between two of the watchdog's rounds.

        if breach := self._breach:
            self.stop()
            return report, Notice(code=breach.code, message=f"The cell was stopped: {breach.message}.")
        if late:
            fate = "was interrupted. Variables are kept." if report else "was killed."
            message = f"The cell ran for more than {seconds:g} seconds (CODE_TIMEOUT_SECONDS) and {fate}"
            return report, Notice(code="cell_timeout", message=message)
        if report is None:
            return None, Notice(code="kernel_died", message=f"The Python process ended: {cause}.")
        return report, Notice(code="cell_error", message=report.traceback) if report.traceback else None

    def _await_report(self, sockets: _Sockets, seconds: float, cancel: CancelToken, calls: Calls) -> Report | None:
        deadline = time.monotonic() + seconds
        while self.alive and not cancel.cancelled and time.monotonic() < deadline + calls.paused_seconds:
            watched, wait = ([sockets.shell], _BUSY_POLL_SECONDS) if calls.busy else (list(sockets), POLL_SECONDS)
            if sockets.shell in zmq.select(watched, [], [], wait)[0]:
                _, reply = self._session.recv(sockets.shell)
                assert reply is not None
                return Report.model_validate_json(reply["content"]["report"])
            calls.serve()
        return None

    def _interrupt(self, sockets: _Sockets) -> Report | None:
        calls = Calls(sockets.calls, refuse_every_call)
        for _ in range(round(_GRACE_SECONDS / _INTERRUPT_EVERY_SECONDS)):
            self._orders.write(b"!")
            if report := self._await_report(sockets, _INTERRUPT_EVERY_SECONDS, CancelToken(), calls):
                return report
        return None

    def _cause_of_death(self) -> str:
        status = self._supervisor.poll()
        if status is None or self._orders.closed:
            return "it was stopped"
        if sys.platform != "win32" and status == 128 + signal.SIGKILL:
            return "it was killed, perhaps for using too much memory"
        return f"exit status {status}"


def _dial(endpoint: str, most_bytes: int) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.identity = guest.HOST_IDENTITY
    socket.linger = socket.sndtimeo = 0
    socket.rcvhwm = 1
    socket.maxmsgsize = most_bytes
    socket.reconnect_ivl = -1  # A cell could have put a link to some other socket in this one's place.
    socket.connect(endpoint)
    return socket


def _make_scratch() -> Path:
    """The kernel's home and temporary folder. It holds the sockets, so its path must be short, as DATA_DIR's is not."""
    parent = Path(tempfile.gettempdir()).resolve()
    if sys.platform != "win32" and len(bytes(parent)) > _MAX_TEMP_PATH_BYTES:
        parent = Path("/tmp").resolve()
    return Path(tempfile.mkdtemp(prefix="calliope-", dir=parent))
