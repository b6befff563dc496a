"""Runs the scenarios in scheduling/ for the days and seeds of BOINC's baseline, and prints the two side by side.

python benchmarks/scheduling.py                   all twenty, and the targets
python benchmarks/scheduling.py 05 14 --seeds 1   a quick look at two
python benchmarks/scheduling.py --random 40       as many random machines, for four days each
"""

import argparse
import csv
from pathlib import Path
from statistics import fmean, median

from msgspec.structs import asdict

from stoker._emulator import harsher, read_scenario, simulate
from stoker._emulator.generator import random_scenario

HERE = Path(__file__).parent / "scheduling"
SUMS = {"late": ("deadlines_missed", "overdue_at_end"), "preemptions": ("preempt_cpu", "preempt_gpu")}
COLUMNS = {
    "GPU idle": ("gpu_idle", ".1%"),
    "CPU idle": ("cpu_idle", ".1%"),
    "Late": ("late", ".1f"),
    "Share violation over its floor": ("over_floor", ".3f"),
    "Preemptions": ("preemptions", ".0f"),
    "Calls": ("rpcs", ".0f"),
    "Mean queue": ("queue_mean", ".0f"),
    "CPU s": ("run_cpu_s", ".1f"),
}
NUMBERS = "gpu_idle cpu_idle share_violation cpu_overcommit rpcs queue_mean run_cpu_s"

Means = dict[str, float | None]


def means(runs: list[dict], floor: float) -> Means:
    names = [*NUMBERS.split(), *(part for parts in SUMS.values() for part in parts)]
    values = {name: [float(run[name]) for run in runs if run[name] not in ("", None)] for name in names}
    found = {name: fmean(numbers) if numbers else None for name, numbers in values.items()}
    found |= {name: sum(found[part] for part in parts) for name, parts in SUMS.items()}
    return found | {"over_floor": max(0.0, found["share_violation"] - floor)}


def measure(row: dict[str, str], most_seeds: int, harsh: bool) -> list[dict]:
    scenario, seeds = read_scenario(HERE / "scenarios" / row["scenario"]), min(int(row["seeds"]), most_seeds)
    return [
        asdict(simulate(harsher(scenario, seed) if harsh else scenario, float(row["days"]), seed).figures)
        for seed in range(1, seeds + 1)
    ]


def cell(ours: Means, theirs: Means, name: str, style: str) -> str:
    return "-" if ours[name] is None else f"{ours[name]:{style}} ({theirs[name]:{style}})"


def targets(table: dict[str, tuple[Means, Means]]) -> list[tuple[str, str, bool]]:
    """Each with its figure, and whether it is met."""
    ours, theirs = ({name[:2]: pair[side] for name, pair in table.items()} for side in range(2))

    def total(side: dict[str, Means], figure: str) -> float:
        return sum(each[figure] for each in side.values())

    def worst(figure: str, most: float, style: str, without: str = "") -> tuple[str, bool]:
        value, name = max((each[figure] or 0, name) for name, each in ours.items() if name != without)
        return f"{value:{style}} in {name}", value <= most

    def within(value: float, most: float, style: str) -> tuple[str, bool]:
        return f"{value:{style}} against {most:{style}}", value <= most

    calm = [name for name in ours if not theirs[name]["deadlines_missed"]]
    queue, shallow = min((ours[name]["queue_mean"] / theirs[name]["queue_mean"], name) for name in calm)
    preemptions = total(ours, "preemptions"), total(theirs, "preemptions") / 3
    return [
        ("GPU idle at most 1%", *worst("gpu_idle", 0.01, ".2%")),
        ("CPU idle at most 2%", *worst("cpu_idle", 0.02, ".2%")),
        ("At most 15 late in all", *within(total(ours, "late"), 15, ".1f")),
        ("Share violation within 0.05 of its floor", *worst("over_floor", 0.05, ".3f", without="15")),
        ("In 15, no more than BOINC's", *within(ours["15"]["over_floor"], theirs["15"]["over_floor"], ".3f")),
        ("A third of BOINC's preemptions", *within(*preemptions, ".0f")),
        ("No more calls than BOINC", *within(total(ours, "rpcs"), total(theirs, "rpcs"), ".0f")),
        ("No CPU overcommit in 05", *within(ours["05"]["cpu_overcommit"], 0, ".2f")),
        ("Half of BOINC's queue where it misses none", f"{queue:.2f} of it in {shallow}", queue >= 0.5),
        ("Ten days in under 10 s", *worst("run_cpu_s", 10, ".1f", without="17")),
        ("17 in a tenth of BOINC's time", *within(ours["17"]["run_cpu_s"], theirs["17"]["run_cpu_s"] / 10, ".1f")),
    ]


def random_machines(count: int, harsh: bool, days: int = 4) -> None:
    """The seeds begin after those that the tests use."""
    rows: dict[str, list[float]] = {}
    for seed in range(1001, 1001 + count):
        scenario = random_scenario(seed)
        run = simulate(harsher(scenario, seed) if harsh else scenario, days, seed).figures
        late, devices = run.deadlines_missed + run.overdue_at_end, scenario.cores + len(scenario.cards)
        for name, value in {
            "GPU idle, %": None if run.gpu_idle is None else 100 * run.gpu_idle,
            "CPU idle, %": 100 * run.cpu_idle,
            "Late, % of tasks": 100 * late / max(1, late + run.deadlines_met),
            "Preemptions a device and day": (run.preempt_cpu + run.preempt_gpu) / devices / days,
        }.items():
            rows.setdefault(name, []).extend([] if value is None else [value])
    print("| | Median | Mean | Worst |\n|---|---|---|---|")
    for name, values in rows.items():
        if values:
            print(f"| {name} | {median(values):.2f} | {fmean(values):.2f} | {max(values):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", help="the beginnings of scenarios' names")
    parser.add_argument("--seeds", type=int, default=100, help="at most this many")
    parser.add_argument("--harsh", action="store_true", help="ours in the harsher world, where BOINC was not measured")
    parser.add_argument("--random", type=int, metavar="N", help="random machines in place of the scenarios")
    arguments = parser.parse_args()
    if arguments.random:
        random_machines(arguments.random, arguments.harsh)
        return
    table = {}
    print(f"| Scenario | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for row in csv.DictReader((HERE / "baseline.csv").read_text().splitlines()):
        if (name := row["scenario"]).startswith(tuple(arguments.only) or ""):
            floor = float(row["share_violation_floor"])
            pair = table[name] = means(measure(row, arguments.seeds, arguments.harsh), floor), means([row], floor)
            print(f"| {name} | {' | '.join(cell(*pair, *column) for column in COLUMNS.values())} |", flush=True)
    if not (arguments.only or arguments.harsh):
        print("\n| Target | Figure | |\n|---|---|---|")
        for target, figure, met in (judged := list(targets(table))):
            print(f"| {target} | {figure} | {'met' if met else '**missed**'} |")
        raise SystemExit(not all(met for *_, met in judged))


if __name__ == "__main__":
    main()
