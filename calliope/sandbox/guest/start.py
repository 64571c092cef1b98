"""Confines this process, then becomes a kernel."""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    plan = json.loads(sys.argv.pop())
    mode, files, scratch = plan["mode"], Path(plan["files"]), Path(plan["scratch"])
    os.chdir(files)
    # Before anything starts a thread, which Landlock would leave free.
    if mode == "landlock":
        from . import landlock

        landlock.confine(plan["readable"], [str(files), str(scratch)], landlock.abi_version())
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
    serve(app, scratch)


def _check_confinement(files: Path) -> None:
    import zmq

    zmq.Context().socket(zmq.ROUTER).close()  # Installed packages must load, and be able to start their threads.
    (files / "inside").touch()
    try:
        (files.parent / "outside").touch()
    except OSError:
        return
    sys.exit("it let a file be written outside the workspace")
