"""`stoker client` is killed, and started again. Nothing that has finished is lost or run again."""

import contextlib
import gzip
import shutil
import signal
import time

import pytest

from tests.doubles.project import File, Output
from tests.support.command import eventually
from tests.support.driver import card
from tests.support.mishaps import kill_points, seeded


def give_jobs(project, count=2, options="--seconds 0", **version):
    """Every other output is written in the slot and compressed, which takes more steps."""
    project.resend_lost = project.generous = True
    project.add_version(**version)
    for number in range(count):
        data = File(f"data{number}", b"input %d" % number, "in", copy=bool(number % 2))
        output = Output(copy=bool(number % 2), gzip=bool(number % 2))
        project.add_job(f"{options} --input in", inputs=[data], outputs=[output])


def check_all_done_once(volunteer, project):
    project.wait_for_successes()
    for job in project.jobs:
        output = gzip.decompress(project.output(job.name)) if job.outputs[0].gzip else project.output(job.name)
        assert output == f"task {job.name}\n".encode() + job.inputs[0].content
        kinds = [event.kind for event in volunteer.probe.events(task=job.name)]
        finished = next((n for n, kind in enumerate(kinds) if kind == "exit" and "done" in kinds[:n]), len(kinds))
        assert "start" not in kinds[finished:], f"{job.name} was run again after it had finished"
        reports = {each.markup for request in project.requests for each in request.reports if each.name == job.name}
        assert len(reports) == 1, "a report may be repeated, but not changed"
    assert len({request.markup.text("host_cpid") for request in project.requests}) == 1
    numbers = [request.markup.number("rpc_seqno") for request in project.requests if request.markup.number("hostid")]
    assert numbers == sorted(numbers)
    assert "<result>" not in (volunteer.dir / "client_state.xml").read_text()
    assert [path.name for path in volunteer.project_dir(project).iterdir()] == [project.versions[0].files[0].name]
    assert not volunteer.probe.running()


def work_until_idle(volunteer, *flags, mishap=None):
    """Returns whether it was killed."""
    with mishap.on(volunteer.stoker) if mishap else contextlib.nullcontext():
        client = volunteer.start(flags=["--exit_when_idle", *flags], wait=False)
    status = client.process.wait(timeout=240)
    assert status in (0, -signal.SIGKILL if mishap else 0), client.output
    eventually(lambda: not volunteer.probe.running(), "the apps to end")
    return status != 0


def start_afresh(volunteer):
    shutil.rmtree(volunteer.dir)
    volunteer.probe.path.unlink(missing_ok=True)
    volunteer.cc_config(no_gpus=1, ncpus=1)
    volunteer.preferences()


def test_killed_at_a_commit_or_rename_between_attaching_and_reporting(volunteer, projects, mishaps):
    def scenario(mishap):
        start_afresh(volunteer)
        give_jobs(project := projects("alpha"))
        flags = "--attach_project", project.url, project.key
        if killed := work_until_idle(volunteer, *flags, mishap=mishap):
            print("killed at", len(mishap.steps()), mishap.steps()[-1])
            work_until_idle(volunteer, *flags)
        check_all_done_once(volunteer, project)
        return killed

    scenario(whole := mishaps())
    assert sum(scenario(mishaps(*point)) for point in kill_points(len(whole.steps()), sample=5))


def test_killed_at_a_commit_or_rename_of_taking_over_or_handing_back(volunteer, project, stoker, mishaps, tmp_path):
    start_afresh(volunteer)
    give_jobs(project, options="--until go --checkpoint 0.1")
    stock = volunteer.start_stock(project)
    volunteer.wait_for_tasks(2)
    eventually(lambda: any(float(t.findtext("active_task/checkpoint_cpu_time", 0)) for t in volunteer.tasks().values()))
    volunteer.stop(stock)
    left = shutil.copytree(volunteer.dir, tmp_path / "left", ignore=shutil.ignore_patterns("boinc_socket"))

    def scenario(mishap):
        """`handback` takes a stock client's work over first, so it goes through both."""
        shutil.rmtree(volunteer.dir)
        shutil.copytree(left, volunteer.dir)
        (volunteer.dir / "client.db").touch()
        with mishap.on(stoker):
            status = stoker.start("handback", "--dir", volunteer.dir).process.wait(timeout=120)
        assert status in (0, -signal.SIGKILL)
        check_state_file()
        assert "1 project and 2 tasks" in stoker("handback", "--dir", volunteer.dir)
        check_state_file()
        kept = [path.read_bytes() for path in volunteer.dir.glob("client_state.before-stoker*")]
        assert kept == [(left / "client_state.xml").read_bytes()]
        return status != 0

    def check_state_file():
        text = (volunteer.dir / "client_state.xml").read_text()
        assert [text.count(f"</{tag}>") for tag in ("result", "active_task", "client_state")] == [2, 1, 1]

    scenario(whole := mishaps())
    assert sum(scenario(mishaps(*point)) for point in kill_points(len(whole.steps()), sample=3))
    volunteer.probe.release()
    work_until_idle(volunteer)
    check_all_done_once(volunteer, project)
    assert float(volunteer.probe.events("start")[1]["resumed"]) > 0
    assert len(project.hosts) == 1


def test_killed_at_random_moments_with_tasks_on_the_cards(volunteer, project):
    volunteer.driver.install(card(mode="exclusive"), card(mode="exclusive"), opencl=False)
    give_jobs(project, 16, "--seconds 0.2 --checkpoint 0.1", gpus=1, cpus=0.1)
    random = seeded()
    for _ in range(4):
        before = len(volunteer.probe.events("context"))
        client = volunteer.start(project, wait=False)
        eventually(lambda seen=before: volunteer.probe.events("context")[seen:] or len(project.reports) == 16)
        time.sleep(random.uniform(0, 0.4))
        volunteer.kill(client)
    work_until_idle(volunteer)
    check_all_done_once(volunteer, project)
    assert not volunteer.probe.events("error"), "an exclusive card refuses a task while an orphan holds it"


@pytest.mark.parametrize("state", ["current", "stale"])
def test_a_damaged_store_is_named_and_the_way_on_keeps_the_account(volunteer, project, stoker, state):
    start_afresh(volunteer)
    give_jobs(project, 3, "--until go")
    client = volunteer.start(project)
    (first,) = volunteer.probe.wait("start")
    volunteer.wait_for_tasks(3)
    volunteer.stop(client)
    if state == "stale":  # the slot that the state file gives to the first task passes to a finished one
        client = volunteer.start()
        volunteer.probe.wait("start", 2)
        volunteer.rpc("suspend_result", project_url=project.url, name=first.task)
        volunteer.kill(client)
        eventually(lambda: not volunteer.probe.running())
        init_data = volunteer.dir / "slots/0/init_data.xml"
        init_data.write_text(init_data.read_text().replace(first.task, "another"))
        volunteer.write("slots/0/boinc_finish_called", "0\n")
    for log in volunteer.dir.glob("client.db-*"):
        log.unlink()
    store = volunteer.dir / "client.db"
    store.write_bytes(store.read_bytes()[:1024].ljust(store.stat().st_size, b"\xff"))

    for command in (["client", "--no_gui_rpc"], ["handback"]):
        said = stoker(*command, "--dir", volunteer.dir, status=1)
        assert f"Cannot use {store}" in said and "damaged" in said and "move that file away" in said
    store.rename(store.with_name("damaged.db"))
    volunteer.probe.release()
    work_until_idle(volunteer)
    project.wait_for_successes()
    assert all(project.output(job.name) for job in project.jobs)
    assert ("starts afresh" in volunteer.clients[-1].output) == (state == "stale")
