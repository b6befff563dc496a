"""SIGKILL for the server, and for the commands that change or read its project."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from stoker._store import Layout, Site, schema
from stoker._store.repairing import repair
from stoker._system.files import DRAFT
from tests.crash.scenes import Server, at_every_step, ends_or_is_killed, processes_in
from tests.store.test_samples import restore
from tests.support.command import eventually
from tests.support.hosts import LINUX, publish
from tests.support.mishaps import seeded

pytestmark = pytest.mark.timeout(900)  # a test may play its scenario many times

PAST_A_LEASE_S = 11
BATCH = f"""
name = "study"
outputs = ["out"]
jobs.grid.n = "1..2"
[[variant]]
platform = "{LINUX}"
api_version = "7.20.5"
command = ["./app", "{{n}}"]
"""


def revival(server, mishaps):
    """The dead server's leases would hold its successor up for ten seconds, so that one's clock is ahead."""
    (later := mishaps()).move_clock(PAST_A_LEASE_S * len(server.lives))
    server.start(later)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_server_killed_at_any_step_loses_no_result_and_accepts_none_twice(request, scenes, mishaps, engine):
    def scenario(stoker, mishap):
        url = request.getfixturevalue("new_database")() if engine == "postgres" else None
        with Server(stoker, Site.open(Layout(stoker.folder / "project"), create=True, db=url)) as server:
            publish(server.site, 1, quorum=2, inputs=lambda n: b"input")
            hosts = server.host(), server.host()
            server.start(mishap)
            server.work_off(*hosts, revive=lambda: revival(server, mishaps))
            server.check_nothing_was_lost(1, copies=2)
        eventually(lambda: not processes_in(stoker.folder), "the child that judges results to end")

    at_every_step(scenes, mishaps, scenario, sample=3 if engine == "sqlite" else 1)


def test_server_killed_at_random_moments_loses_no_result_and_accepts_none_twice(stoker, mishaps):
    random = seeded()

    def revive():
        revival(server, mishaps)
        if len(server.lives) <= 3:
            threading.Timer(random.uniform(0.05, 0.6), server.lives[-1].process.kill).start()

    with Server(stoker) as server:
        publish(server.site, 90)
        hosts = [server.host(cores=3) for _ in range(3)]
        revive()
        server.work_off(*hosts, revive=revive)
        server.check_nothing_was_lost(90)
        assert len(server.lives) > 1


def test_submit_killed_at_any_step_publishes_all_or_nothing_and_can_be_repeated(scenes, mishaps):
    def scenario(stoker, mishap):
        stoker.write("app", "a program")
        ends_or_is_killed(stoker, mishap, "submit", stoker.write("study.toml", BATCH))
        stoker("submit", "study.toml")
        with Site.open(Layout(stoker.folder / ".stoker")).connect() as db:
            counts = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("job", "release")]
            [(key,)] = db.execute("SELECT key FROM release_file")
        assert counts == [2, 1]
        assert b"".join(Site.open(Layout(stoker.folder / ".stoker")).blobs.read(key)) == b"a program"

    at_every_step(scenes, mishaps, scenario, sample=2)


def test_results_killed_at_any_step_leaves_no_part_of_a_file_and_can_be_repeated(stoker, scenes, mishaps):
    stoker("run", *stoker.commands("echo one", "echo two"))
    words = "results", "--dir", stoker.folder / ".stoker", "--to", "out"
    whole = {"line-1/stdout.txt": "one\n", "line-2/stdout.txt": "two\n"}

    def copies(folder):
        return {str(path.relative_to(folder)): text for path in folder.glob("*/*") if (text := path.read_text())}

    def scenario(collector, mishap):
        ends_or_is_killed(collector, mishap, *words)
        named = {name: text for name, text in copies(collector.folder / "out").items() if DRAFT not in name}
        assert named.items() <= whole.items()
        for draft in collector.folder.glob(f"out/*/{DRAFT}*"):
            os.utime(draft, (0, 0))  # a recent one is spared, as another collection may be writing it
        assert "Warning" not in collector(*words)
        assert copies(collector.folder / "out") == whole

    at_every_step(scenes, mishaps, scenario, sample=2)


@pytest.mark.parametrize("version", range(1, len(schema.PROJECT.steps)))
def test_migration_killed_at_any_step_leaves_the_old_format_or_the_new(scenes, mishaps, version):
    def contents(path):
        with closing(sqlite3.connect(path)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0], db.execute("SELECT key, state FROM job").fetchall()

    def scenario(stoker, mishap):
        restore(f"project-{version}.sql", path := stoker.folder / "project.db")
        _, jobs = contents(path)
        ends_or_is_killed(stoker, mishap, "status", "--dir", ".")
        assert contents(path) in ((version, jobs), (len(schema.PROJECT.steps), jobs))
        Site.open(Layout(stoker.folder)).connect().close()
        assert contents(path) == (len(schema.PROJECT.steps), jobs)

    at_every_step(scenes, mishaps, scenario, sample=2)


def test_repair_killed_at_any_step_can_be_repeated(stoker, scenes, mishaps):
    stoker("run", *stoker.commands("true", "echo two"))
    with (stoker.folder / ".stoker/project.db").open("r+b") as file:
        file.write(bytes(100))

    def scenario(repairer, mishap):
        shutil.copytree(stoker.folder / ".stoker", repairer.folder / ".stoker")
        ends_or_is_killed(repairer, mishap, "repair")
        assert repair(Layout(repairer.folder / ".stoker")).done == 2

    at_every_step(scenes, mishaps, scenario, sample=1)


@pytest.mark.parametrize("spoilt_bytes", [100, 4096])
def test_repair_killed_at_its_last_step_keeps_what_was_only_in_the_log(stoker, scenes, mishaps, spoilt_bytes):
    layout = Layout(stoker.folder / ".stoker")
    stoker("run", *stoker.commands("true"))
    with Site.open(layout).connect() as db:  # while it is open, the run leaves its log as a kill would
        db.execute("SELECT 1 FROM job")
        stoker("run", *stoker.commands("true", "echo two"))
        counted, killed = scenes(), scenes()
        for repairer in (counted, killed):
            subprocess.run(["cp", "-a", layout.root, repairer.folder], check=True)  # a close here would drop its locks
            with (repairer.folder / ".stoker/project.db").open("r+b") as file:
                file.write(bytes(spoilt_bytes))
    ends_or_is_killed(counted, calm := mishaps(), "repair")
    last = max(number for number, step in enumerate(calm.steps(), 1) if step.startswith("rename"))
    ends_or_is_killed(killed, mishaps(last), "repair")
    assert repair(Layout(killed.folder / ".stoker")).done == 2
