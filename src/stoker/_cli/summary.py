"""What a run prints at its end."""

import os
import shlex
import sys
import time
from pathlib import Path

import msgspec

from stoker._cli.common import dir_flag, say
from stoker._cli.progress import surviving
from stoker._local.views import Failure, Summary
from stoker._wording import text

_MOST_CAUSES = 10


def say_summary(summary: Summary, folder: Path) -> None:
    if summary.error:
        say(f"Error: no job of {summary.batch} can run on this machine. {text.sentence(summary.error)}", err=True)
        say("`stoker devices` shows what was found.", err=True)
        return
    with surviving(sys.stdout):
        _say_failures(summary)
        say()
        _say_outcome(summary, dir_flag(folder))


def log_summary(summary: Summary) -> None:
    from stoker._cli.json_log import json_line

    level, words = "info" if summary.jobs.done == summary.jobs.total else "error", summary.error or _tally(summary)
    with surviving(sys.stdout):
        say(json_line(time.time(), level, "run", words, event="summary", summary=msgspec.to_builtins(summary)))


def _say_failures(summary: Summary) -> None:
    """Jobs that failed with the same words are shown together."""
    causes: dict[tuple[str, tuple[str, ...]], list[Failure]] = {}
    for failure in summary.failures:
        causes.setdefault((failure.text, failure.stderr), []).append(failure)
    shown = list(causes.values())[:_MOST_CAUSES]
    for failures in shown:
        first = failures[0]
        say(f"\nFailed: {text.listing([failure.job for failure in failures], most=13)}: {first.text}")
        if first.line and len(failures) == 1:
            say(f"  $ {first.line}")
        for line in first.stderr:
            say(f"  | {line}")
        if first.folder and any("No module named" in line or "No such file" in line for line in first.stderr):
            say("  A job runs in a folder of its own. If what it lacks lies beside the batch file, add it to `files`.")
        if first.folder and len(failures) == 1:
            say(f"  Its folder is kept in {_near(first.folder)}")
    if more := summary.jobs.failed - sum(map(len, shown)):
        say(f"\n... and {more:,} more. `stoker status --jobs` lists every job.")


def _tally(summary: Summary) -> str:
    jobs = summary.jobs
    parts = [f"{jobs.done - summary.skipped:,} succeeded", f"{jobs.failed:,} failed"]
    parts[1] += f" ({summary.failed_earlier:,} in an earlier run)" if summary.failed_earlier else ""
    parts += [f"{summary.skipped:,} skipped as done (--restart redoes them)"] if summary.skipped else []
    parts += [f"{left:,} left"] if (left := jobs.waiting + jobs.running) else []
    return f"Batch {summary.batch}: {', '.join(parts)}, in {text.duration(summary.seconds)}."


def _say_outcome(summary: Summary, flag: str) -> None:
    jobs = summary.jobs
    say(_tally(summary))
    if summary.interrupted:
        say("Interrupted. The same command resumes it.")
    if jobs.failed:
        job = shlex.quote(summary.failures[0].job)
        say(f"`stoker logs {job}{flag}` shows a job's whole output. --retry-failed tries the failed jobs again.")
    collect = f"`stoker results {shlex.quote(summary.batch)}{flag} --to FOLDER`"
    if summary.outputs:
        say(f"Outputs are in {_near(summary.outputs)}/<job>/. {collect} copies them.")
    elif jobs.done:
        say(f"What the jobs printed is in {_near(summary.dir)}/logs: see `stoker logs JOB{flag}`, or {collect}.")


def _near(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
