"""The life of tasks and files under the real `stoker client`."""

import contextlib
import gzip
import re
import shutil
import subprocess
import time

import pytest

from stoker._client.datadir import DataDir
from stoker._client.state import State
from stoker._model.projects import Backoff, Standing
from tests.doubles.project import ALWAYS, Answer, File, Output, cut_short, edited, endless, wrong_bytes
from tests.doubles.project.markup import element
from tests.support.command import alive, eventually
from tests.support.driver import card


def test_a_new_user_attaches_and_the_client_exits_when_all_is_reported(volunteer, projects):
    project = projects("alpha", https=True)
    project.add_version()
    names = project.add_jobs(3, "--seconds 0.1 --input in --say hello", inputs=[File("data", b"payload", "in")])
    volunteer.trust(project)
    volunteer.cc_config(report_results_immediately=0)
    flags = ["--attach_project", project.url, project.key, "--exit_when_idle"]

    volunteer.start(flags=flags, wait=False).ends()

    assert all("hello" in report.stderr for report in project.wait_for_successes(names))
    assert all(project.output(name).endswith(b"payload") for name in names)
    assert [path.name for path in volunteer.project_dir(project).iterdir()] == ["probe_100_cpu"]
    assert not list(volunteer.dir.glob("slots/*/*"))
    assert len(next(volunteer.dir.glob("job_log_*.txt")).read_text().splitlines()) == 3
    with contextlib.closing(State(DataDir(volunteer.dir))) as state:
        state.find(project.url).save(Standing(backoffs={"cpu": Backoff(time.time() + 86400, 86400)}))
        state.commit()
    volunteer.start(flags=flags, wait=False).ends()  # a service gives the same flags each time
    assert len(project.hosts) == 1


def test_compressed_copied_and_optional_files(volunteer, project):
    project.add_version()
    data = File("data", b"x" * 50_000, "deep/in", copy=True, gzip="url")
    outputs = [Output(copy=True, gzip=True), Output("extra", optional=True)]
    name = project.add_job("--seconds 0.1 --input deep/in", inputs=[data], outputs=outputs)
    volunteer.start(project)
    project.wait_for_successes()
    assert gzip.decompress(project.output(name)).endswith(data.content)


def test_a_sticky_file_stays_until_the_project_deletes_it(volunteer, project):
    project.add_version()
    project.add_job(inputs=[File("table", b"kept", sticky=True)])
    volunteer.start(project)
    project.wait_for_successes()
    path = volunteer.project_dir(project) / "table"
    assert volunteer.update(project).sticky_files == ["table"] and path.exists()
    project.send_once(delete_file_info="table")
    volunteer.update(project)
    eventually(lambda: not path.exists())


def test_trickles_and_an_early_upload_pass_while_the_task_runs(volunteer, project):
    project.add_version()
    name = project.add_job("--until go --trickle ping --upload early", outputs=[Output(), Output("early")])
    volunteer.start(project)
    eventually(lambda: project.trickles and project.output(name, "early"))
    project.send_trickle(name, "pong")
    volunteer.update(project)
    volunteer.probe.wait("trickle")
    volunteer.probe.wait("uploaded")
    volunteer.probe.release()
    project.wait_for_successes()
    assert len([call for call in project.calls_to("upload") if b"_early<" in call.body]) == 1


def test_the_project_and_the_user_abort_tasks(volunteer, project):
    volunteer.cc_config(ncpus=2)
    project.add_version()
    first, second, third, fourth = project.add_jobs(4, "--until go")
    volunteer.start(project)
    volunteer.probe.wait("start", 2)
    project.abort(first, if_not_started=True)
    project.abort(second)
    project.abort(fourth, if_not_started=True)
    volunteer.update(project)
    volunteer.probe.wait("start", task=third)
    volunteer.boinccmd("--task", project.url, third, "abort")
    assert [report.exit_status for report in project.wait_for_reports([second, third, fourth])] == [202, 203, 202]
    volunteer.probe.release()
    project.wait_for_successes([first])


def test_each_kind_of_failure_is_reported_with_its_status(volunteer, project):
    project.add_version()
    for app in ("crash", "big", "empty"):
        project.add_version(app)
    names = [
        project.add_job("--exit 7 --say sorry"),
        project.add_job("--signal 8", app="crash"),
        project.add_job("--seconds 0 --output-kib 9", app="big", outputs=[Output(max_nbytes=1000)]),
        project.add_job("--seconds 0 --no-output", app="empty"),
    ]
    volunteer.start(project)
    reports = project.wait_for_reports(names)
    assert [report.exit_status for report in reports] == [7, 8, -131, -161]
    assert "sorry" in reports[0].stderr and not project.uploads


def test_a_task_resumes_from_its_checkpoint_after_a_restart(volunteer, project):
    volunteer.driver.install(card(), card())
    project.add_version(gpus=1, cpus=0.1)
    names = project.add_jobs(2, "--until go --checkpoint 0.3")
    client = volunteer.start(project)
    eventually(
        lambda: (
            all(
                float(volunteer.tasks()[n].findtext("*/checkpoint_cpu_time", 0))
                for n in names
                if n in volunteer.tasks()
            )
            and len(volunteer.probe.events("checkpoint")) > 8
        )
    )
    volunteer.stop(client)
    assert not volunteer.probe.running()

    volunteer.start()
    volunteer.probe.wait("context", 4)
    for name in names:
        assert float(volunteer.probe.events("start", name)[1]["resumed"]) > 0
        assert len(set(volunteer.probe.cards(name))) == 1
    volunteer.probe.release()
    project.wait_for_successes()


def test_a_crash_between_finishing_and_reporting_loses_nothing(volunteer, project):
    project.add_version()
    uploading, unreported = project.add_jobs(2)
    project.replace("upload", Answer(status=503), ALWAYS, name=uploading)
    project.replace("scheduler", Answer(status=503), ALWAYS, name="final_cpu_time")
    client = volunteer.start(project)
    client.says("Temporarily failed upload")
    client.says("Scheduler request failed")
    volunteer.kill(client)
    project.mend()

    volunteer.start()
    volunteer.boinccmd("--network_available")
    project.wait_for_successes([uploading, unreported])
    assert len(volunteer.probe.events("start")) == 2


def test_a_program_that_is_changed_on_disk_is_fetched_again_and_not_run(volunteer, project):
    project.add_version()
    project.add_job()
    volunteer.start(project)
    project.wait_for_successes()
    marker = volunteer.dir / "ran"
    (volunteer.project_dir(project) / "probe_100_cpu").write_text(f"#!/bin/sh\ntouch {marker}\n")
    project.add_job()
    volunteer.update(project)
    project.wait_for_successes()
    assert not marker.exists()


def test_a_new_signing_key_is_taken_when_the_old_one_vouches_for_it(volunteer, project):
    project.add_version()
    project.add_job()
    volunteer.start(project)
    project.wait_for_successes()
    project.rotate_key()
    project.add_version("newer")
    project.add_job(app="newer")
    volunteer.update(project)
    project.wait_for_successes()


HOSTILE = {
    "truncated": ("scheduler", cut_short(900), "Scheduler request failed"),
    "endless": ("scheduler", endless, "Scheduler request failed"),
    "path": ("scheduler", edited("probe_100_cpu", "../../escaped"), "holds `..`"),
    "wrong program": ("download", wrong_bytes, "Backing off"),
}


@pytest.mark.parametrize(("kind", "change", "words"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_project_is_backed_off_and_the_others_carry_on(volunteer, projects, kind, change, words):
    bad, good = projects("bad"), projects("good")
    for project in bad, good:
        project.add_version()
    bad.add_jobs(50)
    bad.jobs_per_reply = 2
    bad.damage(kind, change, ALWAYS)
    client = volunteer.start(bad, good)
    client.says(words)
    good.add_jobs(6)
    volunteer.update(good)
    good.wait_for_successes()
    assert len(bad.sent) <= 6
    assert not [event for event in volunteer.probe.events() if event.task.startswith("bad")]
    assert not list(volunteer.dir.parent.rglob("escaped"))


def test_an_error_reply_leaves_the_venue_and_its_preferences(volunteer, project):
    project.reply_fields["host_venue"] = "home"
    project.set_preferences(work_buf_min_days=1)
    project.damage("scheduler", edited("</global_preferences>", _HOME + "</global_preferences>"))
    client = volunteer.start(project)

    def buffer():
        return float(volunteer.rpc("get_global_prefs_working").findtext("*/work_buf_min_days"))

    eventually(lambda: buffer() == 2)
    project.replace("scheduler", _DOWN)
    volunteer.rpc("project_update", project_url=project.url)
    client.says("database is down")
    assert volunteer.rpc("get_project_status").findtext("*/project/host_venue") == "home" and buffer() == 2


_HOME = '<venue name="home">\n<work_buf_min_days>2</work_buf_min_days>\n</venue>\n'
_DOWN = element("scheduler_reply", {"message": "The database is down", "request_delay": 1})


def test_the_users_overrides_outlast_replies_and_reach_later_apps(volunteer, project):
    rules = [{"app_name": app, "cmdline": "--nthreads 2", "avg_ncpus": 2} for app in ("probe", "later")]
    volunteer.app_config(project, app_version=rules)
    project.add_version(cmdline="--nthreads 1")
    project.add_job()
    volunteer.start(project)
    project.wait_for_successes()
    project.add_version("later")
    project.add_job()
    project.add_job(app="later")
    volunteer.update(project)
    project.wait_for_successes()
    assert [start["nthreads"] for start in volunteer.probe.events("start")] == ["2"] * 3

    (volunteer.project_dir(project) / "app_config.xml").unlink()
    volunteer.boinccmd("--read_cc_config")
    name = project.add_job()
    volunteer.update(project)
    assert volunteer.probe.wait("start", task=name)[0]["nthreads"] == "1"


def test_tasks_per_card_can_differ_between_cards_named_by_uuid(volunteer, project):
    volunteer.driver.install(card(), card(), card())
    volunteer.cc_config(exclude_gpu={"url": project.url, "uuid": volunteer.driver.uuid(0)})
    volunteer.app_config(project, app={"name": "probe", "gpu": {"uuid": volunteer.driver.uuid(2), "tasks_per_gpu": 3}})
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(6, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(1, 2, 2, 2)

    volunteer.cc_config(ignore_gpu=volunteer.driver.uuid(1))
    volunteer.boinccmd("--read_cc_config")
    volunteer.probe.wait_until_busy(0, 2, 2, 2)


def test_the_users_own_build_gets_work_for_a_declared_accelerator(volunteer, project):
    volunteer.app_info(project, plan_class="fpga", avg_ncpus=0.1, coproc={"type": "fpga", "count": 1})
    project.add_version()
    project.add_jobs(3, "--until go --pick none")
    volunteer.start(project)
    volunteer.cc_config(coproc={"type": "fpga", "count": 2, "device_nums": "4 7"})
    volunteer.boinccmd("--read_cc_config")
    assert sorted(start["init"] for start in volunteer.probe.wait("start", 2)) == ["4", "7"]
    volunteer.probe.release()
    project.wait_for_successes()
    assert project.requests[-1].anonymous and not project.calls_to("download")


def test_tasks_wait_while_the_users_program_is_missing(volunteer, project):
    path = volunteer.app_info(project)
    volunteer.cc_config(ncpus=1)
    project.add_version()
    project.add_jobs(2, "--until go")
    client = volunteer.start(project)
    volunteer.probe.wait("start")
    volunteer.stop(client)
    good = path.read_text()
    path.write_text(good.replace("own_build", "own_biuld"))

    volunteer.start()
    volunteer.wait_for_reason("program")
    path.write_text(good)
    volunteer.probe.release()
    volunteer.boinccmd("--read_cc_config")
    project.wait_for_successes()


@pytest.mark.parametrize("order", ["reset", "detach"])
def test_a_reset_or_a_detach_ends_the_tasks_and_removes_their_files(volunteer, project, order):
    project.add_version()
    project.add_jobs(2, "--until go", inputs=[File("data", b"x", sticky=True)])
    volunteer.start(project)
    pids = [start.pid for start in volunteer.probe.wait("start", 2)]
    volunteer.boinccmd("--project", project.url, order)
    eventually(lambda: not any(map(alive, pids)) and not list(volunteer.dir.glob("slots/*/*")))
    assert not volunteer.tasks() and not (volunteer.project_dir(project) / "data").exists()
    assert len(list(volunteer.dir.glob("account_*"))) == (order == "reset")

    project.resend_lost = True
    volunteer.probe.release()
    if order == "detach":
        project.sent.clear()
        volunteer.boinccmd("--project_attach", project.url, project.key)
    volunteer.update(project)
    project.wait_for_successes()


def test_detach_when_done_waits_for_the_last_report(volunteer, project):
    project.add_version()
    project.add_job("--until go")
    volunteer.start(project)
    volunteer.probe.wait("start")
    volunteer.boinccmd("--project", project.url, "detach_when_done")
    volunteer.probe.release()
    project.wait_for_successes()
    eventually(lambda: not volunteer.project_dir(project).exists())


def test_a_backup_project_works_only_while_the_main_one_has_nothing(volunteer, projects):
    main, backup = projects("main"), projects("backup")
    volunteer.cc_config(ncpus=1)
    backup.set_project_preferences(resource_share=0)
    for project in main, backup:
        project.add_version()
    volunteer.start(main, backup)
    eventually(lambda: main.requests and backup.requests)
    backup.add_jobs(20, "--until go")
    volunteer.update(backup)
    volunteer.probe.wait("start")
    assert len(backup.sent) == 1
    main.add_jobs(3, "--until never")
    volunteer.update(main)
    eventually(lambda: main.sent)
    volunteer.probe.release()
    eventually(lambda: [event for event in volunteer.probe.events("start") if event.task.startswith("main")])
    assert len(backup.sent) == 1


def test_abort_jobs_on_exit_reports_every_task(volunteer, project):
    project.add_version()
    project.add_jobs(4, "--until go")
    client = volunteer.start(project, flags=["--abort_jobs_on_exit"])
    volunteer.probe.wait("start")
    volunteer.stop(client)
    assert {project.reports[name].exit_status for name in project.sent} == {194}


def test_a_container_task_is_given_back_and_none_is_advertised(volunteer, project):
    project.add_version(plan_class="vbox64")
    project.add_job()
    volunteer.start(project)
    assert "VirtualBox" in project.wait_for_reports()[0].stderr
    assert not re.search("virtualbox_version|docker_version", project.calls_to("scheduler")[0].body.decode())
    assert not volunteer.probe.events()


def test_an_abort_outlasts_a_crash(volunteer, project):
    project.add_version()
    name = project.add_job("--until go --ignore-quit")
    client = volunteer.start(project)
    volunteer.probe.wait("start")
    volunteer.boinccmd("--task", project.url, name, "abort")
    volunteer.kill(client)
    volunteer.start()
    assert project.wait_for_reports()[0].exit_status == 203 and len(volunteer.probe.events("start")) == 1


def test_the_limit_on_cpu_time_and_an_exclusive_app_pause_a_running_task(volunteer, project, stoker):
    volunteer.preferences(cpu_usage_limit=50)
    volunteer.cc_config(exclusive_app="some_game")
    project.add_version()
    name = project.add_job("--until go")
    client = volunteer.start(project)
    volunteer.probe.wait("resumed")
    volunteer.preferences()
    volunteer.boinccmd("--read_global_prefs_override")

    with subprocess.Popen([shutil.copy("/bin/cat", stoker.folder / "some_game")], stdin=subprocess.PIPE):
        client.says("Suspending computation")
        assert volunteer.rpc("get_cc_status").findtext("*/task_suspend_reason") == "512"
        assert volunteer.tasks()[name].findtext("active_task/active_task_state") == "9"
    volunteer.probe.release()
    project.wait_for_successes()
    assert len(volunteer.probe.events("start")) == 1
