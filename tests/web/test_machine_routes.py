"""A machine's dashboard without a browser: the guard, the orders, the metrics and the logs."""

import asyncio
import json
import os
import pty
import signal
import socket
import subprocess
from datetime import datetime
from unittest import mock

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from stoker._web.guard import Guard, only
from stoker._web.pages import health
from tests.doubles.project import Answer
from tests.support.command import alive, eventually, until
from tests.support.driver import card
from tests.web.visitor import Visitor

PRIVATE = ("/metrics", "/api/overview", "/api/jobs", "/api/job?id=1", "/api/timeline", "/api/log")


def test_the_guard_wants_our_host_our_page_and_the_token(stoker):
    visitor = Visitor(stoker.start("run", "--dashboard", *stoker.commands(until("end"))))
    visitor.wait_for(running=1)
    cancel = json.dumps({"verb": "cancel", "of": "job", "id": "1"})

    for path, body in (*((path, None) for path in PRIVATE), ("/api/order", cancel)):
        for given in (None, "Bearer", "Bearer wrong", "Bearer \xe9", visitor.token, f"Bearer {visitor.token[:-1]}"):
            assert visitor.request(path, body, Authorization=given)[0] == 401
        assert (
            visitor.request(f"{path}{'&' if '?' in path else '?'}token={visitor.token}", body, Authorization=None)[0]
            == 401
        )
    for path, body in (*((path, None) for path in (*PRIVATE, "/", "/health")), ("/api/order", cancel)):
        for host in ("other.example", f"localhost.other.example:{visitor.port}", "192.0.2.1", "", "[", "a:b"):
            assert visitor.request(path, body, Host=host)[0] == 403, host
        for origin in ("http://other.example", "null", f"http://127.0.0.1:{visitor.port + 1}"):
            assert visitor.request(path, body, Origin=origin)[0] == 403
        for site in ("cross-site", "same-site"):
            assert visitor.request(path, body, Sec_Fetch_Site=site)[0] == 403
    assert visitor.job("line-1")["state"] == "running"

    assert {visitor.request(path, Host="localhost:8080")[0] for path in PRIVATE} == {200}  # as through a tunnel
    link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document", "Authorization": None}
    status, headers, shell = visitor.request("/", **link)
    assert status == 200 and "line-1" not in shell and "unsafe" not in headers["Content-Security-Policy"]
    assert visitor.request("/health", Authorization=None)[::2] == (200, "ok\n")
    assert {visitor.request(f"/static/{name}")[0] for name in ("..%2Fguard.py", "../guard.py", "x.js")} == {404}

    for path in ("jobs?offset=-1", "jobs?offset=x", "job", "job?id=9", "job?id=%C2%B2", "timeline?window=nan"):
        assert visitor.request(f"/api/{path}")[0] == 400, path
    for body in (b"", b"\xff", b"{}", b'{"verb": "pause", "of": "card"}', b'{"verb": "pause", "of": "job", "id": "1"}'):
        assert visitor.request("/api/order", body)[0] == 400, body
    assert visitor.request("/api/order", " " * 20_000)[0] == 413


@pytest.mark.parametrize(
    ("host", "status"), [("box:8080", 200), ("BOX", 200), ("198.51.100.7:80", 200), ("box.other.example", 403)]
)
def test_beyond_loopback_the_guard_takes_our_name_and_any_number(host, status):
    transport = mock.Mock(get_extra_info={"sockname": ("192.0.2.1", 8080)}.get)

    async def ask():
        request = make_mocked_request("GET", "/health", {"Host": host}, transport=transport)
        try:
            return await Guard(only("token"), ["http://box:8080/"]).public(health)(request)
        except web.HTTPException as refusal:
            return refusal

    assert asyncio.run(ask()).status == status


def test_the_token_is_private_and_outlasts_a_restart_and_no_port_opens_unasked(stoker):
    stoker.write("wait.toml", f'[[variant]]\ncommand = ["sh", "-c", "{until(stoker.folder / "end")}"]\n')
    run = stoker.start("run", "--dashboard", "wait.toml")
    first = Visitor(run)
    assert first.token not in run.output, "a log is kept, and read by others"
    assert [each.laddr.ip for each in psutil.Process(run.process.pid).net_connections("tcp")] == ["127.0.0.1"]
    assert (stoker.folder / ".stoker/dashboard.token").stat().st_mode & 0o777 == 0o600
    first.wait_for(running=1)
    run.process.terminate()
    run.ends(130)

    plain = stoker.start("run", "wait.toml")
    plain.says("start")
    beside = stoker.start("dashboard", "--json")
    second = Visitor(beside)
    second.wait_for(running=1)
    assert second.token == first.token and json.loads(beside.output) == {"url": second.link}
    assert not psutil.Process(plain.process.pid).net_connections("tcp")
    beside.process.send_signal(signal.SIGINT)
    beside.ends(130)


def test_a_dashboard_that_cannot_be_served_says_why_and_runs_nothing(stoker):
    assert "will not do" in stoker("run", "--dashboard", "70000", "--", "touch", "ran", status=2)
    assert "Error" in stoker("dashboard", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in stoker("run", "--dashboard", port, "--", "touch", "ran", status=1)
    stoker.write(".stoker/dashboard.token", "")
    assert "Delete it" in stoker("run", "--dashboard", "--", "touch", "ran", status=2)
    assert not (stoker.folder / "ran").exists()


def test_jobs_are_found_cancelled_and_retried_anywhere_in_a_long_queue(stoker):
    lines = [until("end"), *(f"echo {number} >> ran" for number in range(2, 301))]
    run = stoker.start("run", "--dashboard", "--max-cpus", 1, *stoker.commands(*lines))
    visitor = Visitor(run)
    visitor.wait_for(running=1)

    page = visitor.get("jobs", state="waiting", offset=250)
    assert (page["total"], [job["name"] for job in page["rows"][::48]]) == (299, ["line-252", "line-300"])
    assert "CPU limit" in page["rows"][-1]["why"]["text"]
    assert [job["name"] for job in visitor.get("jobs", search="ECHO 77 >")["rows"]] == ["line-77"]
    assert visitor.get("jobs", search="%")["total"] == 0

    near, far, back = (visitor.job(f"line-{number}")["id"] for number in (2, 299, 3))
    for job in near, far, back:
        visitor.order("cancel", "job", job)
    assert "it has failed" in visitor.order("cancel", "job", far, status=400)
    first, last = (visitor.get("jobs", offset=offset)["rows"] for offset in (0, 296))
    assert [job["name"] for job in first[:2] + last] == [f"line-{number}" for number in (1, 4, 300, 2, 3, 299)]
    visitor.order("retry", "job", back)
    visitor.order("drain", "machine")
    stoker.write("end")
    visitor.wait_for(done=1, running=0, waiting=297, failed=2)
    assert not stoker.lines("ran")
    visitor.order("resume", "machine")

    assert "line-2 and line-299: it was cancelled" in run.ends(1)
    assert sorted(map(int, stoker.lines("ran"))) == [*range(3, 299), 300]


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_paused_batch_stands_still_and_can_be_resumed_or_interrupted(stoker, driver, gpus):
    driver.install(card())
    stoker.env |= driver.env
    run = stoker.start("run", "--dashboard", "--gpus", gpus, *stoker.commands("echo $$ > pid; exec sleep 600"))
    visitor, job = Visitor(run), psutil.Process(stoker.pid("pid"))
    for verb in ("pause", "resume", "pause"):
        visitor.order(verb, "machine")
        eventually(lambda: (job.status() == psutil.STATUS_STOPPED) == (verb == "pause"), verb)  # noqa: B023
    assert "paused at your request" in stoker("why", "line-1")
    assert visitor.get("timeline")["lanes"][0]["bars"][-1]["words"] == "computing is paused at your request"
    assert not gpus or visitor.metrics()["stoker_card_idle_seconds_total", "0", "all_paused"] > 0
    run.process.terminate()
    assert "0 succeeded, 0 failed, 1 left" in run.ends(130) and not alive(job.pid)


def test_a_run_on_postgresql_is_searched_and_obeys(stoker, postgres_site):
    where = "--dir", postgres_site.layout.root
    run = stoker.start(
        "run", "--dashboard", *where, "--max-cpus", 1, *stoker.commands(until("end"), "echo Hay", "false")
    )
    visitor = Visitor(run)
    visitor.wait_for(running=1)
    assert [job["name"] for job in visitor.get("jobs", search="hAY", state="waiting")["rows"]] == ["line-2"]
    assert visitor.get("jobs", search="\0", state="\0")["total"] == 0
    for name in ("line-2", "line-1"):
        visitor.order("cancel", "job", visitor.job(name)["id"])
    assert "0 succeeded, 3 failed" in run.ends(1)

    visitor = Visitor(stoker.start("dashboard", *where))
    assert "3 jobs" in visitor.order("retry", "failed")
    assert visitor.get("job", id=visitor.job("line-3")["id"])["attempts"][0]["outcome"] == "failed"
    assert visitor.metrics()["stoker_jobs", "jobs", "waiting"] == 3


def test_a_log_is_written_as_json_without_being_held_whole(stoker):
    stoker("run", *stoker.commands(r"head -c 60000000 /dev/zero | tr '\0' x; printf '\r\n\377\303\251\042' >&2"))
    with subprocess.Popen(**stoker.launch(["logs", 1, "--json"]), stdout=subprocess.PIPE) as logs:
        begun = logs.stdout.read(10**6)
        assert psutil.Process(logs.pid).memory_info().rss < 100e6
        found = json.loads(begun + logs.stdout.read())
    assert found == {"job": "line-1", "attempt": 1, "stdout": "x" * 60_000_000, "stderr": '\r\n\ufffd\xe9"'}


def test_a_paused_card_suspends_its_job_and_the_metrics_say_why_cards_idle(stoker, driver):
    driver.install(card(temperature=55), card(health="failing"))
    stoker.env |= driver.env
    visitor = Visitor(
        stoker.start(
            "run", "--dashboard", "--gpus", 1, "--name", 'a"b', "--", *stoker.gpu_job("--until", "end", name="x")
        )
    )
    job = psutil.Process(stoker.ready(1)[0]["pid"])

    metrics = visitor.metrics()
    assert metrics["stoker_jobs", 'a"b', "running"] == metrics["stoker_card_tasks", "0"] == 1
    assert (metrics["stoker_card_healthy", "0"], metrics["stoker_card_healthy", "1"]) == (1, 0)
    assert metrics["stoker_card_temperature_celsius", "0"] == 55
    assert metrics["stoker_card_busy_seconds_total", "0"] > 0 == metrics["stoker_card_busy_seconds_total", "1"]
    assert metrics["stoker_card_idle_seconds_total", "1", "probe_failed"] > 0

    visitor.order("pause", "card", driver.uuid(0))
    eventually(lambda: job.status() == psutil.STATUS_STOPPED, "the suspension")
    assert visitor.metrics()["stoker_card_idle_seconds_total", "0", "paused"] > 0
    assert visitor.get("jobs")["rows"][0]["suspended"]
    visitor.order("resume", "card", driver.uuid(0))
    eventually(lambda: job.status() != psutil.STATUS_STOPPED, "the end of the suspension")
    assert "suspended" not in visitor.get("jobs")["rows"][0]
    outcomes = [bar["outcome"] for bar in visitor.get("timeline")["lanes"][0]["bars"] if bar["outcome"] != "idle"]
    assert outcomes == ["suspended", "running"]


def test_a_client_is_reached_through_its_directory_whether_or_not_it_runs(volunteer, project, stoker):
    project.add_version()
    name = project.add_job("--until go")
    project.replace("download", Answer(status=503), times=10**6)
    stoker.env["PYTHONPROFILEIMPORTTIME"] = "1"
    client = volunteer.start(project)
    del stoker.env["PYTHONPROFILEIMPORTTIME"]
    visitor = Visitor(stoker.start("dashboard", "--dir", volunteer.dir))
    eventually(lambda: project.calls_to("download"), "a download that fails")

    assert visitor.metrics()["stoker_tasks", project.url, "downloading"] == 1
    project.mend()
    task = visitor.job(name)
    visitor.order("retry", "job", task["id"])
    visitor.wait_for(running=1)
    visitor.order("pause", "project", visitor.get("overview")["overview"]["projects"][0]["id"])
    assert "suspended" in visitor.job(name)["why"]["text"]
    assert "no longer has" in visitor.request("/api/job?id=no/such")[2]
    assert "no longer has" in visitor.order("cancel", "job", "no/such", status=400)

    loaded = set(volunteer.stop(client).split())
    assert "stoker._client.answers" in loaded and not loaded & {"stoker._web", "prometheus_client", "aiohttp.web"}
    assert visitor.metrics()["stoker_active",] == 0
    assert visitor.get("job", id=task["id"])["job"]["state"] == "waiting"
    assert "No `stoker client`" in visitor.order("pause", "machine", status=400)


def test_a_run_and_a_client_log_json_lines_with_the_same_fields(volunteer, project, stoker):
    ran = stoker("run", "--log-format", "json", *stoker.commands("true", "echo '\x1b[2J' >&2; false"), status=1)
    project.add_version()
    project.add_job()
    volunteered = volunteer.start(project, flags=["--log-format", "json", "--exit_when_idle"], wait=False).ends()

    logs = {"run": list(map(json.loads, ran.splitlines())), "client": list(map(json.loads, volunteered.splitlines()))}
    for source, lines in logs.items():
        for line in lines:
            assert list(line)[:4] == ["time", "level", "source", "message"] and line["source"] == source
            assert datetime.fromisoformat(line["time"]).tzinfo and line["level"] in ("info", "warning", "error")
    assert [line["event"] for line in logs["run"] if line["level"] == "error"] == ["failed", "summary"]
    assert logs["run"][-1]["summary"]["failures"][0]["stderr"] == ["\x1b[2J"]
    assert any(line.get("project") == "alpha" and "Starting task" in line["message"] for line in logs["client"])


def test_no_command_lets_a_job_steer_the_terminal(stoker, driver):
    title = "\x1b]0;owned\x07\x9b2J"
    driver.install(card(f"Card{title}"))
    stoker.env |= driver.env | {"TERM": "xterm", "COLUMNS": "200"}
    jobs = stoker.commands(f"echo '{title}'; echo '{title}' >&2; sleep 0.5; false")
    for words in (
        ("run", "--dashboard", "--gpus", 1, *jobs),
        ("status", "--jobs"),
        ("why", 1),
        ("logs", 1),
        ("devices",),
    ):
        ours, theirs = pty.openpty()
        with subprocess.Popen(**stoker.launch(words), stdout=theirs, stderr=theirs), open(ours, "rb", 0) as terminal:
            os.close(theirs)
            screen = b"".join(iter(lambda: _read(terminal), b"")).decode(errors="replace")
        assert ("#token=" in screen) == (words[0] == "run")
        assert "owned" in screen or words[0] == "status"
        assert not any(part in screen for part in ("\x1b]", "\x07", "\x9b")), words


def _read(terminal):
    try:
        return terminal.read(65536)
    except OSError:  # the other end has closed
        return b""


def test_a_paused_batch_starts_nothing_until_it_is_resumed(stoker):
    run = stoker.start("run", "--dashboard", "--max-cpus", 1, *stoker.commands(until("end"), "true"))
    visitor = Visitor(run)
    visitor.wait_for(running=1)
    visitor.order("pause", "machine")
    visitor.order("cancel", "job", visitor.job("line-1")["id"])
    visitor.wait_for(failed=1, running=0, waiting=1)
    assert "paused at your request" in stoker("why", "line-2")
    visitor.order("resume", "machine")
    assert "1 succeeded, 1 failed" in run.ends(1)
