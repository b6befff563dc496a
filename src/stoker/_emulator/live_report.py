"""Runs a scenario as it is and as changed, and puts the two side by side in a volunteer's words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from stoker._emulator.figures import Figures
from stoker._emulator.harsh import harsher
from stoker._emulator.live import Notes, Source
from stoker._emulator.live_changes import Changes, changed, settled
from stoker._emulator.live_speeds import with_speeds
from stoker._emulator.scenario import STEP_S, Scenario
from stoker._emulator.world import Outcome, simulate
from stoker._model.errors import InputError
from stoker._wording import text

SHORT_S = 10 * STEP_S

Table = list[list[str]]  # the first row is its head


class Run(NamedTuple):
    scenario: Scenario
    outcome: Outcome


class Part(Struct, frozen=True, kw_only=True):
    """One project's."""

    share: float  # of all shares
    tasks_per_day: float
    card_time: float | None  # of all that was used
    core_time: float | None


class Summary(Struct, frozen=True, kw_only=True):
    cores: int
    cards: int
    tasks_per_day: float
    late_tasks: int
    projects: dict[str, Part]
    figures: Figures


class Report(Struct, frozen=True, kw_only=True):
    changes: list[str]
    now: Summary
    changed: Summary | None
    assumed: list[str]
    left_out: list[str]

    @property
    def heading(self) -> str:
        now, days = self.now, self.now.figures.days
        machine = text.count(now.cores, "core") + (f" and {text.count(now.cards, 'card')}" if now.cards else "")
        return f"{now.figures.scenario}: {days:g} day{'' if days == 1 else 's'} on {machine}"


def compare(
    source: Source, changes: Changes, gain_pct: float | None, *, days: float, seed: int, harsh: bool
) -> tuple[Report, list[Run]]:
    """Both runs meet the same outages."""
    whole, notes = harsher(source.scenario, seed) if harsh else source.scenario, source.notes
    other, said = changed(source, whole, changes)
    now = settled(whole)
    scenarios, sharing = [with_speeds(now, now, None)[0]], list[str]()
    if said:
        other, sharing = with_speeds(whole, settled(other), gain_pct)
        scenarios.append(other)
    if gain_pct is not None and not sharing:
        raise InputError("--gain needs a change in the number of tasks on a card, such as --tasks-per-card 2.")
    notes.assumed[:0] = sharing
    if harsh:
        notes.assumed.append("--harsh adds made-up trouble to tasks, cards and projects, whatever else is said here.")
    runs = [Run(scenario, simulate(scenario, days, seed)) for scenario in scenarios]
    if short := sorted({app for run in runs for app in _short_apps(run.scenario)}):
        notes.assumed.append(
            f"Time moves in whole minutes, which is coarse for {text.listing(short)}."
            " Tasks a day allow for that; the queue, the calls and late tasks are rough."
        )
    return report(runs, said, notes), runs


def report(runs: Sequence[Run], changes: list[str], notes: Notes) -> Report:
    now, other, *_ = *map(_summary, runs), None
    assert now
    return Report(changes=changes, now=now, changed=other, assumed=notes.assumed, left_out=notes.left_out)


def tables(report: Report) -> list[Table]:
    """The whole machine, and each project. A row that says nothing of this machine is dropped."""
    runs = [report.now, *([report.changed] if report.changed else [])]
    rows: dict[str, Callable[[Summary], str]] = {
        "Tasks a day": lambda run: f"{run.tasks_per_day:,.1f}",
        "Cards idle": lambda run: _percent(run.figures.gpu_idle),
        "Cores idle": lambda run: _percent(run.figures.cpu_idle),
        "Late tasks": lambda run: f"{run.late_tasks:,}",
        "Tasks in the queue": lambda run: f"{run.figures.queue_mean:,.0f}",
        "Calls to projects a day": lambda run: f"{run.figures.rpcs / run.figures.days:,.0f}",
    }
    whole = [[name, *cells] for name, cell in rows.items() if set(cells := list(map(cell, runs))) != {"-"}]
    columns: dict[str, Callable[[Part], str]] = {
        "Share": lambda part: _percent(part.share),
        "Tasks a day": lambda part: f"{part.tasks_per_day:,.1f}",
        "Card time": lambda part: _percent(part.card_time),
        "Core time": lambda part: _percent(part.core_time),
    }
    if not any(run.cards for run in runs):
        del columns["Card time"]
    projects = [
        [name, *(" -> ".join(dict.fromkeys(cell(run.projects[name]) for run in runs)) for cell in columns.values())]
        for name in report.now.projects
    ]
    return [[["", "Now", "Changed"][: len(runs) + 1], *whole], [["Project", *columns], *projects]]


def _short_apps(scenario: Scenario) -> list[str]:
    apps = [app for project in scenario.projects for app in project.apps]
    return [app.name for app in apps if any(app.flop / version.flops < SHORT_S for version in app.versions)]


def _summary(run: Run) -> Summary:
    """Tasks are counted by the work done. Whole ones would favour two on a card, which lose less to the steps."""
    scenario, (figures, timeline, _) = run
    done, on_cards, on_cores = (dict.fromkeys((project.name for project in scenario.projects), 0.0) for _ in range(3))
    reached: dict[str, float] = {}
    for span in timeline.spans:
        done[span.project] += span.fractions[1] - reached.get(span.task, span.fractions[0])
        reached[span.task] = span.fractions[1]
        on_cards[span.project] += (span.end_s - span.start_s) * span.share * len(span.cards)
        on_cores[span.project] += (span.end_s - span.start_s) * span.cpus
    shares = {project.name: project.share for project in scenario.projects}
    return Summary(
        cores=scenario.cores,
        cards=len(scenario.cards),
        tasks_per_day=round(sum(done.values()) / figures.days, 2),
        late_tasks=len(timeline.missed),
        projects={
            name: Part(
                share=_part(shares, name) or 0.0,
                tasks_per_day=round(done[name] / figures.days, 2),
                card_time=_part(on_cards, name),
                core_time=_part(on_cores, name),
            )
            for name in shares
        },
        figures=figures,
    )


def _part(amounts: dict[str, float], name: str) -> float | None:
    return round(amounts[name] / total, 4) if (total := sum(amounts.values())) else None


def _percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.1%}"
