"""Connections that are cut between a submitter, or a host, and the project."""

import contextlib
import json
import os
from pathlib import Path

import pytest

from stoker._submit import following
from stoker._submit.remote import Remote
from stoker._system.files import DRAFT, replacing
from tests.support.command import eventually
from tests.support.cutter import Cutter
from tests.support.hosts import Http


@pytest.fixture
def line(lab):
    with contextlib.closing(Cutter(lab.server.port)) as cutter:
        cutter.place = "--url", cutter.url, "--token", lab.token
        yield cutter
        assert not cutter.planned


def work(lab):
    host = lab.host(lambda task: b"x" * 5000, cores=3)
    for task in host.fetch(3):
        host.finish(task, stderr="printed " * 100)
    host.call()
    eventually(lambda: Remote(lab.url, lab.token).status("sweep").jobs.done == 3, "the jobs to be accepted")


@pytest.mark.parametrize(
    ("call", "where"),
    [
        ("GET /api/v1/project", {"answer": 5}),
        ("PUT /api/v1/files", {"request": 10}),
        ("POST /api/v1/batches", {"request": 300}),
        ("POST /api/v1/batches", {"answer": 0}),
    ],
    ids=["in an answer", "in a file", "in the batch", "once it is stored"],
)
def test_a_submission_that_is_cut_says_so_and_gives_each_job_once_when_repeated(me, lab, line, call, where):
    line.cut(call, **where)
    assert "was cut. It is safe to run the same command again" in me("submit", me.native(), *line.place, status=1)
    assert len(lab.contents()[1]) == (3 if where == {"answer": 0} else 0)
    receipt = me.json("submit", "sweep.toml", *line.place)
    assert (receipt["version"], receipt["jobs"]["total"]) == (1, 3)
    work(lab)


def test_results_outlast_a_few_cuts_and_never_leave_a_part(me, lab, line):
    def collected():
        return {str(path): path.stat().st_size for path in Path("out").rglob("*") if path.is_file()}

    me("submit", me.native(), *line.place)
    work(lab)
    line.cut("GET /api/v1/jobs/1/outputs", answer=1000, times=2)
    line.cut("GET /api/v1/jobs/2/logs", answer=100)
    me("results", "sweep", "--to", "out", "--logs", *line.place)
    whole = collected()
    assert [whole[f"out/n={n}/{name}"] for n in (1, 2) for name in ("out", "stderr.txt")] == [5000, 799] * 2
    line.cut("GET /api/v1/jobs/1/outputs", answer=1000, times=3)
    os.utime(me.write(f"out/n=1/{DRAFT}0123", "what a killed collection left"), (0, 0))
    assert "was cut" in me("results", "sweep", "--to", "out", *line.place, status=1)
    assert collected() == whole


def test_two_collections_into_one_folder_leave_each_other_alone(me, lab):
    me("submit", me.native(), *lab.places["dir"])
    work(lab)
    Path("out/n=1").mkdir(parents=True)
    with replacing(Path("out/n=1/out")) as file:
        assert me.json("results", "sweep", "--to", "out", *lab.places["dir"])["stale"] == []
        file.write(b"the slower one's copy")
    assert me.texts("out/n=1") == {"out": "the slower one's copy"}


def test_a_rotation_that_is_cut_is_not_to_be_repeated_blindly(me, lab, line):
    me("submit", me.native(), *line.place)
    line.cut("PUT /api/v1/key", answer=0)
    said = me("key", "rotate", *line.place, status=1)
    now = me.json("key", "show", *line.place)
    assert f"gives {now['fingerprint']}, do not rotate again" in said and now["file"] in said and "safe" not in said


def test_waiting_outlasts_a_cut(me, lab, line):
    me("submit", me.native(), *line.place)
    changes = following.watch(Remote(line.url, lab.token), "sweep")
    assert not next(changes).finished
    line.cut("GET /api/v1/batches/sweep", answer=5)
    work(lab)
    assert next(changes).finished


def test_scheduler_calls_that_are_cut_either_way_lose_no_task_and_no_report(me, lab, line):
    me("submit", me.native(), *line.place)
    host = lab.host(cores=3)
    host.call()
    host.link = Http(line.url)

    def after_cuts(call):
        for where in ({"request": 200}, {"answer": 200}):
            line.cut("POST /cgi", **where)
            with pytest.raises(ConnectionError):
                call()
        return call()

    for task in after_cuts(lambda: host.fetch(3)):
        host.finish(task)
    assert len(after_cuts(host.call).acks) == 3
    eventually(lambda: Remote(lab.url, lab.token).status("sweep").jobs.done == 3, "the jobs to be accepted")
    assert lab.with_db(lambda db: db.execute("SELECT count(*) FROM attempt").fetchone())[0] == 3


def test_what_a_stock_client_would_drop_in_silence_is_refused(me, lab):
    me.write(deep := f"{'a' * 200}/{'b' * 60}")
    assert "more than 255 bytes" in me("submit", me.native(top=f'files = ["{deep}"]'), *lab.places["dir"], status=2)
    me("submit", me.native(), *lab.places["dir"])
    headers = {"Authorization": f"Bearer {lab.token}"}
    for text, status in (("</trickle_down>", 400), ("<time>5</time>", 200)):  # `stoker client` passes the second on
        assert lab.server.ask("api/v1/jobs/1/trickles", json.dumps({"text": text}), headers).status == status
