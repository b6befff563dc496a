"""Measures a project's dashboard: how long each page takes, and what watchers cost a scheduler call.

Usage: python benchmarks/board.py [--jobs N] [--postgres]

The project is filled by SQL: one batch, nine tenths of which ended over the last day with 2% failed, and 10,000 hosts
that each hold a task. A page's first load is on a server that has kept no answer.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import psutil
from table import Row, show

from stoker._store import Database, Layout, Site, accounts

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.command import Stoker
from tests.support.engines import running_postgres
from tests.support.hosts import publish
from tests.support.watched import Watched

HOSTS, WATCHERS, CALLS = 10_000, 10, 500
PAGES = {
    "Batches": "dashboard/api/overview",
    "A batch": "dashboard/api/batch?id=1",
    "A week's throughput": "dashboard/api/overview?span=week",
    "A search of jobs that finds none": "dashboard/api/batch?id=1&search=none",
    "Failures": "dashboard/api/failures",
    "Hosts": "dashboard/api/hosts",
    "A search of hosts that finds none": "dashboard/api/hosts?search=none",
    "Metrics": "metrics",
}
_FACTS = '{"cores":16,"cpu_model":"%s","gpus":[{"kind":"nvidia","model":"RTX 4090","count":2}]}' % ("x" * 400)
_TASKS = (
    "INSERT INTO attempt (job, variant, cards, place, host, account, release, started_at, ended_at, outcome, stage,"
    f" detail, due_at) SELECT id, 'cpu', '[]', 'a host', 1 + id % {HOSTS}, 1, 1, {{}} FROM job WHERE state = '{{}}'"
)


def rows(jobs: int = 100_000, database: str | None = None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site.open(Layout(Path(folder, "project")), create=True, db=database)
        publish(site, jobs)
        with site.connect() as db, db.transaction():
            _fill(db, jobs)
            if database:
                db.execute("ANALYZE")
        for name, path in PAGES.items():
            with _served(site) as project:
                yield from _first_load(project, f"{name}, {jobs:,} jobs: first load", path)
        with _served(site) as project:
            yield from _calls(project, 0)
            yield from _calls(project, WATCHERS)


def _fill(db: Database, jobs: int) -> None:
    now, ended = time.time(), jobs * 9 // 10
    accounts.create_guest(db, "guest")
    db.executemany(
        "INSERT INTO host (account, cpid, seqno, name, address, facts, created_at, called_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((1, str(n), 0, f"host-{n}", "", _FACTS, now, now) for n in range(HOSTS)),
    )
    db.execute("UPDATE job SET state = CASE id % 50 WHEN 0 THEN 'failed' ELSE 'done' END WHERE id <= ?", (ended,))
    db.execute("UPDATE job SET verdict = 'it failed once' WHERE state = 'failed'")
    db.execute("UPDATE job SET state = 'running' WHERE id > ? AND id <= ?", (ended, ended + min(HOSTS, jobs // 20)))
    at = f"{now - 86400} + id * {86400 / ended}"
    db.execute(_TASKS.format(f"{at} - 60, {at}, 'succeeded', 'valid', NULL, NULL", "done"))
    db.execute(_TASKS.format(f"{at} - 60, {at}, 'failed', 'failed', 'it exited with status 1', NULL", "failed"))
    db.execute(_TASKS.format(f"{now}, NULL, NULL, 'out', NULL, {now + 86400}", "running"))
    db.execute("INSERT INTO stderr SELECT id, ? FROM attempt WHERE outcome = 'failed'", ("an error\n" * 200,))


@contextlib.contextmanager
def _served(site: Site) -> Iterator[Watched]:
    with site.connect() as db, db.transaction():
        db.execute("DELETE FROM token")
    stoker = Stoker(site.layout.root.parent)
    try:
        yield Watched.start(stoker, site)
    finally:
        stoker.started[0].terminate()
        stoker.started[0].wait()


def _first_load(project: Watched, work: str, path: str) -> Iterator[Row]:
    server = psutil.Process(project.process.process.pid)
    project.ask("health")
    before_s = sum(server.cpu_times()[:2])
    yield Row(work, "ms", _ms(lambda: _load(project, path)))
    yield Row(f"{work}, the server's CPU", "ms", 1000 * (sum(server.cpu_times()[:2]) - before_s))


def _calls(project: Watched, watchers: int) -> Iterator[Row]:
    """Each watcher goes round all the pages, one every 2 s, as often as a browser refreshes."""
    done, loads, paths, host = threading.Event(), [], list(PAGES.values()), project.host()

    def watch(turn: int) -> None:
        done.wait(2 * turn / watchers)
        while not done.wait(2):
            turn += 1
            loads.append(_ms(lambda: _load(project, paths[turn % len(paths)])))  # noqa: B023

    threads = [threading.Thread(target=watch, args=(n,)) for n in range(watchers)]
    for thread in threads:
        thread.start()
    try:
        times = [_ms(host.call) for _ in range(CALLS) if not done.wait(0.02)]
    finally:
        done.set()
        for thread in threads:
            thread.join()
    yield Row(f"Scheduler call with {watchers} watching: median", "ms", statistics.median(times))
    yield Row(f"Scheduler call with {watchers} watching: 99th percentile", "ms", statistics.quantiles(times, n=100)[-1])
    if loads:
        yield Row("A refresh meanwhile: median", "ms", statistics.median(loads))


def _load(project: Watched, path: str) -> None:
    if (answer := project.ask(path)).status != 200:
        raise RuntimeError(f"{path}: {answer.body!r}")


def _ms(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with running_postgres() if options.postgres else contextlib.nullcontext() as socket:
        show(rows(options.jobs, socket and f"postgresql://stoker@/postgres?host={quote(socket)}&port=5432"))
