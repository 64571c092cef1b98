"""Confines this process, then becomes a kernel."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path


def main() -> None:
    plan = json.loads(sys.argv.pop())
    mode, files, scratch = plan["mode"], Path(plan["files"]), Path(plan["scratch"])
    os.chdir(files)
    if sys.platform != "win32":
        import resource

        # The watchdog only samples, and one large file is the quickest way to fill a disk.
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_FSIZE, (plan["file_bytes"],) * 2)
    # Before anything starts a thread, which Landlock would leave free.
    if mode == "landlock":
        from . import landlock

        landlock.confine(plan["readable"], plan["writable"], landlock.abi_version())
    if mode != "none":
        from . import seccomp

        seccomp.install(seccomp.IN_EVERY_SANDBOX)

    if plan["task"] == "probe":
        _check_confinement(files)
        return

    from .kernel import serve, start_kernel

    app = start_kernel(scratch)
    if mode != "none":
        seccomp.install(seccomp.ONCE_LISTENING)
    serve(app, scratch, plan["folders"], plan["preload"])


def _check_confinement(files: Path) -> None:
    import zmq

    zmq.Context().socket(zmq.ROUTER).close()  # Installed packages must load, and be able to start their threads.
    (files / "inside").touch()
    try:
        (files.parent / "outside").touch()
    except OSError:
        return
    sys.exit("it let a file be written outside the workspace")
