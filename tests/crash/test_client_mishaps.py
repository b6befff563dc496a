"""The disk or the clock fails under `stoker client`. It says so, and work goes on once the cause is gone."""

import errno
import time

import pytest

from tests.doubles.project import ALWAYS, Answer, File, Output
from tests.support.command import eventually

YEAR_S = 365 * 86400


@pytest.fixture
def mishap(volunteer, project, mishaps):
    volunteer.cc_config(no_gpus=1, ncpus=1)
    project.generous = project.resend_lost = True
    project.add_version()
    return mishaps()


def seconds_left(volunteer, now):
    return [float(task.findtext("report_deadline")) - now for task in volunteer.tasks().values()]


@pytest.mark.parametrize("error", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_task_that_finishes_while_nothing_can_be_written_waits(volunteer, project, stoker, mishap, error):
    project.add_jobs(2, "--until go --input in", inputs=[File("data", b"abc", "in")], outputs=[Output(copy=True)])
    with mishap.on(stoker):
        client = volunteer.start(project)
    volunteer.probe.wait("start")
    mishap.fail(error, under=volunteer.dir)
    volunteer.probe.release()
    client.says(f"Cannot write {volunteer.dir}/client.db")
    client.says("The task will wait")
    assert any("kept in memory" in notice for notice in volunteer.notices())
    assert not project.reports

    mishap.mend()
    project.wait_for_successes()
    assert len(volunteer.probe.events("start")) == 2
    assert "can be written again" in client.output
    eventually(lambda: not volunteer.notices(), "the notices to go")


def test_a_client_that_can_write_nothing_says_so_at_its_exit_and_start(volunteer, project, stoker, mishap):
    project.add_job("--until go")
    with mishap.on(stoker):
        client = volunteer.start(project)
        volunteer.probe.wait("start")
        mishap.fail(errno.ENOSPC, under=volunteer.dir)
        assert "Run `stoker handback` before the stock client" in volunteer.stop(client)
        assert str(volunteer.dir) in stoker("client", "--dir", volunteer.dir, "--no_gui_rpc", status=1)
    volunteer.probe.release()
    volunteer.start()
    project.wait_for_successes()


def test_a_store_that_is_damaged_under_a_running_client_loses_no_task(volunteer, project, mishap):
    project.add_jobs(600, "--until go")  # more than the store keeps in its cache
    client = volunteer.start(project)
    volunteer.wait_for_tasks(600)
    volunteer.stop(client)
    client = volunteer.start()
    running = volunteer.probe.wait("start", 2)[1].task
    store = volunteer.dir / "client.db"
    with store.open("r+b") as file:
        file.seek(1024)
        file.write(b"\xff" * (store.stat().st_size - 1024))
    held = sorted(volunteer.tasks().keys() - {running})[::60]
    for name in held:
        volunteer.rpc("suspend_result", project_url=project.url, name=name)
    client.says("move that file away")
    volunteer.stop(client)

    store.rename(store.with_name("damaged.db"))
    volunteer.start()
    tasks = volunteer.tasks()
    assert len(tasks) == 600
    assert sorted(name for name, task in tasks.items() if task.find("suspended_via_gui") is not None) == held


def test_a_clock_that_jumps_a_year_each_way_costs_no_task(volunteer, project, stoker, mishap):
    project.add_jobs(3, "--until go", deadline=86400)
    project.replace("upload", Answer(status=503), ALWAYS)
    with mishap.on(stoker):
        client = volunteer.start(project)
    volunteer.probe.release(volunteer.probe.wait("start")[0].task)
    client.says("Temporarily failed upload")

    for offset_s, words in (YEAR_S, "set forward by 8760 h"), (-YEAR_S, "set back by 17520 h"):
        mishap.move_clock(offset_s)
        client.says(f"The clock was {words}")
        failures = client.output.count("Temporarily failed upload")
        volunteer.rpc("network_available")
        eventually(lambda before=failures: client.output.count("Temporarily failed upload") > before)
        volunteer.update(project)
        assert seconds_left(volunteer, time.time() + offset_s) == pytest.approx([86400] * 3, abs=600)

    project.mend()
    volunteer.rpc("network_available")
    volunteer.probe.release()
    project.wait_for_successes()
    late = project.add_job("--until later", deadline=86400)
    volunteer.update(project)
    volunteer.probe.wait("start", task=late)
    mishap.move_clock(0)
    eventually(lambda: client.output.count("set forward") == 2)
    assert seconds_left(volunteer, time.time()) == pytest.approx([86400], abs=600)
    volunteer.probe.release(late)
    project.wait_for_successes()
    assert len(volunteer.probe.events("start")) == 4


def test_a_clock_that_is_put_right_is_believed_once_the_project_agrees(volunteer, project, stoker, mishap):
    project.add_jobs(2, "--until go", deadline=86400)
    client = volunteer.start(project)
    volunteer.wait_for_tasks(2)
    volunteer.rpc("project_nomorework", project_url=project.url)
    volunteer.stop(client)
    mishap.move_clock(-YEAR_S)  # as on a machine that has no battery for its clock
    with mishap.on(stoker):
        client = volunteer.start()
    mishap.move_clock(0)
    client.says("The clock was set forward")
    volunteer.update(project)
    eventually(lambda: seconds_left(volunteer, time.time()) == pytest.approx([86400] * 2, abs=600))
    volunteer.probe.release()
    project.wait_for_successes()
