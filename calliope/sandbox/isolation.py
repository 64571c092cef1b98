"""Chooses a sandbox by trying it, and builds the command and environment that start the guest inside it."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from calliope.core.errors import StartupError
from calliope.core.settings import Settings
from calliope.sandbox.workspace import Workspace

Mode = Literal["bubblewrap", "landlock", "none"]

_GUEST = Path(__file__).resolve().parent / "guest"
# The guest is imported as a package of its own, because the rest of calliope is not readable in the sandbox.
_BOOT = "import sys; sys.path.insert(0, sys.argv.pop(1)); from guest.start import main; del sys.path[0]; main()"

# Not all of /usr or /etc: applications and their secrets live in /usr/src, /usr/local/etc and the like.
_SYSTEM_PATHS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types", "/usr/share/zoneinfo"),
    *("/etc/fonts", "/usr/share/fontconfig", "/usr/share/fonts", "/usr/local/share/fonts"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/memory.max"),
)


@dataclass(frozen=True)
class Isolation:
    mode: Mode
    detail: str
    settings: Settings

    def command(
        self, task: Literal["serve", "probe"], workspace: Workspace, scratch: Path, preload: Sequence[str] = ()
    ) -> list[str]:
        files, inputs = workspace.files_dir.resolve(), workspace.inputs_dir.resolve()
        folders = [str(folder) for folder in self.settings.folders_json.values() if folder.is_dir()]
        needs = [] if self.mode == "none" else _python_needs(self.settings.data_dir)
        readable = [*map(str, needs), str(inputs), *folders]
        writable = [str(files), str(workspace.kept_dir.resolve()), str(scratch)]
        plan = {
            "task": task,
            "mode": self.mode,
            "readable": readable,
            "writable": writable,
            "files": str(files),
            "scratch": str(scratch),
            "folders": folders,
            "file_bytes": int(self.settings.code_disk_mb * 2**20),
            "preload": preload,
        }
        guest = [sys.executable, "-P", "-u", "-c", _BOOT, str(_GUEST.parent), json.dumps(plan)]
        return [*_bubblewrap(readable, writable), *guest] if self.mode == "bubblewrap" else guest


def choose_isolation(settings: Settings) -> Isolation:
    wanted = settings.code_sandbox
    if wanted == "off":
        return Isolation("none", "No sandbox, because CODE_SANDBOX=off. Unset it to isolate code on Linux.", settings)
    bubblewrap = Isolation("bubblewrap", "Code runs under bubblewrap, with no network.", settings)
    landlock = Isolation("landlock", "Code runs under Landlock and seccomp, with no network.", settings)
    if wanted != "auto":
        named = bubblewrap if wanted == "bubblewrap" else landlock
        if fault := _probe(named):
            raise StartupError(f"CODE_SANDBOX: {wanted} does not work here ({fault}). Mend that, or set it to auto.")
        return named
    if not (bubblewrap_fault := _probe(bubblewrap)):
        return bubblewrap
    advice = "install bubblewrap on Linux and allow user namespaces"
    if not (landlock_fault := _probe(landlock)):
        detail = f"{landlock.detail} For a tighter sandbox, {advice} ({bubblewrap_fault})."
        return Isolation("landlock", detail, settings)
    faults = f"bubblewrap: {bubblewrap_fault}; Landlock: {landlock_fault}"
    detail = f"No sandbox works here ({faults}). To get one, use Linux 5.13 or later with Landlock, or {advice}."
    return Isolation("none", detail, settings)


def clean_environment(home: Path) -> dict[str, str]:
    """Of the server's variables, only the time zone and what Windows needs to start a process."""
    inherited = {name: os.environ[name] for name in ("TZ", "SYSTEMROOT", "WINDIR", "COMSPEC") if name in os.environ}
    return {
        **inherited,
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(home)),
        **({"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}),
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.defpath)),
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "MPLBACKEND": "agg",
        "MPLCONFIGDIR": str(home / "matplotlib"),
        "PLOTLY_RENDERER": "json",
    }


def _probe(isolation: Isolation) -> str | None:
    """Says why the mode does not work. Containers and security modules forbid things that no version number shows."""
    if sys.platform != "linux":
        return "it needs Linux"
    with tempfile.TemporaryDirectory(prefix="calliope-") as folder:
        scratch = Path(folder).resolve() / "scratch"
        scratch.mkdir()
        try:
            command = isolation.command("probe", Workspace(Path(folder) / "workspace"), scratch)
            done = subprocess.run(
                command, env=clean_environment(scratch), stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except subprocess.TimeoutExpired:
            return "it did not start within a minute"
        except OSError as error:
            return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"


def _bubblewrap(readable: list[str], writable: list[str]) -> list[str]:
    program = shutil.which("bwrap")
    if program is None:
        raise FileNotFoundError("bwrap is not installed")
    command = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for path in readable:
        command += ["--ro-bind", path, path]
    python = Path(sys.executable)
    if not any(map(python.is_relative_to, readable)):
        command += ["--symlink", str(python.resolve()), str(python)]  # A virtual environment's link.
    for path in writable:
        command += ["--bind", path, path]
    return [*command, "--remount-ro", "/proc", "--remount-ro", "/", "--"]


def _python_needs(data_dir: Path) -> list[Path]:
    """Named one by one, not taken from sys.path or sys.prefix: either may be the checkout, which holds `.env`."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), *_SYSTEM_PATHS]
    if site.ENABLE_USER_SITE:
        libraries.append(site.getusersitepackages())
    spelt = {*map(Path, libraries), Path(sys.base_prefix, "lib"), Path(sys.prefix, "pyvenv.cfg"), _GUEST}
    real = {path.resolve() for path in (*spelt, Path(sys.executable))}
    private = {data_dir, Path.cwd(), Path(os.path.expanduser("~")).resolve()}  # noqa: PTH111 (it never raises)
    if (checkout := _GUEST.parents[2]) not in real:  # In a wheel install it is site-packages.
        private.add(checkout)
    paths = {part for path in spelt | real if path.exists() for part in _around(path, private)}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _around(path: Path, private: set[Path]) -> Iterator[Path]:
    """The path, or when a private folder lies inside it, everything in it but that folder."""
    if not any(path.resolve() in folder.parents for folder in private):
        yield path
        return
    for child in path.iterdir():
        if child.exists() and not any(folder.is_relative_to(child.resolve()) for folder in private):
            yield child
        elif child.is_dir() and not child.is_symlink() and child.resolve() not in private:
            yield from _around(child, private)
