"""How much of this machine a layer may use. A container's limits count, which Python's own figures miss."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def usable_cpus(system: Path = Path("/")) -> int:
    cpus = os.cpu_count() or 1
    if sys.platform == "linux":
        cpus = len(os.sched_getaffinity(0))
    for group in _control_groups(system, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        )
        if len(quota) == 2:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    return cpus


def free_memory(system: Path = Path("/")) -> int:
    """Bytes that new processes can take before anything is swapped or killed."""
    if kilobytes := _field(system / "proc/meminfo", "MemAvailable:"):
        free = kilobytes * 1024
    else:
        import psutil

        free = psutil.virtual_memory().available
    for group in _control_groups(system, "memory"):
        for limit, used, cache in (
            ("memory.max", "memory.current", "inactive_file"),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ):
            if len(figures := _numbers(group / limit, group / used)) == 2:
                free = min(free, figures[0] - figures[1] + _field(group / "memory.stat", cache))
    return max(0, free)


def own_memory() -> int:
    """The most bytes that this process has held. A guess on Windows."""
    if sys.platform == "win32":
        return 200 << 20
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _control_groups(system: Path, controller: str) -> Iterator[Path]:
    """Ours and those above it, in either version of the hierarchy."""
    for line in _text(system / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield system / "sys/fs/cgroup" / (controller if controllers else "") / group


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _numbers(*files: Path) -> list[int]:
    """No limit is written "max" or -1, and so is left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit()]


def _field(file: Path, name: str) -> int:
    return next(
        (int(words[1]) for words in map(str.split, _text(file).splitlines()) if words[:1] == [name]), 0
    )
