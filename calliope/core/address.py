"""A server records its address in its `DATA_DIR`, so that clients can find it."""

import os
import socket
from pathlib import Path

import filelock

_FILE = "server.url"
_PID_FILE = "server.pid"


def server_lock(data_dir: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(data_dir / "server.lock", timeout=0, thread_local=False)


def record_address(data_dir: Path, url: str) -> None:
    (data_dir / _PID_FILE).write_text(f"{os.getpid()} {socket.gethostname()}")
    (data_dir / _FILE).write_text(url)


def forget_address(data_dir: Path) -> None:
    (data_dir / _FILE).unlink(missing_ok=True)
    (data_dir / _PID_FILE).unlink(missing_ok=True)


def recorded_process(data_dir: Path) -> tuple[int, str] | None:
    """Its id and its machine, since replicas share the folder."""
    if not recorded_address(data_dir):
        return None
    pid, _, machine = (data_dir / _PID_FILE).read_text().partition(" ")
    return int(pid), machine


def recorded_address(data_dir: Path) -> str | None:
    """After a crash the address is still there, and another folder's server may have taken it. The lock tells."""
    try:
        url = (data_dir / _FILE).read_text().strip()
        with server_lock(data_dir):
            return None
    except filelock.Timeout:
        return url or None
    except OSError:
        return None
