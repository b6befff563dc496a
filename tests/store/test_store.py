"""Writes from an event loop: each is whole or absent, and returns only once others can see it."""

import asyncio
import threading

import pytest

from stoker._model.errors import StateError
from stoker._store import ConstraintError, Store, get_setting, set_setting
from tests.store.test_database import cut_connections


def using(site, scenario):
    async def run():
        store = Store(site)
        try:
            return await scenario(store)
        finally:
            await store.close()

    return asyncio.run(run())


def names(site):
    with site.connect() as db:
        return {name for (name,) in db.execute("SELECT name FROM setting WHERE name <> 'site_mark'")}


def test_write_that_fails_spoils_none_of_those_that_queued_with_it(site):
    go = threading.Event()

    def work(db, n):
        assert go.wait(30)
        set_setting(db, str(n), "")
        if n % 5 == 1:
            raise KeyError(n)
        if n % 5 == 2:
            db.execute("INSERT INTO setting VALUES (?, '')", (str(n),))
        return n

    async def scenario(store):
        async def write(n):
            assert await store.write(lambda db: work(db, n)) == n
            assert str(n) in names(site)

        asyncio.get_running_loop().call_later(0, go.set)
        return await asyncio.gather(*map(write, range(20)), return_exceptions=True)

    kinds = [type(outcome) for outcome in using(site, scenario)]
    assert kinds == [type(None), KeyError, ConstraintError, type(None), type(None)] * 4
    assert names(site) == {str(n) for n in range(20) if n % 5 not in (1, 2)}


def test_queued_writes_share_a_commit_and_all_hear_if_it_fails(sqlite_site):
    begun, go = threading.Event(), threading.Event()

    def fail_at_commit(db):
        db.execute("PRAGMA defer_foreign_keys = ON")
        db.execute("INSERT INTO job (batch, key, name, work) VALUES (99, '', '', '')")

    async def scenario(store):
        first = asyncio.create_task(store.write(lambda db: (begun.set(), go.wait(30), set_setting(db, "first", ""))))
        await asyncio.to_thread(begun.wait, 30)
        queued = [
            asyncio.create_task(store.write(work)) for work in (lambda db: set_setting(db, "a", ""), fail_at_commit)
        ]
        await asyncio.sleep(0)
        go.set()
        await first
        for write in queued:
            with pytest.raises(StateError, match="FOREIGN KEY"):
                await write
        await store.write(lambda db: set_setting(db, "last", ""))

    using(sqlite_site, scenario)
    assert names(sqlite_site) == {"first", "last"}


def test_a_small_write_sees_nothing_of_a_large_one_whose_commit_fails(sqlite_site):
    begun, go = threading.Event(), threading.Event()

    def fail_at_commit(db):
        set_setting(db, "release", "never stored")
        db.execute("PRAGMA defer_foreign_keys = ON")
        db.execute("INSERT INTO job (batch, key, name, work) VALUES (99, '', '', '')")

    async def scenario(store):
        first = asyncio.create_task(store.write(lambda db: (begun.set(), go.wait(30))))
        await asyncio.to_thread(begun.wait, 30)
        writes = store.write(fail_at_commit), store.write(lambda db: get_setting(db, "release"), is_small=True)
        queued = asyncio.gather(first, *writes, return_exceptions=True)
        await asyncio.sleep(0)
        go.set()
        return await queued

    _, failure, seen = using(sqlite_site, scenario)
    assert isinstance(failure, StateError) and seen is None


def test_caller_that_gives_up_does_not_stop_the_store(site):
    begun, go = threading.Event(), threading.Event()

    async def scenario(store):
        write = asyncio.create_task(store.write(lambda db: (begun.set(), go.wait(30), set_setting(db, "begun", ""))))
        await asyncio.to_thread(begun.wait, 30)
        write.cancel()
        await asyncio.sleep(0)
        go.set()
        await store.write(lambda db: set_setting(db, "next", "1"))
        assert await store.read(lambda db: get_setting(db, "next")) == "1"

    using(site, scenario)
    assert names(site) == {"begun", "next"}


def test_loser_of_a_deadlock_is_repeated(postgres_site):
    both, tries = threading.Barrier(2), []

    def work(db, first, second):
        db.lock(first)
        tries.append(first)
        if tries.count(first) == 1:
            db.execute("SET LOCAL deadlock_timeout = '20ms'")
            both.wait(30)
        db.lock(second)
        set_setting(db, first, "")

    async def scenario(store):
        await asyncio.gather(store.write(lambda db: work(db, "a", "b")), store.write(lambda db: work(db, "b", "a")))

    using(postgres_site, scenario)
    assert len(tries) >= 3 and names(postgres_site) == {"a", "b"}


def test_write_that_loses_its_connection_is_repeated_and_stored_once(postgres_site):
    tries = []

    def work(db):
        tries.append(db.execute("INSERT INTO setting VALUES ('once', '')"))
        if len(tries) == 1:
            cut_connections(postgres_site)
        set_setting(db, "rest", "")

    using(postgres_site, lambda store: store.write(work))
    assert len(tries) == 2 and names(postgres_site) == {"once", "rest"}


def test_closing_waits_for_the_writes_that_have_queued_and_refuses_later_ones(site):
    async def scenario(store):
        writes = [asyncio.create_task(store.write(lambda db, n=n: set_setting(db, str(n), ""))) for n in range(100)]
        await asyncio.sleep(0)
        await store.close()
        assert len(names(site)) == 100
        await asyncio.gather(*writes)
        with pytest.raises(RuntimeError):
            await store.write(lambda db: set_setting(db, "late", ""))

    using(site, scenario)
