import os
import signal

import pytest

from stoker._system import processes
from tests.support.command import alive, eventually, until

STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: print("term", time.time(), flush=True))
with open("pid", "w") as file:
    print(os.getpid(), file=file)
while True:
    print("alive", time.time(), flush=True)
    time.sleep(0.05)
"""


def test_job_gets_its_own_group_no_input_and_thread_counts(stoker):
    line = (
        "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS $STOKER_JOB; cat; cut -d' ' -f1,5 /proc/$$/stat"
    )
    stoker.env["OMP_NUM_THREADS"] = "64"
    stoker("run", "--cpus", 2, *stoker.commands(f"{line}; true"), stdin="not for the job\n")
    threads, ids = stoker("logs", 1).splitlines()
    assert threads == "2 2 2 line-1"
    assert len(set(ids.split())) == 1


@pytest.mark.parametrize(
    ("flags", "at_once"), [((), 2), (("--cpus", 0.5), 4), (("--cpus", 2), 1), (("--max-cpus", 1), 1)]
)
def test_cores_set_how_many_jobs_run_at_once(stoker, flags, at_once):
    run = stoker.start("run", *flags, *stoker.commands(*[f"echo x >> started; {until('go')}"] * 6))
    eventually(lambda: len(stoker.lines("started")) >= at_once)
    assert stoker.json("status")["jobs"] == {
        "total": 6,
        "running": at_once,
        "waiting": 6 - at_once,
        "done": 0,
        "failed": 0,
    }
    stoker.write("go")
    run.ends()


def test_time_limit_sends_sigterm_and_sigkill_only_after_the_grace_period(stoker):
    output = stoker("run", "--timeout", "2s", "--", "python3", stoker.write("stubborn.py", STUBBORN), status=1)
    assert "timed out after 2 s" in output
    events = [line.split() for line in stoker("logs", 1).splitlines()]
    (term,) = [float(time) for name, time in events if name == "term"]
    assert float(events[-1][1]) > term + 3, "it was killed before its grace period was over"
    assert stoker.json("why", 1)["attempts"][0]["exit_status"] == -signal.SIGKILL


def test_job_that_exits_cleanly_when_told_to_stop_is_not_done(stoker):
    run = stoker.start("run", *stoker.commands(f"trap 'exit 0' TERM; echo $$ > pid; {until('never')}"))
    stoker.pid("pid")
    run.process.terminate()
    run.ends(130)
    assert stoker.json("status")["jobs"]["waiting"] == 1


@pytest.mark.parametrize("escape", ["", "setsid", "env -i", "setsid env -i"])
def test_what_a_job_leaves_behind_is_ended(stoker, escape):
    stoker("run", *stoker.commands(f"({escape} /bin/sh -c 'echo $$ > pid; exec /bin/sleep 300' &); {until('pid')}"))
    eventually(lambda: not alive(stoker.pid("pid")))


def test_daemon_of_a_running_job_is_left_alone_when_another_job_ends(stoker):
    daemon = f"(setsid sh -c 'echo $$ > pid; exec sleep 300' &); {until('go')}"
    run = stoker.start("run", *stoker.commands(daemon, until("pid"), "sleep 0.5"))
    run.says("done    line-3")
    assert alive(stoker.pid("pid"))
    stoker.write("go")
    run.ends()
    assert not alive(stoker.pid("pid"))


def test_ctrl_c_keeps_finished_jobs_and_the_same_command_resumes(stoker):
    slow = f"echo $$ >> pids; {until('go')}; echo slow >> ran"
    command = ("run", *stoker.commands("echo quick >> ran", slow, slow, slow))
    run = stoker.start(*command)
    eventually(lambda: len(stoker.lines("pids")) == 2)
    os.killpg(run.process.pid, signal.SIGINT)
    assert "1 succeeded, 0 failed, 3 left" in run.ends(130)
    assert not any(map(alive, stoker.lines("pids")))
    stoker.write("go")
    assert "1 skipped as done" in stoker(*command)
    assert stoker.lines("ran") == ["quick", "slow", "slow", "slow"]


def test_second_ctrl_c_kills_a_job_that_ignores_the_first(stoker):
    run = stoker.start("run", "--", "python3", stoker.write("stubborn.py", STUBBORN))
    pid = stoker.pid("pid")
    run.process.send_signal(signal.SIGINT)
    run.says("Ctrl-C again")
    run.process.send_signal(signal.SIGINT)
    run.ends(130)
    assert not alive(pid)


def test_after_kill_9_only_the_jobs_in_flight_run_again_and_no_orphan_is_left(stoker):
    lines = [f"echo {n} >> ran" + (f"; echo $$ >> pids; {until('go')}" if n in (5, 6) else "") for n in range(1, 11)]
    command = ("run", *stoker.commands(*lines))
    run = stoker.start(*command)
    eventually(lambda: len(stoker.lines("pids")) == 2)
    os.killpg(run.process.pid, signal.SIGKILL)
    run.ends(-signal.SIGKILL)
    eventually(lambda: not any(map(alive, stoker.lines("pids"))))
    status = stoker.json("status")
    assert not status["active"] and (status["jobs"]["done"], status["jobs"]["waiting"]) == (4, 6)
    stoker.write("go")
    assert "4 skipped as done" in stoker(*command)
    assert sorted(map(int, stoker.lines("ran"))) == [1, 2, 3, 4, 5, 5, 6, 6, 7, 8, 9, 10]


def test_next_run_ends_the_orphans_first_if_the_guardian_was_killed_too(stoker):
    line = (
        f"if [ -e pid ]; then ! grep -s 'State:.[RS]' /proc/$(cat pid)/status; else echo $$ > pid; {until('never')}; fi"
    )
    command = ("run", *stoker.commands(line))
    run = stoker.start(*command)
    orphan = stoker.pid("pid")
    family = [p for pid in processes.pids() if (p := processes.read(pid)) and p.parent == run.process.pid]
    for pid in [*(process.pid for process in family if process.pid != orphan), run.process.pid]:
        os.kill(pid, signal.SIGKILL)
    run.ends(-signal.SIGKILL)
    assert alive(orphan)
    assert "of an earlier run's processes" in stoker(*command)


def test_second_run_in_the_same_dir_is_refused_and_disturbs_nothing(stoker):
    command = ("run", *stoker.commands(f"echo $$ > pid; {until('go')}"))
    run = stoker.start(*command)
    pid = stoker.pid("pid")
    assert "already running" in stoker(*command, "--restart", status=2)
    stoker("run", "--dir", "other", "--", "true")
    assert alive(pid)
    stoker.write("go")
    run.ends()


def test_a_batch_larger_than_what_the_core_is_given_at_once_runs_each_job_once(stoker):
    stoker("run", "-q", "--each", "n=1..700", "--", "sh", "-c", "echo {n} >> ran")
    assert sorted(map(int, stoker.lines("ran"))) == list(range(1, 701))


def test_job_that_is_signalled_just_before_stoker_has_not_failed(stoker):
    run = stoker.start("run", *stoker.commands("echo $$ > pid; exec sleep 300"))
    pid = stoker.pid("pid")
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: processes.read(pid) is None)
    run.process.terminate()
    assert "0 failed, 1 left" in run.ends(130)


@pytest.mark.parametrize("escape", ["", "setsid"])
def test_the_next_job_starts_only_when_what_the_last_left_behind_is_gone(stoker, escape):
    leaves = f"({escape} /bin/sh -c 'echo $$ > pid; exec /bin/sleep 300' &); {until('pid')}"
    stoker(
        "run",
        "--max-cpus",
        1,
        "--retries",
        0,
        *stoker.commands(leaves, "! grep -s 'State:.[RS]' /proc/$(cat pid)/status"),
    )
