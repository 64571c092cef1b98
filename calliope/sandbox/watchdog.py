"""Measures a kernel against its caps. Resource limits would not do: they count for each process, or not for root."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from calliope.core.notice import Notice
from calliope.core.settings import Settings

MB = 2**20
_BYTES_FOR_AN_ENTRY = 4096


class Watchdog:
    def __init__(self, settings: Settings, supervisor_pid: int) -> None:
        self._settings = settings
        self._supervisor_pid = supervisor_pid
        self._disk_allowed = float("inf")

    def begin_cell(self, folders: Iterable[Path]) -> None:
        """A session that is over its cap can still run the cell that makes room."""
        self._disk_allowed = max(self._settings.code_disk_mb * MB, _disk_used(folders))

    def breach(self, folders: Iterable[Path]) -> Notice | None:
        settings, processes = self._settings, self._processes()
        if len(processes) > settings.code_max_processes:
            message = f"it started over {settings.code_max_processes} processes (CODE_MAX_PROCESSES)"
            return Notice(code="process_limit", message=message)
        most = settings.code_memory_mb * MB
        # Forked processes share pages. The exact count is slow, so it only confirms the quick one.
        if _memory(processes, exact=False) > most and _memory(processes, exact=True) > most:
            message = f"it used over {settings.code_memory_mb:g} MB of memory (CODE_MEMORY_MB)"
            return Notice(code="memory_limit", message=message)
        if _disk_used(folders) > self._disk_allowed:
            message = f"the session's files passed {settings.code_disk_mb:g} MB (CODE_DISK_MB), so delete some"
            return Notice(code="disk_limit", message=message)
        return None

    def _processes(self) -> set[psutil.Process]:
        """The supervisor's descendants, and the orphans that are still in their group."""
        found: set[psutil.Process] = set()
        with suppress(psutil.Error):
            found.update(psutil.Process(self._supervisor_pid).children(recursive=True))
        leaders = {process.pid for process in found}
        for pid in psutil.pids() if hasattr(os, "getpgid") else ():
            with suppress(OSError, psutil.Error):
                is_orphan = pid not in leaders and os.getpgid(pid) in leaders
                if is_orphan and (orphan := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                    found.add(orphan)
        return found


def _memory(processes: Iterable[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            size = process.memory_info().rss
            with suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if exact else size
            total += size
    return total


def _disk_used(folders: Iterable[Path]) -> int:
    total, waiting = 0, list(map(str, folders))
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    total += max(entry.stat(follow_symlinks=False).st_size, _BYTES_FOR_AN_ENTRY)
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
    return total
