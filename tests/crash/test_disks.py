"""A disk that is full or read-only gets a clear message and costs no job, and work goes on when it is mended."""

import errno
import shutil
import subprocess

import pytest

from tests.crash.scenes import Server
from tests.crash.test_run_kills import check_resumes, prepare
from tests.crash.test_server_kills import BATCH
from tests.support.command import eventually, until
from tests.support.hosts import publish

WORDS = {errno.ENOSPC: ("space", "full", "room"), errno.EROFS: ("read-only", "writ")}
either_fault = pytest.mark.parametrize("fault", WORDS, ids=["full", "read-only"])


def names_the_cause(output, fault):
    return "Traceback" not in output and any(word in output.lower() for word in WORDS[fault])


@either_fault
def test_run_stops_with_the_cause_and_resumes(stoker, mishaps, fault):
    words = prepare(stoker, 3, f'[ "$1" = 1 ] || {until(stoker.folder / "go")}')
    with (mishap := mishaps()).on(stoker):
        run = stoker.start(*words)
        run.says("done    n=1")
        mishap.fail(fault, stoker.folder / ".stoker")
        stoker.write("go")
        assert names_the_cause(run.ends(1), fault)
        again = stoker.start(*words)
        assert again.process.wait() in (1, 2) and names_the_cause(again.output, fault)
    check_resumes(stoker, words, 3)


def test_jobs_whose_own_writes_fail_on_a_real_full_disk_are_not_blamed(stoker):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    script = "mkdir disk; mount -t tmpfs -o size=4m none disk"
    stoker.commands("cat /dev/zero > disk/filler; true", "echo two", "echo three")
    run = "stoker run --from jobs.txt --dir disk/state --max-cpus 1 --retries 0"
    mended = "rm disk/filler; ln -s /dev/full disk/filler"
    script += f"; {run}; echo status $?; {mended}; {run} && stoker results --dir disk/state --to out"
    launch = stoker.launch([]) | {"args": ["unshare", "-rm", "sh", "-c", script]}
    result = subprocess.run(**launch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=150)
    first, second = result.stdout.split("status 1\n")
    assert names_the_cause(first, errno.ENOSPC) and "3 succeeded, 0 failed" in second
    assert [stoker.lines(f"out/line-{n}/stdout.txt") for n in (2, 3)] == [["two"], ["three"]]


@either_fault
def test_server_refuses_what_it_cannot_store_and_goes_on(stoker, mishaps, fault):
    with Server(stoker) as server:
        publish(server.site, 2)
        host = server.host(cores=2)
        server.start(mishap := mishaps())
        first, second = host.fetch(2)
        host.finish(first)
        mishap.fail(fault, server.site.layout.root)
        assert host.call().project_is_down and host.reports
        with pytest.raises(ConnectionError, match="cannot store"):
            host.finish(second)
        assert names_the_cause(server.output, fault)
        mishap.mend()
        server.work_off(host)
        server.check_nothing_was_lost(2)


def test_result_that_cannot_be_put_in_place_waits_for_room(stoker, mishaps):
    with Server(stoker) as server:
        publish(server.site, 1)
        host = server.host()
        (mishap := mishaps()).fail(errno.ENOSPC, server.site.layout.root / "outputs")
        server.start(mishap)
        host.do()
        eventually(lambda: server.rows("SELECT 1 FROM chore WHERE problem LIKE '%space%'"))
        assert names_the_cause(server.output, errno.ENOSPC) and not server.done()
        mishap.mend()
        mishap.move_clock(60)  # past its pause
        server.work_off(host)
        server.check_nothing_was_lost(1)


@either_fault
def test_other_commands_say_so_and_can_be_repeated(stoker, mishaps, fault):
    stoker("run", "--", "echo", "one")
    stoker.write("app", "a program")
    commands = ("results", "--to", "out"), ("submit", stoker.write("study.toml", BATCH)), ("server", "--port", 0)
    (mishap := mishaps()).fail(fault, stoker.folder)
    for words in commands:
        with mishap.on(stoker):
            command = stoker.start(*words)
        assert command.process.wait(120) in (1, 2) and names_the_cause(command.output, fault), command.output
    assert "of 1 job to out" in stoker(*commands[0]) and "2 jobs" in stoker(*commands[1])
