"""The user's options and preferences, as they act on the real `stoker client`."""

import os
import shutil
import subprocess
import time
from xml.etree import ElementTree

from tests.doubles.project import File
from tests.support.command import eventually
from tests.support.driver import card

_RUNNING = "1"


def test_each_limit_stops_the_tasks_that_it_should_when_it_is_read_again(volunteer, project, tmp_path):
    volunteer.driver.install(card(temperature=70))
    volunteer.cc_config(ncpus=4)
    project.add_version("cpu")
    project.add_version("gpu", gpus=1, cpus=0.01)
    project.add_jobs(4, "--until go --pick none", app="cpu")
    project.add_job("--until go", app="gpu")
    volunteer.start(project)

    def running():
        names = [name for name, task in volunteer.tasks().items() if task.findtext("*/active_task_state") == _RUNNING]
        return tuple(sum(f"_{app}_" in name for name in names) for app in ("cpu", "gpu"))

    def expect(counts, options=None, preferences=None, rules=None):
        volunteer.cc_config(ncpus=4, **options or {})
        volunteer.preferences(**preferences or {})
        volunteer.app_config(project, **rules or {"project_max_concurrent": 0})
        volunteer.rpc("read_cc_config")
        volunteer.rpc("read_global_prefs_override")
        eventually(lambda: running() == counts, f"{counts} with {options}, {preferences} and {rules}")

    hour = time.localtime().tm_hour
    with subprocess.Popen([shutil.copy(shutil.which("cat"), tmp_path / f"game{os.getpid()}")], stdin=subprocess.PIPE):
        expect((4, 1))
        expect((1, 1), rules={"project_max_concurrent": 2})
        expect((4, 0), {"exclusive_gpu_app": f"game{os.getpid()}"})
        expect((0, 0), {"exclusive_app": f"game{os.getpid()}"})
    expect((1, 1), preferences={"max_ncpus_pct": 50})  # the limit is hard, and the GPU task has a part of it
    expect((4, 0), {"no_gpus": 1})
    expect((0, 0), preferences={"start_hour": (hour + 2) % 24, "end_hour": (hour + 3) % 24})
    expect((4, 0), {"gpu_temperature": {"max_temperature": 60}})
    expect((0, 0), {"start_delay": 3600})
    expect((4, 1))


def test_options_shape_the_request_and_the_app_and_one_task_can_be_the_last(volunteer, project):
    volunteer.cc_config(
        ncpus=1,
        alt_platform="riscv64-linux",
        device_name="attic",
        disallow_attach=1,
        exit_after_finish=1,
        fetch_minimal_work=1,
        process_priority=1,
    )
    volunteer.preferences(disk_interval=17)
    project.add_version()
    project.add_jobs(5, "--until go")
    client = volunteer.start(project)
    (start,) = volunteer.probe.wait("start")
    assert int(start["nice"]) in (10, max(10, os.nice(0)))  # only root may raise a priority
    assert "riscv64-linux" in project.requests[0].platforms
    assert project.requests[0].markup.text("domain_name") == "attic"
    assert float(ElementTree.parse(volunteer.dir / "slots/0/init_data.xml").findtext("checkpoint_period")) == 17
    refused = volunteer.rpc("project_attach", project_url=f"{project.url}other/", authenticator="key")
    assert "disallow_attach" in refused.findtext("error")
    assert len(project.sent) == 1
    volunteer.probe.release()
    client.ends()


def test_the_disk_limit_and_the_transfer_quota_hold_work_back_until_they_are_lifted(volunteer, project, stoker):
    volunteer.preferences(disk_max_used_gb=1e-9)
    project.add_version()
    project.add_job("--until go", inputs=[File("data", b"x" * (2 << 20))])
    client = volunteer.start(project)
    client.says("Scheduler request completed")
    assert not project.sent and "disk" in stoker("why", "--dir", volunteer.dir)

    volunteer.preferences(daily_xfer_limit_mb=1, daily_xfer_period_days=1)
    volunteer.boinccmd("--read_global_prefs_override")
    client.says("Suspending network activity: the network is paused")
    assert volunteer.rpc("get_cc_status").findtext("*/network_suspend_reason") == "2048"

    volunteer.preferences()
    volunteer.boinccmd("--read_global_prefs_override")
    volunteer.probe.release()
    project.wait_for_successes()
