"""The policy on random machines, and on the scenarios in which BOINC does worst. The benchmark runs many more."""

from pathlib import Path

import pytest

from stoker._emulator import harsher, read_scenario, simulate
from stoker._emulator.generator import random_scenario

SCENARIOS = Path(__file__).parents[2] / "benchmarks" / "scheduling" / "scenarios"
DAYS = 2


def gpu_idle_allowed(scenario):
    """A half beside a third leaves a sixth, and a cap may leave a task alone on its card."""
    shares = [
        (version.coproc.count, project.config.project_max_concurrent)
        for project in scenario.projects
        for app in project.apps
        for version in app.versions
        if version.coproc and version.coproc.count < 1
    ]
    by_caps = sum(-cap * share % 1 for share, cap in shares if cap) / max(1, len(scenario.cards))
    return (0.06 if shares else 0.01) + by_caps


@pytest.mark.parametrize("seed", range(1, 13))
def test_random_machine_is_kept_busy_and_on_time_with_few_preemptions(seed):
    scenario = random_scenario(seed)
    figures = simulate(scenario, DAYS, seed).figures
    assert figures.cpu_idle <= 0.02 and (figures.gpu_idle or 0) <= gpu_idle_allowed(scenario)
    assert figures.deadlines_missed + figures.overdue_at_end <= 0.02 * figures.deadlines_met
    devices = scenario.cores + len(scenario.cards)
    assert figures.preempt_cpu + figures.preempt_gpu <= 4 * devices * DAYS


@pytest.mark.parametrize("name", ["04_4cpu_8gpu_full_core", "13_tight_beside_long", "18_urgent_cpu_vs_gpus"])
def test_cards_are_fed_and_nothing_is_late(name):
    figures = simulate(read_scenario(SCENARIOS / name), DAYS, 1).figures
    assert figures.gpu_idle <= 0.01 and figures.cpu_idle <= 0.02
    assert figures.deadlines_missed == figures.overdue_at_end == 0


def test_wide_tasks_get_their_share_and_overcommit_nothing():
    figures = simulate(read_scenario(SCENARIOS / "05_blade48_mt"), 10, 1).figures
    assert figures.share_violation <= 0.05 and figures.cpu_overcommit == 0


def test_in_the_harsher_world_little_is_late_and_little_is_preempted():
    figures = simulate(harsher(read_scenario(SCENARIOS / "20_underestimate"), 1), 3, 1).figures
    assert figures.gpu_idle <= 0.02 and figures.deadlines_missed <= 1 < figures.deadlines_met
    assert figures.preempt_cpu + figures.preempt_gpu <= 10
