"""Submitting, changing, cancelling and collecting: the same by a project's folder and by its URL."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from stoker import api
from stoker._server.desk import records
from stoker._store import Layout, Site, served
from tests.server.conftest import start_server  # noqa: F401
from tests.submit.conftest import Lab
from tests.support.command import eventually
from tests.support.hosts import failing

ANSWERS = {f"n={n}/out": f"answer to {n}\n" for n in (1, 2, 3)}


def work_off(lab, host, batch="sweep"):
    def turn():
        host.turn()
        return api.Project(lab.folder).status(batch).finished

    eventually(turn, "the batch to end")


def test_a_batch_is_done_once_and_its_outputs_are_collected(me, lab, there):
    assert "Batch sweep, version 1: 3 jobs, 3 new, 3 to run, 0 skipped as done." in there("submit", me.native())
    work_off(lab, lab.host(cores=3))
    assert "Copied 3 files of 3 jobs to out." in there("results", "sweep.toml", "--to", "out")
    assert me.texts("out") == ANSWERS
    words = there("submit", me.native('grid.n = "1..4"'))
    assert "version 1 (unchanged): 4 jobs, 1 new, 1 to run, 3 skipped as done (--restart redoes them)." in words
    assert there.json("submit", "sweep.toml", "--restart")["jobs"]["waiting"] == 4
    assert there.json("results", "--to", "out")["stale"] == list(ANSWERS)
    assert not list((lab.folder / "results/sweep").iterdir())
    work_off(lab, lab.host(lambda task: b"again", cores=4))
    there("results", "--to", "out")
    assert list(me.texts("out").values()) == ["again"] * 4


def test_a_change_makes_a_version_and_withdraws_the_jobs_that_it_leaves_out(me, there):
    there("submit", me.native())
    assert there.json("submit", me.native(top="quorum = 2"))["version"] == 2
    words = there("submit", me.native(arguments='"--fast", "{n}"'))
    assert "version 3: 3 jobs, 3 new" in words and "Withdrew 3 unfinished jobs" in words
    assert "Withdrew" not in there("submit", "sweep.toml")


def test_jobs_are_cancelled_by_whole_name_or_number_and_can_be_brought_back(me, lab, there):
    there("submit", me.native("grid.n = [10, 20, 30]"))
    assert "no job `n=1`. Did you mean `n=10`?" in there("cancel", "sweep", "n=20", "n=1", status=2)
    assert there.json("cancel", "sweep", "n=10", "3") == {"batch": "sweep", "cancelled": 2}
    assert [task.line for task in lab.host(cores=3).fetch(3)] == ["20"]
    assert "Cancelled 1 job" in there("cancel", "sweep")
    assert "3 failed or cancelled (--retry-failed tries them again)" in there("submit", "sweep.toml")
    assert there.json("submit", "sweep.toml", "--retry-failed")["jobs"]["waiting"] == 3
    assert "no batch `swept` in the project, which holds sweep" in there("cancel", "swept", status=2)


def test_priority_decides_which_batch_goes_first_and_makes_no_version(me, lab, there):
    there("submit", me.native("grid.n = [1, 1]"))
    there("submit", me.native("grid.n = [2, 2]", name="late"), "--name", "a {late} one, 100%", "--priority", 5)
    assert [task.line for task in lab.host().fetch()] == ["2"]
    status = there.json("priority", "a {late} one, 100%", "-1")
    assert (status["priority"], status["version"]) == (-1, 1)
    assert [task.line for task in lab.host().fetch()] == ["1"]


def test_waiting_ends_with_the_batch_and_tells_of_failures(me, lab, there):
    batch, host = me.native("grid.n = 1"), lab.host(failing)

    def fail_it():
        (task,) = eventually(host.fetch, "a task")
        host.finish(task, stderr="out of luck")
        host.call()

    (thread := threading.Thread(target=fail_it)).start()
    words = there("submit", batch, "--retries", 0, "--wait", status=1)
    thread.join()
    assert "0 of 1 job done, 1 failed" in words and "Failed: n=1: " in words


def test_the_files_of_jobs_that_are_done_are_not_sent_again(me, lab, there):
    me.write("data/a.txt", "first")
    there("submit", me.native('each_file = "data/*"', arguments='"{file}"'))
    [key] = [key for key in lab.site.blobs.listing() if b"".join(lab.site.blobs.read(key)) == b"first"]
    work_off(lab, lab.host())
    lab.site.blobs.delete(key)
    me.write("data/b.txt", "second")
    assert there.json("submit", "sweep.toml")["skipped"] == 1
    assert lab.site.blobs.size(key) is None
    there("submit", "sweep.toml", "--restart")
    assert lab.site.blobs.size(key) == 5
    assert lab.with_db(lambda db: db.execute("SELECT count(*) FROM input").fetchone()) == (2,)


def test_a_project_on_postgresql_and_s3_gives_the_same_results(me, serve, tmp_path, postgres_url, s3_url):
    lab = Lab(serve(Site.open(Layout(tmp_path / "project"), create=True, db=postgres_url, files=s3_url)))
    me("submit", me.native(), *lab.places["url"])
    work_off(lab, lab.host(cores=3))
    for way, place in lab.places.items():
        me("results", "sweep", "--to", way, *place)
        assert me.texts(way) == ANSWERS
    me("key", "rotate", *lab.places["url"])
    assert me.json("submit", "sweep.toml", "--restart", *lab.places["dir"])["jobs"]["waiting"] == 3
    assert me.json("cancel", "sweep", "2", *lab.places["url"])["cancelled"] == 1


def test_a_run_leaves_a_batch_to_the_server_that_has_it_on_postgresql(me, stoker, start_server, postgres_url):  # noqa: F811
    start_server("--dir", "project", "--db", postgres_url)
    batch = stoker.write("sweep.toml", "[[variant]]\ncommand = ['true']")
    me("submit", stoker.folder / batch, "--dir", stoker.folder / "project")
    assert "is serving sweep" in stoker("run", batch, "--dir", "project", status=2)


def test_a_run_discards_no_result_that_a_host_has_returned(me, lab, stoker):
    me("submit", me.native(top="quorum = 2\n[[variant]]\ncommand = ['true']\nname = 'here'"), *lab.places["dir"])
    lab.host().do()
    words = stoker("run", Path("sweep.toml").absolute(), "--dir", lab.folder, status=2)
    assert "returned results for 1 job of sweep" in words


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o660, 0o660)])
def test_serving_shuts_strangers_out_of_the_database_and_submitting_does_not(me, serve, before, after):
    me("submit", me.native(), "--dir", "project")
    (layout := Layout(Path("project"))).database.chmod(before)
    me("submit", "sweep.toml", "--dir", "project")
    assert layout.database.stat().st_mode & 0o777 == before
    serve(Site.open(layout))
    assert [path.stat().st_mode & 0o777 for path in layout.root.glob("project.db*")] == [after] * 3


def test_one_program_is_submitted_for_a_gpu_with_no_batch_file_and_no_server(me):
    me.write("simulate", "#!/bin/sh\n", 0o755)
    me.write("data.csv")
    needs = ("--gpus", 1, "--api", "cuda", "--vram", "6G")
    words = me("submit", "--dir", "new", *needs, "--each", "seed=1..2", "--", "./simulate", "{seed}", "data.csv")
    assert "Batch simulate, version 1: 2 jobs" in words and "hosts will not get `data.csv`" in words
    assert "No server is running for this project. Start one with: stoker server --dir new" in words
    with Site.open(Layout(Path("new"))).connect() as db:
        _, release = served.newest_release(db, 1)
    classes = {version.plan_class for version in release.versions}
    assert {(each.gpu_type, each.api, each.vram_bytes) for each in classes} == {("nvidia", "cuda", 6 << 30)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.toml"], "there is no file `absent.toml`"),
        (["--", "./absent"], "there is no file `./absent`"),
        (["sweep.toml", "--priority", "high"], "write a whole number"),
        (["sweep.toml", "--key", "app"], "It must be a private key of 1024 bits"),
        (["sweep.toml", "--url", "http://127.0.0.1:1/"], "Give --dir or --url, not both"),
        ([], "Give one batch file"),
    ],
)
def test_bad_input_makes_no_project(me, words, cause):
    me.native()
    assert cause in me("submit", "--dir", "new", *words, status=2)
    assert not Path("new").exists()


def test_a_url_or_a_token_that_will_not_do_is_named(me, lab):
    def refusal(*place):
        return me("submit", me.native(), *place, status=2)

    assert "needs a token, in STOKER_TOKEN" in refusal("--url", lab.url)
    assert "wrong or revoked" in refusal("--url", lab.url, "--token", "guess")
    assert "HTTP 404. Is it the project's URL?" in refusal("--url", f"{lab.url}other/", "--token", lab.token)
    assert "will not do as a project's URL" in refusal("--url", "project", "--token", lab.token)
    assert not Path("../config").exists()


def test_a_server_cannot_have_results_written_outside_their_folder(me, lab, monkeypatch):
    me("submit", me.native("grid.n = 1"), *lab.places["dir"])
    work_off(lab, lab.host())
    monkeypatch.setattr("stoker._server.desk.reports._outputs", lambda *_: [records.Output("../../escaped", 1)])
    assert "would lie outside out" in me("results", "--to", "out", *lab.places["url"], status=1)
    assert not Path("escaped").exists()


@pytest.mark.parametrize("by_url", [False, True])
def test_python_does_the_same(me, lab, monkeypatch, by_url):
    monkeypatch.setenv("STOKER_TOKEN", lab.token)
    project = api.Project(lab.url if by_url else lab.folder)
    with pytest.warns(UserWarning, match="no effect while quorum is 1") as heard:
        receipt = project.submit(me.native('grid.n = "1..4"', "adaptive = true"), name="py", priority=2)
    assert heard[0].filename == __file__
    assert (receipt.batch, receipt.new, project.status("py").priority) == ("py", 4, 2)
    with pytest.raises(TimeoutError):
        project.wait("py", timeout=0.01)
    with pytest.raises(api.InputError, match="must be a list"):
        project.cancel("py", "12")
    assert (project.cancel("py", []), project.cancel("py", ["n=4"])) == (0, 1)
    host = lab.host(cores=3)
    host.turn(), host.turn()
    assert project.wait("py", timeout=45).jobs == api.Counts(total=4, done=3, failed=1)
    assert project.results("py", "out").files == 3 and me.texts("out") == ANSWERS
    with pytest.raises(api.InputError, match="no batch `other`"):
        project.status("other")


def test_importing_stoker_loads_nothing_else_and_its_api_no_server():
    code = "import sys, stoker; print('msgspec' in sys.modules); import stoker.api; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
