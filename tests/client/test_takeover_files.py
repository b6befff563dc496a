"""The stock client's files: importing them, writing them back, and its lock."""

import contextlib
import copy
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from stoker._client.apps.conclusion import wrapped
from stoker._client.host import HostFacts
from stoker._client.takeover import StockLock, adopt_accounts, take_over, write_state
from stoker._model.errors import StateError
from stoker._model.lessons import Lesson
from stoker._model.projects import Backoff, Errand, Standing
from stoker._settings.records import Proxy
from stoker._wire.records import Modes, ResultState, RunMode, Status
from tests.client.caller import Caller
from tests.doubles.project import ALWAYS, Answer
from tests.doubles.project.markup import element
from tests.support.boinc import require
from tests.support.command import eventually

URL = "http://project.example/"
STOCK = (Path(__file__).parents[1] / "samples" / "client_state.xml").read_text()


@pytest.fixture
def client(volunteer):
    with contextlib.closing(Caller(volunteer.dir)) as caller:
        yield caller


def add_account(client, url):
    client.folder.about(url, "account").write_text(element("account", {"master_url": url, "authenticator": "key"}))


def start(client, state=None, name="client_state.xml", abandon=False):
    """As `stoker client` starts, after the stock client has left that file."""
    if state is not None:
        add_account(client, URL)
        (client.folder.root / name).write_text(state)
    client.restart()
    take_over(client.context, abandon_unsupported=abandon)
    client.restart()
    return client.state.find(URL)


def hand_back(client):
    write_state(client.context, HostFacts(client.context))


def records(state):
    host = [state.identity, state.time_stats, state.net_stats, state.modes, state.proxy]
    kinds = ("facts", "standing", "apps", "files", "versions", "workunits", "results", "active")
    return copy.deepcopy([host, [getattr(project, kind) for project in state.projects.values() for kind in kinds]])


def test_a_stock_state_file_is_imported_and_kept(client):
    ours = start(client, STOCK.replace("<user_gpu_request>2", "<user_gpu_request>3"))
    assert (ours.name, ours.account.authenticator, ours.facts.hostid, ours.facts.rpc_seqno) == ("Mock", "key", 1, 2)
    assert (len(ours.results), len(ours.versions), ours.files["probe_app"].signature_required) == (4, 2, True)
    assert {name: task.slot for name, task in ours.active.items()} == {"g_00001_0": 0, "g_00003_0": 1}
    assert ours.standing.usage == pytest.approx(15.265792 / 200 * 1e9)
    assert ours.standing.backoffs["nvidia"] == Backoff(1798199996.427555, 600)
    assert (client.state.identity.host_cpid, client.state.modes.user_gpu_request) == ("0" * 32, RunMode.NEVER)
    kept = client.folder.root / "client_state.before-stoker.xml"
    assert kept.read_text() == client.folder.stock_state.read_text()


def test_state_files_of_older_clients_are_imported(client, their_files):
    held = {}
    for path in sorted((their_files / "client_state").glob("*.xml")):
        for url in re.findall("<master_url>(.*?)<", path.read_text()):
            add_account(client, url)
        shutil.copy(path, client.folder.stock_state)
        start(client)
        held[path.stem] = {project.name: project for project in client.state.projects.values()}
    old, newer = held["seti-6.10"]["SETI@home"], held["three-projects-7.2"]
    assert len(old.files["sah_40.png"].download_urls) == 1
    assert len(old.facts.project_files.files) == 4
    assert [task.checkpoint_cpu_time for task in newer["SETI@home"].active.values()] == [60.0896]
    assert [project.standing.errand for project in newer.values()] == [None, None, Errand.ATTACH]


def test_what_is_written_reads_back_the_same(client):
    ours = start(client, STOCK)
    ours.facts.user_name, ours.facts.no_rsc_apps = "Zoë <&>", ["ATI"]
    ours.workunits["g_00000"].command_line = "--say '<a> & b'"
    client.state.save(Modes(user_run_request=RunMode.NEVER), Proxy(use_http_proxy=True, http_user_passwd="<"))
    before = records(client.state)
    hand_back(client)
    start(client, client.folder.stock_state.read_text() + "\n")
    assert client.said[-1].startswith("Took over 1 project and 4 tasks")
    assert records(client.state) == before


def test_a_file_that_stoker_has_read_or_written_is_not_imported_again(client):
    (client.folder.root / "client_state_prev.xml").write_text(STOCK + "\n")
    ours = start(client, STOCK)
    ours.drop(ours.results["g_00000_0"])
    client.state.commit()
    assert len(start(client).results) == 3
    client.folder.stock_state.unlink()
    assert len(start(client).results) == 3
    hand_back(client)
    assert len(start(client).results) == 3
    assert sum(line.startswith("Took over") for line in client.said) == 1


def test_after_the_stock_client_has_run_its_file_wins_and_lessons_stay(client):
    ours = start(client, STOCK)
    ours.save(lesson := Lesson(project=ours.key, variant="v", model=None, successes=3))
    hand_back(client)
    ours = start(client, STOCK.replace("g_00002", "g_00009"))
    assert ("g_00002_0" in ours.results, "g_00009_0" in ours.results) == (False, True)
    assert list(ours.lessons.values()) == [lesson]
    assert (client.folder.root / "client_state.before-stoker.xml").read_text() == STOCK
    assert "g_00009" in (client.folder.root / "client_state.before-stoker.2.xml").read_text()
    assert not list(client.folder.root.glob("client.before-import*"))


def test_if_the_stock_client_ran_on_a_stale_file_the_user_is_told_and_the_store_is_kept(client):
    start(client, STOCK)
    start(client, STOCK.replace("g_00002", "g_00009"))
    assert "it was out of date" in client.said[-1]
    with contextlib.closing(sqlite3.connect(client.folder.root / "client.before-import.db")) as kept:
        assert ("g_00002_0",) in kept.execute("SELECT key FROM record WHERE kind = 'results'")


def test_the_file_that_the_stock_client_would_choose_is_imported(client):
    client.folder.stock_state.write_text(STOCK[:5000])
    assert start(client, STOCK.replace("Mock", "Previous"), "client_state_prev.xml").name == "Previous"
    client.folder.stock_state.write_text(STOCK)
    assert start(client, STOCK.replace("Mock", "Next"), "client_state_next.xml").name == "Next"
    hand_back(client)
    assert not (client.folder.root / "client_state_next.xml").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<hostid>1<", "<hostid>one<", "<hostid> holds `one`"),
        ("<name>probe_app<", "<name>../probe_app<", "holds `..`"),
        ("</workunit>", "<workunit>", "<workunit> is never closed"),
        ("</client_state>", "", "it ends before </client_state>"),
    ],
)
def test_a_damaged_file_is_named_with_its_line_and_nothing_changes(client, old, new, cause):
    start(client, STOCK)
    before = records(client.state)
    with pytest.raises(StateError, match=rf"client_state\.xml:\d+: .*{re.escape(cause)}"):
        start(client, STOCK.replace(old, new, 1))
    assert records(client.state) == before


def test_tasks_without_their_account_file_are_not_dropped_in_silence(client):
    client.folder.stock_state.write_text(STOCK)
    with pytest.raises(StateError, match=r"account_project\.example\.xml is missing"):
        start(client)


def test_virtualbox_tasks_stop_the_import_until_the_user_gives_them_up(client):
    boxed = STOCK.replace("<plan_class>cuda<", "<plan_class>vbox64_mt<", 2)
    with pytest.raises(StateError, match=r"g_00001_0.*--abandon-unsupported"):
        start(client, boxed)
    assert not client.state.projects
    ours = start(client, abandon=True)
    ended = [(each.name, each.state, each.exit_status) for each in ours.results.values() if each.ready_to_report]
    assert ended == [("g_00001_0", ResultState.ABORTED, Status.ABORTED_BY_CLIENT)]
    assert list(ours.active) == ["g_00003_0"]


def test_tasks_of_the_users_own_programs_are_kept(client, volunteer):
    volunteer.write("projects/project.example/app_info.xml", "<app_info>")
    ours = start(client, re.sub("<file>.*?</file>", "", STOCK, count=1, flags=re.DOTALL))
    assert (ours.facts.anonymous_platform, ours.versions, len(ours.results), len(ours.active)) == (True, {}, 4, 2)


def test_an_account_manager_is_mentioned_once(client, volunteer):
    volunteer.write("acct_mgr_url.xml", "<acct_mgr/>")
    start(client, STOCK)
    start(client)
    assert sum("account manager" in line for line in client.said) == 1


def test_the_lock_keeps_out_a_second_client_and_survives_a_look_at_its_file(client):
    with contextlib.closing(StockLock(client.folder)):
        client.folder.stock_lock.read_bytes()
        with pytest.raises(StateError, match="Another client is running"):
            StockLock(client.folder)
    StockLock(client.folder).close()


def test_each_client_refuses_a_directory_that_the_other_holds(client, volunteer):
    require("boinc", "boinc-client")
    stock = volunteer.start_stock()  # with allow_multiple_clients, so it takes no lock
    with pytest.raises(StateError, match="Another client is running"):
        StockLock(client.folder)
    volunteer.stop(stock)
    with contextlib.closing(StockLock(client.folder)):
        command = ["boinc", "--dir", volunteer.dir, "--no_info_fetch", "--no_gui_rpc", "--no_gpus"]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Another instance of BOINC is running" in refused.stdout + refused.stderr


def test_tasks_pass_to_the_stock_client_and_back_and_to_it_again(client, volunteer, project):
    project.add_version()
    failed, uploading = project.add_job("--exit 7 --say last-words"), project.add_job()
    running = project.add_job("--until go --checkpoint 0.2")
    volunteer.cc_config(ncpus=3)
    assert len(client.call(client.attach(project)).arrived) == 3
    project.replace("upload", Answer(status=503), times=ALWAYS)
    project.replace("scheduler", Answer(status=503), times=ALWAYS)
    hand_back(client)
    first = volunteer.start_stock()
    volunteer.probe.wait("checkpoint", 3, running)
    eventually(lambda: volunteer.tasks()[failed].find("ready_to_report") is not None, "the failure")
    eventually(lambda: project.calls_to("upload"), "an upload")
    volunteer.stop(first)

    start(client)
    ours = client.state.find(project.url)
    assert list(ours.active) == [running]
    transfer = ours.files[f"{uploading}_out"].transfer
    assert transfer.is_upload
    assert ours.results[failed].ready_to_report
    ours.results[failed].stderr_out = wrapped("last-words <b>", "it failed")  # as if it had run under stoker
    ours.standing, transfer.next_request_time = Standing(), 0.0
    hand_back(client)

    project.mend()
    second = volunteer.start_stock()
    assert float(volunteer.probe.wait("start", 2, running)[1]["resumed"]) > 0
    volunteer.probe.release()
    project.wait_for_successes([uploading, running])
    (report,) = project.wait_for_reports([failed])
    assert (report.exit_status, "last-words <b>" in report.stderr) == (7, True)
    assert len(project.hosts) == len(volunteer.probe.events("start", uploading)) == 1
    assert not re.search("State file error|Can't (parse|handle|link)", first.output + second.output)


def test_a_started_task_that_waits_for_a_file_keeps_its_slot_both_ways(client):
    ours = start(client, STOCK.replace("<state>2<", "<state>1<"))
    assert list(ours.active) == ["g_00001_0", "g_00003_0"]
    hand_back(client)
    assert client.folder.stock_state.read_text().count("<state>2<") == 2


def test_a_host_that_was_typed_with_capitals_keeps_its_folder_and_files_both_ways(client):
    typed = "http://Project.Example/"
    account = client.folder.root / "account_Project.Example.xml"
    account.write_text(element("account", {"master_url": typed, "authenticator": "key"}))
    client.folder.stock_state.write_text(STOCK.replace(URL, typed))
    ours = start(client)
    adopt_accounts(client.context)
    assert (ours.folder.name, len(ours.results), len(ours.active)) == ("Project.Example", 4, 2)
    assert list(client.folder.root.glob("account_*")) == [account] and not client.notices
    hand_back(client)
    assert client.folder.stock_state.read_text().count(f"master_url>{typed}<") == 3


def test_an_account_file_may_spell_its_host_with_capitals_that_its_name_lacks(client):
    record = {"master_url": "http://Project.Example/", "authenticator": "key"}
    (client.folder.root / "account_project.example.xml").write_text(element("account", record))
    client.folder.stock_state.write_text(STOCK)
    assert start(client).folder.name == "project.example"
