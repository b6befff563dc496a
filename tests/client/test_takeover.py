"""Changing between Debian's client and ours in mid-task."""

import re
import threading

from tests.doubles.project import ALWAYS, Answer, Output, stalled
from tests.support.command import eventually
from tests.support.driver import card


def saved_s(volunteer, name):
    task = volunteer.tasks().get(name)
    return task is not None and float(task.findtext("active_task/checkpoint_cpu_time", 0))


def test_taking_over_in_mid_task_and_going_back(volunteer, project, stoker):
    volunteer.driver.install(card())
    volunteer.cc_config(ncpus=1)
    project.add_version(gpus=1, cpus=0.01)
    project.add_version("cpu")
    long, queued = project.add_jobs(2, "--until go --checkpoint 0.3")
    unsent = project.add_job("--seconds 0.1 --pick none", app="cpu")
    project.replace("upload", Answer(status=503), ALWAYS)
    stock = volunteer.start_stock(project)
    (context,) = volunteer.probe.wait("context")
    long, queued = (long, queued) if context.task == long else (queued, long)
    eventually(lambda: saved_s(volunteer, long) and project.calls_to("upload"))
    assert "is running in" in stoker("client", "--dir", volunteer.dir, "--no_gui_rpc", status=1)
    identity = project.requests[0].markup.text("host_cpid")
    volunteer.stop(stock)
    original = (volunteer.dir / "client_state.xml").read_bytes()
    project.mend()

    ours = volunteer.start()
    first = float(volunteer.probe.wait("start", 2, long)[1]["resumed"])
    assert first > 0
    volunteer.boinccmd("--network_available")
    project.wait_for_successes([unsent])
    assert (volunteer.dir / "client_state.before-stoker.xml").read_bytes() == original
    count = len(volunteer.probe.events("checkpoint"))
    volunteer.probe.wait("checkpoint", count + 3)
    volunteer.kill(ours)
    assert "2 tasks" in stoker("handback", "--dir", volunteer.dir)

    stock = volunteer.start_stock()
    assert float(volunteer.probe.wait("start", 3, long)[2]["resumed"]) > first
    volunteer.probe.release(long)
    volunteer.probe.wait("start", task=queued)
    eventually(lambda: project.output(long))
    volunteer.stop(stock)

    volunteer.start()
    volunteer.probe.release()
    volunteer.update(project)
    project.wait_for_successes()
    assert len(volunteer.probe.events("done")) == 3
    assert len(project.hosts) == 1
    assert {request.markup.text("host_cpid") for request in project.requests} == {identity}
    numbers = [request.markup.number("rpc_seqno") for request in project.requests[1:]]
    assert numbers == sorted(set(numbers))


def test_the_stock_client_reports_a_finished_task_that_left_an_optional_output_out(volunteer, project):
    project.add_version()
    project.add_job(outputs=[Output(), Output("extra", optional=True)])
    project.damage("upload", stalled(0, threading.Event()))
    ours = volunteer.start(project)
    eventually(lambda: project.calls_to("upload"))
    volunteer.stop(ours)
    volunteer.start_stock()
    project.wait_for_successes()


def test_the_stock_client_keeps_a_task_whose_own_build_has_had_its_number_raised(volunteer, project):
    volunteer.app_info(project)
    project.add_version()
    name = project.add_job("--until go --checkpoint 0.2")
    ours = volunteer.start(project)
    eventually(lambda: saved_s(volunteer, name))
    volunteer.stop(ours)
    volunteer.app_info(project, version_num=101)
    ours = volunteer.start()
    volunteer.probe.wait("start", 2)
    volunteer.stop(ours)
    volunteer.start_stock()
    assert float(volunteer.probe.wait("start", 3)[2]["resumed"]) > 0


def test_a_task_that_the_stock_client_left_stuck_in_uploading_is_ended_by_the_state_of_its_file(volunteer, project):
    project.add_version()
    here, gone = project.add_jobs(2)
    project.replace("upload", Answer(status=503), ALWAYS)
    ours = volunteer.start(project)
    eventually(lambda: [task.findtext("state") for task in volunteer.tasks().values()] == ["4", "4"])
    volunteer.stop(ours)
    path = volunteer.dir / "client_state.xml"
    stuck = re.sub("<persistent_file_xfer>.*?</persistent_file_xfer>", "", path.read_text(), flags=re.DOTALL)
    path.write_text(stuck.replace("<status>1<", "<status>0<"))
    (volunteer.project_dir(project) / f"{gone}_out").unlink()
    project.mend()
    volunteer.start()
    assert [report.exit_status for report in project.wait_for_reports([here, gone])] == [0, -187]
    assert project.output(here)
