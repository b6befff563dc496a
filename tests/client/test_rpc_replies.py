"""What tools are told: as much as the stock client tells, in a form that their parsers can read."""

import re
import shlex
import subprocess
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.doubles.project import Answer, File, stalled
from tests.support.boinc import require
from tests.support.command import eventually
from tests.support.driver import card

SAMPLES = Path(__file__).with_name("samples")


def paths(element, above=""):
    here = f"{above}/{element.tag}"
    return {here}.union(*(paths(child, here) for child in element))


@pytest.fixture
def busy(volunteer, project):
    """Two cards with a task each, and a third task in the queue. Returns the tasks by their `resources`."""
    volunteer.driver.install(card(), card())
    project.add_version(gpus=1, cpus=0.05, extra={"dont_throttle": True})
    project.add_jobs(3, "--until go --checkpoint 0.2")
    volunteer.start(project)
    volunteer.wait_for_tasks(3)
    eventually(lambda: len(volunteer.rpc("get_results").findall(".//progress_rate")) == 2, "progress")
    return {task.findtext("resources"): task for task in volunteer.tasks().values()}


def test_replies_hold_every_tag_that_the_stock_client_s_do_and_no_account_key(volunteer, project, busy):
    for operation in ("get_state", "get_cc_status", "get_disk_usage"):
        stock = paths(ElementTree.parse(SAMPLES / f"rpc_{operation}.reply.xml").getroot())
        lacking = stock - paths(volunteer.rpc(operation))
        assert not {path for path in lacking if not re.search("opencl_cpu_prop|wsl_available", path)}  # it has neither
    lists = {
        "get_simple_gui_info": {"project": 1, "result": 2},
        "get_screensaver_tasks": {"result": 2},
        "get_project_status": {"project": 1},
        "get_statistics": {"project_statistics/daily_statistics": 1},
        "get_daily_xfer_history": {"dx": 1},
        "get_all_projects_list": {"project": 0, "account_manager": 1},
        "get_global_prefs_working": {"work_buf_min_days": 1},
        "get_project_init_status": {"url": 1},
    }
    for operation, counts in lists.items():
        assert {path: len(volunteer.rpc(operation)[0].findall(path)) for path in counts} == counts, operation
    assert len(volunteer.rpc("get_results", active_only=1)[0]) == 2
    for operation in ("get_state", "get_messages", "get_notices", *lists):
        assert project.key not in volunteer.rpc_text(operation)


def test_a_task_shows_its_card_and_a_queued_one_has_a_reason_but_is_not_postponed(volunteer, project, busy):
    needs = "0.05 CPUs + 1 NVIDIA GPU"
    assert set(busy) == {f"{needs} (device 0)", f"{needs} (device 1)", needs}
    for number in (0, 1):
        task = busy[f"{needs} (device {number})"]
        assert volunteer.probe.cards(task.findtext("name")) == [number]
        assert int(task.findtext("active_task/pid")) == volunteer.probe.events("start", task.findtext("name"))[0].pid
    assert busy[needs].findtext("scheduler_wait_reason")
    assert busy[needs].find("scheduler_wait") is None

    state = volunteer.boinccmd("--get_state")
    assert sorted(re.findall(r"active_task_state: (\w+)", state)) == ["EXECUTING", "EXECUTING", "UNINITIALIZED"]
    assert f"resources: {needs} (device 1)" in volunteer.boinccmd("--get_tasks")
    assert "user_name: Volunteer" in volunteer.boinccmd("--get_simple_gui_info")
    assert f"master URL: {project.url}" in volunteer.boinccmd("--get_project_status")
    assert volunteer.boinccmd("--get_project_urls").split() == [project.url]
    assert re.search(r"disk usage: 0\.\d*[1-9]", volunteer.boinccmd("--get_disk_usage"))
    assert "NVIDIA GPU" in volunteer.boinccmd("--get_host_info")
    assert "Client version: 8." in volunteer.boinccmd("--client_version")
    assert re.search(r"[1-9]\d* bytes downloaded", volunteer.boinccmd("--get_daily_xfer_history"))
    count = int(volunteer.boinccmd("--get_message_count").split()[-1])
    assert volunteer.boinccmd("--get_messages", count - 1).startswith(f"{count}: ")


def test_each_task_of_a_long_queue_has_its_own_name_estimate_and_state(volunteer, project):
    volunteer.cc_config(ncpus=1)
    project.generous = True
    project.add_version()
    sizes = {project.add_job("--until go", estimate=size): size for size in [100, 100, 100, 300, 200] * 60}
    odd = project.jobs[-1].name = "fish&chips_0"
    sizes[odd] = sizes.popitem()[1]
    volunteer.start(project)
    volunteer.wait_for_tasks(300)
    held = list(sizes)[151]
    volunteer.rpc("suspend_result", project_url=project.url, name=held)
    tasks = volunteer.tasks()
    assert list(tasks) == list(sizes)
    assert [name for name, task in tasks.items() if task.find("suspended_via_gui") is not None] == [held]
    waiting = {name: task for name, task in tasks.items() if task.find("active_task") is None}
    paces = [float(task.findtext("estimated_cpu_time_remaining")) / sizes[name] for name, task in waiting.items()]
    assert len(paces) >= 299 and paces == pytest.approx([paces[0]] * len(paces), rel=0.001) and paces[0] > 0
    assert volunteer.boinccmd("--get_tasks").count("WU name:") == 300


def test_a_task_that_no_card_can_take_is_postponed_with_its_reason(volunteer, project, busy):
    volunteer.cc_config(exclude_gpu={"url": project.url})
    volunteer.boinccmd("--read_cc_config")
    task = volunteer.tasks()[busy["0.05 CPUs + 1 NVIDIA GPU"].findtext("name")]
    assert task.find("scheduler_wait") is not None
    assert "exclu" in task.findtext("scheduler_wait_reason")


def test_a_task_whose_own_program_is_gone_is_still_shown(volunteer, project):
    path = volunteer.app_info(project)
    name = project.add_job("--until go")
    volunteer.start(project)
    volunteer.wait_for_tasks(1)
    path.write_text(path.read_text().replace(">probe<", ">other<"))
    volunteer.boinccmd("--read_cc_config")
    assert f"name: {name}" in volunteer.boinccmd("--get_state")


def test_boinctui_shows_the_tasks_and_the_log(volunteer, project, busy, tmp_path):
    require("boinctui", "boinctui")
    require("tmux", "tmux")
    project.send_message("Fish & chips", priority="low")
    volunteer.update(project)
    tool = ["boinctui", f"--boinchost=127.0.0.1:{volunteer.port}", f"--pwd={volunteer.password}"]

    def tmux(*words):
        environment = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        command = ["tmux", "-S", "tmux.sock", *words]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    def shows(pattern):
        eventually(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.DOTALL), pattern)

    tmux("new-session", "-d", "-x", "220", "-y", "70", shlex.join(tool))
    try:
        shows(r"Run .*alpha_probe_\d_0.*Run .*alpha_probe_\d_0.*Wait .*alpha_probe_\d_0")
        shows("Fish & chips")
    finally:
        tmux("kill-server")


def test_a_transfer_shows_how_far_it_is_and_can_be_retried_and_aborted(volunteer, project):
    project.add_version()
    name = project.add_job(inputs=[File("data", bytes(300_000), "in")])
    project.replace("download", Answer(status=503), name="data")
    project.damage("download", stalled(100_000, ended := threading.Event()), times=2, name="data")
    volunteer.start(project)

    def shown(field):
        return float(volunteer.rpc("get_file_transfers").findtext(f".//file_transfer[name='data']/{field}", "0"))

    eventually(lambda: shown("persistent_file_xfer/num_retries") == 1, "a failed attempt")
    volunteer.boinccmd("--file_transfer", project.url, "data", "retry")
    eventually(lambda: shown("file_xfer/bytes_xferred") == 100_000, "the first part")
    assert shown("nbytes") == 300_000
    assert shown("persistent_file_xfer/last_bytes_xferred") == 100_000
    spent_s = shown("persistent_file_xfer/time_so_far")
    eventually(lambda: shown("persistent_file_xfer/time_so_far") > spent_s + 0.1, "its time to run")
    assert re.search(r"direction: download.*xfer active: yes", volunteer.boinccmd("--get_file_transfers"), re.DOTALL)
    volunteer.boinccmd("--file_transfer", project.url, "data", "abort")
    ended.set()
    assert not project.wait_for_reports([name])[0].succeeded
    assert "No such transfer: data" in volunteer.boinccmd("--file_transfer", project.url, "data", "retry", status=255)


def test_a_project_s_text_breaks_no_reply(volunteer, project):
    link = "<gui_url><name>Q&A</name><description>a <b>bold \x03 one</description><url>http://x/?a&b</url></gui_url>"
    project.reply_fields |= {
        "project_name": "A&B &lt;/project&gt; é",
        "team_name": "long " * 2000,
        "gui_urls": f"{link}<ended/><ifteam>{link}</ifteam>",
    }
    project.add_version()
    name = project.add_job("--until go --say " + "x" * 5000)
    project.send_message("one ]]> two </body> & three", priority="low")
    project.post_news("T" * 5000, "<p>News &amp; views</p>")
    volunteer.start(project)
    volunteer.wait_for_tasks(1)
    eventually(lambda: any("<p>News &amp; views</p>" in notice for notice in volunteer.notices()), "the news")

    shown = volunteer.rpc("get_state").find("client_state/project")
    assert shown.findtext("project_name") == "A&B </project> é"
    assert [[field.text for field in each] for each in shown.iter("gui_url")] == [
        ["Q&A", "a <b>bold \ufffd one", "http://x/?a&b"]
    ]
    assert shown.find("ended") is None
    assert "one ]]> two </body> & three" in [body.text for body in volunteer.rpc("get_messages").iter("body")]
    assert f"name: {name}" in volunteer.boinccmd("--get_state")
    assert "[A&B </project> é] one ]]> two </body> & three" in volunteer.boinccmd("--get_messages", 0)
    assert "<p>News &amp; views</p>" in volunteer.boinccmd("--get_notices", 0)


def test_a_tool_gets_each_notice_once_and_is_told_to_start_afresh_when_one_goes(volunteer):
    volunteer.cc_config(lasting_typo=1)
    volunteer.start()
    with volunteer.connect() as manager:
        assert manager.log_in(volunteer.password)

        def notices_after(seqno):
            reply = ElementTree.fromstring(manager.ask(f"<get_notices><seqno>{seqno}</seqno></get_notices>"))
            return {int(each.findtext("seqno")): each.findtext("description") for each in reply.iter("notice")}

        before = notices_after(0)
        assert "lasting_typo" in str(before)
        assert notices_after(max(before)) == {}
        volunteer.cc_config(lasting_typo=1, passing_typo=1)
        volunteer.boinccmd("--read_cc_config")
        ((newest, text),) = notices_after(max(before)).items()
        assert "passing_typo" in text

        volunteer.cc_config(lasting_typo=1)
        volunteer.boinccmd("--read_cc_config")
        (mark, _), *afresh = notices_after(newest).items()
        assert (mark, dict(afresh)) == (-1, before)
        assert notices_after(newest) == {}
