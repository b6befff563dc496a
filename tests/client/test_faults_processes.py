"""Apps that will not stop, have stopped by themselves, or have outlived their client."""

import threading

from tests.doubles.project import File, stalled
from tests.support.command import alive, eventually
from tests.support.driver import card


def test_app_that_ignores_quit_holds_up_only_its_own_card(volunteer, project):
    probe = volunteer.probe
    volunteer.driver.install(*[card()] * 4)
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(8, "--ignore-quit --until go")
    project.generous = True
    volunteer.start(project)
    probe.wait_until_busy(0, 1, 2, 3)
    volunteer.wait_for_tasks(8)
    stubborn, *others = (start.task for start in probe.running())
    volunteer.boinccmd("--task", project.url, stubborn, "suspend")
    pid = probe.wait("quit", task=stubborn)[0].pid
    for name in others:
        probe.release(name)
    project.wait_for_successes(others)
    probe.wait("context", 7)
    assert alive(pid)
    assert probe.busy_cards() == [0, 1, 2, 3]

    probe.release(stubborn)
    assert probe.card(probe.wait("context", 8)[7]) == probe.cards(stubborn)[0]
    assert set(probe.peak_per_card().values()) == {1}


def test_orphans_of_a_killed_client_are_adopted_or_ended_before_their_cards_are_used(volunteer, project):
    probe = volunteer.probe
    volunteer.driver.install(card(), card())
    volunteer.cc_config(quit_grace_seconds=1)
    project.add_version(gpus=1, cpus=0.1)
    names = [project.add_job(f"{manner} --checkpoint 0.5 --until go") for manner in ("", "--ignore-quit")]
    project.add_job("--until go", deadline=14 * 86400)
    project.generous = True
    client = volunteer.start(project)
    volunteer.wait_for_tasks(3)
    for name in names:
        probe.wait("checkpoint", task=name)
    volunteer.kill(client)
    volunteer.start()

    def both_cards_run_tasks_that_the_client_knows():
        busy = probe.busy_cards()
        assert len(busy) == len(set(busy)), "two processes share a card"
        known = {task.findtext("active_task/pid") for task in volunteer.tasks().values()}
        return busy == [0, 1] and {str(start.pid) for start in probe.running()} <= known

    eventually(both_cards_run_tasks_that_the_client_knows, "the tasks to run again")
    probe.release()
    assert not any("lockfile" in report.stderr for report in project.wait_for_successes())
    for name in names:
        assert all(float(start["resumed"]) >= 0.5 for start in probe.events("start", name)[1:])


def test_frozen_app_is_shown_as_not_responding_and_then_restarted_from_its_checkpoint(volunteer, project):
    volunteer.driver.install(card())
    volunteer.cc_config(frozen_seconds=6, quit_grace_seconds=1)
    project.add_version(gpus=1, cpus=0.1)
    project.add_job("--seconds 2 --checkpoint 0.5 --freeze --at 1.5 --times 1")
    volunteer.start(project)
    pid = volunteer.probe.wait("frozen")[0].pid
    volunteer.wait_for_reason("not responding")
    project.wait_for_successes()
    assert not alive(pid)
    _, again = volunteer.probe.events("start")
    assert float(again["resumed"]) >= 1


def test_short_pause_of_gpu_work_suspends_in_memory(volunteer, project):
    volunteer.driver.install(card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_job("--until go")
    volunteer.start(project)
    volunteer.probe.wait("context")
    volunteer.boinccmd("--set_gpu_mode", "never", 3)
    eventually(lambda: {event.kind for event in volunteer.probe.events()} & {"resumed", "exit"}, "the pause to end")
    volunteer.probe.release()
    project.wait_for_successes()
    story = [event.kind for event in volunteer.probe.events()]
    assert story == ["start", "context", "suspended", "resumed", "done", "exit"]


def test_a_kill_at_each_step_from_download_to_acknowledgement_loses_nothing(volunteer, project):
    project.add_version()
    data = File("data", bytes(range(256)) * 400, "in")
    name = project.add_job("--seconds 0 --input in", inputs=[data])
    steps = [("download", "/data", 50_000), ("upload", "<get_file_size>", 0), ("upload", "<data>", 0)]
    steps.append(("scheduler", "<final_cpu_time>", 0))
    for kind, words, after_bytes in steps:
        project.damage(kind, stalled(after_bytes, threading.Event()), name=words)
    for kind, words, _ in steps:
        client = volunteer.start(project)
        wait_for_call(project, kind, words)
        volunteer.kill(client)
    volunteer.start()
    eventually(lambda: not volunteer.tasks(), "the acknowledgement")
    project.wait_for_successes()
    assert project.output(name).endswith(data.content) and len(volunteer.probe.events("start")) == 1


def wait_for_call(project, kind, words):
    eventually(
        lambda: any(words.encode() in call.target.encode() + call.body for call in project.calls_to(kind)), words
    )
