import pytest

from stoker._settings.records import AppConfig, AppInfo, AppRule, CardName, CardUse, Reading, VersionRule
from stoker._wire.records import PRESENT, App, AppVersion, CoprocUse, File, FileRef
from tests.settings.markup import only_problem, tags

MAIN = {"file_name": "build", "main_program": ""}


def test_app_config_is_read(app_config):
    usage = {"gpu_usage": "0,5", "cpu_usage": ".25"}
    text = tags(
        project_max_concurrent=5,
        report_results_immediately=1,
        app={"name": "fold", "max_concurrent": 2, "fraction_done_exact": "", "gpu_versions": usage},
        app_version={"app_name": "fold", "plan_class": "mt", "avg_ncpus": 4, "ngpus": 2, "cmdline": "-t 4 < in & x"},
    )
    assert app_config(text) == Reading(
        AppConfig(
            apps=(
                AppRule(name="fold", max_concurrent=2, fraction_done_exact=True, gpu_usage=0.5, cpu_usage=0.25, line=4),
            ),
            versions=(
                VersionRule(app_name="fold", plan_class="mt", avg_ncpus=4, ngpus=2, cmdline="-t 4 < in & x", line=9),
            ),
            project_max_concurrent=5,
            report_results_immediately=True,
        )
    )


def test_zeros_change_nothing_as_for_the_stock_client(app_config):
    version = {"app_name": "a", "avg_ncpus": 0, "ngpus": 0, "cmdline": ""}
    text = tags(project_max_concurrent=0, app={"name": "a", "max_concurrent": 0}, app_version=version)
    expected = AppConfig(apps=(AppRule(name="a", line=3),), versions=(VersionRule(app_name="a", line=5),))
    assert app_config(text) == Reading(expected)


def test_blocks_about_one_app_add_up(app_config):
    blocks = [{"name": "a", "max_concurrent": 3}, {"name": "a", "gpu_versions": {"gpu_usage": 1, "cpu_usage": 2}}]
    expected = AppRule(name="a", max_concurrent=3, gpu_usage=1, cpu_usage=2, line=2)
    assert app_config(tags(app=blocks)).value.apps == (expected,)


def test_each_card_may_have_its_own_share_and_limit(app_config):
    cards = [
        {"uuid": "GPU-12ab", "tasks_per_gpu": 4},
        {"type": "amd", "device_num": 1, "gpu_usage": 0.5, "max_concurrent": 1},
        {"device_num": 2, "max_concurrent": 0},
    ]
    assert app_config(tags(app={"name": "a", "gpu": cards})).value.apps[0].cards == (
        CardUse(cards=CardName(uuid="GPU-12ab"), gpu_usage=0.25),
        CardUse(cards=CardName(type="ATI", device_num=1), gpu_usage=0.5, max_concurrent=1),
        CardUse(cards=CardName(device_num=2), max_concurrent=0),
    )


def test_gpu_usage_alone_works_with_a_word_about_the_stock_client(app_config):
    reading = app_config(tags(app={"name": "a", "gpu_versions": {"gpu_usage": 0.5}}))
    assert "no <cpu_usage> above 0. stoker uses the rest of it, but the stock" in only_problem(reading, error=False)
    assert (reading.value.apps[0].gpu_usage, reading.value.apps[0].cpu_usage) == (0.5, None)


@pytest.mark.parametrize(
    ("inside", "error", "said"),
    [
        ({"gpu_versions": {"gpu_useage": 0.5}}, False, "Did you mean <gpu_usage>?"),
        ({"cpu_usage": 1}, False, "Move it into <gpu_versions>"),
        ({"gpu": {"uuid": "12ab"}}, False, "<gpu> sets nothing"),
        ({"gpu_versions": {"gpu_usage": -1}}, True, "a number from 0.001 to 64"),
        ({"gpu": {"gpu_usage": 0.5, "tasks_per_gpu": 3}}, True, "Keep one"),
        ({"gpu": {"device_num": "first", "max_concurrent": 0}}, True, "the number of one card"),
    ],
)
def test_a_slip_in_an_app_spares_the_rest_of_it(app_config, inside, error, said):
    reading = app_config(tags(app={"name": "a", "max_concurrent": 2, **inside}))
    assert said in only_problem(reading, error=error)
    assert reading.best.apps == (AppRule(name="a", max_concurrent=2, line=2),)


def test_an_unclosed_app_keeps_its_tags_from_the_project(app_config):
    reading = app_config("<app><name>a</name><report_results_immediately/>\n<app><name>b</name></app>")
    assert only_problem(reading, error=True).startswith("2: <app> is never closed")
    apps = (AppRule(name="a", report_results_immediately=True, line=2), AppRule(name="b", line=3))
    assert reading.best == AppConfig(apps=apps)


def test_a_version_rule_that_lost_its_plan_class_is_not_applied_to_another(app_config):
    reading = app_config("<app_version><app_name>a</app_name><plan_class>mt<avg_ncpus>8</avg_ncpus></app_version>")
    assert (reading.value, reading.best) == (None, AppConfig())


@pytest.fixture
def own(app_info, written):
    """Reads an app_info.xml with one app, one file, and a version with these tags."""
    written("build", "")
    known = {"app": {"name": "fold"}, "file_info": {"name": "build", "executable": ""}}
    return lambda **version: app_info(tags(**known, app_version={"app_name": "fold", "file_ref": MAIN, **version}))


def test_app_info_is_read(own):
    copied = {"file_name": "build", "open_name": "lib/x", "copy_file": ""}
    reading = own(version_num=712, gpu_ram="2e9", coproc={"type": "CUDA", "count": "0,5"}, file_ref=[MAIN, copied])
    version = AppVersion(
        app_name="fold",
        version_num=712,
        gpu_ram=2e9,
        coproc=CoprocUse(type="NVIDIA", count=0.5),
        files=[
            FileRef(file_name="build", main_program=True),
            FileRef(file_name="build", open_name="lib/x", copy_file=True),
        ],
    )
    file = File(name="build", executable=True, status=PRESENT, users_own=True)
    assert reading == Reading(AppInfo(apps=(App(name="fold"),), files=(file,), versions=(version,)))


@pytest.mark.parametrize(
    ("version", "said"),
    [
        ({"app_name": "flod"}, "5: no <app> is named `flod`, so this version cannot run. Did you mean `fold`?"),
        ({"file_ref": {**MAIN, "file_name": "biuld"}}, "6: no <file_info> is named `biuld`"),
        ({"file_ref": {"file_name": "build"}}, "Add <main_program/>"),
        ({"file_ref": {"main_program": ""}}, "<file_ref> has no <file_name>"),
        ({"file_ref": {**MAIN, "file_name": "/usr/bin/env"}}, "this one holds `/`"),
        ({"file_ref": {**MAIN, "open_name": "../../x"}}, "this one holds `..`"),
        ({"file_prefix": "/tmp"}, "is an absolute path"),
        ({"coproc": {"count": 1}}, "<coproc> has no <type>"),
        ({"version_num": "7.12"}, "a whole number"),
    ],
)
def test_a_version_that_cannot_run_is_an_error(own, version, said):
    reading = own(**version)
    (error,) = (problem for problem in reading.problems if problem.error)
    assert said in f"{error.line}: {error.text}"
    assert reading.best.versions == ()


def test_a_listed_file_cannot_lie_outside_the_projects_folder(app_info):
    reading = app_info(tags(file={"name": "../../gui_rpc_auth.cfg"}))
    assert "holds `..`" in only_problem(reading, error=True)
    assert reading.best.files == ()


def test_a_program_that_is_not_on_disk_is_a_warning(own, tmp_path):
    (tmp_path / "build").unlink()
    reading = own()
    assert only_problem(reading, error=False).startswith(f"3: `build` is not in {tmp_path}")
    assert len(reading.value.versions) == 1


def test_the_later_of_two_like_versions_counts(app_info, written):
    written("build", "")
    versions = [{"app_name": "a", "cmdline": word, "file_ref": MAIN} for word in ("old", "new")]
    reading = app_info(tags(app={"name": "a"}, file={"name": "build"}, app_version=versions))
    assert "replaces an earlier one" in only_problem(reading, error=False)
    assert [version.cmdline for version in reading.value.versions] == ["new"]


def test_the_zeros_that_stock_tools_write_set_nothing(app_config):
    usage = {"gpu_usage": "0.000000", "cpu_usage": "0.000000"}
    reading = app_config(tags(app={"name": "a", "max_concurrent": 0, "gpu_versions": usage}))
    assert (reading.problems, reading.value.apps) == ((), (AppRule(name="a", line=2),))
