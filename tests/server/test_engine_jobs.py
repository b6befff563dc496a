"""The life of a job, with the engine's own work running."""

import contextlib
import itertools

import pytest

from stoker._dispatch.verdict import TRUSTED_FROM
from stoker._model.errors import StateError
from stoker._model.release import Tolerance
from stoker._server.engine import placing
from stoker._server.engine.judge import Fault, Judge
from stoker._server.engine.rounds import LEASE_S, Round
from stoker._store import Layout, Site, served
from stoker._store.backup import backup
from stoker._store.served import litter
from stoker._store.served.standings import standings
from stoker._store.served.stock import RETRY_PAUSE_S
from stoker._store.served.tasks import parcels
from tests.support.command import eventually
from tests.support.hosts import Running, failing, function, lying, publish, stored


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("stoker._server.engine.keeper._POLL_S", 0.1)


@pytest.fixture
def server(site):
    with Running(site) as running:
        yield running


@pytest.fixture
def plain(sqlite_site):
    with Running(sqlite_site) as running:
        yield running


def rest(server):
    """Waits until the server has done all that is due."""
    busy = "SELECT 1 FROM chore WHERE due_at <= ? OR lease IS NOT NULL UNION SELECT 1 FROM attempt WHERE due_at <= ?"
    eventually(lambda: not server.db.execute(busy, (server.now(),) * 2).fetchone(), "the chores")


def job(server, number=1):
    """Its state and verdict, at rest."""
    rest(server)
    return server.db.execute("SELECT state, verdict FROM job WHERE id = ?", (number,)).fetchone()


def output(server, number=1):
    assert job(server, number) == ("done", None)
    [found] = served.accepted_outputs(server.db, server.site.layout, number)
    return found.path.read_bytes() if found.path else b"".join(server.site.blobs.read(found.key))


def credits(server):
    return [host.credit for host in sorted(served.hosts(server.db, server.now()), key=lambda host: host.id)]


def files(server):
    return [key for key in server.site.blobs.listing() if not key.startswith("site/")]


def only_these_stay(server, *contents):
    def stored():
        with contextlib.suppress(StateError):  # one was removed meanwhile
            return sorted(b"".join(server.site.blobs.read(key)) for key in files(server))

    eventually(lambda: stored() == sorted(contents) and not server.db.execute("SELECT 1 FROM litter").fetchone())


def test_accepted_outputs_are_kept_as_a_run_keeps_them_and_all_else_is_removed(server):
    batch, heard = publish(server.site, 2, inputs=lambda n: b"shared").batch, []
    server.engine.accepted.append(lambda *ids: heard.append(ids))
    host = server.host()
    host.do()
    rest(server)
    only_these_stay(server, b"v1", b"shared")
    host.do()
    assert output(server, 2) == (server.site.layout.results("study") / "n=2/out").read_bytes() == b"answer to 2\n"
    only_these_stay(server, b"v1")
    assert heard == [(batch, 1), (batch, 2)]
    assert (server.project.counts(batch).done, server.project.attempts(1)[0].place) == (2, "host 1 (sim)")
    assert publish(server.site, 2, inputs=lambda n: b"shared").counts.done == 2
    only_these_stay(server, b"v1")


def test_with_files_elsewhere_the_outputs_are_blobs(tmp_path, s3_url):
    seen = tmp_path / "later" / "seen"
    with Running(Site.open(Layout(tmp_path / "project"), create=True, files=s3_url)) as server:
        hook = function(server.site, "note", f"def note(f):\n    (f / 'out').rename({str(seen)!r})")
        publish(server.site, quorum=2, on_accept=hook)
        server.host().do(), server.host().do()
        rest(server)
        backup(server.site, tmp_path / "copy")  # while the hook is owed, as it has no folder to write in
        seen.parent.mkdir()
        server.pass_time(60)
        assert output(server) == seen.read_bytes() == b"answer to 1\n"
        assert not server.site.layout.outputs(1).exists()
        eventually(lambda: sorted(key.partition("/")[0] for key in files(server)) == ["code", "in", "out"])
    seen.unlink()
    with Running(Site.open(Layout(tmp_path / "copy"))) as copy:
        copy.pass_time(60)
        assert output(copy) == seen.read_bytes() == b"answer to 1\n"


def test_a_failed_job_is_retried_elsewhere_by_default(server):
    publish(server.site)
    bad, good = server.host(failing), server.host()
    good.call()
    bad.do()
    assert not bad.fetch()
    good.do()
    assert output(server) == b"answer to 1\n"
    assert [each.outcome for each in server.project.attempts(1)] == ["failed", "succeeded"]


def test_a_job_that_no_other_host_takes_goes_back_to_the_same_and_ends(server):
    batch = publish(server.site, retries=2, inputs=lambda n: b"data").batch
    bad = server.host(failing)
    bad.do()
    bad.do()  # at once, as it is alone
    server.host().call()
    assert not bad.fetch()
    server.pass_time(RETRY_PAUSE_S + 1)
    bad.do()
    assert job(server) == ("failed", "it failed 3 times, last on host 1 (sim): it exited with status 7")
    only_these_stay(server, b"v1", b"data")
    assert server.write(served.retry_failed, batch) == 1
    server.host().do()
    assert output(server) == b"answer to 1\n"


def test_one_account_cannot_fail_a_job_by_inventing_hosts(server):
    publish(server.site)
    first, good = server.host(failing), server.host()
    good.call()
    first.do(), server.host(failing, key=first.key).do()
    assert not server.host(key=first.key).fetch()
    server.pass_time(RETRY_PAUSE_S + 1)
    server.host(failing, key=first.key).do()
    server.host(key=first.key).do()  # at once, as no other account calls any more
    assert output(server) == b"answer to 1\n"


def test_a_blocked_accounts_tasks_go_to_others_and_its_results_have_no_vote(server):
    publish(server.site, 2, quorum=2, retries=0)
    blocked = server.host()
    blocked.do()
    rest(server)
    [task] = blocked.fetch()
    server.write(served.dismiss_account, server.now(), 1)
    assert job(server, 1) == job(server, 2) == ("waiting", None)
    assert "cannot be changed" in server.upload(task.outputs[0], b"x")
    server.host().do()
    assert job(server) == ("running", None)


def test_an_abort_by_the_hosts_owner_is_not_the_jobs_failure(plain):
    publish(plain.site, retries=0)
    plain.host().do(203)
    assert job(plain) == ("waiting", None)


def test_an_overdue_task_is_replaced_and_its_late_result_is_still_taken(server):
    publish(server.site, deadline_s=1000.0)
    slow, second = server.host(), server.host()
    [late] = slow.fetch()
    server.pass_time(1001)
    assert job(server) == ("waiting", None)
    [spare] = second.fetch()
    assert [each.name for each in slow.call().aborts_if_not_started] == [late.name]
    slow.finish(late, b"late"), slow.call()
    assert output(server) == b"late"
    assert [each.name for each in second.call().aborts_if_not_started] == [spare.name]
    second.finish(spare), second.call()
    assert output(server) == b"late"
    assert credits(server)[0] == credits(server)[1] > 0


def test_a_job_whose_retries_all_time_out_fails_and_its_task_is_aborted(server):
    publish(server.site, deadline_s=1000.0, retries=0)
    host = server.host()
    [task] = host.fetch()
    server.upload(task.outputs[0], b"stale")
    server.pass_time(1001)
    assert job(server) == ("failed", "it failed once on host 1 (sim): it was not reported by its deadline")
    assert [each.name for each in host.call().aborts] == [task.name]
    only_these_stay(server, b"v1")


def test_a_host_that_lies_is_outvoted_unpaid_and_given_less(server):
    publish(server.site, 100, quorum=2)
    liar, first, second = server.host(lying), server.host(), server.host()
    liar.do(), first.do()
    rest(server)
    assert "It needs 2 results that agree" in " ".join(served.why_job(server.db, 1))
    second.do()
    assert output(server) == b"answer to 1\n"
    assert "differ" in server.project.attempts(1)[0].detail
    paid = credits(server)
    assert paid[0] == 0 < paid[1] == paid[2] < 1
    told = first.call().membership
    assert told.user_total_credit == told.host_total_credit == pytest.approx(paid[1], abs=1e-6)
    only_these_stay(server, b"v1")
    publish(server.site, 5000, quorum=2)
    assert len(liar.call(1, seconds=1e6).results) < 16 < len(second.call(1, seconds=1e6).results)


def test_an_account_cannot_confirm_its_own_result_and_a_lower_quorum_frees_the_job(server):
    publish(server.site, quorum=2)
    host = server.host()
    host.do()
    assert not server.host(key=host.key).fetch()
    assert job(server) == ("running", None)
    publish(server.site, quorum=1)
    assert output(server) == b"answer to 1\n"


def test_results_that_never_agree_fail_the_job(plain):
    publish(plain.site, quorum=2, retries=1)
    for _ in range(3):
        plain.host(lying).do()
        rest(plain)
    assert job(plain) == ("failed", "3 results came back, and too few of them agree")


def test_a_host_with_a_good_record_is_checked_only_now_and_then(plain, monkeypatch):
    monkeypatch.setattr("random.SystemRandom.random", lambda _: 0.5)
    batch = publish(plain.site, TRUSTED_FROM + 1, quorum=2, adaptive=True).batch
    hosts = [plain.host(cores=TRUSTED_FROM) for _ in range(2)]
    for host in hosts:
        for task in host.fetch(TRUSTED_FROM):
            host.finish(task)
        host.call()
    rest(plain)
    hosts[0].do()
    assert (job(plain, TRUSTED_FROM + 1), plain.project.counts(batch).done) == (("done", None), TRUSTED_FROM + 1)
    publish(plain.site, TRUSTED_FROM + 4, quorum=2, adaptive=True)
    hosts[0].do(1)
    takers = hosts[1], hosts[0], plain.host()  # of a job that has been out, after a failure, and with no record
    for number, host in enumerate(takers, TRUSTED_FROM + 2):
        assert [task.line for task in host.fetch()] == [str(number)]
        plain.db.execute("UPDATE job SET wanted = 0")  # so that the next takes a job of its own
        assert plain.db.execute("SELECT quorum FROM job WHERE id = ?", (number,)).fetchone() == (2,)


def test_credit_comes_from_the_real_time_and_its_average_fades(plain):
    publish(plain.site)
    host = plain.host()
    [task] = host.fetch()
    plain.pass_time(864)
    host.finish(task).final_elapsed_time = 1e9
    host.call()
    rest(plain)
    fresh = host.call().membership
    assert fresh.user_total_credit == pytest.approx(10, rel=0.1)
    plain.pass_time(7 * 86400)
    faded = host.call().membership
    assert faded.host_expavg_credit == faded.user_expavg_credit == pytest.approx(fresh.user_expavg_credit / 2, rel=0.01)


def test_results_within_the_tolerance_agree(plain):
    publish(plain.site, quorum=2, compare=Tolerance(relative=1e-3))
    plain.host().do(b'{"x": 1.00001}'), plain.host().do(b'{"x": 1.00002}')
    assert output(plain) == b'{"x": 1.00001}'


def test_the_submitters_functions_check_and_compare(plain):
    source = """
def sound(folder, parameters):
    print("noise")
    return (folder / "out").read_text().endswith(parameters["n"])

def alike(one, other):
    return (one / "out").read_text().lower() == (other / "out").read_text().lower()
"""
    rules = {"check": function(plain.site, "sound", source), "compare": function(plain.site, "alike", source)}
    publish(plain.site, quorum=2, **rules)
    for answer in (b"wrong", b"OK 1", b"ok 1"):
        plain.host().do(answer)
        rest(plain)
    assert output(plain) == b"OK 1"
    assert plain.project.attempts(1)[0].detail == "check rules:sound rejected its outputs"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "raised ZeroDivisionError: division by zero (rules.py, line 3)"),
        ("os.kill(os.getpid(), 9)", "ended its process with signal 9"),
        ("pass", "returned None, not True or False"),
    ],
)
def test_a_validator_that_gives_no_answer_fails_its_job_and_says_why(plain, body, cause):
    publish(plain.site, retries=0, check=function(plain.site, "judge", f"import os\ndef judge(folder):\n    {body}\n"))
    plain.host().do()
    assert job(plain) == ("failed", f"it failed once on host 1 (sim): check rules:judge {cause}")


@pytest.mark.parametrize(
    ("answers", "fate"),
    [((b"1 2", b"junk"), "raised ValueError"), ((b"junk", b"1 2"), "raised ValueError"), ((b"1 2", b"1"), "differ")],
)
def test_a_result_that_breaks_the_comparison_does_not_spoil_the_other(plain, answers, fate):
    source = """
def alike(*folders):
    numbers = (map(int, (folder / "out").read_text().split()) for folder in folders)
    return all(one == other for one, other in zip(*numbers, strict=True))
"""
    publish(plain.site, quorum=2, retries=1, compare=function(plain.site, "alike", source))
    for answer in (*answers, b"1 2"):
        plain.host().do(answer)
        rest(plain)
    assert output(plain) == b"1 2"
    assert [fate in each.detail for each in plain.project.attempts(1) if each.outcome == "failed"] == [True]


def test_a_comparison_that_never_answers_fails_its_job_and_says_why(plain):
    publish(plain.site, quorum=2, retries=1, compare=function(plain.site, "alike", "def alike(a, b): 1 / 0"))
    plain.host().do(), plain.host().do()
    assert "compare rules:alike raised ZeroDivisionError" in job(plain)[1]


@pytest.mark.parametrize(("owner", "step"), [(Judge, "examine"), (Round, "_decide"), (placing, "_move")])
def test_a_bug_in_a_round_is_logged_and_the_server_goes_on(plain, monkeypatch, owner, step):
    publish(plain.site)
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, lambda *_: 1 / 0)
        plain.host().do()
        eventually(lambda: plain.bugs)
    assert isinstance(plain.bugs.pop(), ZeroDivisionError)
    eventually(lambda: plain.pass_time(60) or plain.project.counts(1).done)


def test_a_job_whose_accepted_upload_is_lost_fails_and_can_be_retried(server, monkeypatch):
    def full(*_):
        raise OSError("no room")

    batch = publish(server.site).batch
    with monkeypatch.context() as patch:
        patch.setattr(placing, "_move", full)
        server.host().do()
        assert job(server) == ("running", None)
    server.site.blobs.delete("up/1/0")
    server.pass_time(60)
    assert job(server) == (
        "failed",
        "its accepted result cannot be opened: its upload has gone from the project's store",
    )
    server.write(served.retry_failed, batch)
    server.host().do()
    assert output(server) == b"answer to 1\n"


@pytest.mark.parametrize(("failing_path", "done"), [("checking/*/2", [1, 3]), ("outputs/0", [])])
def test_no_job_is_done_before_its_outputs_are_on_the_disk_and_others_do_not_wait(
    plain, monkeypatch, failing_path, done
):
    def sync(path):
        if path.match(failing_path):
            raise OSError("the disk is failing")

    publish(plain.site, 3)
    with monkeypatch.context() as patch:
        patch.setattr(placing, "sync", sync)
        host = plain.host(cores=3)
        host.turn(), host.turn()
        assert [n for n in (1, 2, 3) if job(plain, n)[0] == "done"] == done
    plain.pass_time(60)
    assert [output(plain, n) for n in (1, 2, 3)] == [b"answer to %d\n" % n for n in (1, 2, 3)]


def test_a_validator_that_hangs_holds_up_only_its_own_batch(plain, tmp_path):
    began, keeper = tmp_path / "began", plain.engine.keeper
    source = f"""
import time
def judge(folder, job):
    open({str(began)!r}, "w")
    time.sleep(600 * (job == "n=2"))
    return True
"""
    publish(plain.site, 2, retries=0, check=function(plain.site, "judge", source))
    host = plain.host()
    host.do()
    rest(plain)
    began.unlink()
    host.do()
    eventually(began.exists)
    other = publish(plain.site, name="other").batch
    host.do()
    eventually(lambda: plain.project.counts(other).done)
    plain.stop_keeping()
    keeper.patience_s = 3.0
    plain.start_keeping()
    plain.pass_time(LEASE_S + 1)
    assert job(plain, 2) == ("failed", "it failed once on host 1 (sim): check rules:judge did not finish in 3 s")


def test_the_hook_is_tried_until_it_works_also_after_it_is_mended(server, tmp_path):
    publish(server.site, on_accept=function(server.site, "keep", "def keep(folder):\n    raise OSError('no room')"))
    server.host().do()
    assert output(server) == b"answer to 1\n"
    assert "on_accept rules:keep raised OSError: no room" in served.why_job(server.db, 1)[0]
    mended = f"def keep(job, folder):\n    open({str(tmp_path)!r} + '/' + job, 'a').write((folder / 'out').read_text())"
    publish(server.site, on_accept=function(server.site, "keep", mended))
    rest(server)
    assert ((tmp_path / "n=1").read_text(), served.why_job(server.db, 1)) == ("answer to 1\n", [])
    only_these_stay(server, b"v1", mended.encode())


def test_cancelling_aborts_tasks_and_keeps_what_is_done(server):
    batch = publish(server.site, 3).batch
    host = server.host()
    host.do()
    rest(server)
    [task] = host.fetch()
    assert server.write(served.cancel, server.now(), batch) == 2
    reply = host.call(1)
    assert ([each.name for each in reply.aborts], reply.results) == ([task.name], [])
    assert [job(server, n) for n in (1, 2, 3)] == [("done", None), *[("failed", "it was cancelled")] * 2]


def test_old_files_stay_while_a_task_needs_them_or_a_submission_is_under_way(server):
    publish(server.site, 2, inputs=lambda n: b"in%d" % n)
    host = server.host()
    [task] = host.fetch()
    publish(server.site, 1, program=b"v2", inputs=lambda n: b"in%d" % n)
    only_these_stay(server, b"v1", b"v2", b"in1")
    server.write(served.hold_files, server.now(), "next")
    host.finish(task), host.call()
    rest(server)
    eventually(lambda: server.db.execute("SELECT count(*) FROM litter WHERE key < 'o'").fetchone() == (2,))
    only = "SELECT 1 FROM litter WHERE key >= 'o'"
    eventually(lambda: not server.db.execute(only).fetchone())
    assert len(files(server)) == 3
    publish(server.site, 1, name="next", program=b"v2", inputs=lambda n: b"in1")
    only_these_stay(server, b"v2", b"in1")


def test_the_files_of_a_broken_off_submission_go_after_a_day(server):
    publish(server.site, inputs=lambda n: b"needed")
    server.write(served.hold_files, server.now(), "never")
    stored(server.site, "in", b"stray"), stored(server.site, "code", b"stray code")
    server.pass_time(86401)
    only_these_stay(server, b"v1", b"needed")
    eventually(lambda: not server.db.execute("SELECT 1 FROM submission").fetchone())


def test_no_upload_is_removed_while_a_backup_runs(plain):
    publish(plain.site)
    plain.write(served.hold_files, plain.now(), litter.BACKUP)
    plain.host().do()
    rest(plain)
    assert (litter.own_litter(plain.db, plain.now(), 9), len(files(plain))) == ([], 2)
    plain.db.execute("DELETE FROM submission")
    only_these_stay(plain, b"v1")


def test_a_round_that_has_lost_its_lease_decides_nothing(plain, monkeypatch):
    examine, ended = Judge.examine, []

    async def overtaken(*given):
        await plain.store.write(lambda db: db.execute("UPDATE chore SET lease = 'another', due_at = 1e18"))
        return await examine(*given)

    monkeypatch.setattr(Judge, "examine", overtaken)
    monkeypatch.setattr("stoker._server.engine.rounds.clear", ended.append)
    publish(plain.site)
    plain.host().do()
    eventually(lambda: ended)
    assert plain.db.execute("SELECT stage, credit FROM attempt").fetchall() == [("returned", None)]


@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_round_that_wakes_after_another_has_finished_its_job_loses_no_output(plain, monkeypatch, is_cleared):
    publish(plain.site)
    plain.host().do()
    assert output(plain) == b"answer to 1\n"
    plain.stop_keeping()
    scratch, faults = plain.site.layout.root / "checking" / placing.scratch_name(), []
    (scratch / "1").mkdir(parents=True)
    (scratch / "1/out").write_bytes(b"answer to 1\n")
    monkeypatch.setattr(placing, "sync", lambda path: is_cleared and path.name == "1" and placing.clear(scratch))
    winner = placing.Winner(parcels(plain.db, [1])[1], 1, scratch / "1")
    placed = placing.place(plain.site, "study", [winner], lambda job, _: faults.append(job))
    assert (list(placed), faults) == (([], [1]) if is_cleared else ([1], []))
    assert (plain.site.layout.outputs(1) / "out").read_bytes() == b"answer to 1\n"


def test_a_batch_that_is_submitted_again_in_parts_keeps_its_jobs_in_their_new_order(server, monkeypatch):
    monkeypatch.setattr("stoker._store.project._JOBS_AT_ONCE", 2)
    publish(server.site, 5, inputs=lambda n: b"%d" % n)
    server.host().do()
    rest(server)
    counts = publish(server.site, [5, 2, 6, 1, 3], inputs=lambda n: b"%d" % n).counts
    assert (counts.total, counts.done) == (5, 1)
    tasks = server.host(cores=5).fetch(5)
    assert [task.line for task in tasks] == ["5", "2", "6", "3"]
    only_these_stay(server, b"v1", b"2", b"3", b"5", b"6")


def test_one_round_pays_each_host_and_account_for_all_its_results(server):
    publish(server.site, 6, estimate_s=86.4)  # a credit for each
    server.stop_keeping()
    first = server.host(cores=3)
    for host in (first, server.host(key=first.key, cores=2), server.host()):
        for task in host.fetch(host.cores):
            host.finish(task)
        host.call()
    server.start_keeping()
    rest(server)
    by_account = [credit for (credit,) in server.db.execute("SELECT credit FROM account_credit ORDER BY account")]
    assert (credits(server), by_account) == (pytest.approx([3, 2, 1]), pytest.approx([5, 1]))
    assert '"size":{"samples":6' in server.db.execute("SELECT body FROM speed").fetchone()[0]


def test_a_result_that_fails_its_check_ends_its_hosts_streak_whatever_else_its_round_confirms(plain, monkeypatch):
    async def check(judge, case, entry):
        return Fault("it is wrong", is_hosts=True) if entry.task.id == 1 else None

    publish(plain.site, 2, quorum=2)
    plain.stop_keeping()
    hosts = [plain.host(cores=2) for _ in range(2)]
    for host in hosts:
        for task in host.fetch(2):
            host.finish(task)
        host.call()
    monkeypatch.setattr(Judge, "_check", check)
    plain.start_keeping()
    assert job(plain, 2) == ("done", None)
    assert [standings(plain.db, host.id, [1])[1, 0].streak for host in hosts] == [0, 1]


def test_a_round_that_dies_at_any_commit_is_taken_over_and_accepts_once(server, tmp_path, monkeypatch):
    """Job n's round loses its nth commit, and with it all that it held in memory."""
    hook = function(server.site, "note", f"def note(job, folder):\n    open({str(tmp_path)!r} + '/' + job, 'a')")
    batch, heard, write = publish(server.site, 4, on_accept=hook).batch, [], server.store.write
    server.engine.accepted.append(lambda _, job: heard.append(job))
    host, died = server.host(), []

    async def dying(work, **options):
        if "Round" in work.__qualname__ and next(commits) == len(died) + 1:
            died.append(work)
            raise StateError("killed")
        return await write(work, **options)

    for number in range(1, 5):
        server.stop_keeping()
        host.do()
        commits = itertools.count(1)
        monkeypatch.setattr(server.store, "write", dying)
        server.start_keeping()
        eventually(lambda n=number: len(died) == n)
        monkeypatch.setattr(server.store, "write", write)
        server.pass_time(LEASE_S + 1)
        assert output(server, number) == b"answer to %d\n" % number
        assert (tmp_path / f"n={number}").exists()
    assert (heard, server.project.counts(batch).done) == ([1, 2, 3, 4], 4)
    assert credits(server) == [pytest.approx(server.db.execute("SELECT sum(credit) FROM attempt").fetchone()[0])]
