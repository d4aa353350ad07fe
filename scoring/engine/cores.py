"""The cores and the memory that this process may use. A container has fewer than its machine."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    if sys.platform == "linux":
        return min([len(os.sched_getaffinity(0)), *_quotas()])
    return os.cpu_count() or 1


def cpu_threads() -> int:
    """One reader feeds them all, so more would only wait."""
    return min(usable_cores(), 16)


def usable_memory() -> int:
    """The bytes that are still free, or held only by cached files."""
    import psutil

    free = [psutil.virtual_memory().available]
    for folder in _folders("memory"):
        for limit, used, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            with suppress(OSError, ValueError):  # no such limit
                words = (folder / "memory.stat").read_text().split()
                cached = sum(
                    int(words[words.index(f"{prefix}{kind}_file") + 1])
                    for kind in ("active", "inactive")
                )
                free.append(_read(folder / limit) - _read(folder / used) + cached)
    return min(free)


@cache
def _quotas() -> list[int]:
    found = []
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such limit
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                found += [ceil(quota / period)] * (quota > 0)
    return found


def _folders(controller: str) -> Iterator[Path]:
    """Of the process's cgroup and those above it, in version 1 or 2."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, names, path = line.split(":", 2)
        if not names or controller in names.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / names / each for each in (own, *own.parents))


def _read(path: Path) -> int:
    return int(path.read_text())
