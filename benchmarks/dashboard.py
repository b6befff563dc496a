"""Measures what the dashboard's pages cost a large run, a full client and a large project, and a scheduler call.

The project is filled by SQL: nine tenths of one batch ended over the last day with 2% failed, and half of the hosts
hold a task. Each of its pages is loaded from a server that has kept no answer.
"""

import contextlib
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from client import QUEUED, Bench
from table import Row, show

from stoker._store import Database, Layout, Site, accounts

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.command import Background, Stoker
from tests.support.hosts import publish
from tests.support.watched import Watched
from tests.web.visitor import Visitor

JOBS, HOSTS, WATCHERS = 100_000, 10_000, 10
TIMES, CALLS = 10, 400
PROJECT_PAGES = {
    "the batches, with a week's throughput": "overview?span=week",
    "a batch, with a search that finds no job": "batch?id=1&search=none",
    "the failures": "failures",
    "the hosts, with a search that finds none": "hosts?search=none",
}
_FACTS = '{"cores":16,"cpu_model":"%s","gpus":[{"kind":"nvidia","model":"RTX 4090","count":2}]}' % ("x" * 400)
_TASKS = (
    "INSERT INTO attempt (job, variant, cards, place, host, account, release, started_at, ended_at, outcome, stage,"
    f" detail, due_at) SELECT id, 'cpu', '[]', 'a host', 1 + id % {HOSTS}, 1, 1, {{}} FROM job WHERE state = '{{}}'"
)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        stoker = Stoker(Path(folder))
        with _ending(stoker.start("run", "--each", f"n=1..{JOBS}", "--", "sleep", "600")) as run:
            run.says(" start ")
            yield from _machine(f"a run of {JOBS:,} jobs", run.process.pid, stoker, Path(".stoker"), JOBS)
        with Bench(Path(folder)).machine(False, 1, ["--until never"] * QUEUED) as machine:
            machine.volunteer.probe.wait("start")
            yield from _machine(
                f"a client with {QUEUED:,} tasks", machine.client.pid, stoker, machine.volunteer.dir, QUEUED
            )
        yield from _project(stoker, Site.open(Layout(Path(folder, "project")), create=True))


def _machine(work: str, pid: int, stoker: Stoker, folder: Path, jobs: int) -> Iterator[Row]:
    """The time of what is watched and of a `stoker dashboard` beside it, together."""
    pages = {
        "the overview": "overview",
        "the queue's last page": f"jobs?offset={jobs - 50}",
        "a search": "jobs?search=999",
    }
    with _ending(stoker.start("dashboard", "--dir", folder)) as dashboard:
        visitor, pids = Visitor(dashboard), (pid, dashboard.process.pid)
        for name, path in pages.items():
            before_ms = _cpu_ms(*pids)
            for _ in range(TIMES):
                assert visitor.request(f"/api/{path}")[0] == 200
            yield Row(f"Dashboard of {work}: {name}", "ms of CPU", (_cpu_ms(*pids) - before_ms) / TIMES)


def _project(stoker: Stoker, site: Site) -> Iterator[Row]:
    publish(site, JOBS)
    with site.connect() as db, db.transaction():
        _fill(db)
    for name, path in PROJECT_PAGES.items():
        with _served(stoker, site) as project:
            before_ms = _cpu_ms(pid := project.process.process.pid)
            assert project.ask(f"dashboard/api/{path}").status == 200
            yield Row(f"Dashboard of {JOBS:,} jobs on {HOSTS:,} hosts: {name}", "ms of CPU", _cpu_ms(pid) - before_ms)
    with _served(stoker, site) as project:
        alone, watched = (statistics.quantiles(_calls_ms(project, count), n=100) for count in (0, WATCHERS))
    for name, at in {"median": 49, "99th percentile": 98}.items():
        yield Row(f"A scheduler call while {WATCHERS} watch: {name}", "ms", watched[at], "Unwatched", alone[at])


def _fill(db: Database) -> None:
    now, ended = time.time(), JOBS * 9 // 10
    accounts.create_guest(db, "guest")
    db.executemany(
        "INSERT INTO host (account, cpid, seqno, name, address, facts, created_at, called_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((1, str(n), 0, f"host-{n}", "", _FACTS, now, now) for n in range(HOSTS)),
    )
    db.execute("UPDATE job SET state = CASE id % 50 WHEN 0 THEN 'failed' ELSE 'done' END WHERE id <= ?", (ended,))
    db.execute("UPDATE job SET verdict = 'it failed once' WHERE state = 'failed'")
    db.execute("UPDATE job SET state = 'running' WHERE id > ? AND id <= ?", (ended, ended + HOSTS // 2))
    at = f"{now - 86400} + id * {86400 / ended}"
    db.execute(_TASKS.format(f"{at} - 60, {at}, 'succeeded', 'valid', NULL, NULL", "done"))
    db.execute(_TASKS.format(f"{at} - 60, {at}, 'failed', 'failed', 'it exited with status 1', NULL", "failed"))
    db.execute(_TASKS.format(f"{now}, NULL, NULL, 'out', NULL, {now + 86400}", "running"))
    db.execute("INSERT INTO stderr SELECT id, ? FROM attempt WHERE outcome = 'failed'", ("an error\n" * 200,))


def _calls_ms(project: Watched, watchers: int) -> list[float]:
    """Each watcher goes round the pages, one every 2 s, as often as a browser refreshes."""
    done, paths, host, times = threading.Event(), list(PROJECT_PAGES.values()), project.host(), []

    def watch(turn: int) -> None:
        done.wait(2 * turn / watchers)
        while not done.is_set():
            turn += 1
            assert project.ask(f"dashboard/api/{paths[turn % len(paths)]}").status == 200
            done.wait(2)

    with ThreadPoolExecutor(WATCHERS) as threads:
        watching = threads.map(watch, range(watchers))
        try:
            while len(times) < CALLS and not done.wait(0.02):
                began = time.perf_counter()
                host.call()
                times.append(1000 * (time.perf_counter() - began))
        finally:
            done.set()
        list(watching)  # raises what a watcher raised
    return times


def _cpu_ms(*pids: int) -> float:
    """By the processes' own clocks, which are finer than /proc's ticks."""
    return 1000 * sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


@contextlib.contextmanager
def _served(stoker: Stoker, site: Site) -> Iterator[Watched]:
    with site.connect() as db, db.transaction():
        db.execute("DELETE FROM token")
    project = Watched.start(stoker, site)
    with _ending(project.process):
        project.ask("health")
        yield project


@contextlib.contextmanager
def _ending(command: Background) -> Iterator[Background]:
    try:
        yield command
    finally:
        command.process.terminate()
        command.process.wait()


if __name__ == "__main__":
    show(rows())
