"""Measures `stoker run` on empty jobs beside HyperQueue and xargs, and how soon the command answers beside Python."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from table import Row, show

STOKER = str(Path(sys.executable).with_name("stoker"))
CORES = len(os.sched_getaffinity(0))
JOBS = 5000
RECORDED_HYPERQUEUE = 490.0  # the best of its runs on 2 cores
HYPERQUEUE = f"""
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

with LocalCluster(worker_config=WorkerConfig(cores={CORES})) as cluster:
    client, job = cluster.client(), Job()
    for _ in range({JOBS}):
        job.program(["true"])
    client.wait_for_jobs([client.submit(job)])
"""


def seconds(words: Sequence[str], folder: str) -> float:
    began = time.monotonic()
    subprocess.run(words, cwd=folder, input=b"1\n" * JOBS, capture_output=True, check=True, timeout=600)
    return time.monotonic() - began


def rates() -> Iterator[Row]:
    commands = {
        "stoker": [STOKER, "run", "--quiet", "--each", f"n=1..{JOBS}", "--", "true"],
        "xargs": ["xargs", "-n1", f"-P{CORES}", "true"],
    }
    if installed := bool(importlib.util.find_spec("hyperqueue")):
        commands["HyperQueue"] = [sys.executable, "-c", HYPERQUEUE]
    with tempfile.TemporaryDirectory() as root:  # removed last, since that keeps the disk busy
        turns = [[JOBS / seconds(words, tempfile.mkdtemp(dir=root)) for words in commands.values()] for _ in range(5)]
    rate = dict(zip(commands, map(median, zip(*turns, strict=True)), strict=True))
    ours, peer, limit = rate["stoker"], rate.get("HyperQueue", RECORDED_HYPERQUEUE), rate["xargs"]
    work = f"`stoker run`, {JOBS:,} empty jobs, start-up included"
    yield Row(work, "a second", ours, "HyperQueue", peer, not installed, "At least its rate", ours >= peer)
    yield Row("The same", "a second", ours, f"`xargs -P{CORES}`", limit, False, "Aim for half", ours >= limit / 2)


def answers() -> Iterator[Row]:
    commands = [[sys.executable, "-c", "pass"], [STOKER, "--help"], [STOKER, "status"]]
    with tempfile.TemporaryDirectory() as folder:
        seconds([STOKER, "run", "--each", "n=1..100", "--", "true"], folder)
        turns = [[1000 * seconds(words, folder) for words in commands] for _ in range(21)]
    bare, *ours = map(median, zip(*turns, strict=True))
    for (_, word), ms in zip(commands[1:], ours, strict=True):
        yield Row(f"`stoker {word}`", "ms", ms, "`python -c pass`", bare, False, "150 ms more", ms <= bare + 150)


def rows() -> Iterator[Row]:
    yield from answers()
    yield from rates()


if __name__ == "__main__":
    show(rows())
