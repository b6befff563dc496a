import contextlib
import hashlib
import os
import sqlite3
from pathlib import Path

import pytest

from stoker._local.workspace import keep_copies
from stoker._model.batch import File
from stoker._model.errors import InputError, StateError
from stoker._store import Layout, Project, schema

SAMPLES = Path(__file__).parent / "samples"


def execute(layout, script):
    layout.create()
    with contextlib.closing(sqlite3.connect(layout.database)) as db:
        db.executescript(script)


def tables(layout):
    with Project.open(layout, create=True), contextlib.closing(sqlite3.connect(layout.database)) as db:
        return sorted(db.execute("SELECT name, sql FROM sqlite_master"), key=lambda row: row[0])


@pytest.mark.parametrize("version", range(1, len(schema.PROJECT.steps) + 1))
def test_store_of_every_format_opens_whole_and_resumes(stoker, tmp_path, version):
    layout, fresh = Layout(tmp_path / ".stoker"), Layout(tmp_path / "fresh")
    execute(layout, (SAMPLES / f"project-{version}.sql").read_text())
    assert [job["state"] for job in stoker.json("status", "--jobs")] == ["done", "failed", "waiting"]
    assert stoker.json("why", 2)["attempts"][0]["exit_status"] == 3
    output = stoker("run", "--from", "-", stdin="true\nexit 3\ntest -e .stoker\n", status=1)
    assert "1 succeeded, 1 failed (1 in an earlier run), 1 skipped" in output
    fresh.create()
    assert tables(layout) == tables(fresh)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"PRAGMA application_id = {schema.PROJECT.application_id}; PRAGMA user_version = 99", "has format 99"),
        ("CREATE TABLE recipes (name)", "not a stoker project"),
    ],
)
def test_newer_or_foreign_database_is_refused_and_left_as_it_is(tmp_path, script, message):
    layout = Layout(tmp_path)
    execute(layout, script)
    before = layout.database.read_bytes()
    with pytest.raises(StateError, match=message), Project.open(layout, create=True):
        pass
    assert layout.database.read_bytes() == before


def test_damaged_database_gets_a_message(stoker):
    stoker.write(".stoker/project.db", "not a database " * 100)
    assert "project.db: file is not a database" in stoker("run", "--", "true", status=1)


def test_remembered_digest_is_dropped_when_a_file_changes_under_the_same_size_and_date(tmp_path):
    path = tmp_path / "data"
    with Project.open(Layout(tmp_path), create=True) as project:
        digests = []
        for byte in (b"a", b"a", b"b"):
            (tmp_path / "new").write_bytes(byte * (1 << 20))
            os.utime((tmp_path / "new").rename(path), (1, 1))
            digests += [project.digest(path, path.stat()) for _ in range(2)]
    assert len(set(digests[:4])) == 1 and digests[4] == digests[5] != digests[0]


def test_file_that_changed_after_it_was_read_is_not_kept_under_the_old_digest(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text("new")
    file = File("job.sh", str(script), hashlib.sha256(b"old").hexdigest(), 3)
    with pytest.raises(InputError, match="changed while"):
        keep_copies(Layout(tmp_path), [file])
    script.write_text("old")
    assert keep_copies(Layout(tmp_path), [file])["job.sh"].read_text() == "old"
