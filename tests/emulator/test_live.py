"""Simulating a real data directory. Unless a test says otherwise, each task takes an hour on a core or a whole card."""

import contextlib

import pytest

from stoker._client.datadir import DataDir
from stoker._client.state import State
from stoker._client.takeover.copies import digest
from stoker._emulator.live import read_live
from stoker._emulator.live_changes import Changes
from stoker._emulator.live_report import compare
from stoker._model.errors import InputError
from stoker._model.lessons import Lesson
from stoker._wire.records import Account
from tests.doubles.project.markup import element
from tests.support.driver import card

SAVED, HOUR, DAY = 1_700_000_000, 3600, 86400
PLATFORM = "x86_64-pc-linux-gnu"


def stock_project(name, *, gpu=False, tasks=4, cpus=1, run_s=HOUR, due_s=7 * DAY, ram=0, **facts):
    version = {"app_name": f"{name}_app", "version_num": 100, "platform": PLATFORM, "plan_class": "cuda" if gpu else ""}
    coproc = {"type": "NVIDIA", "count": 1} if gpu else None
    parts = [
        element("project", {"master_url": f"https://{name}.example/", "project_name": name, **facts}),
        element("app", {"name": f"{name}_app"}),
        element("app_version", version | {"flops": 1e9, "avg_ncpus": cpus, "coproc": coproc}),
    ]
    for task in (f"{name}_{index}" for index in range(tasks)):
        size = {"rsc_fpops_est": run_s * 1e9, "rsc_memory_bound": ram}
        times = {"received_time": SAVED, "report_deadline": SAVED + due_s, "state": 2}
        parts.append(element("workunit", {"name": task, "app_name": f"{name}_app", **size}))
        parts.append(element("result", {"name": task, "wu_name": task, **version, **times}))
    return "".join(parts)


@pytest.fixture
def stock(tmp_path):
    """Writes the stock client's directory, of a machine elsewhere with 4 cores and 2 cards."""
    folder = tmp_path / "data"
    folder.mkdir()

    def write(*parts, **time_stats):
        cuda = {"count": 2, "name": "Big", "have_cuda": 1, "peak_flops": 1e13}
        host = {"domain_name": "elsewhere.example", "p_ncpus": 4, "m_nbytes": 10e9, "coprocs": {"coproc_cuda": cuda}}
        head = element("host_info", host) + element("time_stats", {"last_update": SAVED, **time_stats})
        (folder / "client_state.xml").write_text(f"<client_state>\n{head}{''.join(parts)}</client_state>\n")
        (folder / "account_a.example.xml").touch()
        return folder

    return write


def run(folder, gain=None, days=1, **changes):
    return compare(read_live(folder), Changes(**changes), gain, days=days, seed=1, harsh=False)[0]


def about(tasks_per_day):
    return pytest.approx(tasks_per_day, rel=0.02)


def contents(folder):
    """Less the slots, where apps outlive a client that is killed."""
    paths = [path for path in [folder, *folder.rglob("*")] if "slots" not in path.relative_to(folder).parts]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def test_two_tasks_on_a_card_gain_nothing_unless_the_user_says_so_and_cost_cores(stock):
    folder = stock(stock_project("a", gpu=True), stock_project("b"))
    report = run(folder, tasks_per_card={"": 2})
    assert [each.projects["a"].tasks_per_day for each in (report.now, report.changed)] == [about(48), about(48)]
    assert [each.projects["b"].tasks_per_day for each in (report.now, report.changed)] == [about(48), 0]
    assert "a card does the same work in all (not measured" in report.assumed[0]
    report = run(folder, 25, tasks_per_card={"a_app": 2})
    assert report.changed.projects["a"].tasks_per_day == about(60)
    assert "25% more work in all (your figure)" in report.assumed[0]


def test_short_tasks_show_no_gain_from_the_rounding_to_minutes(stock):
    report = run(stock(stock_project("a", gpu=True, run_s=90)), days=0.25, tasks_per_card={"": 2})
    assert (report.now.tasks_per_day, report.changed.tasks_per_day) == (about(1920), about(1920))
    assert "coarse for a_app" in report.assumed[-1]


def test_task_that_is_alone_on_its_card_is_not_slowed_by_the_one_that_has_no_core(stock):
    report = run(
        stock(stock_project("a", gpu=True, cpus=2)), tasks_per_card={"": 2}, without_cards=("1",), cpu_limit_pct=50
    )
    assert report.changed.tasks_per_day == about(24)
    assert report.changed.figures.gpu_idle == pytest.approx(0.5, abs=0.01)


def test_measured_speeds_replace_the_assumption(stock):
    folder = stock(stock_project("a", gpu=True))
    with contextlib.closing(State(DataDir(folder))) as state:
        project = state.add_project(Account(master_url="https://a.example/", authenticator="key"))
        taught = {"project": "a.example", "variant": f"a.example {PLATFORM}/a_app 1.00 (cuda)", "model": "Big"}
        project.save(Lesson(**taught, share=10_000, successes=9, seconds_per_flop=0.5e-9))
        project.save(Lesson(**taught, share=5_000, successes=3, seconds_per_flop=0.8e-9))
        state.commit()
    report = run(folder, tasks_per_card={"": 2})
    assert (report.now.tasks_per_day, report.changed.tasks_per_day) == (about(96), about(120))
    assert "25% more work in all (measured)" in report.assumed[0]


def test_state_file_that_stoker_has_already_read_does_not_overrule_its_store(stock):
    folder = stock(stock_project("a"))
    with contextlib.closing(State(DataDir(folder))) as state:
        state.handover.digests = (digest((folder / "client_state.xml").read_bytes()),)
        state.save(state.handover)
        state.commit()
    with pytest.raises(InputError, match="No project is attached"):
        read_live(folder)


def test_half_written_next_state_file_is_passed_over_as_the_client_does(stock):
    folder = stock(stock_project("a"))
    (folder / "client_state.xml").unlink()
    (folder / "client_state_next.xml").write_text("<client_state>\n<host_in")
    with pytest.raises(InputError, match="No client has run"):
        read_live(folder)


def test_declared_accelerator_needs_no_api_whatever_the_plan_class_is_called(stock):
    folder = stock(stock_project("a", gpu=True).replace("NVIDIA", "fpga").replace("cuda", "opencl_fpga"))
    fpga, state = {"type": "fpga", "count": 1}, folder / "client_state.xml"
    state.write_text(state.read_text().replace("</coprocs>", f"{element('coproc', fpga)}</coprocs>"))
    (folder / "cc_config.xml").write_text(element("cc_config", {"options": {"coproc": fpga}}))
    assert run(folder).now.projects["a"].tasks_per_day == about(24)


def test_queued_tasks_keep_their_progress_and_deadlines(stock):
    half = {"project_master_url": "https://a.example/", "result_name": "a_0", "slot": 0}
    half |= {"checkpoint_fraction_done": 0.5, "checkpoint_elapsed_time": HOUR / 2}
    project = stock_project("a", tasks=2, due_s=0.75 * HOUR, dont_request_more_work=True)
    folder = stock(project, element("active_task_set", {"active_task": half}))
    report, (now,) = compare(read_live(folder), Changes(), None, days=1, seed=1, harsh=False)
    assert sorted(span.end_s for span in now.outcome.timeline.spans) == [HOUR / 2, HOUR]
    assert (report.now.late_tasks, report.changed) == (1, None)


def test_job_log_gives_size_and_speed_where_nothing_is_queued_and_what_has_no_data_is_named(stock):
    folder = stock(*[stock_project(name, tasks=0) for name in "ab"], stock_project("c", suspended_via_gui=True))
    line = f"{SAVED} ue 3600 ct 7000 fe 3600000000000 nm old_1 et 7200 es 0\n"
    bad = line.replace("7200", "nan") + line.replace("7200 es 0", "1 es 9") * 3 + "cut sho"
    (folder / "job_log_a.example.txt").write_text(line + bad)
    report = run(folder, days=2)
    assert report.now.tasks_per_day == about(48)
    assert "a, a_app 1.00: 2 h (from 1 past or running task), due after 7 days (a guess)." in report.assumed
    assert report.left_out == [
        "b, b_app 1.00: no task of it is in the queue or the job log.",
        "c: you have suspended it.",
    ]


def test_availability_and_memory_limit_the_work(stock):
    assert run(stock(stock_project("a", ram=4e9))).now.tasks_per_day == about(48)
    report = run(
        stock(stock_project("a"), active_frac=0.5, gpu_active_frac=0.5, cpu_and_network_available_frac=0.5), days=5
    )
    assert report.now.tasks_per_day == pytest.approx(48, rel=0.25)


def test_buffer_share_and_cpu_limit(stock):
    folder = stock(stock_project("a"), stock_project("b"))
    assert run(folder, cpu_limit_pct=50).changed.tasks_per_day == about(48)
    report = run(folder, days=3, buffer_days=(1, 0), shares={"https://b.example": 300})
    assert [each.projects["b"].core_time for each in (report.now, report.changed)] == pytest.approx(
        [0.5, 0.75], abs=0.06
    )
    assert report.now.figures.queue_mean < 70 < report.changed.figures.queue_mean


def test_card_that_is_left_out_is_not_idle_and_the_other_keeps_its_number(stock):
    folder = stock(stock_project("a", gpu=True))
    exclusion = {"url": "https://a.example/", "device_num": 0}
    (folder / "cc_config.xml").write_text(element("cc_config", {"options": {"exclude_gpu": exclusion}}))
    report = run(folder, without_cards=("0",))
    assert [each.tasks_per_day for each in (report.now, report.changed)] == [about(24), about(24)]
    assert [each.figures.gpu_idle for each in (report.now, report.changed)] == pytest.approx([0.5, 0], abs=0.01)


def test_trial_files_stand_in_for_the_real_ones(stock, stoker):
    folder = stock(stock_project("a"), stock_project("g", gpu=True, cpus=0.01, dont_request_more_work=True))
    (folder / "cc_config.xml").write_text(element("cc_config", {"options": {"ncpus": 2, "no_gpus": 1}}))
    files = {
        "--cc-config": stoker.write("cc.xml", element("cc_config", {"options": {"ignore_nvidia_dev": 1}})),
        "--prefs": stoker.write("prefs.xml", element("global_preferences", {"work_buf_min_days": 3})),
        "--app-config": "a=" + stoker.write("app.xml", element("app_config", {"project_max_concurrent": 3})),
    }
    before = contents(folder)
    report = stoker.json("simulate", folder, "--days", 1, *(word for pair in files.items() for word in pair))
    now, changed = report["now"], report["changed"]
    assert [(each["cores"], each["cards"]) for each in (now, changed)] == [(2, 0), (4, 1)]
    assert [each["projects"]["a"]["tasks_per_day"] for each in (now, changed)] == [about(48), about(72)]
    assert changed["figures"]["queue_max"] > 150
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--tasks-per-card 0", "from 1 to 16"),
        ("--tasks-per-card a_ap=2", "a_app"),
        ("--buffer nan", "from 0 to 100"),
        ("--share z=5", "Those that are simulated: a."),
        ("--without-card 7", "Those in use: 0 (Big), 1 (Big)."),
        ("--gain 10 --buffer 1", "--gain needs"),
        ("--prefs bad.xml", "bad.xml:1:"),
        ("--days 0.1 --html no/where.html", "Cannot write no/where.html"),
    ],
)
def test_bad_option_is_refused_with_its_cause(stock, stoker, words, complaint):
    stoker.write("bad.xml", "<global_preferences><max_ncpus_pct>half</max_ncpus_pct></global_preferences>")
    assert complaint in stoker("simulate", stock(stock_project("a", gpu=True)), *words.split(), status=2)


def test_directory_of_the_real_client_is_only_read_whether_it_runs_is_killed_or_has_stopped(volunteer, project, stoker):
    volunteer.driver.install(card(), card(model="Slow", clock_mhz=card().clock_mhz // 2))
    volunteer.cc_config(ncpus=4)
    project.add_version(gpus=1, cpus=0.5)
    project.add_jobs(2, "--until go", estimate=HOUR)
    client = volunteer.start(project)
    volunteer.probe.wait_until_busy(0, 1)
    words = "simulate", "--dir", volunteer.dir, "--days", 1, "--without-card", 0

    def check():
        report = stoker.json(*words)
        assert (report["now"]["cores"], report["now"]["cards"]) == (4, 2)
        assert (report["now"]["tasks_per_day"], report["changed"]["tasks_per_day"]) == (about(36), about(12))

    check()
    volunteer.kill(client)
    before = contents(volunteer.dir)
    check()
    assert contents(volunteer.dir) == before
    volunteer.stop(volunteer.start())
    before = contents(volunteer.dir)
    check()
    assert "Tasks a day" in stoker(*words)
    assert contents(volunteer.dir) == before


def test_state_files_of_real_volunteers(their_files, tmp_path):
    def read(name):
        (folder := tmp_path / name).mkdir()
        (folder / "client_state.xml").symlink_to(their_files / "client_state" / f"{name}.xml")
        return run(folder, days=3)

    report = read("three-projects-7.2")
    assert (report.now.cores, list(report.now.projects), report.now.late_tasks) == (4, ["SETI@home"], 0)
    assert "CAS@home: none of its apps is here yet." in report.left_out
    assert read("seti-7.2-running").now.figures.cpu_idle < 0.02
    for name in ("seti-6.10", "nvidia-rig-7.14"):
        with pytest.raises(InputError, match="nothing to simulate"):
            read(name)
