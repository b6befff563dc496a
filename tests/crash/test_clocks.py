"""The wall clock of a real process jumps."""

import time

import pytest

from tests.crash.scenes import Server
from tests.crash.test_run_kills import prepare
from tests.support.command import eventually, until
from tests.support.hosts import publish

YEAR_S, DEADLINE_S = 365 * 86400, 7200
either_way = pytest.mark.parametrize("jump_s", [YEAR_S, -YEAR_S], ids=["forward", "back"])


def time_left_s(server, lead_s):
    due = server.rows("SELECT due_at FROM attempt WHERE stage = 'out'")
    return [due_at - time.time() - lead_s for (due_at,) in due]


def test_jumps_neither_time_out_the_jobs_of_a_run_nor_keep_it_from_timing_one_out(stoker, mishaps):
    words = prepare(stoker, 1, until(stoker.folder / "go"), top='timeout = "10m"')
    with (mishap := mishaps()).on(stoker):
        run = stoker.start(*words)
    run.says("start ")
    for jump_s in (YEAR_S, -YEAR_S):
        mishap.move_clock(jump_s)
        assert stoker.json("status")["jobs"]["running"] == 1
    stoker.write("go")
    assert "1 succeeded" in run.ends() and stoker.lines("starts") == ["1"]

    with mishap.on(stoker):
        run = stoker.start("run", "--timeout", "2s", "--retries", 0, "--", "sleep", 600)
    run.says("start ")
    mishap.move_clock(-2 * YEAR_S)
    assert "1 failed" in run.ends(1)


@either_way
def test_tasks_and_leases_keep_their_time_when_the_servers_clock_jumps(stoker, mishaps, jump_s):
    with Server(stoker) as server:
        publish(server.site, 3, deadline_s=DEADLINE_S)
        host = server.host(cores=3)
        server.start(mishap := mishaps())
        assert len(host.fetch(3)) == 3
        with server.site.connect() as db:
            db.execute("INSERT INTO chore (job, batch, due_at, lease) VALUES (1, 1, ?, 'dead')", (time.time() + 9,))
        mishap.move_clock(jump_s)
        server.lives[-1].says(f"The clock has jumped {'forward' if jump_s > 0 else 'back'}")
        assert [DEADLINE_S - 170 < left_s <= DEADLINE_S for left_s in time_left_s(server, jump_s)] == [True] * 3
        server.work_off(host)
        server.check_nothing_was_lost(3)


@either_way
def test_tasks_are_neither_timed_out_nor_kept_for_ever_after_a_jump_while_the_server_was_down(stoker, mishaps, jump_s):
    with Server(stoker) as server:
        publish(server.site, 2, deadline_s=DEADLINE_S, retries=0)
        host = server.host(cores=2)
        server.start()
        assert len(host.fetch(2)) == 2
        server.kill()
        (mishap := mishaps()).move_clock(jump_s)
        server.start(mishap)
        eventually(lambda: [3400 < left_s <= DEADLINE_S for left_s in time_left_s(server, jump_s)] == [True] * 2)
        server.work_off(host)
        server.check_nothing_was_lost(2)
