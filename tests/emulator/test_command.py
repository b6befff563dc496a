"""`stoker simulate`, and the scenarios that it reads."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from stoker._cli.root import root
from stoker._emulator import read_scenario
from stoker._emulator.outages import ON, Outages
from stoker._emulator.scenario import Uptime

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "scheduling"
SCENARIOS = BENCHMARK / "scenarios"


def simulate(*words):
    return CliRunner().invoke(root, ["simulate", *map(str, words)])


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SCENARIOS / "16_host_on_40pct", tmp_path / "scenario"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(("flags", "world"), [([], "corrected"), (["--harsh"], "harsh")])
def test_json_is_keyed_as_the_baseline(flags, world):
    figures = json.loads(simulate(SCENARIOS / "14_ten_projects", "--days", 0.2, "--json", *flags).stdout)
    assert ",".join(figures) == (BENCHMARK / "baseline.csv").read_text().splitlines()[0]
    assert (figures["scenario"], figures["world"], figures["days"]) == ("14_ten_projects", world, 0.2)
    assert figures["gpu_idle"] is None and figures["jobs_fetched"] >= 8


def test_summary_names_the_machine_and_each_project():
    text = simulate(SCENARIOS / "06_generic_coproc", "--days", 0.2).stdout
    assert "0.2 days on 4 CPUs and 2 GPUs" in text and "0 missed" in text and text.count("50.0%") == 2


def test_scenario_is_read_with_the_users_files():
    scenario = read_scenario(SCENARIOS / "11_max_concurrent")
    big, small = scenario.projects[0].apps
    assert (scenario.cores, len(scenario.cards), scenario.prefs.work_buf_min_days) == (16, 2, 0.5)
    assert (big.flop, big.said_deviation, big.latency_s, small.weight) == (2.16e14, 2.16e13, 345600, 50)
    assert scenario.projects[1].config.project_max_concurrent == 4
    assert len(read_scenario(SCENARIOS / "10_exclude_gpu").options.exclusions) == 4
    assert read_scenario(SCENARIOS / "15_backup_project").projects[0].reachable == Uptime(0.6, 64800)


def test_recorded_outages_are_replayed_and_chance_takes_over_after_them(folder):
    outages, ups = Outages(read_scenario(folder), 1, 28800), []
    for step in range(28800):
        outages.move_to(step)
        ups.append(ON not in outages.down)
    assert sum(ups[:14400]) / 14400 == pytest.approx(0.302847, abs=1e-4)  # as in BOINC's own run
    assert 0.2 < sum(ups[14400:]) / 14400 < 0.6


def test_recorded_outages_need_no_heading_and_may_come_from_a_spreadsheet(folder):
    path, before = folder / "availability.csv", read_scenario(folder).histories
    path.write_text(path.read_text().partition("\n")[2].replace(",", ";"))
    assert read_scenario(folder).histories == before


def test_recorded_outages_may_have_a_title_padding_and_empty_cells(folder):
    path, before = folder / "availability.csv", read_scenario(folder).histories
    path.write_text("Outages of 2026,,,\n\n" + path.read_text().replace(",", " , ").replace("\n", ",\n,,,,\n"))
    assert read_scenario(folder).histories == before


def test_scenario_is_the_same_in_capitals_and_with_decimal_commas(folder):
    path, before = folder / "client_state.xml", read_scenario(folder)
    text = re.sub(r"<[^<>]*>", lambda tag: tag[0].upper(), path.read_text())
    assert ">0.4<" in text
    path.write_text(text.replace(">0.4<", "> 0,4\xa0<"), "cp1252", newline="\r")
    assert read_scenario(folder) == before


def test_first_jobs_give_an_app_its_size_and_deadline(tmp_path):
    (tmp_path / "client_state.xml").write_text(
        """<client_state><host_info><p_ncpus>1</p_ncpus><p_fpops>1e9</p_fpops></host_info>
        <project><master_url>http://p.example.org/</master_url></project><app><name>a</name></app>
        <app_version><app_name>a</app_name></app_version>
        <workunit><name>w</name><app_name>a</app_name><rsc_fpops_est>5e12</rsc_fpops_est></workunit>
        <result><name>r</name><wu_name>w</wu_name><received_time>1000</received_time>
        <report_deadline>91000</report_deadline></result></client_state>"""
    )
    (project,) = read_scenario(tmp_path).projects
    assert [(job.flop, job.deadline) for job in project.jobs] == [(5e12, 90000)]
    assert (project.apps[0].said_flop, project.apps[0].latency_s) == (5e12, 90000)


def test_project_that_cannot_run_here_is_left_out_with_a_warning(folder):
    edit(folder / "client_state.xml", "<have_cuda>1", "<have_cuda>0")
    result = simulate(folder, "--days", 0.01)
    assert result.exit_code == 0 and "`gpu` is left out" in result.stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("client_state.xml", "</client_state>", "", "ends before </client_state>"),
        ("client_state.xml", "<p_ncpus>4", "<p_ncpus>four", "client_state.xml:3: <p_ncpus> holds `four`"),
        ("client_state.xml", "<p_ncpus>4", "<p_ncpus>0", "write from 1 to 4096"),
        ("client_state.xml", "<on_frac>0.4", "<on_frac>40", "write from 0 to 1"),
        ("client_state.xml", "<flops>1000000000000", "<flops>nan", "<flops> holds `nan`"),
        ("client_state.xml", "<app_name>g", "<app_name>h", "no <app> named `h`"),
        ("client_state.xml", "cpub.example", "cpua.example", "is there twice"),
        ("client_state.xml", "</app>", "", "<app> is never closed"),
        ("availability.csv", "1,0,host,0", "1,0,host", "availability.csv:2: write a seed"),
        ("availability.csv", "1,0,host,0", "1.0,0.0,host,0.0", "availability.csv:2: write a seed"),
        ("availability.csv", "1,0,host,0", "1,0,guest,0", "`guest` is not one of host, gpu"),
    ],
)
def test_bad_scenario_is_refused_with_its_place_and_cause(folder, name, old, new, words):
    edit(folder / name, old, new)
    result = simulate(folder)
    assert result.exit_code == 2 and words in result.stderr


def test_error_in_a_users_file_is_refused(folder):
    (folder / "cc_config.xml").write_text("<cc_config><options>\n<exclude_gpu>\n</options></cc_config>")
    result = simulate(folder)
    assert result.exit_code == 2 and "cc_config.xml:2" in result.stderr


@pytest.mark.parametrize(("days", "words"), [("1", "is no scenario"), ("0", "above 0"), ("nan", "above 0")])
def test_bad_usage(tmp_path, days, words):
    result = simulate(tmp_path, "--days", days)
    assert result.exit_code == 2 and words in result.stderr
