import os

import pytest

from stoker._system import machine

GIB = 1 << 30
MEMINFO = f"MemTotal: {64 << 20} kB\nMemFree: 1 kB\nMemAvailable: {48 << 20} kB\n"


def root_with(folder, files):
    for name, text in {"proc/meminfo": MEMINFO, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))


def test_without_limits_the_whole_machine_counts(tmp_path):
    unlimited = {"sys/fs/cgroup/a/cpu.max": "max 100000", "sys/fs/cgroup/a/memory.max": "max"}
    root = root_with(tmp_path, {"proc/self/cgroup": "0::/a\n", **unlimited})
    assert (machine.cores(root), machine.memory(root)) == (16, (64 * GIB, 48 * GIB))


def test_limits_of_a_group_above_ours_apply(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/cpu.max": "250000 100000",
        "sys/fs/cgroup/job/memory.max": str(8 * GIB),
        "sys/fs/cgroup/job/memory.stat": f"anon {GIB}\nfile {6 * GIB}\n",
    }
    root = root_with(tmp_path, files)
    assert (machine.cores(root), machine.memory(root)) == (3, (8 * GIB, 7 * GIB))


def test_version_1_limits_apply_in_a_container_that_sees_its_group_as_the_root(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": str(4 * GIB),
        "sys/fs/cgroup/memory/memory.stat": f"total_rss {GIB}\n",
    }
    root = root_with(tmp_path, files)
    assert (machine.cores(root), machine.memory(root)) == (4, (4 * GIB, 3 * GIB))
