"""`stoker client`'s flags, and the other commands on its directory."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.boinc import require
from tests.support.command import REPOSITORY, alive, eventually
from tests.support.driver import card


def test_status_why_logs_and_devices_reach_the_client(volunteer, project, stoker):
    volunteer.driver.install(card(), card("Small", total_mib=4096))
    project.add_version(gpus=1, cpus=0.1, gpu_ram=8 << 30)
    first, second = project.add_jobs(2, "--until go --say marker")
    client = volunteer.start(project)
    volunteer.probe.wait("context")
    where = "--dir", volunteer.dir

    status = stoker.json("status", *where)
    assert [(job["job"], job["cards"]) for job in status["running"]] == [(first, [0])]
    assert status["projects"][0]["tasks"] == {
        "downloading": 0,
        "waiting": 1,
        "running": 1,
        "uploading": 0,
        "to_report": 0,
    }
    assert "needs 8 GiB of GPU memory, and the card has 4 GiB" in stoker("why", "card", "1", *where)
    assert "Card 0: in use; card 1: the job needs 8 GiB" in stoker("why", second, *where)
    assert "alpha, " in stoker("why", "Alpha", *where)
    assert "marker" in stoker("logs", first, *where)
    assert "matches several tasks" in stoker("logs", "probe", *where, status=2)
    stoker("devices", "pause", "0", *where)
    volunteer.wait_for_reason("paused")

    volunteer.stop(client)
    stoker.folder = volunteer.dir  # where --dir can be left out
    assert "The client is not running" in stoker("status")
    assert [row["state"] for row in stoker.json("status", "--jobs")] == ["waiting"] * 2
    volunteer.dir.chmod(0o555)
    (volunteer.dir / "client.db").chmod(0o400)
    stoker.obey_permissions()
    assert "1 project" in stoker("status")
    (volunteer.dir / "client.db").chmod(0)
    assert "as the user that the client runs as" in stoker("status", status=1)
    assert stoker.json("client", "--show_projects") == [{"url": project.url, "name": "alpha"}]


def test_a_directory_holds_one_client_or_one_run(volunteer, stoker):
    volunteer.start()
    assert "Another `stoker client`" in stoker("client", "--dir", volunteer.dir, "--no_gui_rpc", status=1)
    assert "Another `stoker client`" in stoker("handback", "--dir", volunteer.dir, status=1)
    assert "data directory of `stoker client`" in stoker(
        "run", "--dir", volunteer.dir, *stoker.commands("true"), status=2
    )
    stoker("run", *stoker.commands("true"))
    assert "holds the state of `stoker run`" in stoker("client", "--dir", ".stoker", status=2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--attach_project", "ftp://127.0.0.1/", "key"], "is not a project's URL"),
        (["--attach_project", "http://../", "key"], "is not a project's URL"),
        (["--attach_project", "http://127.0.0.1:1/", " "], "account key is missing"),
        (["--detach_project", "http://127.0.0.1:1/"], "is not attached"),
    ],
)
def test_a_bad_flag_changes_nothing(stoker, flags, words):
    assert words in stoker("client", "--no_gui_rpc", *flags, status=2)
    assert not list(stoker.folder.glob("account_*"))


def test_a_second_ctrl_c_kills_an_app_that_ignores_the_first(volunteer, project):
    project.add_version()
    project.add_job("--until go --ignore-quit --ignore-term")
    client = volunteer.start(project, flags=["--json", "--saver"])
    (start,) = volunteer.probe.wait("start")
    eventually(lambda: float(volunteer.tasks()[start.task].findtext("active_task/fraction_done")))
    client.process.send_signal(signal.SIGINT)
    volunteer.probe.wait("quit")
    client.process.send_signal(signal.SIGINT)
    lines = [json.loads(line) for line in client.ends(130).splitlines()]
    assert not alive(start.pid)
    assert ("alert", "stoker does not act on --saver") in [(line["priority"], line["text"]) for line in lines]


def test_a_daemon_returns_once_it_answers(volunteer, stoker):
    stoker("client", "--dir", volunteer.dir, "--gui_rpc_port", volunteer.port, "--daemon", "--skip_cpu_benchmarks")
    volunteer.boinccmd("--quit")
    eventually(lambda: not stoker.json("status", "--dir", volunteer.dir)["active"])
    assert "Exiting" in (volunteer.dir / "stdoutdae.txt").read_text()


def test_the_systemd_unit_is_valid_and_unprivileged(tmp_path):
    require("systemd-analyze", "systemd")
    text = (REPOSITORY / "packaging/stoker-client.service").read_text()
    unit = tmp_path / "stoker-client.service"
    unit.write_text(text.replace("/opt/stoker/bin/stoker", "/bin/true"))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, env=os.environ)
    assert result.returncode == 0 and unit.name not in result.stderr
    assert "\nUser=boinc\n" in text
