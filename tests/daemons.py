"""Real servers of the tests' own, on loopback, which a test can stop and start again."""

import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support import missing, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


class Daemon:
    def __init__(self, command, folder, is_up, stop_signal=signal.SIGKILL, url=None, **account):
        self.url = url
        self._command, self._is_up, self._stop_signal = command, is_up, stop_signal
        self._options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **account}

    def __enter__(self):
        self.process = subprocess.Popen(self._command, **self._options)
        wait_for(lambda: self.process.poll() is not None or self._is_up())
        assert self.process.poll() is None, f"{self._command[0]} did not start"
        return self

    def __exit__(self, *exception):
        self.process.send_signal(self._stop_signal)
        self.process.wait()

    @contextmanager
    def away(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


def redis(folder):
    """It keeps nothing on disk, so a restart loses its messages."""
    program, port = shutil.which("redis-server") or missing("redis-server is not installed"), free_port()

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "not-to-be-shown"]
    return Daemon(command, folder, is_up, url=f"redis://:not-to-be-shown@127.0.0.1:{port}/0")


def chroma(folder):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", "chroma", "--host", "127.0.0.1"]
    return Daemon([*command, "--port", str(port)], folder, lambda: answers(f"{url}/api/v2/heartbeat"), url=url)
