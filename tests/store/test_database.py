"""The same SQL does the same on SQLite and on PostgreSQL."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker._model.batch import JobState
from stoker._model.errors import StateError
from stoker._store import ConstraintError, ensure_setting, get_setting, set_setting
from tests.support.engines import PASSWORD

THING = "CREATE TABLE thing (id INTEGER PRIMARY KEY, n INTEGER, x REAL, word TEXT UNIQUE, raw BLOB) -- why not?"


@pytest.fixture
def db(site):
    with site.connect() as db:
        db.execute(THING)
        yield db


def words(db):
    return [word for (word,) in db.execute("SELECT word FROM thing ORDER BY word")]


def add(db, word):
    return db.execute("INSERT INTO thing (word) VALUES (?) RETURNING id", (word,)).fetchone()[0]


def cut_connections(site):
    with site.connect() as db:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert db.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}").fetchall()


@pytest.mark.parametrize("many", [False, True])
def test_values_come_back_alike(db, many):
    given = [
        (2**63 - 1, 0.1, "é\t\\N\n'%s?", b"\0\xff\\"),
        (True, math.nan, JobState.DONE, b""),
        (-(2**63), math.inf, "a\0b\udc80", None),
    ]
    insert = "INSERT INTO thing (n, x, word, raw) VALUES (?, ?, ?, ?)"
    db.executemany(insert, iter(given)) if many else [db.execute(insert, row) for row in given]
    assert db.execute("SELECT id, n, x, word, raw FROM thing ORDER BY id").fetchall() == [
        (1, *given[0]),
        (2, 1, None, "done", b""),
        (3, -(2**63), math.inf, "a\ufffdb\ufffd", None),
    ]
    assert db.execute("SELECT id FROM thing WHERE word = ?", ("a\0b\udc80",)).fetchone() == (3,)


def test_queries_mean_the_same(db):
    db.executemany("INSERT INTO thing (n, word) VALUES (?, ?)", [(1, "b"), (2, "B"), (4, "a?"), (None, "é")])
    assert words(db) == ["B", "a?", "b", "é"]
    total, mean = db.execute("SELECT sum(n), avg(n) FROM thing").fetchone()
    assert (type(total), total, mean) == (int, 7, pytest.approx(7 / 3))
    assert db.execute("SELECT ? * ?, 'TEXT ?', ?", (30_000, 30_000, "x")).fetchone() == (900_000_000, "TEXT ?", "x")
    assert db.execute("SELECT n FROM thing WHERE word LIKE 'a%' AND instr(word, ?) > 0", ("?",)).fetchall() == [(4,)]
    assert db.execute("UPDATE thing SET x = ?1 WHERE n > ?2 OR n < ?2", (0.5, 2)).rowcount == 2
    assert db.execute("SELECT n FROM thing WHERE n = 3").fetchone() is None
    assert db.columns("thing") == ["id", "n", "x", "word", "raw"] and db.tables()[-1] == "thing"


def test_long_result_streams_while_other_queries_run(db):
    with db.transaction():
        db.executemany("INSERT INTO thing (n) VALUES (?)", ((n,) for n in range(4500)))
    seen = []
    for (n,) in db.stream("SELECT n FROM thing WHERE n >= ? ORDER BY n", (100,)):
        seen.append(n if n % 1000 else db.execute("SELECT ?", (n,)).fetchone()[0])
    assert seen == list(range(100, 4500))


def test_savepoint_undoes_its_part_and_transaction_undoes_all(db):
    with db.transaction():
        add(db, "kept")
        with pytest.raises(ConstraintError), db.savepoint():
            add(db, "undone")
            add(db, "kept")
        with pytest.raises(ConstraintError, match="64 bits"), db.transaction():
            add(db, "undone")
            db.execute("UPDATE thing SET n = ?", (2**63,))
        add(db, "later")
    with pytest.raises(KeyError), db.transaction():
        add(db, "undone")
        raise KeyError
    assert words(db) == ["kept", "later"]


def test_snapshot_sees_one_moment_and_holds_up_no_writer(site, db):
    with site.connect() as other, db.snapshot():
        assert words(db) == []
        add(other, "new")
        assert words(db) == []
    assert words(db) == ["new"]


def test_error_names_its_cause_and_no_password(db):
    with pytest.raises(StateError, match=r"Cannot use .*nothing") as error:
        db.execute("SELECT * FROM nothing_here")
    assert PASSWORD not in str(error.value)


@pytest.mark.parametrize("guard", ["lock", "for_update"])
def test_read_then_write_loses_no_update(site, db, guard):
    db.execute("INSERT INTO thing (n) VALUES (0)")

    def count(_):
        with site.connect() as mine:
            for _ in range(15):
                with mine.transaction():
                    if guard == "lock":
                        mine.lock("counter")
                    (n,) = mine.execute(f"SELECT n FROM thing{mine.for_update if guard != 'lock' else ''}").fetchone()
                    mine.execute("UPDATE thing SET n = ?", (n + 1,))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(3)))
    assert db.execute("SELECT n FROM thing").fetchone() == (45,)


def test_settings_keep_the_first_secret_and_the_last_choice(db):
    assert get_setting(db, "name") is None
    set_setting(db, "name", "one")
    set_setting(db, "name", "two")
    assert get_setting(db, "name") == "two"
    assert [ensure_setting(db, "secret", value) for value in "ab"] == ["a", "a"]


def test_full_sqlite_ends_the_transaction_and_stores_none_of_it(sqlite_site):
    with sqlite_site.connect() as db:
        db.execute(THING)
        db.execute(f"PRAGMA max_page_count = {db.execute('PRAGMA page_count').fetchone()[0]}")
        with pytest.raises(StateError, match="earlier error"), db.transaction():
            add(db, "before")
            with pytest.raises(StateError, match="make room"):
                db.execute("INSERT INTO thing (raw) VALUES (?)", (bytes(100_000),))
            add(db, "after")
        assert words(db) == []


class TestPostgres:
    @pytest.fixture
    def site(self, postgres_site):
        return postgres_site

    def test_rows_that_another_holds_are_passed_over(self, site, db):
        ids = [add(db, word) for word in "ab"]
        claim = f"SELECT id FROM thing ORDER BY id LIMIT 1{db.skip_locked}"
        with site.connect() as other, db.transaction(), other.transaction():
            assert [each.execute(claim).fetchone()[0] for each in (db, other)] == ids

    def test_swallowed_error_does_not_pass_for_a_commit(self, db):
        with pytest.raises(StateError, match="earlier error"), db.transaction():
            add(db, "a")
            with pytest.raises(ConstraintError):
                add(db, "a")
        assert words(db) == []

    def test_lost_connection_is_made_again_but_not_within_a_transaction(self, site, db):
        cut_connections(site)
        assert words(db) == []
        cut_connections(site)
        with db.transaction():
            add(db, "kept")
        with pytest.raises(StateError), db.transaction():
            add(db, "first half")
            cut_connections(site)
            with pytest.raises(StateError):
                words(db)
            add(db, "second half")
        assert words(db) == ["kept"]
