"""Scheduler calls, in this process, on both engines."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from stoker._batch.plan_classes_stock import built_in
from stoker._model.batch import Batch, NewJob, Program, Work
from stoker._model.errors import StateError
from stoker._model.plans import PlanClass
from stoker._model.work import Demand, Variant
from stoker._server.engine import LARGEST_REQUEST_BYTES
from stoker._server.engine.call import MOST_RESENDS
from stoker._store import accounts, served, set_setting
from stoker._store.served.mail import MOST_KEPT
from stoker._wire import signatures
from stoker._wire.cards import CardReport, write_cards
from stoker._wire.names import file_name_problem
from stoker._wire.records import AppVersion, ResultState
from stoker._wire.reply import Membership, read_reply
from stoker._wire.soundness import record_problem
from tests.support.hosts import LINUX, PLAIN, Host, Running, function, publish, signing_key

SAMPLES = Path(__file__).parents[1] / "samples" / "wire"
CUDA = PlanClass(name="cuda", gpu_type="nvidia", api="cuda")


@pytest.fixture
def server(site):
    with Running(site, keeping=False) as running:
        yield running


@pytest.fixture
def plain(sqlite_site):
    """For what the database has no part in."""
    with Running(sqlite_site, keeping=False) as running:
        yield running


def captured(number, host):
    """A stock client's request, with this host's account and no signing key."""
    [path] = SAMPLES.glob(f"{number}-*.request.http")
    body = path.read_bytes().partition(b"\r\n\r\n")[2].replace(b"0123456789abcdef" * 2, host.key.encode())
    return re.sub(rb"(?s)<code_sign_key>.*?</code_sign_key>", b"", body)


def replay(server, number):
    host = server.host()
    return host.take(server.schedule(captured(number, host)))


def said(reply):
    return " ".join(message.text for message in reply.messages)


def names(named):
    return [each.name for each in named]


def stages(server):
    return [stage for (stage,) in server.db.execute("SELECT stage FROM attempt ORDER BY id")]


def everything(server):
    tables = [table for table in server.db.tables() if table != "setting"]
    return {table: server.db.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


def test_a_task_comes_with_all_that_a_client_needs(server):
    publish(server.site, name="a <b> & ..é", inputs=lambda n: b"data", deadline_s=1000.0)
    reply = server.host().call(1)
    [result], [workunit], [version] = reply.results, reply.workunits, reply.versions
    files = {file.name: file for file in reply.files}
    assert [record_problem(each) for each in (*reply.files, result, workunit, version)] == [None] * 6
    assert all(
        re.fullmatch(r"[\w.-]+", name, re.ASCII) and not file_name_problem(name) for name in (*files, result.name)
    )
    assert (workunit.command_line, version.app_name, version.version_num) == ("1", reply.apps[0].name, 1)
    assert result.report_deadline == pytest.approx(server.now() + 1000, abs=60)
    assert result.report_immediately
    program, data = files[version.files[0].file_name], files[workunit.files[0].file_name]
    assert signatures.verify(reply.code_sign_key, program.md5_cksum, program.file_signature)
    assert data.download_urls == [f"http://127.0.0.1:1/download/{data.sha256}/{data.name}"]
    assert b"".join(server.site.blobs.read(f"in/{data.sha256}")) == b"data"
    assert files[result.files[0].file_name].upload_urls == ["http://127.0.0.1:1/file_upload_handler"]


@pytest.mark.parametrize("number", [10, 48, 49])
def test_a_stock_request_gets_work(plain, number):
    publish(plain.site, 5)
    reply = replay(plain, number)
    assert reply.hostid == 1
    assert reply.results


def test_stock_reports_of_unknown_tasks_are_acknowledged_and_dropped(plain):
    reply = replay(plain, 17)
    assert sorted(names(reply.acks)) == ["job_bad_0", "job_big_0", "job_small_0"]
    assert "no task of that name" in said(reply)


def test_the_built_in_cuda_class_takes_a_new_card_which_is_rated_from_its_speed(plain):
    publish(plain.site, 5, classes=[built_in("cuda")])
    reply = replay(plain, 21)
    assert len(reply.results) == 2
    assert (reply.versions[0].coproc.type, reply.versions[0].flops > 1e12) == ("NVIDIA", True)
    assert names(reply.aborts) == ["job_gpu3_0", "job_gpu2_0"]


def test_a_refusal_says_what_was_needed_and_is_recorded_for_the_host_and_the_job(server):
    publish(server.site, classes=[PlanClass(name="new", gpu_type="nvidia", min_capability=(9, 0))])
    assert served.why_job(server.db, 1) == ["No host has called the project yet."]
    reply = replay(server, 21)
    assert not reply.results
    for words in (said(reply), *served.why_host(server.db, reply.hostid), *served.why_job(server.db, 1)):
        assert re.search(r"9\.0.*8\.9", words)
    assert served.why_host(server.db, 99) is None


def test_an_idle_host_is_asked_back_soon_and_never_told_to_stop_asking(plain):
    publish(plain.site, classes=[CUDA])
    reply = plain.host().call(1)
    assert not reply.is_refusal
    assert not reply.resources_without_apps
    assert 0 < reply.request_delay < reply.next_rpc_delay <= 30


def test_hosts_are_asked_back_later_only_while_many_call(plain, monkeypatch):
    monkeypatch.setattr("stoker._server.engine.call._RECALLS_PER_S", 0.1)
    hosts = [plain.host() for _ in range(3)]
    assert [host.call(1).next_rpc_delay for host in hosts] == [15, 20, 30]
    plain.pass_time(3601)
    assert hosts[0].call(1).next_rpc_delay == 15


def test_a_host_that_gets_less_than_it_asked_for_is_told_why(plain):
    publish(plain.site, 5000, classes=[PLAIN, CUDA], estimate_s=1.0)
    assert not plain.host().call(1).messages
    reply = plain.host().call(1, seconds=1e6)
    assert (len(reply.results) > 1, "quota" in said(reply), "NVIDIA" in said(reply)) == (True, True, False)


def test_an_account_has_only_so_many_hosts(server, monkeypatch):
    monkeypatch.setattr("stoker._store.served.callers.MOST_HOSTS", 2)
    first = server.host()
    assert [host.call().hostid for host in (first, Host(server, first.key), first)] == [1, 2, 0]
    assert (Host(server, first.key).call().hostid, server.host().call().hostid) == (2, 3)


def test_our_client_is_told_which_cards_a_version_suits(plain):
    publish(plain.site, classes=[PlanClass(name="big", gpu_type="nvidia", min_vram_bytes=10 << 30)])
    host = plain.host(coprocs="<coproc_cuda><count>2</count><req_secs>1</req_secs></coproc_cuda>\n")
    cards = [CardReport(id=f"GPU-{size}", kind="nvidia", short=True, vram_bytes=size << 30) for size in (8, 24)]
    assert host.call(extra=write_cards(cards)).versions[0].cards == ["GPU-24"]


def test_an_anonymous_platform_gets_only_the_apps_that_it_lists_and_no_program(server):
    publish(server.site, 5, name="other", priority=9)
    publish(server.site, 5, name="upper")
    reply = replay(server, 30)
    assert {workunit.app_name for workunit in reply.workunits} == {"upper"}
    assert {(each.platform, each.version_num, each.plan_class) for each in reply.results} == {(LINUX, 100, "mine")}
    assert not (reply.apps or reply.versions or [file for file in reply.files if file.download_urls])


def test_a_task_is_not_resent_to_a_host_that_no_longer_lists_its_app(server):
    batch = publish(server.site, retries=0).batch
    host = server.host(platform="anonymous", versions=[AppVersion(app_name="study", version_num=3, platform=LINUX)])
    assert host.fetch()
    host.tasks, host.versions = {}, []
    assert not host.fetch()
    assert server.project.counts(batch).waiting == 1


def test_tasks_of_a_lost_reply_are_resent_at_the_next_call_though_it_asks_for_nothing(server):
    publish(server.site, 5)
    host = server.host(cores=2)
    lost = read_reply(server.schedule(host.request(2)), 0)  # it would also have given the host its id
    again = host.call()
    assert (again.hostid, names(again.results)) == (lost.hostid, names(lost.results))
    assert (again.versions, again.workunits, again.files) == (lost.versions, lost.workunits, lost.files)
    assert not host.call().results


def test_a_task_that_a_host_never_takes_is_not_resent_for_ever(server):
    batch = publish(server.site, retries=0).batch
    host = server.host()
    for _ in range(MOST_RESENDS + 5):
        host.call(1)
        host.tasks.clear()
    assert len(host.received) == MOST_RESENDS + 1
    assert "never took it" in next(server.project.jobs(batch)).verdict


def test_a_report_is_acknowledged_again_and_stored_once_whatever_its_name(server):
    publish(server.site, name="upload_download")
    host = server.host()
    [task] = host.fetch()
    host.finish(task, stderr="a <b> & \x1b[31m\nODD" + "x" * 100_000 + "\nthe end")
    server.schedule(host.request().replace(b"ODD", b"\0\xff&#0;&#xd800;"))
    before = everything(server)
    assert names(host.call().acks) == [task.name]
    assert everything(server) | {"host": None} == before | {"host": None}
    assert stages(server) == ["returned"]
    stderr = served.task_stderr(server.db, 1)
    assert (stderr[:7], stderr[-7:], len(stderr) < 40_000) == ("a <b> &", "the end", True)


def test_reports_of_every_kind_in_one_call_each_get_their_own_end(server):
    publish(server.site, 4)
    host = server.host(cores=4)
    good, bad, unsent, twice = host.fetch(4)
    host.finish(good)
    host.finish(bad, 7, "it broke")
    host.reports[unsent.name] = replace(host.reports[good.name], name=unsent.name, outputs=[])
    host.reports["again"] = replace(host.finish(twice, 9), exit_status=0, state=ResultState.UPLOADED)

    del host.tasks[unsent.name]

    reply = host.call()

    assert [each.name for each in reply.acks] == [good.name, bad.name, unsent.name, twice.name, twice.name]
    query = "SELECT stage, exit_status, state, failures FROM attempt JOIN job ON job.id = job ORDER BY job"
    assert server.db.execute(query).fetchall() == [
        ("returned", 0, "running", 0),
        ("failed", 7, "waiting", 1),
        ("failed", 0, "waiting", 1),
        ("failed", 9, "waiting", 1),
    ]
    assert server.engine.tasks == {"sent": 4, "succeeded": 1, "failed": 3}


def test_a_report_without_an_exit_status_is_refused_and_changes_nothing(server):
    publish(server.site)
    host = server.host()
    host.finish(*host.fetch())
    reply = host.take(server.schedule(host.request().replace(b"<exit_status>0</exit_status>", b"")))
    assert "has no exit_status" in said(reply)
    assert (reply.acks, reply.results, stages(server)) == ([], [], ["out"])
    assert host.call().acks


@pytest.mark.parametrize(
    ("flaw", "cause"), [("size", "size of 3"), ("md5", "another MD5"), ("none", "not been uploaded")]
)
def test_a_success_that_its_uploads_do_not_bear_out_is_refused_with_the_cause(server, flaw, cause):
    batch = publish(server.site).batch
    host = server.host()
    report = host.finish(*host.fetch(), outcome=1 if flaw == "none" else None)
    report.state, report.exit_status = 5, 0
    if flaw == "size":
        report.outputs[0].nbytes = 3
    if flaw == "md5":
        report.outputs[0].md5_cksum = "0" * 32
    assert cause in said(host.call())
    assert cause in server.project.attempts(1)[0].detail
    assert server.project.counts(batch).waiting == 1


def test_a_status_of_zero_is_no_success_unless_the_client_says_that_all_went_well(plain):
    publish(plain.site)
    host = plain.host()
    host.finish(*host.fetch()).state = ResultState.FAILED
    host.call()
    assert stages(plain) == ["failed"]


def test_no_account_can_report_or_upload_or_pass_for_anothers(server):
    publish(server.site, 2)
    owner, other = server.host(), server.host()
    [task], [own] = owner.fetch(), other.fetch()
    other.reports[task.name] = other.finish(task, 1)
    other.id, other.cpid, other.seqno = owner.id, owner.cpid, 50
    reply = other.call()
    assert "no task of that name was sent to this account" in said(reply)
    assert reply.hostid not in (0, owner.id)
    assert (reply.results, stages(server)) == ([], ["out", "out"])
    other.tasks = {task.name: task}
    assert names(other.call().aborts) == [task.name]
    owner.finish(task, 1).name = task.name.replace("study", "earlier")  # its id, under a name that it never had
    assert ("no task of that name" in said(owner.call()), stages(server)) == (True, ["out", "out"])
    forged = own.outputs[0]
    forged.name = task.outputs[0].name
    assert "signature" in server.upload(forged, b"mine")


def test_an_upload_is_refused_once_its_task_is_reported_or_cancelled(server):
    batch = publish(server.site, 2).batch
    host = server.host()
    reported, [cancelled] = host.do(), host.fetch()
    server.write(served.cancel, server.now(), batch, [2])
    for task in (reported, cancelled):
        assert "cannot be changed" in server.upload(task.outputs[0], b"other")
    assert b"".join(server.site.blobs.read("up/1/0")) == b"answer to 1\n"


def test_a_token_is_taken_as_a_stock_client_echoes_it(plain):
    publish(plain.site)
    [file] = plain.host().fetch()[0].outputs
    file.xml_signature = f"\n{file.xml_signature}    "
    assert plain.upload(file, b"x") is None


def test_a_clone_becomes_a_host_of_its_own_and_leaves_the_original_its_tasks(server):
    publish(server.site, 3)
    original = server.host()
    [task] = original.fetch()
    original.call(), original.call()
    clone = Host(server, original.key)
    clone.id, clone.cpid = original.id, original.cpid
    lost = read_reply(server.schedule(clone.request(1)), 0)
    clone.seqno = 0
    assert names(clone.call().results) == names(lost.results) != [task.name]
    assert clone.id == lost.hostid != original.id
    reply = original.call()
    assert (reply.hostid, reply.aborts, len(served.hosts(server.db, server.now()))) == (0, [], 2)


def test_a_host_that_attaches_again_is_known_and_gets_its_tasks_back(server):
    publish(server.site, 3)
    before = server.host()
    [task] = before.fetch()
    before.call()
    after = Host(server, before.key)
    after.cpid = before.cpid
    assert (names(after.fetch()), after.id) == ([task.name], before.id)


def test_hosts_that_call_at_once_each_get_work_and_no_job_goes_out_twice(server):
    publish(server.site, 200)
    hosts = [server.host(cores=5) for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        got = list(pool.map(lambda host: host.fetch(5), hosts))
    assert [len(tasks) for tasks in got] == [5] * 40
    assert sorted(int(task.line) for tasks in got for task in tasks) == list(range(1, 201))


def test_two_calls_of_one_host_at_once_take_turns(server):
    publish(server.site, 10)
    body = server.host().request(1)
    with ThreadPoolExecutor(4) as pool:
        replies = [read_reply(each, 0) for each in pool.map(server.schedule, [body] * 4)]
    assert {(reply.hostid, *names(reply.results)) for reply in replies} == {(1, "study_1_1")}


def test_a_fitting_job_is_found_behind_those_that_the_host_may_not_have(server):
    publish(server.site, 300, name="gpu", classes=[CUDA], priority=9)
    publish(server.site, 1, name="twice", quorum=2, priority=5)
    publish(server.site, 1, name="last")
    host = server.host(cores=4)
    assert [task.workunit.app_name for _ in range(2) for task in host.fetch()] == ["twice", "last"]
    assert "twice: the jobs that wait need a copy from another account" in said(host.call(1))


def test_a_higher_priority_goes_first_and_can_be_changed(server):
    low = publish(server.site, 5, name="low").batch
    publish(server.site, 5, name="high", priority=1)
    assert server.host().fetch()[0].workunit.app_name == "high"
    server.write(served.set_priority, low, 2)
    publish(server.site, 6, name="low")
    assert server.host().fetch()[0].workunit.app_name == "low"


def test_a_job_that_this_machine_has_taken_is_not_sent_nor_the_other_way_round(server):
    publish(server.site, 2)
    assert server.write(served.claim_local, 1)
    assert [task.line for task in server.host(cores=2).fetch(2)] == ["2"]
    assert not server.write(served.claim_local, 2)


@pytest.mark.parametrize("name", ["local", "study"])
def test_a_batch_is_not_sent_without_a_release_of_what_it_now_is(server, name):
    publish(server.site, 0)
    batch = Batch(name=name, programs=(Program(Variant("cpu", Demand()), ("another", "command")),))
    with server.project.transaction():
        server.project.submit(server.now(), batch, [NewJob(b"k", "job", Work({"n": "1"}))])
    assert not server.host().fetch()


def test_publishing_again_withdraws_what_is_left_out_and_old_tasks_keep_their_release(server):
    assert (publish(server.site, 3).new_version, publish(server.site, 3).new_version) == (True, False)
    host = server.host(cores=2)
    kept, left_out = host.fetch(2)
    receipt = publish(server.site, [1, 3, 4], program=b"v2")
    assert (receipt.version, receipt.counts.running, receipt.counts.waiting) == (2, 1, 2)
    del host.tasks[kept.name]
    reply = host.call()
    assert (names(reply.aborts), names(reply.results)) == ([left_out.name], [kept.name])
    [newer] = host.fetch()
    assert (reply.results[0].version_num, newer.result.version_num, newer.line) == (1, 2, "3")
    assert not set(newer.files) & set(kept.files)
    assert publish(server.site, 4, program=b"v2").counts.waiting == 2


def test_a_bad_request_changes_nothing_and_gets_a_reply_with_no_other_field(plain):
    publish(plain.site)
    whole, before = plain.host().request(1), everything(plain)
    cuts = [whole[:end] for end in range(0, len(whole) - 1, 37)]
    odd = (
        whole.replace(b"<hostid>0", b"<hostid>x"),
        whole.replace(b"</other_results>", b""),
        b"\0\xff<<",
        b"<a/>" * 300_000,
    )
    for body in (*cuts, *odd, whole + b" " * LARGEST_REQUEST_BYTES):
        reply = read_reply(plain.schedule(body), 0)
        assert said(reply).startswith("Error in request message: ")
        assert (reply.is_refusal, reply.membership, reply.project_preferences) == (True, Membership(), None)
    assert everything(plain) == before


def test_whatever_stands_in_a_field_the_reply_is_one_that_a_client_reads(server):
    publish(server.site, 50, classes=[PLAIN, CUDA])
    host, chance = server.host(), random.Random(1)
    values = [b"", b"-1", b"1e299", b"nan", b"9" * 19, b"\0", b"'%s\xff", b"x" * 300, b"0.5", b"study_1_1"]
    for _ in range(25):
        body = captured(chance.choice([17, 21, 30]), host)
        changed = re.sub(
            rb">[^<>\n]+<", lambda m: b">%s<" % chance.choice(values) if chance.random() < 0.05 else m[0], body
        )
        reply = read_reply(server.schedule(changed), 0)
        assert not reply.project_is_down
        assert not any(map(record_problem, (*reply.versions, *reply.workunits, *reply.results)))


def test_a_database_that_is_down_gives_project_is_down_and_no_other_field(plain, monkeypatch):
    async def down(work, **_):
        raise StateError("Cannot reach the database.")

    host = plain.host()
    monkeypatch.setattr(plain.store, "write", down)
    reply = host.call(1)
    assert (reply.project_is_down, reply.request_delay > 0, reply.membership) == (True, True, Membership())
    monkeypatch.undo()
    assert host.call(1).hostid == 1


def test_a_bad_key_gets_the_stock_message(plain):
    reply = Host(plain, "f" * 32).call(1)
    stock = (SAMPLES / "41-edited-bad-authenticator-known-host.reply.http").read_bytes().partition(b"\r\n\r\n")[2]
    assert said(reply).split() == said(read_reply(stock, 0)).split()
    assert (reply.request_delay, everything(plain)["host"]) == (3600, [])


def test_the_newer_preferences_win_but_a_weak_key_only_works(server):
    publish(server.site, 2)
    strong = server.host()
    weak = Host(server, accounts.weak_key(1, strong.key))
    server.write(accounts.set_project_preferences, 1, "<resource_share>5</resource_share>")
    newer = "<global_preferences>\n<mod_time>{}</mod_time>\n</global_preferences>\n".format
    assert weak.call(1, extra=newer(200)).results
    assert not strong.call(extra=newer(100)).global_preferences
    reply = weak.call(extra=newer(50))
    assert reply.global_preferences == "<mod_time>100</mod_time>"
    assert reply.project_preferences == "<resource_share>5</resource_share>"


def test_a_new_signing_key_goes_only_to_a_host_whose_key_vouches_for_it(plain):
    publish(plain.site, 3)
    known, stranger = plain.host(), plain.host()
    known.call()
    assert not known.call().code_sign_key
    new = signatures.public_text(signatures.new_key())
    plain.write(set_setting, "code_sign_key", new)
    plain.write(set_setting, "code_sign_key_signature", signatures.sign(signing_key(), signatures.key_md5(new)))
    old, reply = known.signing_key, known.call(1)
    assert signatures.verify(old, signatures.key_md5(reply.code_sign_key), reply.code_sign_key_signature)
    assert (reply.code_sign_key, len(reply.results)) == (new.strip(), 1)
    stranger.signing_key = signatures.public_text(signatures.new_key())
    reply = stranger.call(1)
    assert ("changed its security key" in said(reply), reply.code_sign_key, reply.results) == (True, "", [])


def test_trickles_go_both_ways_once_and_are_bounded(server):
    publish(server.site)
    host, other = server.host(), server.host()
    [task] = host.fetch()
    head = f"<result_name>{task.name}</result_name>\n<time>{{}}</time>\n<variety>v</variety>"
    up = f"<msg_from_host>\n{head}\n<b>1 & 2\n</msg_from_host>\n"
    assert server.write(served.send_trickle, server.now(), 1, "<go>on</go>") == 1
    other.call(extra=up.format(9))
    first, second = host.call(extra=up.format(1)), host.call(extra=up.format(1))
    assert (first.message_ack, first.trickles, second.trickles) == (True, [(task.name, "<go>on</go>\n")], [])
    assert [(each.variety, each.text) for each in served.trickles(server.db, 1)] == [("v", "<b>1 & 2")]
    host.call(extra="".join(up.format(n) for n in range(MOST_KEPT + 5)))
    assert len(served.trickles(server.db, 1)) == MOST_KEPT


def test_a_plan_class_plug_in_comes_with_its_release_and_one_that_hangs_refuses(plain, monkeypatch, caplog):
    def released(body):
        hook = function(plain.site, "fits", f"import time\ndef fits(host, usage):\n    {body}\n")
        publish(plain.site, 5, classes=[PlanClass(name="picky", hook=hook)])

    released("return None if host['cores'] > 2 else 'too few cores'")
    assert "too few cores" in said(plain.host().call(1))
    assert plain.host(cores=4).fetch()
    monkeypatch.setattr("stoker._server.engine.plug_ins._PATIENCE_S", 0.05)
    released("time.sleep(30)")
    assert "did not answer" not in said(plain.host(cores=4).call(1))
    assert "did not answer" in served.why_host(plain.db, 3)[0]
    plain.host(cores=4).call(1)
    assert caplog.text.count("did not answer") == 1
