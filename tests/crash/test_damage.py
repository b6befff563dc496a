"""A damaged database gets a message that says what to do, and that way works."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from stoker._model.batch import Batch, NewJob, Work
from stoker._model.errors import StateError
from stoker._store import Layout, Project, schema
from stoker._store.repairing import repair
from stoker._store.served.finishing import tidy_jobs
from stoker._store.served.tasks import awaited_tasks
from tests.crash.scenes import Server
from tests.crash.test_run_kills import prepare
from tests.support.command import Stoker, eventually, until
from tests.support.hosts import publish
from tests.support.mishaps import seeded

PAGE = 4096


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def garble(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def first_page_of(path, table):
    with closing(sqlite3.connect(path)) as db:
        return (db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()[0] - 1) * PAGE


# Each with the number of jobs that are still known as done after it.
DAMAGE = {
    "header": (lambda path: overwrite(path, 0, b"\xff" * 100), 2),
    "first page": (lambda path: overwrite(path, 0, bytes(PAGE)), 2),
    "page of attempts": (lambda path: overwrite(path, first_page_of(path, "attempt"), b"\xff" * PAGE), 2),
    "page of jobs": (lambda path: overwrite(path, first_page_of(path, "job"), bytes(PAGE)), 0),
    "text of a job": (lambda path: overwrite(path, path.read_bytes().rindex(b'{"n":"2"'), b"\xff"), 1),
    "state of a job": (lambda path: garble(path, "UPDATE job SET state = 'x' WHERE number = 2"), 1),
    "last page cut": (lambda path: os.truncate(path, path.stat().st_size - PAGE - 100), None),
    "cut to nothing": (lambda path: os.truncate(path, 0), 0),
}


@pytest.fixture(scope="module")
def two_jobs_done(tmp_path_factory):
    stoker = Stoker(tmp_path_factory.mktemp("original"))
    stoker(*prepare(stoker, 2))
    return stoker.folder


@pytest.mark.parametrize("kind", DAMAGE)
def test_run_names_the_repair_and_goes_on_after_it(stoker, two_jobs_done, kind):
    damage, kept = DAMAGE[kind]
    shutil.copytree(two_jobs_done, stoker.folder, symlinks=True, dirs_exist_ok=True)
    damage((layout := Layout(stoker.folder / ".stoker")).database)
    words = prepare(stoker, 3)
    assert f"It is damaged. `stoker repair --dir {layout.root}`" in stoker(*words, status=1)
    before = layout.database.read_bytes()
    repaired = repair(layout)
    assert kept in (None, repaired.done)
    aside = layout.root / "before-repair"
    assert (aside / "project.db").read_bytes() == before
    assert len([*layout.root.glob("results/study/*/out"), *aside.glob("results/study/*/out")]) == 2
    if kind == "page of attempts":
        assert "its record was lost" in stoker.json("why", 1)["attempts"][0]["detail"]
    summary = stoker.json(*words)
    assert (summary["jobs"]["done"], summary["skipped"]) == (3, repaired.done)
    assert all(stoker.lines(f".stoker/results/study/n={n}/out") == [f"answer to {n}"] for n in (1, 2, 3))


def large_project(folder, jobs):
    with Project.open(layout := Layout(folder), create=True) as project, project.transaction():
        new = (NewJob(b"%d" % n, f"n={n}", Work({"n": str(n)})) for n in range(jobs))
        project.submit(0.0, Batch(name="study", programs=()), new)
    return layout


def test_bad_page_in_the_middle_of_a_table_costs_only_its_own_rows(tmp_path):
    layout = large_project(tmp_path, 3000)
    data = layout.database.read_bytes()
    page = data.rindex(b'{"n":"1500"') // PAGE * PAGE
    overwrite(layout.database, page, bytes(PAGE))
    repaired = repair(layout)
    assert (repaired.jobs, repaired.damaged_tables) == (3000 - data[page : page + PAGE].count(b'{"n":'), ["job"])


def test_any_damage_is_repaired_to_a_sound_database(tmp_path):
    original, random = large_project(tmp_path / "original", 300), seeded()
    size = original.database.stat().st_size
    for turn in range(15):
        layout = Layout(shutil.copytree(original.root, tmp_path / str(turn)))
        for _ in range(4):
            overwrite(layout.database, random.randrange(size), random.randbytes(random.choice([1, 50, PAGE])))
        if turn % 5 == 0:
            os.truncate(layout.database, random.randrange(size))
        repaired = repair(layout)
        with Project.open(layout) as project:
            assert project.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert sum(len(list(project.jobs(batch.id))) for batch in project.batches()) <= repaired.jobs


def test_repair_leaves_a_newer_format_alone(tmp_path):
    layout = large_project(tmp_path, 1)
    overwrite(layout.database, 60, (len(schema.PROJECT.steps) + 1).to_bytes(4))
    before = layout.database.read_bytes()
    with pytest.raises(StateError, match="Upgrade stoker"):
        repair(layout)
    assert layout.database.read_bytes() == before


def cut_log(layout):
    """SQLite takes this for a crash, and goes back to the last commit that is whole."""
    log = layout.database.with_name("project.db-wal")
    os.truncate(log, log.stat().st_size * 2 // 3)


def test_run_whose_log_was_cut_does_again_what_it_has_forgotten(stoker):
    words = prepare(stoker, 6, f'[ "$1" != 6 ] || {until(stoker.folder / "go")}')
    run = stoker.start(*words, "--max-cpus", 1)
    run.says("start   n=6")
    run.process.kill()
    run.process.wait()
    cut_log(Layout(stoker.folder / ".stoker"))
    stoker.write("go")
    summary = stoker.json(*words)
    assert summary["jobs"]["done"] == 6 and summary["skipped"] < 5
    assert all(stoker.lines(f".stoker/results/study/n={n}/out") == [f"answer to {n}"] for n in range(1, 7))


@pytest.mark.parametrize("kind", ["log", "header"])
def test_served_project_is_worked_off_after_a_repair(stoker, kind):
    with Server(stoker) as server:
        publish(server.site, 4, inputs=lambda n: b"%d" % n)
        host, layout = server.host(cores=2), server.site.layout
        server.start()
        host.do()
        eventually(server.done)
        for task in host.fetch(2):
            host.finish(task, b"bytes that the server is about to forget")
        if kind == "log":
            server.kill()
            cut_log(layout)
        else:
            server.lives[-1].process.terminate()
            server.lives[-1].ends()
            overwrite(layout.database, 0, bytes(100))
            assert "stoker repair" in stoker("server", status=1)
        assert stoker.json("repair")["jobs"] == 4
        publish(server.site, 4, inputs=lambda n: b"%d" % n)
        server.start()
        server.work_off(host)
        assert all(stoker.lines(f".stoker/results/study/n={n}/out") == [f"answer to {n}"] for n in range(1, 5))


def test_garbled_records_are_called_damage_and_do_not_outlast_a_repair(stoker):
    with Server(stoker) as server:
        publish(server.site, 4)
        host = server.host()
        server.start()
        host.do()
        eventually(server.done)
        host.fetch()
        server.kill()
        with server.site.connect() as db:
            db.execute("UPDATE host SET facts = '{', refusals = '[7]'")
            db.execute("UPDATE attempt SET cards = 'x', agrees = 'x' WHERE id = 1")
            db.execute("UPDATE attempt SET stage = 'x', outcome = 'x', terms = 'x' WHERE id = 2")
            assert all(db.execute(f"UPDATE {table} SET body = '[]'").rowcount for table in ("standing", "speed"))
        commands = ["status"], ["why", 1], ["why", 2]
        for words in commands:
            assert "It is damaged. `stoker repair" in stoker(*words, status=1)
        repaired = repair(server.site.layout)
        assert (repaired.done, repaired.damaged_tables) == (1, ["attempt", "speed", "standing"])
        for words in commands:
            stoker(*words)
        publish(server.site, 4)
        server.start()
        server.work_off(host)
        server.check_accepted_once(4)


def test_garbled_stage_of_a_task_is_called_damage(stoker):
    with Server(stoker) as server:
        publish(server.site, 1)
        server.start()
        server.host().fetch()
        server.kill()
        garble(server.site.layout.database, "UPDATE attempt SET stage = 'x'")
        for read in (lambda db: awaited_tasks(db, 1), lambda db: tidy_jobs(db, [1])):
            with pytest.raises(StateError, match=r"damaged\. `stoker repair"), server.site.connect() as db:
                read(db)
