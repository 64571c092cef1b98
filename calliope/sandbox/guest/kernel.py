"""An ipykernel that prints to its real standard output, and answers each cell with one report."""

# ipykernel and IPython are only partly typed.
# mypy: disable-error-code="no-untyped-call"

import ast
import builtins
import importlib
import json
import os
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from ipykernel.displayhook import ZMQShellDisplayHook
from ipykernel.iostream import IOPubThread
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from traitlets import Type
from traitlets.config import Config

from . import CONNECTION_FILE, END_OF_OUTPUT, ENDPOINT_FILE, places, tools
from .describe import describe_error, describe_variables
from .figures import MatplotlibPictures, PlotlyCharts
from .host import Host
from .imports import after_import
from .kept import KeptFrames
from .names import ReadyNames
from .tables import ShownTables


class _PrintResult(ZMQShellDisplayHook):
    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        print(format_dict.get("text/plain", ""))


class _PrintDisplay(ZMQDisplayPublisher):
    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        if "text/plain" in data:
            print(data["text/plain"])


class _Shell(ZMQInteractiveShell):
    displayhook_class = Type(_PrintResult)
    display_pub_class = Type(_PrintDisplay)
    names: ReadyNames
    failure: BaseException | None = None

    def transform_ast(self, node: ast.AST) -> Any:
        self.names.load_for(node)
        return super().transform_ast(node)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        self.failure = sys.exception()

    showsyntaxerror = showindentationerror = showtraceback

    def _format_exception_for_storage(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}  # Nothing reads IPython's history, and colouring a traceback for it is slow.


class _Kernel(IPythonKernel):
    shell_class = Type(_Shell)
    shell: Any
    host: Host

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._interruptible = False
        self._output_fd = os.dup(1)  # A cell may redirect or close the first.
        self._charts = PlotlyCharts(self.shell.user_ns)
        self._pictures = MatplotlibPictures()
        self._tables = ShownTables()
        self._kept = KeptFrames(self.shell.user_ns)
        self.shell.names = ReadyNames(self.shell.user_ns, self._kept)
        self.shell.display_formatter.active_types = ["text/plain"]
        self.shell.system = self.shell.system_raw  # `!ls` would otherwise want a terminal.
        self.shell.register_magic_function(lambda line: None, magic_name="matplotlib")
        self.shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)  # They end the cell, not the kernel.
        places.redirect_data_paths()
        self.shell.push({"open": open}, interactive=False)  # In place of IPython's own.
        warnings.filterwarnings("ignore", category=DeprecationWarning)  # Not for the model to act on.
        warnings.filterwarnings("ignore", "To exit: use")
        warnings.filterwarnings("ignore", ".*joblib will operate in serial mode")  # As it always does under Landlock.
        # `df["a"].fillna(0, inplace=True)` changes nothing, and what follows would use the values unchanged.
        warnings.filterwarnings("error", "A value is being set on a copy", module="__main__")
        after_import("pandas", _show_every_column)

    def pre_handler_hook(self) -> None:
        signal.signal(signal.SIGINT, self._on_interrupt)
        if sys.platform == "win32":
            signal.signal(signal.SIGBREAK, self._on_interrupt)

    def post_handler_hook(self) -> None:
        """Leaves the handler in place."""

    async def do_execute(self, code: str, *_: Any, **__: Any) -> dict[str, Any]:
        cell = json.loads(code)
        self.shell.failure = None
        places.files_dir()  # Before a cell can change the directory.
        if cell["restore"]:
            self.shell.names.restore(**cell["restore"])
        self.shell.names.forget(cell["forgotten"])
        self.shell.names.offer(cell["tables"])
        for name, parameters in cell["tools"].items():
            setattr(builtins, name, tools.registered(self.host, name, parameters))
        self._charts.begin_cell()
        self._tables.begin_cell()
        if "" not in sys.path:
            sys.path.append("")  # Last, so that an upload called `json.py` hides nothing.
        pid = os.getpid()
        tables = []
        try:
            self._interruptible = True
            await super().do_execute(cell["code"], silent=False)
            if os.getpid() != pid:
                os._exit(0)  # A forked copy must not answer too.
            if isinstance(self.shell.failure, SystemExit) and not self.shell.failure.code:
                self.shell.failure = None
            self._pictures.finish_cell(failed=self.shell.failure is not None)
            if self.shell.failure is None:
                self._charts.add_forgotten()
            if isinstance(self.shell.failure, KeyboardInterrupt):
                raise self.shell.failure
            tables = self._tables.take()
            self._kept.update()
            self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            self.shell.failure = self.shell.failure or error
            self._kept.doubt()
        self.end_output()
        return {"status": "ok", "report": self._report(tables)}

    def end_output(self) -> None:
        with suppress(Exception):
            sys.stdout.flush()
        os.write(self._output_fd, END_OF_OUTPUT)

    def _report(self, tables: list[Any]) -> str:
        failure, self.shell.failure = self.shell.failure, None
        report = {
            "traceback": None if failure is None else describe_error(failure, self.shell.compile.format_code_name),
            "charts": self._charts.take(),
            "tables": tables,
            "kept": self._kept.is_current,
            "variables": describe_variables(self.shell.user_ns, self.shell.user_ns_hidden),
        }
        return json.dumps(report, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()

    def _on_interrupt(self, *_: object) -> None:
        if self._interruptible:  # One that lands between cells would cost the reply, and so the kernel.
            raise KeyboardInterrupt


class _App(IPKernelApp):
    def init_iopub(self, context: Any) -> None:
        """As ipykernel's, without the TCP listener for forked children: ZeroMQ aborts when that is refused."""
        socket = context.socket(zmq.XPUB)
        self.iopub_port = self._bind_socket(socket, self.iopub_port)
        self.iopub_thread = IOPubThread(socket, pipe=False, session=self.session)
        self.iopub_thread.start()
        self.iopub_socket = self.iopub_thread.background_socket


def start_kernel(scratch: Path) -> IPKernelApp:
    """Binds the sockets. Nothing is run until `serve`."""
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.cache_size = 0  # `Out` would keep every result in memory.
    config.InteractiveShell.display_page = True
    app: IPKernelApp = _App.instance(
        config=config,
        kernel_class=_Kernel,
        connection_file=str(scratch / CONNECTION_FILE),
        outstream_class=None,
        ignore_cwd=True,
        log_level="CRITICAL",
    )
    app.initialize([])
    app.debug_shell_socket.close()  # Refused its connection, it would try ten times a second.
    return app


def serve(app: IPKernelApp, scratch: Path, folders: list[str], preload: list[str]) -> None:
    places.folders += folders
    app.kernel.host = Host(app.stdin_socket)
    functions = tools.Tools(app.kernel.host)
    # As built-ins, so that one comes back when a variable of its name is deleted.
    vars(builtins).update({name: getattr(functions, name) for name in tools.NAMES})
    for module in preload:
        importlib.import_module(module)
    (scratch / ENDPOINT_FILE).write_bytes(
        b"\n".join(each.last_endpoint for each in (app.shell_socket, app.stdin_socket))
    )
    app.kernel.end_output()
    app.start()


def _show_every_column(pandas: Any) -> None:
    pandas.set_option("display.max_columns", None, "display.width", 200, "display.max_colwidth", 100)
