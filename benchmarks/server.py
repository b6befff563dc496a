"""Measures `stoker server`: the CPU for a scheduler call, with a small backlog and a large one, and on PostgreSQL.

Usage: python benchmarks/server.py [--only calls|backlog|postgres]... [--stock URL KEY PID...]

The load is that of load.py. The peer's figure for a call leaves validation out, so the server is run with its work
between calls held back. What validation adds is the difference from a run with nothing held back, which is measured
until the last result is accepted. `--stock` names a stock server on loopback that has 22,000 jobs to spare.
"""

import argparse
import contextlib
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import psutil
from load import Generator, Load, LoadError, Outcome
from table import Row, show

from stoker._store import Database, Layout, Site, accounts
from stoker._store.served.callers import MOST_HOSTS

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.engines import postgres_programs, running_postgres

STOKER = (sys.executable, "-m", "stoker")
NOT_VALIDATING = (
    sys.executable,
    "-c",
    "import asyncio, stoker._cli, stoker._server.engine as engine\n"
    "engine.Engine.run = lambda _: asyncio.Event().wait()\n"
    "stoker._cli.main()",
)
ONE, TEN = Load(k=1, rounds=2), Load(k=10)
RECORDED_MS, RECORDED_VALIDATION_MS, SHARE = {1: 5.7, 10: 26.0}, 3.7, {1: 3, 10: 5}
BACKLOG, SMALL, LARGE, MANY_HOSTS = 50_000, 10_000, 1_000_000, 100_000
# What the batches need that do not fit the caller. They go before the one that does.
UNFIT = (
    *('gpus = 1\napi = "cuda"', 'gpus = 1\napi = "opencl"', 'gpus = 0.5\nvram = "6G"'),
    *('gpus = 1\nmin_capability = "8.0"', 'gpus = 1\ngpu_type = "amd"', "gpus = 2"),
    *("cpus = 16", "cpus = 64", 'mem = "256G"'),
)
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
    def served(self, program: Sequence[str] = NOT_VALIDATING) -> Iterator[tuple[str, int]]:
        """Gives the URL and the process's id."""
        log = self._folder / f"{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            words = [*program, "server", "--dir", self._dir, "--port", "0"]
            server = subprocess.Popen(words, stdout=file, stderr=file, env=self._environment)
        try:
            while not (found := re.search(r'Serving .* at (http[^\s"]+)', log.read_text())):
                if server.poll() is not None:
                    raise LoadError(f"The server did not start: {log.read_text()}")
                time.sleep(0.05)
            yield found[1], server.pid
        finally:
            server.terminate()
            server.wait()

    def wait_for_validation(self) -> None:
        ends_at = time.monotonic() + ONE.seconds
        with self.site.connect() as db:
            while db.execute("SELECT 1 FROM chore UNION ALL SELECT 1 FROM litter LIMIT 1").fetchone():
                if time.monotonic() > ends_at:
                    raise LoadError("The results were not validated in time.")
                time.sleep(0.1)

    @property
    def _environment(self) -> dict[str, str]:
        return os.environ | {"XDG_CONFIG_HOME": str(self._folder)}  # for the signing key


@contextlib.contextmanager
def project(jobs: int, database: str | None = None) -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="stoker-bench-") as folder:
        made = Project(Path(folder), database)
        made.submit("fits", jobs)
        yield made


def whole(outcome: Outcome) -> Outcome:
    if outcome.shortfall:
        raise LoadError(outcome.shortfall)
    return outcome


def call_ms(jobs: int, load: Load) -> float:
    with project(jobs) as made, made.served() as (url, pid):
        return whole(Generator([url], made.key, load).run([pid])).cpu_ms


def calls(stock: Stock | None) -> Iterator[Row]:
    ours = {}
    for load in (ONE, TEN):
        k, peer, theirs = load.k, "Tuned stock server", RECORDED_MS[load.k]
        ours[k] = call_ms(BACKLOG, load)
        if stock:
            done = Generator([stock.url], stock.key, load._replace(rounds=1)).run(stock.pids)
            peer = "Stock server" + f", {done.whole / done.calls:.0%} of its replies whole" * bool(done.shortfall)
            theirs = done.cpu_ms
        work, target = f"A scheduler call that reports {k} and gets {k}", f"1/{SHARE[k]} of its CPU"
        yield Row(work, "CPU ms", ours[k], peer, theirs, not stock, target, ours[k] <= theirs / SHARE[k])
    with project(BACKLOG) as made, made.served(STOKER) as (url, pid):
        done = whole(Generator([url], made.key, ONE).run([pid], made.wait_for_validation))
    work = "Validating a result and storing its outputs"
    yield Row(work, "CPU ms", done.cpu_ms - ours[1], "Tuned stock server", RECORDED_VALIDATION_MS, recorded=True)


def backlog() -> Iterator[Row]:
    small, each = call_ms(SMALL, ONE), LARGE // (len(UNFIT) + 1)
    with project(each) as made:
        for number, needs in enumerate(UNFIT):
            made.submit(f"unfit-{number}", each, needs)
        with made.served() as (url, _):
            Generator([url], made.key, Load(hosts=1)).run()
        with made.site.connect() as db, db.transaction():
            copy_first_host(db, MANY_HOSTS - ONE.hosts - 1)
        with made.served() as (url, pid):
            large = whole(Generator([url], made.key, ONE).run([pid])).cpu_ms
            peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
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
    import psycopg

    with running_postgres(fsync=True) as folder:
        backend = int(Path(folder, "data/postmaster.pid").read_text().split()[0])
        for processes in (1, 2):
            with psycopg.connect(host=folder, user="stoker", dbname="postgres", autocommit=True) as admin:
                admin.execute(f"CREATE DATABASE bench{processes}")
            database = f"postgresql://stoker@/bench{processes}?host={quote(folder)}"
            with project(BACKLOG, database) as made, contextlib.ExitStack() as stack:
                urls, pids = zip(*(stack.enter_context(made.served()) for _ in range(processes)), strict=True)
                done = whole(Generator(urls, made.key, ONE._replace(rounds=1)).run([backend, *pids]))
            work = f"The call for 1 on PostgreSQL, {processes} server process{'es' * (processes > 1)}"
            yield Row(work, "calls a second", done.calls / done.wall_s)
            yield Row("Its CPU, with the database's", "CPU ms", done.cpu_ms)


def rows(stock: Stock | None = None, only: Sequence[str] = ()) -> Iterator[Row]:
    for name, part in (("calls", calls(stock)), ("backlog", backlog()), ("postgres", postgres())):
        if name == "postgres" and not postgres_programs():
            print("PostgreSQL is not installed, so it is not measured.", file=sys.stderr)
        elif name in only or not only:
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
