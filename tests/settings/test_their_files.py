"""Files that volunteers have published: the values read from each, and the lines at which it draws problems."""

import pytest
from msgspec.structs import asdict

from stoker._settings import read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._settings.records import Day, Options, Prefs

REMOTE = {"allow_remote_gui_rpc": True}
CC_CONFIG = {
    "debug-flags-commented-option": (
        {**REMOTE, "process_priority": 2, "process_priority_special": 5, "start_delay": 30},
        [11, 12, 13, 14, 15],
    ),
    "fork-broken-comment": ({}, [1, 5, 6, 11, 18, 25, 32, 39]),
    "fork-options-multi-gpu": (REMOTE, [3, 5, 6, 7, 8, 13, 14, 15, *range(16, 45, 4)]),
    "milkyway-refill-fork": (REMOTE, [3, 8, 13, 14, 15]),
    "minimal": ({}, [3]),
    "misplaced-options": ({**REMOTE, "abort_jobs_on_exit": True}, [2, 11, 12]),
    "ncpus-docker": ({"process_priority": 2, "process_priority_special": 2, "ncpus": 14, "max_file_xfers": 4}, [17]),
    "proxy-placeholders": ({}, [12, 24, 25]),
    "raspberry-pi": ({**REMOTE, "max_file_xfers_per_project": 4}, []),
    "report-immediately": ({"report_results_immediately": True}, [2]),
    "stray-text-padded-values": ({**REMOTE, "no_gpus": True}, [3]),
}

# Each rule is the values that it sets, in the order of its record.
APP_CONFIG = {
    "amicable-no-cpu-usage": ([["amicable_10_21", 1]], None, [4]),
    "cosmology-faq-vbox-mt": ([["camb_boinc2docker", 1], ["camb_boinc2docker", "vbox64_mt", 2]], None, []),
    "gpu-and-version-blocks": (
        [["myapp", 1, True, True, 1, 1], ["default", 1, True], ["myapp", "mt", 1, 1], ["default"]],
        None,
        [],
    ),
    "gpugrid-half-gpu": ([["acemd3", 0.5, 0.5]], None, []),
    "latin-invented-tags": ([["latin_compute"]], None, [5, 6, 7, 8, 9]),
    "primegrid-llr-threads": ([["llr321", True, True], ["llr321", 3, "-t 3"], ["llr321", "mt", 3, "-t 3"]], None, []),
    "project-max-concurrent": ([], 2, []),
    "trial-factoring-half-gpu": ([["TF", 0.5, 0.5]], None, []),
    "tutorial-declaration-comments": ([["pi_compute", 1]], None, []),
}

# Each version is its app, number, count of files, and its use of a GPU.
APP_INFO = {
    "asteroids-arm-static": ([("period_search", 10220, 1, None)], []),
    "einstein-brp-windows-multi": (
        [
            ("einsteinbinary_BRP4G", 11, 4, None),
            ("einsteinbinary_BRP7", 12, 6, ("NVIDIA", 1)),
            ("einsteinbinary_BRP7", 12, 1, ("ATI", 1)),
            ("hsgamma_FGRP5", 108, 1, None),
            ("einstein_O3AS", 104, 1, ("ATI", 0.5)),
            ("einstein_O3AS", 106, 1, ("NVIDIA", 0.5)),
        ],
        [],
    ),
    "einstein-brp4g-linux": ([("einsteinbinary_BRP4G", 11, 3, None)], []),
    "einstein-debian-placeholder": ([], [-11]),
    "latin-invented-tags": ([], [2, 4, 5, 6, 7, 10]),
    "padls-search": ([("tot5", 599, 1, None)], []),
    "radioactive-sensor": ([("radac", 170, 2, None)], []),
}

NO_PROMPT = {"confirm_before_connecting": False}
PREFS = {
    "global_prefs/raspberry-pi-served": (
        {**NO_PROMPT, "source_project": "https://boinc.bakerlab.org/rosetta/", "mod_time": 1588811081}
        | {"max_ncpus_pct": 100, "run_gpu_if_user_active": True, "suspend_cpu_usage": 70, "disk_interval": 300}
        | {"work_buf_min_days": 0, "work_buf_additional_days": 0, "disk_min_free_gb": 1, "ram_max_used_idle_pct": 80},
        [],
    ),
    "global_prefs/seti-served": (
        {**NO_PROMPT, "source_project": "http://setiathome.berkeley.edu/", "mod_time": 1163016122}
        | {"run_if_user_active": False, "idle_time_to_run": 15, "max_cpus": 16, "cpu_usage_limit": 60}
        | {"disk_max_used_gb": 100, "disk_max_used_pct": 50, "disk_min_free_gb": 0.001},
        [8],
    ),
    "global_prefs_override/client-7.2": (
        {**NO_PROMPT, "run_if_user_active": False, "max_cpus": 4, "disk_max_used_gb": 100, "disk_max_used_pct": 50},
        [12],
    ),
    "global_prefs_override/cloud-idle": (
        {**NO_PROMPT, "suspend_cpu_usage": 10, "work_buf_additional_days": 0, "max_ncpus_pct": 100}
        | {"disk_max_used_gb": 100, "disk_max_used_pct": 100, "ram_max_used_busy_pct": 90}
        | {"days": [Day(day_of_week=0, end_hour=24, net_end_hour=6), Day(day_of_week=6, end_hour=24)]},
        [30, 36, 37],
    ),
    "global_prefs_override/container-placeholders": ({}, [-12, -23, -34]),
    "global_prefs_override/desktop-full": (
        {**NO_PROMPT, "run_gpu_if_user_active": True, "work_buf_min_days": 1, "max_ncpus_pct": 100}
        | {"niu_max_ncpus_pct": 100, "niu_cpu_usage_limit": 80, "niu_suspend_cpu_usage": 25, "cpu_usage_limit": 80}
        | {"disk_max_used_gb": 150, "disk_max_used_pct": 15, "disk_min_free_gb": 100}
        | {"ram_max_used_busy_pct": 80, "ram_max_used_idle_pct": 80},
        [],
    ),
    "global_prefs_override/docker-comments": ({"disk_max_used_pct": 80}, []),
    "global_prefs_override/headless-minimal": ({"suspend_cpu_usage": 90}, []),
    "global_prefs_override/primegrid-farm": (
        {**NO_PROMPT, "run_on_batteries": True, "run_gpu_if_user_active": True, "idle_time_to_run": 1}
        | {"suspend_cpu_usage": 20, "leave_apps_in_memory": True, "max_ncpus_pct": 100, "disk_interval": 120}
        | {"work_buf_min_days": 0, "work_buf_additional_days": 0.001, "disk_max_used_gb": 10}
        | {"vm_max_used_pct": 50, "ram_max_used_idle_pct": 50},
        [23],
    ),
    "global_prefs_override/small-cluster": (
        {"run_on_batteries": True, "battery_charge_min_pct": 10, "run_if_user_active": False, "suspend_cpu_usage": 90}
        | {"start_hour": 0.01, "end_hour": 14.59, "max_ncpus_pct": 50, "network_wifi_only": True}
        | {"ram_max_used_busy_pct": 100, "ram_max_used_idle_pct": 100},
        [],
    ),
}


def lines(problems):
    """Those of errors are negative."""
    return [-problem.line if problem.error else problem.line for problem in problems]


@pytest.mark.parametrize("name", CC_CONFIG)
def test_cc_config(their_files, name):
    values, problems = CC_CONFIG[name]
    reading = read_cc_config(their_files / f"cc_config/{name}.xml")
    assert reading.value == Options(**values, log_flags=reading.best.log_flags, others=reading.best.others)
    assert lines(reading.problems) == problems


@pytest.mark.parametrize("name", APP_CONFIG)
def test_app_config(their_files, name):
    reading = read_app_config(their_files / f"app_config/{name}.xml")
    config = reading.value
    rules = [[v for key, v in asdict(rule).items() if v and key != "line"] for rule in config.apps + config.versions]
    assert (rules, config.project_max_concurrent, lines(reading.problems)) == APP_CONFIG[name]


@pytest.mark.parametrize("name", APP_INFO)
def test_app_info(their_files, name):
    reading = read_app_info(their_files / f"app_info/{name}.xml")
    versions = [
        (each.app_name, each.version_num, len(each.files), each.coproc and (each.coproc.type, each.coproc.count))
        for each in reading.best.versions
    ]
    absent = [problem for problem in reading.problems if f"is not in {their_files}" in problem.text]
    assert len(absent) == len(reading.best.files)
    assert (versions, lines(each for each in reading.problems if each not in absent)) == APP_INFO[name]


@pytest.mark.parametrize("name", PREFS)
def test_prefs(their_files, tmp_path, name):
    values, problems = PREFS[name]
    kind = name.partition("/")[0]
    (tmp_path / f"{kind}.xml").symlink_to(their_files / f"{name}.xml")
    reading = read_prefs(tmp_path, "")
    assert reading.best == Prefs(**values, override_file_present=kind == "global_prefs_override")
    assert lines(reading.problems) == problems
