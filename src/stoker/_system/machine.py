"""The cores and memory that this process may use, within its affinity and its control group."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from stoker._system.files import text_of


def cores(root: Path = Path("/")) -> int:
    counts = [len(os.sched_getaffinity(0))]
    for group in _groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:  # "max" and -1, which mean no quota, are not read as numbers
            counts.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(counts))


def memory(root: Path = Path("/")) -> tuple[int, int]:
    """Total and available bytes. Cached files count as available."""
    info = _table(root / "proc/meminfo")
    total, available = info["MemTotal:"] << 10, info["MemAvailable:"] << 10
    for group in _groups(root, "memory"):
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            if limit < total:
                stat = _table(group / "memory.stat")
                total, available = limit, min(available, limit - stat.get("anon", stat.get("total_rss", 0)))
    return total, max(0, available)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Our control group and those above it, in either version of the hierarchy."""
    for line in text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / path for path in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in text_of(path).split() if word.isdigit()]


def _table(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, text_of(path).splitlines())}
