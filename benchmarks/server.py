"""Measures `stoker server`: what a call, an upload and a validation cost, on SQLite and on PostgreSQL.

Usage: python benchmarks/server.py [--only calls|backlog|postgres]... [--stock URL KEY PID...]

The load is that of load.py, and a figure is the median of its rounds. The peer's figure for a call leaves validation
out, so the server's work between calls is held back until they are over. It is then measured until the last result is
accepted and its upload removed. `--stock` names a stock server on loopback that has 22,000 jobs to spare.
"""

import argparse
import contextlib
import os
import re
import secrets
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import psutil
from load import Generator, Load, LoadError, Outcome, cpu_s
from table import Row, show, unmeasured

from stoker._store import Database, Layout, Site, accounts
from stoker._store.served.callers import MOST_HOSTS

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.engines import postgres_programs, running_postgres

STOKER = (sys.executable, "-m", "stoker")
HELD_BACK = """
import asyncio, signal, stoker._cli
from stoker._server.engine import Engine

async def run(engine, run=Engine.run):
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, (may_begin := asyncio.Event()).set)
    await may_begin.wait()
    await run(engine)

Engine.run = run
stoker._cli.main()
"""
ONE, TEN = Load(k=1, rounds=3), Load(k=10)
RECORDED_MS, RECORDED_VALIDATION_MS, SHARE = {1: 5.7, 10: 26.0}, 3.7, {1: 3, 10: 5}
BACKLOG, SMALL, LARGE, MANY_HOSTS = 50_000, 10_000, 1_000_000, 100_000
# What the batches need that do not fit the caller. They go before the one that does.
UNFIT = (
    *('gpus = 1\napi = "cuda"', 'gpus = 1\napi = "opencl"', 'gpus = 0.5\nvram = "6G"'),
    *('gpus = 1\nmin_capability = "8.0"', 'gpus = 1\ngpu_type = "amd"', "gpus = 2"),
    *("cpus = 16", "cpus = 64", 'mem = "256G"'),
)
# The tables that grow with each thing. The first has a row for each.
STORED = {"a host": ("host", "standing"), "a job": ("job", "input"), "a task": ("attempt", "stderr")}
_INPUTS = 10
_BATCH = """outputs = ["out"]
[[variant]]
platform = "x86_64-pc-linux-gnu"
command = ["app", "--seed", "{{n}}"]
api_version = "8.2.0"
{needs}
[jobs]
each_file = "data/*"
grid = {{ n = "1..{count}" }}
"""


class Stock(NamedTuple):
    url: str
    key: str
    pids: list[int]


class Project:
    """Its jobs are like the peer's: a native app with one input and one output, and one copy of each."""

    def __init__(self, folder: Path, database: str | None = None) -> None:
        self._folder, self._dir = folder, folder / "project"
        self.site = Site.open(Layout(self._dir), create=True, db=database)
        (folder / "app").write_text("#!/bin/sh\n")
        (folder / "app").chmod(0o755)
        (folder / "data").mkdir()
        for n in range(_INPUTS):
            (folder / f"data/{n}").write_text(str(n))
        with self.site.connect() as db, db.transaction():
            self.key = accounts.create_guest(db, "load")

    def submit(self, name: str, jobs: int, needs: str = "") -> None:
        (batch := self._folder / f"{name}.toml").write_text(_BATCH.format(needs=needs, count=jobs // _INPUTS))
        words = [*STOKER, "submit", batch, "--dir", self._dir, "--priority", str(int(bool(needs)))]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, env=self._environment)

    @contextlib.contextmanager
    def served(self) -> Iterator[tuple[str, int]]:
        """Gives the URL and the process's id."""
        log = self._folder / f"{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            words = [sys.executable, "-c", HELD_BACK, "server", "--dir", self._dir, "--port", "0"]
            server = subprocess.Popen(words, stdout=file, stderr=file, env=self._environment)
        try:
            give_up_at = time.monotonic() + ONE.seconds
            while not (found := re.search(r'Serving .* at (http[^\s"]+)', log.read_text())):
                if server.poll() is not None or time.monotonic() > give_up_at:
                    raise LoadError(f"The server did not start: {log.read_text()}")
                time.sleep(0.05)
            yield found[1], server.pid
        finally:
            server.terminate()
            server.wait()

    def validation_ms(self, servers: Sequence[int], others: Sequence[int] = ()) -> float:
        """Lets the servers validate what has been reported. The CPU of the other processes counts too."""
        ends_at = time.monotonic() + ONE.seconds
        with self.site.connect() as db:
            (results,) = db.execute("SELECT count(*) FROM chore").fetchone()
            cpu_before = cpu_s([*servers, *others])
            for pid in servers:
                os.kill(pid, signal.SIGUSR1)
            while db.execute("SELECT 1 FROM chore UNION ALL SELECT 1 FROM litter LIMIT 1").fetchone():
                if time.monotonic() > ends_at:
                    raise LoadError("The results were not validated in time.")
                time.sleep(0.2)
            spent_s = cpu_s([*servers, *others]) - cpu_before
            if (done := db.execute("SELECT count(*) FROM job WHERE state = 'done'").fetchone()[0]) != results:
                raise LoadError(f"Only {done:,} of {results:,} results were accepted.")
        return 1000 * spent_s / results

    def stored(self, engine: str) -> Iterator[Row]:
        """With indexes, and without the room that changed rows have left."""
        with self.site.connect() as db:
            if self.site.database_url:
                db.execute("VACUUM FULL")
                size = "SELECT pg_total_relation_size(to_regclass(?))"
            elif db.execute("SELECT sqlite_compileoption_used('ENABLE_DBSTAT_VTAB')").fetchone()[0]:
                db.execute("VACUUM")
                size = "SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name = ?"
            else:
                return
            for thing, tables in STORED.items():
                (count,) = db.execute(f"SELECT count(*) FROM {tables[0]}").fetchone()
                total = sum(db.execute(size, (table,)).fetchone()[0] for table in tables)
                yield Row(f"Stored in {engine} for {thing}", "bytes", total / count)

    @property
    def _environment(self) -> dict[str, str]:
        return os.environ | {"XDG_CONFIG_HOME": str(self._folder)}  # for the signing key


@contextlib.contextmanager
def project(jobs: int, database: str | None = None) -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="stoker-bench-") as folder:
        made = Project(Path(folder), database)
        made.submit("fits", jobs)
        yield made


class Costs(NamedTuple):
    call_ms: float
    upload_ms: float
    calls_per_s: float
    request_bytes: float
    reply_bytes: float


def costs(urls: Sequence[str], key: str, load: Load, pids: Sequence[int]) -> Costs:
    def of(done: Outcome) -> Costs:
        if done.shortfall:
            raise LoadError(done.shortfall)
        sizes = done.request_bytes / done.calls, done.reply_bytes / done.calls
        return Costs(done.cpu_ms, done.upload_cpu_ms, done.calls / done.wall_s, *sizes)

    return Costs._make(map(statistics.median, zip(*map(of, Generator(urls, key, load).rounds(pids)), strict=True)))


def beside_stock(ours: Costs, load: Load, stock: Stock | None) -> Iterator[Row]:
    k, peer, theirs = load.k, "Tuned stock server", RECORDED_MS[load.k]
    if stock:
        done = Generator([stock.url], stock.key, load._replace(rounds=1)).run(stock.pids)
        peer = "Stock server" + f", {done.whole / done.calls:.0%} of its replies whole" * bool(done.shortfall)
        theirs = done.cpu_ms
    work, target = f"A scheduler call that reports {k} and gets {k}", f"1/{SHARE[k]} of its CPU"
    yield Row(work, "CPU ms", ours.call_ms, peer, theirs, not stock, target, ours.call_ms <= theirs / SHARE[k])
    yield Row("A small upload before it", "CPU ms", ours.upload_ms, *((peer, done.upload_cpu_ms) if stock else ()))
    yield Row(f"Calls for {k}, on SQLite", "a second", ours.calls_per_s)
    yield Row(f"The request for {k}", "bytes", ours.request_bytes)
    yield Row(f"The reply with {k}", "bytes", ours.reply_bytes)


def calls(stock: Stock | None) -> Iterator[Row]:
    with project(BACKLOG) as made, made.served() as (url, pid):
        ten = costs([url], made.key, TEN, [pid])
    with project(BACKLOG) as made:
        with made.served() as (url, pid):
            one, validation_ms = costs([url], made.key, ONE, [pid]), made.validation_ms([pid])
        yield from beside_stock(one, ONE, stock)
        yield from beside_stock(ten, TEN, stock)
        work = "Validating a result and storing its outputs"
        yield Row(work, "CPU ms", validation_ms, "Tuned stock server", RECORDED_VALIDATION_MS, recorded=True)
        yield from made.stored("SQLite")


def backlog() -> Iterator[Row]:
    each = LARGE // (len(UNFIT) + 1)
    with project(each) as made:
        for number, needs in enumerate(UNFIT):
            made.submit(f"unfit-{number}", each, needs)
        with made.served() as (url, _):
            Generator([url], made.key, Load(hosts=1)).run()
        with made.site.connect() as db, db.transaction():
            copy_first_host(db, MANY_HOSTS - ONE.hosts - 1)
        with made.served() as (url, pid):
            large = costs([url], made.key, ONE, [pid]).call_ms
            made.validation_ms([pid])  # so that the peak covers the work between calls
            peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
    with project(SMALL) as made, made.served() as (url, pid):
        small = costs([url], made.key, ONE, [pid]).call_ms
    work = f"The call for 1, with {LARGE:,} jobs in 10 batches of which 9 do not fit, and {MANY_HOSTS:,} hosts"
    peer = f"stoker with {SMALL:,} jobs in 1 batch"
    yield Row(work, "CPU ms", large, peer, small, target="Within 1.5 times", met=large <= 1.5 * small)
    yield Row("The server's peak memory then", "MB", peak_mb, target="Under 500 MB", met=peak_mb < 500)


def copy_first_host(db: Database, copies: int) -> None:
    """As if so many more had called, under other accounts. Each holds a job that does not fit the caller."""
    owners = [accounts.create(db, f"other {n}", accounts.new_key()) for n in range(copies // MOST_HOSTS + 1)]
    kept = "seqno, name, address, facts, created_at, called_at, refusals"
    db.executemany(
        f"INSERT INTO host (account, cpid, {kept}) SELECT ?, ?, {kept} FROM host WHERE id = 1",
        ((owners[n % len(owners)], secrets.token_hex(16)) for n in range(copies)),
    )
    db.execute(
        "INSERT INTO standing SELECT host.id, release, version, body FROM host, standing WHERE host.id > 1 AND host = 1"
    )
    kept = "variant, cards, place, started_at, due_at, terms, stage, resends"
    db.execute(
        f"INSERT INTO attempt (job, host, account, release, {kept})"
        f" SELECT job.id, host.id, host.account, batch.release, {kept}"
        " FROM host JOIN job ON job.id = host.id * 9 + ? JOIN batch ON batch.id = job.batch,"
        f" (SELECT {kept} FROM attempt WHERE stage = 'out' LIMIT 1) WHERE host.id > 1",
        (LARGE // 10,),
    )
    db.execute("UPDATE job SET state = 'running' WHERE id IN (SELECT job FROM attempt WHERE stage = 'out')")


def postgres() -> Iterator[Row]:
    if not postgres_programs():
        yield unmeasured("Calls on PostgreSQL", "PostgreSQL's server")
        return
    import psycopg

    with running_postgres(fsync=True) as folder:
        backend = int(Path(folder, "data/postmaster.pid").read_text().split()[0])
        for processes in (1, 2):
            with psycopg.connect(host=folder, user="stoker", dbname="postgres", autocommit=True) as admin:
                admin.execute(f"CREATE DATABASE bench{processes}")
            database = f"postgresql://stoker@/bench{processes}?host={quote(folder)}"
            with project(BACKLOG, database) as made, contextlib.ExitStack() as stack:
                urls, pids = zip(*(stack.enter_context(made.served()) for _ in range(processes)), strict=True)
                done = costs(urls, made.key, ONE, [backend, *pids])
                work = f"Calls for 1, on PostgreSQL with {processes} server process{'es' * (processes > 1)}"
                yield Row(work, "a second", done.calls_per_s)
                yield Row("Such a call, with the database's part", "CPU ms", done.call_ms)
                yield Row("A small upload, likewise", "CPU ms", done.upload_ms)
                yield Row("A validation, likewise", "CPU ms", made.validation_ms(pids, [backend]))
                if processes == 2:
                    yield from made.stored("PostgreSQL")


def rows(stock: Stock | None = None, only: Sequence[str] = ()) -> Iterator[Row]:
    for name, part in (("calls", calls(stock)), ("backlog", backlog()), ("postgres", postgres())):
        if name in only or not only:
            yield from part


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", default=[], choices=("calls", "backlog", "postgres"))
    parser.add_argument("--stock", nargs="+", metavar="WORD", help="its URL, an account's key, and its processes' ids")
    given = parser.parse_args()
    if (words := given.stock) and not (words[2:] and all(map(str.isdecimal, words[2:]))):
        parser.error("--stock takes a URL, a key and one or more process ids")
    try:
        return 0 if show(rows(words and Stock(*words[:2], list(map(int, words[2:]))), given.only)) else 1
    except (LoadError, psutil.Error) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    sys.exit(main())
