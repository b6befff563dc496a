"""`stoker simulate`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import Command, json_option, say, say_json, say_table
from stoker._wording import text

if TYPE_CHECKING:
    from stoker._emulator import Outcome, Scenario

MOST_DAYS = 1000


def _days(ctx: click.Context, param: click.Parameter, days: float) -> float:
    if not 0 < days <= MOST_DAYS:
        raise click.BadParameter(f"`{days:g}` will not do; write a number above 0, up to {MOST_DAYS}")
    return days


@click.command(
    cls=Command, epilog="stoker simulate my_scenario --days 10 --seed 1 --json\nstoker simulate my_scenario --harsh"
)
@click.argument("folder", metavar="SCENARIO", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--days", default=10.0, show_default=True, callback=_days, help="How long to simulate.")
@click.option("--seed", default=1, show_default=True, help="The same seed gives the same run.")
@click.option(
    "--harsh",
    is_flag=True,
    help="Add run times that vary, lost work, unlike and failing cards, and slow and empty projects.",
)
@json_option
def simulate(folder: Path, days: float, seed: int, harsh: bool, as_json: bool) -> None:
    """Run the client's scheduler on a simulated machine, and say how well it did.

    A scenario is a folder in the format of BOINC's client emulator: a client_state.xml that describes the machine and
    its projects, and any of global_prefs.xml, cc_config.xml, projects/*/app_config.xml and availability.csv.
    """
    from stoker import _emulator

    scenario = _emulator.read_scenario(folder, lambda warning: say(f"Warning: {warning}", err=True))
    if harsh:
        scenario = _emulator.harsher(scenario, seed)
    outcome = _emulator.simulate(scenario, days, seed)
    if as_json:
        say_json(outcome.figures)
    else:
        _summarise(scenario, outcome)


def _summarise(scenario: Scenario, outcome: Outcome) -> None:
    figures = outcome.figures
    machine = f"{text.count(scenario.cores, 'CPU')} and {text.count(len(scenario.cards), 'GPU')}"
    say(f"{figures.scenario}: {figures.days:g} days on {machine}, computing {figures.active_frac:.0%} of the time\n")
    idle = [("CPUs", figures.cpu_idle), ("GPUs", figures.gpu_idle)]
    missed = f"{figures.deadlines_missed} missed, {figures.overdue_at_end} overdue at the end"
    rows = [
        ("Idle", ", ".join(f"{name} {part:.1%}" for name, part in idle if part is not None) or "-"),
        ("Deadlines", f"{figures.deadlines_met} met, {missed}"),
        ("Preemptions", f"{figures.preempt_cpu} on CPUs, {figures.preempt_gpu} on GPUs"),
        ("Calls", f"{figures.rpcs} answered, {figures.rpcs_failed} failed"),
        ("Tasks held", f"{figures.queue_mean:.1f} on average, {figures.queue_max} at most"),
    ]
    say_table(rows)
    say()
    shares = sum(project.share for project in scenario.projects) or 1.0
    uses = [(each.name, f"{each.share / shares:.1%}", f"{outcome.used[each.name]:.1%}") for each in scenario.projects]
    say_table([("Project", "Share", "Use"), *uses])
