"""Measures `stoker run`: how soon a large batch starts, in how much memory, and its rate beside xargs.

Usage: python benchmarks/run.py [--jobs 100000] [--whole]
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STOKER = (sys.executable, "-m", "stoker", "run", "--quiet")
RATE_JOBS = 5000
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
        "--from, cd": ["--from", "folders.txt"],
        "--each": ["--each", f"n=1..{jobs}", "--", "sh", "-c", f": > {mark}", "{n}"],
    }


def start(folder: Path, words: list[str], whole: bool) -> tuple[float, float]:
    """Seconds until the first job ran, and the peak memory in MB until 2 s later, or until the end."""
    mark = folder / "started"
    mark.unlink(missing_ok=True)
    began = time.monotonic()
    process = subprocess.Popen([*STOKER, *words], cwd=folder, stdout=subprocess.DEVNULL)
    while not mark.exists():
        if process.poll() is not None:
            sys.exit("stoker ended before any job ran")
        time.sleep(0.005)
    seconds = time.monotonic() - began
    if not whole:
        time.sleep(2)
        os.kill(process.pid, signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 130):
        sys.exit(f"stoker ended with status {process.returncode}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def rate(words: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        subprocess.run(words, cwd=folder, input=b"1\n" * RATE_JOBS, stdout=subprocess.DEVNULL, check=True)
        return RATE_JOBS / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--whole", action="store_true", help="also run one large batch to its end")
    options = parser.parse_args()
    # First, because removing the large batches keeps the disk busy for a while.
    xargs = ["xargs", "-n1", f"-P{len(os.sched_getaffinity(0))}", "true"]
    pairs = [(rate([*STOKER, "--each", f"n=1..{RATE_JOBS}", "--", "true"]), rate(xargs)) for _ in range(REPEATS)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"{RATE_JOBS:,} runs of `true`: stoker {ours:.0f} a second, xargs {theirs:.0f}, ratio {ours / theirs:.2f}")
    print(f"{options.jobs:,} jobs: first start, new and resumed (median of {REPEATS}), and peak memory")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        batches = large_batches(folder, options.jobs)
        for form, words in batches.items():
            new, resumed = (
                [start(folder, ["--dir", f"state{form}{n}", *words], False) for n in range(REPEATS)] for _ in range(2)
            )
            times = [statistics.median(seconds for seconds, _ in runs) for runs in (new, resumed)]
            print(f"  {form:<10} {times[0]:.2f} s  {times[1]:.2f} s  {max(mb for _, mb in new + resumed):.0f} MB")
        if options.whole:
            print(f"  --each, to the end: {start(folder, batches['--each'], True)[1]:.0f} MB")


if __name__ == "__main__":
    main()
