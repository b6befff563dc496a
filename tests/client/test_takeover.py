"""Changing between Debian's client and ours in mid-task."""

from tests.doubles.project import ALWAYS, Answer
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
