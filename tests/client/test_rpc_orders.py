"""Orders from the user's tools: to tasks and projects, to join a project, and to change the user's files."""

import os
import stat
from xml.etree import ElementTree

from stoker._settings import read_app_config
from tests.doubles.project import ALWAYS, Answer
from tests.doubles.project.markup import element
from tests.support.command import eventually

FAILED = 255  # boinccmd's status after an <error>


def send(volunteer, operation, body):
    with volunteer.connect() as connection:
        assert connection.log_in(volunteer.password)
        return ElementTree.fromstring(connection.ask(f"<{operation}>\n{body}</{operation}>\n"))


def refusal(volunteer, operation, body):
    return send(volunteer, operation, body).findtext("error")


def test_an_order_to_a_task_or_project_shows_in_the_very_next_reply(volunteer, project):
    project.add_version()
    name = project.add_job("--until go")
    volunteer.cc_config(fetch_on_update=1)
    volunteer.start(project)
    volunteer.probe.wait("start")

    def flags():
        return {field.tag for field in volunteer.rpc("get_project_status").find("projects/project")}

    volunteer.boinccmd("--task", project.url, name, "suspend")
    assert volunteer.tasks()[name].find("suspended_via_gui") is not None
    volunteer.boinccmd("--task", project.url, name, "resume")
    assert volunteer.tasks()[name].find("suspended_via_gui") is None
    for order, undo, flag in (
        ("suspend", "resume", "suspended_via_gui"),
        ("nomorework", "allowmorework", "dont_request_more_work"),
        ("detach_when_done", "dont_detach_when_done", "detach_when_done"),
    ):
        volunteer.boinccmd("--project", project.url, order)
        assert flag in flags()
        volunteer.boinccmd("--project", project.url, undo)
        assert flag not in flags()
    assert "No such task: other" in volunteer.boinccmd("--task", project.url, "other", "abort", status=FAILED)

    volunteer.boinccmd("--task", project.url, name, "abort")
    assert project.wait_for_reports()[0].exit_status == 203
    eventually(lambda: f"task {name}:" in volunteer.boinccmd("--get_old_tasks"), "the old task")
    project.add_job("--until go")
    volunteer.boinccmd("--project", project.url, "update")
    volunteer.wait_for_tasks(1)
    volunteer.boinccmd("--project", project.url, "reset")
    assert not volunteer.tasks()
    volunteer.boinccmd("--project", project.url, "detach")
    assert "No such project" in volunteer.boinccmd("--project", project.url, "update", status=FAILED)


def test_modes_and_the_proxy_are_shown_as_set_and_outlast_a_restart(volunteer):
    client = volunteer.start()

    def status(name):
        reply = volunteer.rpc("get_cc_status")[0]
        return [int(reply.findtext(f"{name}_{field}")) for field in ("mode", "mode_perm", "suspend_reason")]

    volunteer.boinccmd("--set_gpu_mode", "never", 3600)
    assert status("gpu") == [3, 2, 4]
    assert "suspended: user request" in volunteer.boinccmd("--get_cc_status").partition("GPU status")[2]
    volunteer.rpc("set_gpu_mode", restore=True)
    assert status("gpu") == [2, 2, 0]
    volunteer.boinccmd("--network_available")
    volunteer.boinccmd("--set_run_mode", "always")
    volunteer.boinccmd("--set_network_mode", "never")
    volunteer.boinccmd("--set_proxy_settings", "127.0.0.1", 3128, "me", "a&b", "", 0, "", "", "")
    volunteer.boinccmd("--quit")
    client.ends()

    volunteer.start()
    assert (status("task"), status("network")) == ([1, 1, 0], [3, 3, 4])
    assert "HTTP server port: 3128" in volunteer.boinccmd("--get_proxy_settings")
    assert volunteer.rpc("get_proxy_settings").findtext("proxy_info/http_user_passwd") == "a&b"
    volunteer.boinccmd("--run_benchmarks")
    eventually(lambda: float(volunteer.rpc("get_host_info").findtext("host_info/p_calculated")), "the benchmark")


def test_what_is_not_supported_is_refused_in_words(volunteer):
    volunteer.start()
    words = "does not support account managers"
    assert words in volunteer.boinccmd("--acct_mgr", "detach", status=FAILED)
    assert words in volunteer.rpc("acct_mgr_rpc_poll").findtext("acct_mgr_rpc_reply/message")
    assert volunteer.rpc("acct_mgr_info").findtext("acct_mgr_info/acct_mgr_url") == ""
    assert "does not run graphics apps" in volunteer.rpc("run_graphics_app").findtext("error")


def test_the_product_can_be_named_and_the_machine_is_read_again_on_request(volunteer, project):
    client = volunteer.start(project)
    volunteer.boinccmd("--set_host_info", "Rack 7")
    os.sched_setaffinity(client.process.pid, [min(os.sched_getaffinity(client.process.pid))])
    volunteer.boinccmd("--reset_host_info")
    request = volunteer.update(project).markup
    assert (request.text("product_name"), request.number("p_ncpus")) == ("Rack 7", 1)


def test_a_volunteer_finds_an_account_and_attaches(volunteer, project):
    volunteer.start()
    assert "name: alpha" in volunteer.boinccmd("--get_project_config", project.url)
    assert project.key in volunteer.boinccmd("--lookup_account", project.url, project.email, project.password)
    assert "account key" in volunteer.boinccmd("--create_account", project.url, "new@example.org", "word", "New")
    assert [address for address, _ in project.accounts.values()] == [project.email, "new@example.org"]
    assert volunteer.rpc("lookup_account_poll").findtext("account_out/error_num") == "-161"  # another's answer

    volunteer.boinccmd("--project_attach", project.url, project.key)
    assert "user_name: Volunteer" in volunteer.boinccmd("--get_project_status")
    again = volunteer.boinccmd("--project_attach", project.url, project.key, status=-130 % 256)
    assert "Already attached" in again


def test_the_wizard_is_offered_the_projects_that_files_name(volunteer, project):
    volunteer.write("project_init.xml", element("project_init", {"url": project.url, "account_key": project.key}))
    listed = b"<?xml version='1.0'?><projects><project><name>Caf\xe9 & co</name><a:b/></project></projects>"
    (volunteer.dir / "all_projects_list.xml").write_bytes(listed)
    volunteer.start()
    assert volunteer.rpc("get_all_projects_list").findtext("projects/project/name") == "Café & co"
    assert [field.text for field in volunteer.rpc("get_project_init_status")[0]] == [project.url, None, None]
    assert volunteer.rpc("project_attach", use_config_file=True)[0].tag == "success"
    assert project.requests[0].markup.text("authenticator") == project.key
    assert not volunteer.rpc("get_project_init_status").findtext("get_project_init_status/url")


def test_a_failed_attach_is_reported_and_is_kept_only_if_it_may_yet_succeed(volunteer, projects):
    moved, blog, down, strict = map(projects, ("moved", "blog", "down", "strict"))
    moved.replace("master", Answer(status=404), times=ALWAYS)
    blog.replace("master", "<html>Welcome</html>", times=ALWAYS)
    down.replace("master", Answer(status=503), times=ALWAYS)
    volunteer.start()
    for url, key, cause in (
        ("ftp://127.0.0.1/", "key", "is not an http or https address"),
        (moved.url, moved.key, "there is no page at"),
        (blog.url, blog.key, "names no scheduler"),
        (down.url, down.key, "503"),
        (strict.url, "wrong", "Invalid or missing account key"),
    ):
        with volunteer.connect() as manager:
            assert manager.log_in(volunteer.password)
            reply = manager.ask(element("project_attach", {"project_url": url, "authenticator": key}))
            assert cause in ElementTree.fromstring(reply).findtext("error")
            polled = ElementTree.fromstring(manager.ask("<project_attach_poll/>"))[0]
            assert (cause in polled.findtext("message"), polled.findtext("error_num")) == (True, "-209")
    assert volunteer.boinccmd("--get_project_urls").split() == [down.url, strict.url]

    down.mend()
    assert volunteer.update(down).markup.text("authenticator") == down.key


def test_the_override_is_written_through_its_link_and_a_bad_one_changes_nothing(volunteer, tmp_path):
    (etc := tmp_path / "etc").mkdir()
    link = volunteer.preferences()
    link.symlink_to(target := link.rename(etc / link.name))
    target.chmod(0o664)
    volunteer.write("global_prefs.xml", element("global_preferences", {"mod_time": 1, "work_buf_min_days": 3}))
    volunteer.stoker.obey_permissions()
    volunteer.start()

    def days(which):
        return float(volunteer.rpc(f"get_global_prefs_{which}").findtext("global_preferences/work_buf_min_days"))

    def set_days(value):
        return refusal(
            volunteer, "set_global_prefs_override", element("global_preferences", {"work_buf_min_days": value})
        )

    for value, folder_mode in ((1.25, 0o755), (2, 0o555)):
        etc.chmod(folder_mode)
        assert set_days(value) is None
        volunteer.boinccmd("--read_global_prefs_override")
        assert [days(which) for which in ("override", "working", "file")] == [value, value, 3]
        assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o664)

    assert "global_prefs_override.xml was not changed: line 2" in set_days("many")
    assert any("was not changed" in notice for notice in volunteer.notices())
    target.chmod(0o444)
    assert "Permission denied" in set_days(5)
    assert days("override") == 2

    assert refusal(volunteer, "set_global_prefs_override", "") is None
    assert volunteer.rpc("get_global_prefs_override").findtext("error") == "There is no global_prefs_override.xml"


def test_editing_cc_config_in_the_manager_keeps_our_own_options_and_gains_no_flag(volunteer, project):
    uuid = "GPU-12345678"
    path = volunteer.cc_config(frozen_seconds=77, exclude_gpu={"url": project.url, "uuid": uuid})
    volunteer.start()
    options = volunteer.rpc("get_cc_config").find("cc_config/options")
    assert (options.findtext("frozen_seconds"), options.find("skip_cpu_benchmarks")) == ("77", None)

    as_the_manager_does = {"exclusive_app": "game", "exclude_gpu": {"url": project.url, "device_num": -1}}
    assert refusal(volunteer, "set_cc_config", element("cc_config", {"options": as_the_manager_does})) is None
    written = path.read_text()
    options = ElementTree.fromstring(written).find("options")
    assert [options.findtext(tag) for tag in ("exclusive_app", "frozen_seconds")] == ["game", "77"]
    assert [rule.findtext("uuid") for rule in options.iter("exclude_gpu")] == [uuid]

    assert "<ncpus>" in refusal(volunteer, "set_cc_config", element("cc_config", {"options": {"ncpus": "four"}}))
    assert path.read_text() == written

    broken = volunteer.cc_config(exclude_gpu={"url": project.url, "device_num": "first"}).read_text()
    assert refusal(volunteer, "set_cc_config", element("cc_config", {"options": {"ncpus": 1}})) is None
    assert path.with_name("cc_config.xml.damaged").read_text() == broken
    assert any("cc_config.xml.damaged" in notice for notice in volunteer.notices())


def test_app_config_can_be_set_and_read_back(volunteer, project):
    volunteer.start(project)
    assert "There is no app_config.xml" in volunteer.boinccmd("--get_app_config", project.url, status=FAILED)
    volunteer.boinccmd("--set_app_config", project.url)  # it sends a fixed example
    assert "<max_concurrent>2</max_concurrent>" in volunteer.boinccmd("--get_app_config", project.url)
    broken = volunteer.rpc("set_app_config", url=project.url, app_config={"app": {"max_concurrent": 1}})
    assert "<app> has no <name>" in broken.findtext("error")
    assert volunteer.rpc("get_app_config", url=project.url).findtext("app_config/app/name") == "uppercase"

    volunteer.app_config(project, app={"name": "uppercase", "gpu": {"uuid": "GPU-12ab", "tasks_per_gpu": 3}})
    path = volunteer.project_dir(project) / "app_config.xml"
    before = read_app_config(path).value.apps[0].cards
    volunteer.boinccmd("--set_app_config", project.url)
    rule = read_app_config(path).value.apps[0]
    assert (rule.max_concurrent, rule.cards) == (2, before)
