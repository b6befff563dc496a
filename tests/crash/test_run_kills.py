"""SIGKILL for `stoker run`. A job that was running may run again; one that the run has called done never does."""

import errno
import re
import time
from collections import Counter

import pytest

from stoker._store import Layout, Project, Site
from tests.crash.scenes import Server, at_every_step, ends_or_is_killed, processes_in
from tests.support.command import alive, eventually, until
from tests.support.driver import card
from tests.support.hosts import LINUX, Host, Http
from tests.support.mishaps import seeded

pytestmark = pytest.mark.timeout(900)  # a test may play its scenario many times

BATCH = """
name = "study"
files = ["job.sh"]
outputs = ["out"]
jobs.grid.n = "1..{jobs}"
{top}
[[variant]]
command = ["sh", "job.sh", "{{n}}"]
{more}
"""
NATIVE = f'[[variant]]\nplatform = "{LINUX}"\napi_version = "7.20.5"\ncommand = ["./app", "{{n}}"]'
LISTEN = "--listen", "--host", "127.0.0.1"


def prepare(stoker, jobs, first="", top="", more=""):
    stoker.env["STARTS"] = str(stoker.folder / "starts")
    stoker.write("app", "a program")
    stoker.write("job.sh", f'echo "$1" >> "$STARTS"\n{first}\necho "answer to $1" > out\n')
    return "run", stoker.write("study.toml", BATCH.format(jobs=jobs, top=top, more=more))


def announced(stoker):
    logs = "".join(path.read_text() for path in stoker.folder.glob("run*.log"))
    return re.findall(r"done +n=(\d+) on", logs)


def check_resumes(stoker, words, jobs):
    """What was called done is not started again, and every job ends up done once, with its own output."""
    before = {n: stoker.lines("starts").count(n) for n in announced(stoker)}
    assert stoker.json(*words)["jobs"]["done"] == jobs
    assert before == {n: stoker.lines("starts").count(n) for n in before}
    assert len(announced(stoker)) == len(before)
    with Project.open(layout := Layout(stoker.folder / ".stoker")) as project:
        assert not project.db.execute("SELECT 1 FROM attempt WHERE outcome IS NULL OR outcome = 'failed'").fetchall()
        succeeded = project.db.execute("SELECT job FROM attempt WHERE outcome = 'succeeded' ORDER BY job").fetchall()
    assert succeeded == [(job,) for job in range(1, jobs + 1)]
    for n in range(1, jobs + 1):
        assert (layout.results("study") / f"n={n}/out").read_text() == f"answer to {n}\n"
    eventually(lambda: not processes_in(stoker.folder), "every job to end")


def offered(stoker):
    """What a server or a submitter would find on offer."""
    with Site.open(Layout(stoker.folder / ".stoker"), create=True).connect() as db:
        return [name for (name,) in db.execute("SELECT name FROM batch WHERE served_spec = spec")]


def test_run_killed_at_any_step_resumes(scenes, mishaps):
    def scenario(stoker, mishap):
        ends_or_is_killed(stoker, mishap, *(words := prepare(stoker, 2)))
        check_resumes(stoker, words, 2)

    at_every_step(scenes, mishaps, scenario, sample=3)


def test_job_is_not_called_done_before_its_record_is_synced(stoker, mishaps):
    words = prepare(stoker, 2, f'[ "$1" = 1 ] || {{ {until(stoker.folder / "go")}; }}')
    with (mishap := mishaps()).on(stoker):
        run = stoker.start(*words)
    eventually(lambda: announced(stoker) == ["1"] and len(stoker.lines("starts")) == 2, "one job to be left")
    mishap.fail(errno.EIO, under=stoker.folder)
    stoker.write("go")
    assert run.process.wait() == 1
    assert "The disk is full, read-only or failing" in run.output
    assert announced(stoker) == ["1"]
    check_resumes(stoker, words, 2)


def test_listening_run_killed_at_any_step_leaves_nothing_on_offer_without_its_quorum(scenes, mishaps):
    def scenario(stoker, mishap):
        ends_or_is_killed(stoker, mishap, *(words := prepare(stoker, 1, top="quorum = 2", more=NATIVE)), *LISTEN)
        assert offered(stoker) == []
        check_resumes(stoker, words, 1)

    at_every_step(scenes, mishaps, scenario, sample=2)


def test_run_killed_at_random_moments_resumes_and_leaves_no_orphan_on_a_card(stoker, driver):
    stoker.env |= driver.env
    driver.install(card(), card(), opencl=False)
    words, random = prepare(stoker, 14, stoker.gpu_line("job", "--seconds", 0.2), more="gpus = 1"), seeded()
    for _ in range(3):
        begun, run = len(stoker.lines("starts")), stoker.start(*words)
        eventually(lambda begun=begun: len(stoker.lines("starts")) > begun, "a job to start")
        time.sleep(random.uniform(0, 0.4))
        run.process.kill()
        run.process.wait()
    check_resumes(stoker, words, 14)
    holders = {}
    for event in stoker.gpu_events():
        if event["event"] == "ready":
            holders[event["uuids"][0]] = event["pid"]
        assert event["event"] != "done" or holders[event["uuids"][0]] == event["pid"], "two jobs had one card"


@pytest.fixture
def killed_listener(stoker):
    """It was running one job of three, and a guest's result for another had been acknowledged."""
    words = prepare(stoker, 3, f"echo $$ > {stoker.folder}/pid; {until(stoker.folder / 'go')}", "quorum = 2", NATIVE)
    run = stoker.start(*words, *LISTEN, "--max-cpus", 1)
    run.says("Or, where BOINC is running")
    job = stoker.pid("pid")
    url, key = re.search(r"--attach_project (\S+) (\S+)", run.output).groups()
    task = Host(Http(url), key).do()
    run.process.kill()
    eventually(lambda: not alive(job), "the orphan to be ended")
    return words, task.line


def test_result_that_a_killed_listening_run_had_acknowledged_is_kept(stoker, killed_listener):
    words, theirs = killed_listener
    stoker.write("go")
    assert stoker.json(*words, *LISTEN)["jobs"]["done"] == 3
    assert theirs not in stoker.lines("starts")
    assert stoker.lines(f".stoker/results/study/n={theirs}/out") == [f"answer to {theirs}"]


def test_server_takes_over_from_a_killed_run_with_its_jobs_and_its_quorum(stoker, killed_listener):
    with Server(stoker, Site.open(Layout(stoker.folder / ".stoker"))) as server:
        hosts = server.host(), server.host()
        server.start()
        assert hosts[0].fetch() == []
        stoker("submit", "study.toml")
        server.work_off(*hosts)
        copies = Counter(line for _, line in server.finished)
        assert [copies[line] for line in "123" if line != killed_listener[1]] == [2, 2]
