"""Stands between the server and one kernel, outside the sandbox: `python supervisor.py SCRATCH COMMAND...`.

A byte on standard input interrupts the kernel. The end of that input kills it, with every process that it started,
and removes its scratch folder. The system closes the pipe however the server dies, so no kernel outlives it.
A parent-death signal would not do: it follows the thread that started the process, and exists only on Linux.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import shutil

    def start(command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)

    def interrupt(pid: int) -> None:
        os.kill(pid, signal.CTRL_BREAK_EVENT)

    def kill(pid: int) -> None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)

    def remove(folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

else:

    def start(command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def interrupt(pid: int) -> None:
        os.killpg(pid, signal.SIGINT)

    def kill(pid: int) -> None:
        os.killpg(pid, signal.SIGKILL)

    def remove(folder: str) -> None:
        # Unlike shutil.rmtree, these cope with any depth and with folders that have no permissions.
        subprocess.run(["chmod", "-R", "u+rwx", folder], capture_output=True)
        subprocess.run(["rm", "-rf", folder], capture_output=True)


def obey_server(pid: int) -> None:
    while os.read(0, 1):
        with suppress(OSError):
            interrupt(pid)
    with suppress(OSError):
        kill(pid)


def main(scratch: str, *command: str) -> int:
    # Inherited, so that an interrupt passes bubblewrap by. The kernel sets a handler of its own.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Also inherited: if the machine runs out of memory, Linux ends the kernel and not the server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        kernel = start(list(command))
        threading.Thread(target=obey_server, args=(kernel.pid,), daemon=True).start()
        status = kernel.wait()
        with suppress(OSError):
            kill(kernel.pid)  # Its children.
    finally:
        remove(scratch)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
