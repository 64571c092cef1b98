"""How much memory this process may still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# The hierarchy's folder, its limit, its use, and the line of memory.stat for page cache, which can be taken back.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", "file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
)


def available_memory(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """In a container the host's free memory says little, so the limits of this cgroup and its parents count too."""
    on_host = psutil.virtual_memory().available + psutil.swap_memory().free
    return min([on_host, *_room_in_cgroups(cgroups, membership)])


def _room_in_cgroups(cgroups: Path, membership: Path) -> Iterator[int]:
    lines = membership.read_text().splitlines() if membership.exists() else []
    for line in lines:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for ancestor in (group, *group.parents):
            for hierarchy, limit, used, cache in _CGROUP_FILES:
                folder = cgroups / hierarchy / ancestor
                with suppress(OSError, ValueError):  # Not this version of cgroups, or the limit is "max".
                    stat = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                    taken = int((folder / used).read_text()) - int(stat.get(cache, 0))
                    yield max(0, int((folder / limit).read_text()) - taken)
