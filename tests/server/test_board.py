"""What the project's dashboard, metrics and health check say, and to whom."""

import asyncio
import io
import json
import os
import pty
import random
import re
import shutil
import subprocess
import tarfile
import time
from urllib.parse import urlsplit

import pytest

from stoker._model.batch import JobState
from stoker._model.plans import PlanClass
from stoker._server import presence
from stoker._server.board import health
from stoker._server.board.reader import Reader
from stoker._server.desk import tokens
from stoker._store import Layout, Site, Store, accounts
from tests.support.command import eventually
from tests.support.hosts import Http, publish
from tests.support.watched import Watched, cards

PRIVATE = ["metrics", *(f"dashboard/api/{page}" for page in ("overview", "failures", "hosts"))]
ONE = [f"dashboard/api/{page}?id=1" for page in ("batch", "job", "host")]
NEEDS_A_BIG_CARD = PlanClass(name="big", gpu_type="nvidia", api="cuda", min_vram_bytes=40 << 30)


@pytest.fixture
def watch(serve):
    def start(site=None, **settings):
        served = serve(site, **settings)
        return Watched(served.site, f"http://127.0.0.1:{served.port}/")

    return start


def fail(host, stderr, status=7):
    (task,) = host.fetch()
    host.finish(task, status, stderr)
    host.call()


def test_only_the_shell_and_the_public_page_need_no_token(watch):
    project = watch()
    publish(project.site)
    project.host().fetch()
    for path in (*PRIVATE, *ONE):
        assert [project.ask(path, token=token).status for token in (None, "wrong", project.token)] == [401, 401, 200]
    assert project.ask("dashboard/api/order", '{"verb": "cancel", "batch": "study"}', token=None).status == 401
    assert project.download(batch="study", token="").status == 401
    for path in ("", "health", "dashboard/", "dashboard/static/project.js", "static/project.css"):
        answer = project.ask(path, token=None)
        assert answer.status == 200 and b"study" not in answer.body
    assert project.ask("dashboard", token=None).headers["Location"] == "dashboard/"
    project.write(tokens.revoke, project.url)
    assert {project.ask(path).status for path in PRIVATE} == {project.download(batch="study").status} == {401}


@pytest.mark.parametrize(
    "foreign", [{"Host": "other.example"}, {"Origin": "http://other.example"}, {"Sec_Fetch_Site": "cross-site"}]
)
def test_other_sites_are_refused_and_clients_are_served_under_any_name(watch, foreign):
    project = watch()
    publish(project.site)
    assert {project.ask(path, **foreign).status for path in (*PRIVATE, "dashboard/")} == {403}
    assert project.ask("dashboard/api/order", '{"verb": "cancel", "batch": "study"}', **foreign).status == 403
    assert project.ask("dashboard/download", f"batch=study&token={project.token}", **foreign).status == 403
    for path in ("", "static/style.css", "get_project_config.php", "health"):
        assert project.ask(path, token=None, **foreign).status == 200
    host = project.host()
    assert host.take(project.ask("cgi", host.request(1), token=None, **foreign).body).results


def test_a_proxy_may_keep_the_public_name_and_path_or_not(watch):
    project = watch(url="https://example.org/search/", behind_proxy=True)
    for path in ("search/dashboard/api/overview", "dashboard/api/overview", "search/metrics"):
        assert project.ask(path, Host="example.org", Origin="https://example.org").status == 200
        assert project.ask(path, Origin="https://example.org").status == 200
        assert project.ask(path, Host="other.example").status == 403


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("batch?id=9", 404, "No batch has the id 9"),
        ("job?id=9", 404, "No job has the id 9"),
        ("host?id=9", 404, "No host has the id 9"),
        ("failures?batch=9", 404, "No batch"),
        ("job?id=x", 400, "$.id"),
        (f"job?id={10**30}", 400, "$.id"),
        ("batch?id=1&state=lost", 400, "$.state"),
        ("overview?span=year", 400, "$.span"),
        ("hosts?offset=1;--", 400, "$.offset"),
        ("hosts?search=%00%ff'", 200, '"rows":[]'),
    ],
)
def test_a_bad_address_is_explained(watch, path, status, words):
    answer = watch().ask(f"dashboard/api/{path}")
    assert answer.status == status and words in answer.body.decode()


def test_progress_pace_and_throughput(watch, site):
    project = watch(site)
    batch = publish(site, 10).batch
    (shown,) = project.page("overview")["batches"]
    assert (shown["ends_at"], shown["why"]) == (None, ["No host has called the project yet."])
    host = project.host()
    for _ in range(4):
        host.do()
    fail(host, "")
    project.settle(batch, done=4)
    project.host().fetch()
    back = "UPDATE attempt SET started_at = started_at - 400, ended_at = ended_at - 300"
    project.write(lambda db: db.execute(back))
    fresh = watch(site)  # another server, which has kept no answer
    data = fresh.page("batch", id=batch)
    assert data["batch"]["jobs"] == {"total": 10, "waiting": 5, "running": 1, "done": 4, "failed": 0}
    assert 595 < data["batch"]["ends_at"] - data["now"] < 750  # 4 jobs took 400 s, and 6 are left
    for span in ("hour", "day", "week"):
        steps = fresh.page("overview", span=span)["throughput"]["steps"]
        assert [sum(part) for part in zip(*steps, strict=True)] == [4, 1]
    assert not any(map(any, data["throughput"]["steps"][-4:]))


def test_counts_are_exact_whatever_order_jobs_end_in_and_whichever_are_left_out(watch, site):
    project, chance = watch(site), random.Random(6)
    for _ in range(15):
        batch = publish(site, chance.sample(range(30), chance.randint(1, 20))).batch
        states = [(chance.choice(list(JobState)), chance.randint(1, 30)) for _ in range(chance.randrange(8))]
        project.write(lambda db, rows: db.executemany("UPDATE job SET state = ? WHERE id = ?", rows), states)
        project.order("retry", "study", 0)  # of no job, but then no earlier answer is kept
        assert (
            project.page("batch", id=batch)["batch"]["jobs"]
            == json.loads(project.ask("api/v1/batches/study").body)["jobs"]
        )


def test_failures_are_grouped_by_status_and_then_by_the_last_telling_line(watch, site):
    project = watch(site)
    batch = publish(site, 7, retries=0).batch
    ended = "\nstoker: the command ended with status 7"
    for n, said in enumerate(["no room for 12 MiB", "x" * 5000 + "\nno room for 300 MiB", "No module named numpy"]):
        fail(project.host(name=f"h{n}"), said + ended)
    fail(project.host(), "", status=9)
    assert project.order("cancel", "study") == 3
    found = project.page("failures", batch=batch)["failures"]
    assert [(each["words"], each["tasks"], each["hosts"]) for each in found["causes"]] == [
        ("it exited with status 7", 3, 3),
        ("it exited with status 9", 1, 1),
    ]
    endings = found["causes"][0]["endings"]
    assert [(each["line"], each["tasks"]) for each in endings] == [
        ("no room for 300 MiB", 2),
        ("No module named numpy", 1),
    ]
    assert endings[1]["stderr"] == f"No module named numpy{ended}" and endings[1]["job_name"] == "n=3"
    assert [(each["words"], each["jobs"]) for each in found["verdicts"]] == [("it was cancelled", 3)]
    assert project.page("failures")["failures"] == found
    other = publish(site, name="other").batch
    eventually(lambda: project.ask(f"dashboard/api/failures?batch={other}").status == 200)
    assert project.page("failures", batch=other)["failures"]["causes"] == []


def test_jobs_are_paged_filtered_cancelled_and_retried(watch, site):
    project = watch(site)
    batch = publish(site, 120).batch
    project.host(name="bench").fetch()

    def page(**query):
        found = project.page("batch", id=batch, **query)["page"]
        return [row["number"] for row in found["rows"]], found["earlier"], found["later"]

    first, earlier, later = page()
    assert (first, earlier) == ([*range(1, 51)], None)
    second, earlier, later = page(offset=later)
    assert second == [*range(51, 101)] and page(offset=earlier)[:2] == (first, None)
    assert page(offset=later)[::2] == ([*range(101, 121)], None)
    assert page(search="N=11")[0] == [11, *range(110, 120)] and page(search="%")[0] == []
    assert page(state="running")[0] == [1]
    running, waiting = project.page("batch", id=batch)["page"]["rows"][:2]
    assert running["why"] == ["It is with host 1 (bench)."] and "waits for its turn" in waiting["why"][0]
    assert project.order("cancel", "study", running["id"]) == 1 and page(state="failed")[0] == [1]
    (task,) = project.page("job", id=running["id"])["story"]["tasks"]
    assert (task["stage"], task["detail"]) == ("dropped", "its job was cancelled")
    assert project.order("cancel", "study") == 119 and project.order("retry", "study", waiting["id"]) == 1
    assert page(state="waiting")[0] == [2] and project.order("retry", "study") == 119


def test_hosts_say_why_they_have_no_work(watch, site, stoker):
    project = watch(site)
    publish(site, name="plain")
    publish(site, 3, classes=[NEEDS_A_BIG_CARD])
    project.host(name="busy").fetch()
    project.host(name="small", coprocs=cards("RTX 3060", 2, gib=12), cores=4).fetch()
    for name in ("sated", "gone", "barred"):
        project.host(name=name, account=name).call()
    project.write(lambda db: db.execute("UPDATE host SET called_at = called_at - 86400 WHERE name = 'gone'"))
    project.write(accounts.set_blocked, 5, True)
    data = project.page("hosts")
    busy, small, sated, gone, barred = data["page"]["rows"]
    assert data["census"] == {"working": 1, "idle": 3, "silent": 1}
    assert data["fleet"] == {"cores": 7, "cards": 2, "models": [["RTX 3060", 2]]}
    assert "needs 40" in " ".join(small["why"]) and "--vram" in small["advice"]
    assert "not asked" in sated["why"][0] and "not called for" in gone["why"][0] and "block 5" in barred["advice"]
    where = "--dir", site.layout.root
    assert "is blocked.\n  `stoker account block 5 --undo --dir" in stoker("why", "host", "Barred", *where)
    assert stoker.json("why", "host", 2, *where)["advice"] == small["advice"]
    assert [each["job_name"] for each in project.page("host", id=busy["id"])["story"]["held"]] == ["n=1"]
    for query, name in [({"state": "working"}, "busy"), ({"state": "silent"}, "gone"), ({"search": "rtx"}, "small")]:
        assert [row["name"] for row in project.page("hosts", **query)["page"]["rows"]] == [name]


@pytest.mark.parametrize("files", ["folder", "s3"])
def test_outputs_are_downloaded_and_never_shown_as_a_page(watch, files, request, tmp_path):
    s3_url = request.getfixturevalue("s3_url") if files == "s3" else None
    project = watch(Site.open(Layout(tmp_path / "project"), create=True, files=s3_url))
    batch, contents = publish(project.site, 4).batch, [b"<script>alert(1)</script>", b"", os.urandom(700_001)]
    host = project.host()
    for content in contents:
        host.do(content)
    project.settle(batch, done=3)
    one = project.download(job=1, name="out")
    assert one.body == contents[0] and one.headers["Content-Disposition"] == "attachment; filename*=UTF-8''out"
    assert (one.headers["Content-Type"], one.headers["X-Content-Type-Options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert unpacked(project.download(batch="study")) == {f"study/n={n}/out": c for n, c in enumerate(contents, 1)}
    for wanted in ({"job": 4, "name": "out"}, {"job": 1, "name": "../../../project.db"}, {"batch": "nothing"}):
        assert project.download(**wanted).status == 404
    if files == "folder":
        shutil.rmtree(project.site.layout.outputs(1))
        assert unpacked(project.download(batch="study"))["study-jobs-whose-outputs-were-deleted.txt"] == b"n=1\n"


def unpacked(answer):
    with tarfile.open(fileobj=io.BytesIO(answer.body)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_metrics_count_calls_jobs_results_refusals_and_hosts(watch, site):
    project = watch(site)
    batch = publish(site, 3, retries=0).batch
    host = project.host()
    host.do()
    fail(host, "")
    project.host(platform="sparc", name="private-name").fetch()
    Http(project.url).schedule(b"nonsense")
    project.settle(batch, done=1)
    eventually(lambda: not project.write(lambda db: db.execute("SELECT 1 FROM chore").fetchone()))
    expected = {
        "scheduler_calls_total served": 5,
        "scheduler_calls_total malformed": 1,
        "scheduler_call_seconds_count": 6,
        "tasks_sent_total": 2,
        "results_total succeeded": 1,
        "results_total failed": 1,
        "jobs_accepted_total": 1,
        "refusals_total wrong_platform": 1,
        "store_up": 1,
        "jobs waiting": 1,
        "jobs done": 1,
        "jobs failed": 1,
        "batches unfinished": 1,
        "hosts idle": 2,
        "judging_backlog": 0,
    }
    found = project.metrics()
    assert {name: found.get(name) for name in expected} == expected
    assert found["scheduler_call_seconds_sum"] > 0 and not re.search("study|private-name|sparc", " ".join(found))
    chore = "INSERT INTO chore (job, batch, due_at) VALUES (3, ?, ?)"
    project.write(lambda db: db.execute(chore, (batch, time.time() + 3600)))
    eventually(lambda: project.metrics()["judging_backlog"] == 1)


def test_health_fails_while_the_store_does(watch, site, monkeypatch):
    monkeypatch.setattr(health, "_EVERY_S", 0)
    project = watch(site)

    def state():
        answer = project.ask("health", token=None)
        return answer.status, answer.body

    assert state() == (200, b"ok\n")
    project.write(lambda db: db.execute("ALTER TABLE setting RENAME TO hidden"))
    assert state() == (503, b"down\n")
    project.write(lambda db: db.execute("ALTER TABLE hidden RENAME TO setting"))
    assert state() == (200, b"ok\n")


def test_watchers_share_an_answer_until_an_order_changes_it(sqlite_site):
    asked = []

    def view(db, name):
        asked.append(name)
        return len(asked)

    async def scenario():
        reader = Reader(store := Store(sqlite_site))
        try:
            assert await asyncio.gather(*(reader.shared(view, "a", least_s=3600) for _ in range(20))) == [1] * 20
            assert (await reader.shared(view, "a"), await reader.shared(view, "b")) == (1, 2)
            reader.forget()
            assert await reader.shared(view, "a") == 3
        finally:
            await store.close()

    asyncio.run(scenario())


def test_the_link_that_signs_in_is_shown_on_a_terminal_and_kept_out_of_logs(stoker, sqlite_site):
    project, layout = Watched.start(stoker, sqlite_site), sqlite_site.layout
    link = presence.dashboard_link(layout)
    token = urlsplit(link).fragment.removeprefix("token=")
    assert link.startswith(f"{project.url}dashboard/#") and (layout.root / "dashboard.url").stat().st_mode & 0o077 == 0
    assert token not in project.process.output and "stoker dashboard --dir" in project.process.output
    assert [project.ask(path, token=token).status for path in (*PRIVATE, "api/v1/batches")] == [200] * 4 + [401]
    project.process.process.kill()
    project.process.ends(-9)
    assert presence.dashboard_link(layout) is None

    ours, theirs = pty.openpty()
    stoker.started.append(subprocess.Popen(**stoker.launch(["server", "--dir", layout.root]), stdout=theirs))
    os.close(theirs)
    with open(ours) as terminal:
        shown = next(line.strip() for line in terminal if "#token=" in line)
        assert shown == presence.dashboard_link(layout) != link
        assert project.ask("metrics", token=token).status == 401


def test_the_log_can_be_json_lines(start_server):
    server = start_server("--log-format", "json", "--name", "Drift")
    server.process.terminate()
    first, *_, last = map(json.loads, server.ends().splitlines())
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", first["time"])
    assert (first["level"], first["source"], first["message"]) == ("info", "server", f"Serving Drift at {server.url}")
    assert (first["url"], first["dashboard"], last["message"]) == (server.url, f"{server.url}dashboard/", "Stopped.")
