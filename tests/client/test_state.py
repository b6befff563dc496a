"""What a client has committed is what the next one finds, in the same order."""

import contextlib
import random
import sqlite3

import pytest

from stoker._client.datadir import DataDir
from stoker._client.state import State
from stoker._wire.records import Account, File, Result
from tests.store.test_samples import restore


def contents(state):
    return {key: ([*each.files.values()], [*each.results.values()]) for key, each in state.projects.items()}


def change(state, dice):
    url, name = f"http://{dice.choice('ab')}.example/", str(dice.randrange(8))
    project = state.find(url) or state.add_project(Account(master_url=url, authenticator="key"))
    record = dice.choice([File(name=name, nbytes=dice.random()), Result(name=name, wu_name=str(dice.random()))])
    if dice.random() < 0.03:
        state.remove_project(project)
    else:
        (project.save if dice.random() < 0.7 else project.drop)(record)


@pytest.mark.parametrize("seed", range(3))
def test_any_changes_are_found_again_and_leave_no_other_row(tmp_path, seed):
    dice, folder, expected = random.Random(seed), DataDir(tmp_path), {}
    for _ in range(8):
        with contextlib.closing(State(folder)) as state:
            assert contents(state) == expected
            for _ in range(3):
                for _ in range(dice.randrange(40)):
                    change(state, dice)
                state.commit()
            expected = contents(state)
            change(state, dice)  # not committed
        with contextlib.closing(sqlite3.connect(folder.database)) as db:
            (rows,) = db.execute("SELECT count(*) FROM record").fetchone()
        assert rows == sum(2 + len(files) + len(results) for files, results in expected.values())


def test_a_reader_leaves_an_older_store_as_it_is_and_a_client_changes_its_rows(tmp_path):
    restore("client-1.sql", (folder := DataDir(tmp_path)).database)
    before = folder.database.read_bytes()
    with contextlib.closing(State(folder, create=False)) as state:
        found = contents(state)
    assert folder.database.read_bytes() == before
    with contextlib.closing(State(folder)) as state:
        assert contents(state) == found
        (project,) = state.projects.values()
        project.drop(project.results["alpha_probe_0_0"])
        project.save(Result(name="alpha_probe_1_0", wu_name="changed"))
        state.commit()
    with contextlib.closing(State(folder, create=False)) as again:
        assert contents(again) == contents(state) != found


def test_a_store_that_was_never_begun_reads_as_empty(tmp_path):
    (folder := DataDir(tmp_path)).database.touch()
    with contextlib.closing(State(folder, create=False)) as state:
        assert not state.projects
