"""Measures how soon `stoker run` starts a batch of 100,000 jobs, and in how much memory."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from table import Row, show

STOKER = (sys.executable, "-m", "stoker", "run", "--quiet")
JOBS = 100_000
REPEATS = 3


def large_batches(folder: Path, jobs: int) -> dict[str, list[str]]:
    """The same jobs in each form. Each leaves a mark, so that the first start is seen from outside."""
    mark = folder / "started"
    variant = f'[[variant]]\ncommand = ["sh", "-c", ": > {mark}", "{{n}}"]\n[jobs]\n'
    (folder / "grid.toml").write_text(f'{variant}grid = {{ n = "1..{jobs}" }}\n')
    (folder / "table.toml").write_text(f'{variant}table = "table.csv"\n')
    (folder / "table.csv").write_text("n,lr\n" + "".join(f"{n},0.1\n" for n in range(jobs)))
    (folder / "lines.txt").write_text("".join(f": > {mark} && sh job.sh --seed {n} | cat\n" for n in range(jobs)))
    (folder / "folders.txt").write_text("".join(f": > {mark}; cd run{n} && sh job.sh | cat\n" for n in range(jobs)))
    (folder / "job.sh").touch()
    (folder / "files.toml").write_text(f'{variant.replace("{n}", "{file}")}each_file = "data/*"\n')
    (folder / "data").mkdir()
    for n in range(jobs):
        (folder / f"data/{n}").write_text(str(n))
    return {
        "grid": ["grid.toml"],
        "table": ["table.toml"],
        "each_file": ["files.toml"],
        "--from": ["--from", "lines.txt"],
        "--from, with a cd": ["--from", "folders.txt"],
        "--each": ["--each", f"n=1..{jobs}", "--", "sh", "-c", f": > {mark}", "{n}"],
    }


def start(folder: Path, words: list[str]) -> tuple[float, float]:
    """Seconds until the first job ran, and the peak memory in MB until 2 s later."""
    mark = folder / "started"
    mark.unlink(missing_ok=True)
    began = time.monotonic()
    process = subprocess.Popen([*STOKER, *words], cwd=folder, stdout=subprocess.DEVNULL)
    while not mark.exists():
        if process.poll() is not None or time.monotonic() > began + 600:
            process.kill()
            sys.exit("stoker ran no job")
        time.sleep(0.005)
    seconds = time.monotonic() - began
    time.sleep(2)
    os.kill(process.pid, signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 130):
        sys.exit(f"stoker ended with status {process.returncode}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, peak_mb = Path(name), 0.0
        for form, words in large_batches(folder, JOBS).items():
            runs = [start(folder, ["--dir", f"state{form}{n}", *words]) for n in range(REPEATS)]
            seconds, peak_mb = statistics.median(run[0] for run in runs), max(peak_mb, *(run[1] for run in runs))
            yield Row(f"The first of {JOBS:,} jobs starts: `{form}`", "s", seconds, target="3 s", met=seconds <= 3)
        yield Row("Peak memory of any of those", "MB", peak_mb, target="300 MB", met=peak_mb < 300)


if __name__ == "__main__":
    show(rows())
