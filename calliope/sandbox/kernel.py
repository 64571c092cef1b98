"""One kernel process, and the server's side of the conversation with it. Nothing that it sends is trusted."""

import json
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import zmq
from jupyter_client.session import Session
from pydantic import AfterValidator, BaseModel, Field

from calliope.core.cancel import CancelToken
from calliope.core.errors import Unavailable
from calliope.core.notice import Notice
from calliope.sandbox import guest
from calliope.sandbox.caches import Caches
from calliope.sandbox.isolation import Isolation, clean_environment
from calliope.sandbox.output import Output, plain_text
from calliope.workspace import FileInfo, Workspace

POLL_SECONDS = 0.05
_START_SECONDS = 120
_GRACE_SECONDS = 1.5  # From the first interrupt to the kill.
_INTERRUPT_EVERY_SECONDS = 0.5  # The first may arrive before the cell has begun, or be caught by it.
_MAX_FILES = 200
_MAX_TEMP_PATH_BYTES = 70  # A socket's whole path must fit in about 100 bytes.
_WARDEN = Path(__file__).with_name("warden.py")
_VARIABLES_LOST = "All variables were lost; files are kept."


@dataclass(frozen=True)
class CellResult:
    stdout: str
    error: Notice | None
    charts: list[dict[str, Any]]
    files: list[FileInfo]
    new_kernel: bool


def _strict_figure(figure: dict[str, Any]) -> dict[str, Any]:
    json.dumps(figure, allow_nan=False)
    if not isinstance(figure.get("data"), list) or not isinstance(figure.get("layout", {}), dict):
        raise ValueError("not a Plotly figure")
    return figure


_Text = Annotated[str, Field(max_length=guest.MAX_TEXT_CHARS), AfterValidator(plain_text)]
_Label = Annotated[str, Field(max_length=guest.MAX_DESCRIPTION_CHARS), AfterValidator(plain_text)]


class _Report(BaseModel):
    """The guest keeps within these limits, so a report that breaks one is forged."""

    traceback: _Text | None
    charts: list[Annotated[dict[str, Any], AfterValidator(_strict_figure)]] = Field(max_length=guest.MAX_FIGURES)
    variables: dict[_Label, _Label] = Field(max_length=guest.MAX_VARIABLES)


class Kernel:
    """`run` is for one thread at a time; any thread may `stop` it."""

    def __init__(self, isolation: Isolation, workspace: Workspace, caches: Caches) -> None:
        self.variables: dict[str, str] = {}
        self._forgotten: list[str] = []  # Goes to the kernel with the next cell.
        self._workspace = workspace
        self._session = Session(key=secrets.token_hex(32).encode())
        self._shell: zmq.Socket[bytes] | None = None
        self._running = threading.RLock()
        self._scratch = scratch = _make_scratch()
        caches.prepare(scratch)
        address = {"transport": "ipc", "ip": str(scratch / "k")}
        if sys.platform == "win32":
            address = {"transport": "tcp", "ip": "127.0.0.1"}
        (scratch / guest.CONNECTION_FILE).write_text(json.dumps({**address, "key": self._session.key.decode()}))
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", _WARDEN, scratch, *isolation.command("serve", workspace, scratch)],
            env=clean_environment(scratch),
            cwd=scratch.parent,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self._warden.stdin is not None
        assert self._warden.stdout is not None
        self._orders = self._warden.stdin
        self._output = Output(self._warden.stdout)

    @property
    def alive(self) -> bool:
        return not self._orders.closed and self._warden.poll() is None

    def run(self, code: str, tables: Mapping[str, Path], seconds: float, cancel: CancelToken) -> CellResult:
        with self._running:
            new_kernel = self._shell is None
            if self._shell is None:
                self._shell = self._connect(cancel)
            before = self._workspace.snapshot()
            report, error = self._execute(self._shell, code, tables, seconds, cancel)
            if report is not None:
                self.variables = report.variables
            self._output.ended.wait(2)
            stdout = self._output.take()
        cancel.raise_if_cancelled()
        files = self._workspace.changed_since(before)
        if len(files) > _MAX_FILES:
            stdout += f"\n[The cell wrote {len(files):,} files. The first {_MAX_FILES} are listed.]\n"
        return CellResult(stdout, error, report.charts if report else [], files[:_MAX_FILES], new_kernel)

    def forget(self, variable: str) -> None:
        self._forgotten.append(variable)
        self.variables.pop(variable, None)

    def stop(self) -> None:
        self._orders.close()
        with suppress(subprocess.TimeoutExpired):  # It is still removing a large scratch folder.
            self._warden.wait(5)
        with self._running:
            if self._shell is not None:
                self._shell.close()

    def _connect(self, cancel: CancelToken) -> "zmq.Socket[bytes]":
        deadline = time.monotonic() + _START_SECONDS
        while not self._output.ended.wait(POLL_SECONDS) and not cancel.cancelled and time.monotonic() < deadline:
            pass
        printed = self._output.take().strip()
        try:
            # No cell has run yet, so the scratch folder can still be believed.
            endpoint = (self._scratch / guest.ENDPOINT_FILE).read_text(encoding="utf-8")
            cancel.raise_if_cancelled()
        except Exception:
            self.stop()
            cancel.raise_if_cancelled()
            cause = printed.rpartition("\n")[2][-300:] or "it was stopped, or took too long"
            raise Unavailable("kernel_unavailable", f"The Python kernel did not start: {cause}") from None
        shell: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        shell.linger = shell.sndtimeo = 0
        shell.rcvhwm = 1
        shell.maxmsgsize = 3 * guest.MAX_CHART_BYTES  # Quoting the report can double it.
        shell.reconnect_ivl = -1  # A cell could have put a link to some other socket in this one's place.
        shell.connect(endpoint)
        return shell

    def _execute(
        self, shell: "zmq.Socket[bytes]", code: str, tables: Mapping[str, Path], seconds: float, cancel: CancelToken
    ) -> tuple[_Report | None, Notice | None]:
        paths = {name: str(path.resolve()) for name, path in tables.items()}
        forgotten, self._forgotten = self._forgotten, []
        cell = json.dumps({"code": code, "tables": paths, "forgotten": forgotten})
        report, late = None, False
        try:
            self._session.send(shell, "execute_request", {"code": cell, "silent": False, "stop_on_error": False})
            report = self._await_report(shell, seconds, cancel)
            if late := report is None and self.alive:
                report = self._interrupt(shell)
            cause = None
        except Exception:  # Whatever a malformed message makes the decoders raise.
            cause = "it stopped answering properly"
        if report is None:
            cause = cause or self._cause_of_death()
            self.stop()

        if late:
            fate = "was interrupted. Variables are kept." if report else f"was killed. {_VARIABLES_LOST}"
            message = f"The cell ran for more than {seconds:g} seconds (CODE_TIMEOUT_SECONDS) and {fate}"
            return report, Notice(code="cell_timeout", message=message)
        if report is None:
            return None, Notice(code="kernel_died", message=f"The Python process ended: {cause}. {_VARIABLES_LOST}")
        return report, Notice(code="cell_error", message=report.traceback) if report.traceback else None

    def _await_report(self, shell: "zmq.Socket[bytes]", seconds: float, cancel: CancelToken) -> _Report | None:
        deadline = time.monotonic() + seconds
        while self.alive and not cancel.cancelled and time.monotonic() < deadline:
            if shell.poll(int(POLL_SECONDS * 1000)):
                _, reply = self._session.recv(shell)
                assert reply is not None
                return _Report.model_validate_json(reply["content"]["report"])
        return None

    def _interrupt(self, shell: "zmq.Socket[bytes]") -> _Report | None:
        for _ in range(round(_GRACE_SECONDS / _INTERRUPT_EVERY_SECONDS)):
            self._orders.write(b"!")
            if report := self._await_report(shell, _INTERRUPT_EVERY_SECONDS, CancelToken()):
                return report
        return None

    def _cause_of_death(self) -> str:
        status = self._warden.poll()
        if status is None or self._orders.closed:
            return "it was stopped"
        if sys.platform != "win32" and status == 128 + signal.SIGKILL:
            return "it was killed, perhaps for using too much memory"
        return f"exit status {status}"


def _make_scratch() -> Path:
    """The kernel's home and temporary folder. It holds the sockets, so its path must be short, as DATA_DIR's is not."""
    parent = Path(tempfile.gettempdir()).resolve()
    if sys.platform != "win32" and len(bytes(parent)) > _MAX_TEMP_PATH_BYTES:
        parent = Path("/tmp").resolve()
    return Path(tempfile.mkdtemp(prefix="calliope-", dir=parent))
