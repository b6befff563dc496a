"""Calls to a project's scheduler: what is sent, what is taken from a reply, and what is refused."""

import contextlib
import dataclasses
import stat
import time
from xml.etree import ElementTree

import msgspec
import pytest

from stoker._client.net.checks import verify
from stoker._client.talk import Feeds, project_preferences, read_account, statistics
from stoker._model.devices import Device
from stoker._model.projects import CPU, Ask, Errand
from stoker._wire.records import ABSENT, PRESENT, AppVersion, FileRef, ResultState, Status
from stoker._wire.records import File as Record
from tests.client.caller import Caller
from tests.doubles.project import ALWAYS, PLATFORM, Answer, File, cut_short, edited, endless
from tests.doubles.project.markup import element
from tests.wire.samples import captured


@pytest.fixture
def client(volunteer):
    with contextlib.closing(Caller(volunteer.dir)) as caller:
        yield caller


@pytest.fixture
def ours(client, project):
    """The client's record of the project, after a first call."""
    project.add_version()
    record = client.attach(project)
    assert client.call(record, {}, Errand.ATTACH).problem is None
    return record


def everything(client, record):
    """All that a reply could change. The sequence number goes up with each attempt."""
    parts = [msgspec.structs.replace(record.facts, rpc_seqno=0), record.account, record.apps, record.files]
    parts += [list(record.versions.values()), record.workunits, record.results, record.feeds, client.state.identity]
    files = [path for path in client.folder.root.glob("*.xml") if not path.name.startswith("sched_")]
    return msgspec.json.encode(parts), {path.name: path.read_text() for path in files}


def finish(record, name):
    result = record.results[name]
    result.state, result.ready_to_report = ResultState.UPLOADED, True
    output = record.files[result.files[0].file_name]
    output.status, output.uploaded, output.nbytes, output.md5_cksum = PRESENT, True, 3, "f" * 32
    return result


def reply(**fields):
    return element("scheduler_reply", fields)


def test_first_call_finds_the_scheduler_and_brings_a_job(client, project):
    project.add_version(files=[File("table", b"1 2 3", "t")])
    name = project.add_job("--say hi", inputs=[File("data", b"abc", "in", gzip="url", mirrors=2)])
    ours = client.attach(project)
    outcome = client.call(ours)
    assert (outcome.problem, [result.name for result in outcome.arrived]) == (None, [name])
    client.state.commit()
    client.restart()
    ours = client.state.find(project.url)
    result = ours.results[name]
    assert (ours.name, ours.facts.hostid, result.state) == ("alpha", 1, ResultState.NEW)
    assert result.received_time == pytest.approx(time.time(), abs=100)
    assert ours.workunits[result.wu_name].command_line == "--say hi --fast-exit"
    assert {file.name for file in ours.files.values() if file.signature_required} == {"probe_100_cpu", "table"}
    assert ours.files["data"].download_gzipped
    assert ours.files["data"].download_urls == [f"{project.url}download{mirror}/data.gz" for mirror in (0, 1)]
    output = ours.files[f"{name}_out"]
    assert (output.download_urls, output.upload_urls) == ([], [f"{project.url}file_upload_handler"])
    assert "Scheduler request completed: got 1 new task" in client.said
    for kind in ("account", "sched_request", "sched_reply"):
        assert stat.S_IMODE(client.folder.about(project.url, kind).stat().st_mode) == 0o600


def test_the_copy_of_a_request_leaves_out_only_a_long_queue(client, project, ours):
    project.generous = True
    for count, listed in (3, 3), (400, 0):
        project.add_jobs(count)
        client.call(ours)
        client.call(ours)
        copy = ElementTree.parse(client.folder.about(project.url, "sched_request")).getroot()
        assert len(copy.findall("other_results/other_result")) == listed
        assert copy.findtext("host_info/p_ncpus") and copy.find("app_versions") is not None
        assert project.calls_to("scheduler")[-1].body.count(b"<other_result>") == len(project.jobs)


def test_replies_of_a_stock_server_are_taken(client, project):
    ours = client.attach(project)
    project.replace("scheduler", Answer(captured("10")))
    project.replace("scheduler", Answer(captured("11")))
    assert client.call(ours).delay_s == 7
    assert [result.name for result in client.call(ours).arrived] == ["job_small_0", "job_big_0", "job_bad_0"]
    assert {result.state for result in ours.results.values()} == {ResultState.NEW}
    assert (ours.facts.user_name, ours.facts.cpid_time) == ("Test Volunteer", 1798199183)
    assert list(ours.feeds) == [f"http://127.0.0.1/demo/notices.php?userid=1&auth=1_{'f' * 32}"]
    assert "Your tasks" in read_account(client.folder.about(project.url, "account")).gui_urls


def test_each_resource_is_asked_for_by_itself(client, project, ours):
    client.context.devices["a"] = Device(
        id="a", number=0, kind="nvidia", model="T", apis={"cuda": 0}, capability=(8, 6)
    )
    client.context.numbers.update(client.context.devices.values())
    client.call(ours, {"nvidia": Ask(instances=2, card="a"), CPU: Ask()})
    request = project.requests[-1]
    assert dataclasses.astuple(request.wants("NVIDIA")) == (1, 2)
    assert dataclasses.astuple(request.wants("CPU")) == (0, 0)
    assert request.markup.number("work_req_seconds") > 0


def test_reports_go_with_their_outputs_and_only_what_was_reported_can_be_acknowledged(client, project, ours):
    first, second, running = project.add_jobs(3)
    client.call(ours)
    done = finish(ours, first)
    done.stderr_out = "<![CDATA[\nhello </stderr_out> <exit_status>7</exit_status>\n]]>"
    finish(ours, second)
    client.context.options.max_tasks_reported = 1
    project.send_once(result_ack=[{"name": running}, {"name": "unknown"}])
    assert client.call(ours).acknowledged == [done]
    request = project.requests[-1]
    (report,) = request.reports
    assert report.succeeded
    assert (report.markup.part("file_info").text("md5_cksum"), report.stderr.text("core_client_version")) == (
        "f" * 32,
        "8.2.0",
    )
    assert request.held == [second, running]
    assert request.markup.part("other_result").text("app_version") == "0"


def test_sequence_number_is_stored_before_the_request_leaves(client, project, ours):
    project.replace("scheduler", Answer(status=503))
    assert "503" in client.call(ours).problem
    client.restart()
    client.call(client.state.find(project.url))
    assert [request.markup.number("rpc_seqno") for request in project.requests] == [0, 2]
    assert len(project.hosts) == 1


def test_a_second_host_id_restarts_the_sequence_and_changes_the_identity(client, project, ours):
    before = client.state.identity.host_cpid
    client.call(ours)
    assert client.state.identity.host_cpid == before
    project.hosts[1] = 100
    client.call(ours)
    assert (ours.facts.hostid, ours.facts.rpc_seqno) == (2, 0)
    assert client.state.identity.host_cpid != before


def test_next_scheduler_is_tried_and_the_master_page_is_read_again_when_all_keep_failing(client, project, ours):
    ours.facts.scheduler_urls = [f"{project.url}gone", f"{project.url}cgi"]
    assert client.call(ours).problem is None
    ours.facts.scheduler_urls = [f"{project.url}gone"]
    assert [client.call(ours).problem is None for _ in range(4)] == [False, False, False, True]


def test_a_page_that_names_no_scheduler_is_said_to_be_no_project(client, project):
    project.replace("master", "<html><scheduler>file:///etc/passwd</scheduler></html>")
    assert "names no scheduler" in client.call(client.attach(project)).problem


BROKEN = {
    "cut short": (edited("</scheduler_reply>", ""), "ends before </scheduler_reply>"),
    "an unclosed record": (edited("</result>", ""), "<result> is never closed"),
    "a word for a number": (edited("<nbytes>3<", "<nbytes>many<"), "`many`, not a number"),
    "a file outside": (edited(">data<", ">../data<"), "holds `..`"),
    "a file below": (edited(">data<", ">a/b<"), "holds `/`"),
    "the user's settings": (edited(">data<", ">app_config.xml<"), "the user's own settings"),
    "the user's program": (edited(">alpha_probe_0_0_out<", ">own_build<"), "would replace one of the user's own"),
    "an output onto the program": (edited("<file_name>alpha_probe_0_0_out", "<file_name>probe_100_cpu"), "an output"),
    "a task name": (edited("<name>alpha_probe_0_0<", "<name>../x<"), "task name `../x`"),
    "a logical name": (edited("<open_name>in<", "<open_name>/etc/in<"), "absolute path"),
    "a prefix": (edited("</app_version>", "<file_prefix>../..</file_prefix></app_version>"), "file prefix"),
    "a local URL": (edited("<url>http:", "<url>file:"), "not an http or https address"),
    "no signature": (edited("file_signature>", "other>"), "has no signature"),
    "negative CPUs": (edited("<avg_ncpus>1", "<avg_ncpus>-1"), "absurd avg_ncpus -1"),
    "negative GPUs": (edited("</flops>", "</flops><coproc><type>ATI</type><count>-2</count></coproc>"), "count -2"),
    "other bytes": (edited(">probe_100_cpu<", ">known<"), "known already, with other contents"),
}


@pytest.mark.parametrize(("change", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_bad_reply_is_refused_whole_but_its_delay_counts(client, project, ours, change, cause):
    ours.save(Record(name="own_build", users_own=True), Record(name="known", nbytes=1, status=PRESENT))
    project.add_job(inputs=[File("data", b"abc", "in")])
    project.request_delay = 30
    project.reply_fields = {"user_total_credit": 5, "host_venue": "work"}
    project.set_preferences(cpu_usage_limit=1)
    project.damage("scheduler", change)
    before = everything(client, ours)
    outcome = client.call(ours)
    assert cause in outcome.problem
    assert (outcome.delay_s, outcome.arrived) == (30, [])
    assert everything(client, ours) == before


@pytest.mark.parametrize("change", [cut_short(100), endless, lambda _: Answer(b"<html>Moved</html>")])
def test_an_answer_that_is_no_whole_reply_is_refused(client, project, ours, change):
    project.add_job()
    project.damage("scheduler", change)
    before = everything(client, ours)
    assert client.call(ours).problem
    assert everything(client, ours) == before


@pytest.mark.parametrize(
    ("body", "cause", "delay_s"),
    [
        (captured("41"), "down: Invalid or missing account key.  To fix", 3600),
        (captured("42"), "doesn't support computers of type riscv64", 86400),
        (reply(project_is_down=True, host_venue="", request_delay=60).encode(), "the project is down", 60),
    ],
    ids=["bad key", "unknown platform", "down"],
)
def test_a_refusal_by_the_project_changes_nothing(client, project, ours, body, cause, delay_s):
    ours.facts.host_venue = "work"
    project.replace("scheduler", Answer(body))
    before = everything(client, ours)
    outcome = client.call(ours)
    assert cause in outcome.problem
    assert outcome.delay_s == delay_s
    assert everything(client, ours) == before


def test_a_field_that_a_reply_lacks_keeps_its_value(client, project, ours):
    project.reply_fields = {"host_venue": "work", "user_total_credit": 12.5, "team_name": "Team"}
    project.set_project_preferences(resource_share=25)
    client.call(ours)
    project.replace("scheduler", reply(userid=1, team_name="", next_rpc_delay=90))
    outcome = client.call(ours)
    facts = ours.facts
    assert (facts.host_venue, facts.user_total_credit, facts.resource_share, facts.team_name) == ("work", 12.5, 25, "")
    assert facts.code_sign_key == project.signing_keys[0].public.strip()
    assert (outcome.prefs_changed, outcome.call_back_s, len(ours.feeds)) == (False, 90, 1)
    assert "<user_total_credit>12.5" in statistics.markup(client.folder, ours)
    assert statistics.markup(client.folder, ours).count("<day>") == 1


def test_names_from_a_project_are_bounded(client, project, ours):
    project.reply_fields = {"project_name": "p" * 10_000, "user_name": "u" * 10_000}
    client.call(ours)
    assert (ours.name, ours.facts.user_name) == ("p" * 255, "u" * 255)


def test_a_server_cannot_say_that_a_file_is_here_or_that_a_task_is_done(client, project, ours):
    name = project.add_job()
    lies = edited("</file_info>", "<status>1</status></file_info>"), edited("</result>", "<state>5</state></result>")
    project.damage("scheduler", lambda answer: lies[0](lies[1](answer)))
    client.call(ours)
    assert (ours.files["probe_100_cpu"].status, ours.results[name].state) == (ABSENT, ResultState.NEW)


def test_data_that_becomes_a_program_must_pass_its_signature_first(client, project, ours):
    shared = File("shared", b"abc", "in")
    project.add_job(inputs=[shared])
    client.call(ours)
    ours.files["shared"].status = PRESENT
    project.add_version("other", files=[File("shared", b"xyz")])
    project.add_job(app="other")
    client.call(ours)
    assert (ours.files["shared"].signature_required, ours.files["shared"].status) == (True, ABSENT)


def test_a_new_key_needs_the_old_keys_signature(client, project, ours):
    project.rotate_key(signed=False)
    before = everything(client, ours)
    assert "no valid signature by the old key" in client.call(ours).problem
    assert everything(client, ours) == before


def test_programs_signed_with_the_old_key_stay_valid_after_a_rotation(client, project, ours):
    project.add_job()
    client.call(ours)
    program = ours.files["probe_100_cpu"]
    (ours.folder / program.name).write_bytes(project.program)
    project.rotate_key()
    assert client.call(ours).problem is None
    assert ours.facts.code_sign_key == project.signing_keys[-1].public.strip()
    assert client.run(verify(client.context, ours, program)) is None
    project.add_job()  # which brings the program's signature by the new key
    client.call(ours)
    assert client.run(verify(client.context, ours, program)) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (edited("<wu_name>alpha_probe_0<", "<wu_name>x<"), "its workunit x was not sent"),
        (edited("<name>data<", "<name>x<"), "its input data was not described"),
        (edited("<name>alpha_probe_0_0_out<", "<name>x<"), "its output alpha_probe_0_0_out was not described"),
        (edited("<name>odd_100_cpu<", "<name>x<"), "its program file odd_100_cpu was not described"),
    ],
)
def test_one_task_that_cannot_run_is_reported_as_an_error_and_the_others_stay(client, project, ours, change, cause):
    project.add_version("odd")
    bad = project.add_job(inputs=[File("data", b"abc", "in")])
    project.jobs[0].app = "odd"
    good = project.add_job()
    project.damage("scheduler", change)
    assert [result.ready_to_report for result in client.call(ours).arrived] == [True, False]
    client.call(ours)
    assert (project.reports[bad].exit_status, project.requests[-1].held) == (Status.COULD_NOT_START, [good])
    assert cause in project.reports[bad].stderr


def test_resent_records_change_only_deadline_and_resource_use(client, project, ours):
    name = project.add_job(deadline=1000)
    client.call(ours)
    ours.results[name].state = ResultState.READY
    job, version = project.sent.pop(name)
    job.deadline, version.cpus, version.api_version = 5000, 2, "1.0"
    outcome = client.call(ours)
    assert (outcome.arrived, outcome.changed) == ([], [ours.results[name]])
    assert ours.results[name].state == ResultState.READY
    assert ours.results[name].report_deadline == pytest.approx(time.time() + 5000, abs=500)
    assert [(each.avg_ncpus, each.api_version) for each in ours.versions.values()] == [(2, "7.20.5")]


def test_deadlines_follow_our_clock_when_the_servers_differs(client, project, ours):
    name = project.add_job(deadline=10 * 86400)
    post = client.web.post

    async def dated(*arguments, **limits):
        return (await post(*arguments, **limits))._replace(date=time.time() + 9 * 86400)

    client.web.post = dated
    client.call(ours)
    assert ours.results[name].report_deadline == pytest.approx(time.time() + 86400, abs=500)


def test_aborts_and_trickles_name_held_tasks(client, project, ours):
    first, second = project.add_jobs(2)
    client.call(ours)
    project.abort(first)
    project.abort(second, if_not_started=True)
    project.send_trickle(first, "<time>kept</time> & more")
    project.send_trickle("unknown", "dropped")
    outcome = client.call(ours)
    assert (outcome.aborts, outcome.aborts_if_not_started) == ([ours.results[first]], [ours.results[second]])
    assert outcome.trickles == [(ours.results[first], "<time>kept</time> & more\n")]


def test_a_trickle_is_sent_until_it_is_acknowledged(client, project, ours):
    path = ours.folder / "trickle_up_job_1_0_1700000000.xml"
    path.write_text("<variety>v</variety>\nhalf </msg_from_host> way")
    project.damage("scheduler", edited("<message_ack/>", ""))
    client.call(ours)
    assert path.exists()
    client.call(ours)
    assert not path.exists()
    assert [(each.text("result_name"), each.text("time")) for each in project.trickles] == [
        ("job_1_0", "1700000000")
    ] * 2
    assert project.trickles[0].strip().endswith("way")


def test_a_backlog_of_long_reports_and_trickles_goes_in_several_calls(client, project, ours):
    names = project.add_jobs(40)
    while len(ours.results) < len(names):
        assert client.call(ours).arrived
    for number, name in enumerate(names):
        finish(ours, name).stderr_out = "x" * (64 << 10)
        if number < 10:
            (ours.folder / f"trickle_up_{name}_{number}.xml").write_text("y" * (256 << 10))
    first = client.call(ours, {}).acknowledged
    assert (len(first), len(project.trickles)) == (32, 8)
    ours.drop(*first)
    assert (len(client.call(ours, {}).acknowledged), len(project.trickles)) == (8, 10)


def test_sticky_files_are_listed_until_the_project_lets_them_go(client, project, ours):
    project.add_job(inputs=[File("data", b"abc", "in", sticky=True)])
    project.damage("scheduler", edited("<sticky/>", "<sticky/><sticky_lifetime>5000</sticky_lifetime>"))
    client.call(ours)
    assert ours.files["data"].sticky_expire_time == pytest.approx(time.time() + 5000, abs=500)
    project.send_once(delete_file_info="data")
    client.call(ours)
    client.call(ours)
    assert [request.sticky_files for request in project.requests[-2:]] == [["data"], []]


def test_anonymous_platform_offers_the_users_versions(client, project, ours):
    ours.facts.anonymous_platform = True
    ours.save(AppVersion(app_name="probe", version_num=7, platform=PLATFORM, files=[FileRef(file_name="own_build")]))
    name = project.add_job()
    client.call(ours)
    assert project.requests[-1].platforms == ["anonymous"]
    assert (ours.results[name].version_num, ours.results[name].state) == (7, ResultState.NEW)


def test_project_preferences_follow_the_venue(client, project, ours):
    work = '<venue name="work"><resource_share>0</resource_share><no_cuda>1</no_cuda><no_cpu>0</no_cpu>'
    project.reply_fields["project_preferences"] = (
        "<resource_share>50</resource_share><no_cpu/><project_specific><a>1</a></project_specific>"
        f"{work}<project_specific><a>2 & 3</a></project_specific></venue>"
    )
    assert client.call(ours).prefs_changed
    assert (ours.facts.resource_share, ours.facts.no_rsc_pref, project_preferences(ours)) == (50, ["CPU"], "<a>1</a>\n")
    assert not client.call(ours).prefs_changed
    project.reply_fields["host_venue"] = "work"
    assert client.call(ours).prefs_changed
    assert (ours.facts.resource_share, ours.facts.no_rsc_pref) == (0, ["NVIDIA"])
    assert project_preferences(ours) == "<a>2 & 3</a>\n"
    assert read_account(client.folder.about(project.url, "account")) == ours.account


def test_the_newest_web_preferences_are_kept_and_passed_on(client, project, projects, ours):
    project.reply_fields = {"global_preferences": {"mod_time": 200, "cpu_usage_limit": 70}, "email_hash": "e"}
    project.reply_fields |= {"cross_project_id": "older", "user_create_time": 1}
    assert client.call(ours).prefs_changed
    other = projects("beta")
    other.reply_fields = {"global_preferences": {"mod_time": 100, "cpu_usage_limit": 10}, "email_hash": "e"}
    other.reply_fields |= {"cross_project_id": "newer", "user_create_time": 2}
    theirs = client.attach(other)
    assert not client.call(theirs).prefs_changed
    client.call(theirs)
    request = other.requests[-1].markup
    passed_on = request.all("global_preferences")[-1]
    assert (passed_on.text("source_project"), passed_on.number("cpu_usage_limit")) == (project.url, 70)
    assert (request.text("global_prefs_source_email_hash"), request.text("cross_project_id")) == ("e", "older")
    assert request.number("resource_share_fraction") == 0.5


def test_only_a_move_to_https_is_followed(client, project, ours):
    name = project.add_job()
    project.reply_fields["master_url"] = "http://elsewhere.example/"
    client.call(ours)
    assert (ours.url, list(ours.results)) == (project.url, [name])
    assert "elsewhere.example" in client.notices
    secure = project.url.replace("http:", "https:")
    for url in (secure, project.url):
        project.reply_fields["master_url"] = url
        client.call(ours)
        assert ours.url == read_account(client.folder.about(secure, "account")).master_url == secure
    assert not client.notices


def test_messages_are_logged_and_a_notice_lasts_while_the_project_repeats_it(client, project, ours):
    project.send_message('_("Update your driver") now')
    project.send_message("Not sending work: last request too recent", "low")
    assert client.call(ours).too_recent
    assert client.notices == "Update your driver now"
    assert "Not sending work: last request too recent" in client.said
    assert not client.call(ours).too_recent
    assert not client.notices


def test_a_project_with_no_app_for_anything_here_is_still_asked_again(client, project, ours):
    assert ours.facts.no_rsc_apps == ["NVIDIA", "ATI", "intel_gpu"]
    project.versions.clear()
    client.call(ours)
    assert ours.facts.no_rsc_apps == []


def test_a_project_that_is_removed_during_the_call_leaves_no_account_file(client, project):
    ours = client.attach(project)
    project.damage("scheduler", lambda answer: client.state.remove_project(ours) or answer)
    assert client.call(ours).problem == "the project has been removed"
    assert not client.folder.about(project.url, "account").exists()


def test_a_feed_brings_the_notices_of_the_last_month(client, project, ours):
    project.news.append(("Old", "news", time.time() - 31 * 86400))
    project.post_news("New & good", "<b>bold</b>")
    feeds = Feeds(client.context, client.web)
    client.run(feeds.poll_due())
    client.run(feeds.poll_due())
    assert [(each.title, each.description) for each in ours.notices.values()] == [("New & good", "<b>bold</b>")]
    assert len(project.calls_to("notices")) == 1
    assert feeds.next_due_at == pytest.approx(time.time() + 86400, abs=500)


def test_a_feed_is_bounded_and_a_broken_one_loses_nothing(client, project, ours):
    for number in range(80):
        project.post_news(f"News {number}", "x" * 100)
    feeds = Feeds(client.context, client.web)
    client.run(feeds.poll_due())
    project.replace("notices", "<rss><channel>", times=ALWAYS)
    next(iter(ours.feeds.values())).next_poll_time = 0
    client.run(feeds.poll_due())
    assert len(ours.notices) == 50
    assert feeds.next_due_at > time.time()
    assert "Cannot read the project's notices" in client.said[-1]


@pytest.mark.parametrize("said", ["No tasks sent", "Project has no jobs available", "Welcome"])
def test_a_reply_that_is_only_a_message_is_no_failure_and_takes_nothing_back(client, project, ours, said):
    barred = ours.facts.no_rsc_apps
    project.replace("scheduler", reply(message=said, request_delay=7, global_preferences={"cpu_usage_limit": 50}))
    outcome = client.call(ours)
    assert (outcome.problem, outcome.delay_s, outcome.prefs_changed) == (None, 7, True)
    assert said in client.said and ours.facts.no_rsc_apps == barred != []
