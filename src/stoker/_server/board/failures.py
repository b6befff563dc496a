"""The latest failures, grouped by cause.

Two tasks have one cause if the server's words for them differ only in sizes. One exit status can hide several faults,
so a cause is split by the last telling line of each task's stderr.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from stoker._store import Database, served

_MOST_TASKS, _MOST_JOBS, _MOST_CAUSES, _MOST_ENDINGS = 1000, 10_000, 20, 4
_TAIL, _LONGEST_LINE, _LONGEST_EXAMPLE = 600, 200, 4000
_NUMBERS = re.compile(r"(?<!status )(?<!status -)\b(?:0x[0-9a-f]+|\d+(?:\.\d+)*)")
_UNTELLING = re.compile(r"\s*$|stoker: the command ended with|--- .* ---$|.*called boinc_finish|Exiting\.\.\.")
_LATEST = f"""
    SELECT id, job, host, ended_at, detail, (
        SELECT substr(text, CASE WHEN length(text) > {_TAIL} THEN length(text) - {_TAIL} ELSE 1 END)
        FROM stderr WHERE task = latest.id
    ) FROM (
        SELECT id, job, host, ended_at, detail FROM attempt
        WHERE release IN (SELECT id FROM release {{}}) AND outcome IN ('failed', 'excused')
        ORDER BY ended_at DESC LIMIT {_MOST_TASKS}
    ) AS latest ORDER BY ended_at DESC, id DESC
"""
_VERDICTS = f"""
    SELECT verdict, count(*), min(id) FROM (
        SELECT id, verdict FROM job WHERE batch IN (SELECT id FROM batch {{}}) AND state = 'failed' AND number > 0
        LIMIT {_MOST_JOBS}
    ) AS some_jobs WHERE verdict NOT LIKE 'it failed %' GROUP BY verdict ORDER BY 2 DESC, 3 LIMIT {_MOST_CAUSES}
"""


class _Failure(NamedTuple):
    task: int
    job: int
    host: int
    at: float
    words: str
    line: str


class Ending(Struct, frozen=True):
    """With the latest task as its example."""

    line: str
    tasks: int
    job: int
    job_name: str
    batch_name: str
    host: int
    stderr: str


class Cause(Struct, frozen=True):
    words: str
    tasks: int
    jobs: int
    hosts: int
    last_at: float
    endings: list[Ending]


class Verdict(Struct, frozen=True):
    """Of jobs that failed with no task to blame."""

    words: str
    jobs: int
    job: int


class Failures(Struct, frozen=True):
    tasks: int
    is_cut: bool  # there may be earlier ones
    causes: list[Cause]
    verdicts: list[Verdict]


def failures(db: Database, batch: int | None) -> Failures:
    which = () if batch is None else (batch,)
    rows = db.execute(_LATEST.format("WHERE batch = ?" if which else ""), which)
    latest = [_Failure._make((*row[:4], row[4] or "the cause is not known", _last_line(row[5] or ""))) for row in rows]
    causes = [_cause(db, group) for group in _grouped(latest, lambda each: each.words)[:_MOST_CAUSES]]
    verdicts = [Verdict(*row) for row in db.execute(_VERDICTS.format("WHERE id = ?" if which else ""), which)]
    is_cut = len(latest) == _MOST_TASKS or sum(each.jobs for each in verdicts) == _MOST_JOBS
    return Failures(len(latest), is_cut, causes, verdicts)


def _grouped(failed: Iterable[_Failure], text_of: Callable[[_Failure], str]) -> list[list[_Failure]]:
    """The largest first."""
    groups = defaultdict(list)
    for each in failed:
        groups[_NUMBERS.sub("0", text_of(each))].append(each)
    return sorted(groups.values(), key=len, reverse=True)


def _cause(db: Database, group: list[_Failure]) -> Cause:
    endings = [_ending(db, alike[0], len(alike)) for alike in _grouped(group, lambda each: each.line)[:_MOST_ENDINGS]]
    jobs, hosts = {each.job for each in group}, {each.host for each in group}
    return Cause(group[0].words, len(group), len(jobs), len(hosts), group[0].at, endings)


def _ending(db: Database, example: _Failure, tasks: int) -> Ending:
    stderr = (served.task_stderr(db, example.task) or "")[-_LONGEST_EXAMPLE:]
    query = "SELECT job.name, batch.name FROM job JOIN batch ON batch.id = batch WHERE job.id = ?"
    job_name, batch_name = db.execute(query, (example.job,)).fetchone()
    return Ending(example.line, tasks, example.job, job_name, batch_name, example.host, stderr)


def _last_line(tail: str) -> str:
    telling = (line.strip() for line in reversed(tail.splitlines()) if not _UNTELLING.match(line))
    return next(telling, "")[:_LONGEST_LINE]
