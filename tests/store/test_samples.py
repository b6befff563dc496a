"""Stores that real programs wrote, in each released format, still open and carry on. A sample never changes."""

import contextlib
import json
import sqlite3
from pathlib import Path

import msgspec
import pytest

from stoker._client.datadir import DataDir
from stoker._client.state import _KINDS, State
from stoker._store import Layout, Site, schema, served
from stoker._store.journal import Journal
from stoker._store.moving import move
from tests.support.command import eventually
from tests.support.hosts import Running

SAMPLES = Path(__file__).parents[1] / "units" / "samples"


def restore(name, path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript((SAMPLES / name).read_text())


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize("version", range(2, len(schema.PROJECT.steps) + 1))
def test_served_project_of_every_format_is_worked_off(request, tmp_path, engine, version):
    """Of its five jobs with a quorum of two, one is done, and one has failed once and has a copy out."""
    restore(f"project-{version}.sql", (layout := Layout(tmp_path)).database)
    if engine == "postgres":
        move(layout, request.getfixturevalue("postgres_url"), None)
    with Running(Site.open(layout)) as running:
        running.pass_time(8 * 86400)  # past the deadline of that copy
        assert served.task_stderr(running.db, 3) == "it broke"
        assert {host.account_name for host in served.hosts(running.db, running.now())} == {"one", "two"}
        hosts = [running.host(), running.host()]
        eventually(lambda: all(host.turn() for host in hosts) and running.project.counts(1).done == 5)
    assert sorted(task.line for task in hosts[0].received) == [f"data/{n}.txt" for n in (2, 3, 4, 5)]


@pytest.mark.parametrize("version", range(1, len(schema.CLIENT.steps) + 1))
def test_client_store_of_every_format_opens_with_every_field(tmp_path, version):
    restore(f"client-{version}.sql", (folder := DataDir(tmp_path)).database)
    with contextlib.closing(State(folder)) as state:
        (project,) = state.projects.values()
        assert [result.state for result in project.results.values()] == [5, 3, 4, 7, 2, 2, 6, 1]
        assert project.active["alpha_probe_4_0"].checkpoint_elapsed_time > 0
    with contextlib.closing(sqlite3.connect(folder.database)) as db:
        stored = [json.loads(body) for (body,) in db.execute("SELECT body FROM record ORDER BY rowid")]
    with contextlib.closing(Journal(folder.database)) as journal:
        records = []
        journal.load({name: kind for kind, (name, _) in _KINDS.items()}, lambda _, record: records.append(record))
        for body, record in zip(stored, records, strict=True):
            assert body.items() <= json.loads(msgspec.json.encode(record)).items()
