"""Orders, signals and trouble that reach the real `stoker client` at a bad moment."""

import shutil
import threading

import pytest

from tests.doubles.project import ALWAYS, Answer, Output, stalled
from tests.support.command import eventually
from tests.support.driver import card


def test_a_tasks_gpu_memory_is_not_taken_for_another_programs(volunteer, project):
    volunteer.driver.install(card(total_mib=10 << 10))
    project.add_version(gpus=0.5, cpus=0.1, gpu_ram=4 << 30)
    project.add_job("--until go --need-mib 4000")
    volunteer.start(project)
    volunteer.probe.wait("context")
    eventually(lambda: volunteer.stoker.json("devices", "--dir", volunteer.dir)["devices"][0]["free_bytes"] < 7 << 30)
    project.add_job("--until go --need-mib 4000")
    volunteer.update(project)
    volunteer.probe.wait_until_busy(0, 0)


def test_it_starts_with_the_network_off_and_a_task_that_needs_it(volunteer, project):
    project.add_version(extra={"needs_network": True})
    project.add_job("--until go")
    client = volunteer.start(project)
    volunteer.probe.wait("start")
    volunteer.boinccmd("--set_network_mode", "never")
    volunteer.stop(client)

    volunteer.start()
    volunteer.wait_for_reason("network")
    volunteer.probe.release()
    volunteer.boinccmd("--set_network_mode", "auto")
    project.wait_for_successes()


def test_a_task_that_is_aborted_while_it_uploads_keeps_its_stderr_and_counts_once(volunteer, project):
    project.add_version()
    name = project.add_job("--seconds 0.1 --say marker")
    project.replace("upload", Answer(status=503), ALWAYS)
    volunteer.start(project).says("Temporarily failed upload")
    volunteer.boinccmd("--task", project.url, name, "abort")
    (report,) = project.wait_for_reports()
    assert report.exit_status == 203 and "marker" in report.stderr
    status = volunteer.rpc("get_project_status").find("*/project")
    assert [status.findtext(tag) for tag in ("njobs_success", "njobs_error")] == ["0", "1"]
    assert float(status.findtext("elapsed_time")) == pytest.approx(report.markup.number("final_elapsed_time"))


def test_outputs_that_cannot_be_kept_do_not_hold_up_the_exit_and_are_not_lost(volunteer, project):
    volunteer.stoker.obey_permissions()
    project.add_version()
    project.add_job("--until go", outputs=[Output(copy=True)])
    client = volunteer.start(project)
    volunteer.probe.wait("start")
    volunteer.project_dir(project).chmod(0o555)
    volunteer.probe.release()
    client.says("Cannot keep the outputs")
    volunteer.stop(client)

    volunteer.project_dir(project).chmod(0o755)
    volunteer.start()
    project.wait_for_successes()
    assert len(volunteer.probe.events("start")) == 1


def test_a_network_that_comes_back_ends_the_back_off_but_is_no_order_to_call(volunteer, project):
    project.replace("scheduler", Answer(status=503))
    client = volunteer.start(project)
    client.says("Scheduler request failed")
    volunteer.boinccmd("--set_network_mode", "never")
    volunteer.boinccmd("--network_available")
    assert client.output.count("Sending scheduler request") == 1
    volunteer.boinccmd("--set_network_mode", "auto")
    client.says("Scheduler request completed")
    assert "as the user asked" not in client.output


def test_an_idle_client_exits_once_some_project_has_answered(volunteer, projects):
    late, down, strict = map(projects, ("late", "down", "strict"))
    late.add_version()
    late.add_job()
    for project in late, down, strict:
        project.replace("master", Answer(status=503), ALWAYS)
    client = volunteer.start(late, down, strict, flags=["--exit_when_idle"])
    eventually(lambda: client.output.count("Scheduler request failed") == 3)
    strict.accounts.clear()
    late.mend()
    strict.mend()
    volunteer.boinccmd("--network_available")
    client.ends()
    late.wait_for_successes()


@pytest.mark.parametrize("own_name", ["own_build", "probe_100_cpu"])
def test_removing_app_info_brings_back_the_projects_program_and_keeps_the_users(volunteer, project, own_name):
    path = volunteer.app_info(project)
    path.write_text(path.read_text().replace("own_build", own_name))
    own = shutil.move(path.with_name("own_build"), path.with_name(own_name))
    own.write_bytes(content := own.read_bytes() + b"the user's")
    project.add_version()
    project.add_job("--until go")
    volunteer.start(project)
    volunteer.probe.wait("start")

    path.unlink()
    volunteer.boinccmd("--read_cc_config")
    name = project.add_job()
    volunteer.update(project)
    project.wait_for_successes([name])
    assert path.with_name("probe_100_cpu").read_bytes() == project.program
    assert content in [file.read_bytes() for file in path.parent.glob(f"{own_name}*")]


def test_tasks_in_a_reply_that_is_on_its_way_at_the_exit_are_kept(volunteer, project):
    project.add_version()
    project.add_job()
    project.damage("scheduler", stalled(100, until := threading.Event()))
    client = volunteer.start(project)
    eventually(lambda: project.sent)
    client.process.terminate()
    client.says("Exiting")
    until.set()
    client.ends()
    assert not volunteer.probe.events()

    volunteer.start()
    project.wait_for_successes()
