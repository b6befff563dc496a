"""What `stoker simulate` prints: of a scenario, of a data directory, and of the moment in a bundle."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker._cli import rows
from stoker._cli.common import say, say_table
from stoker._emulator.live_report import Report, tables
from stoker._wording import text

if TYPE_CHECKING:
    from stoker._doctor.replay import Replay
    from stoker._emulator import Outcome, Scenario


def say_report(report: Report) -> None:
    say(text.one_line(report.heading))
    if report.changes:
        say(f"Changed: {'; '.join(report.changes)}.")
    for table in tables(report):
        say()
        rows.say_rows(table)
    for title, notes in {"Assumed": report.assumed, "Left out": report.left_out}.items():
        if notes:
            say("\n".join([f"\n{title}:", *(f"- {text.one_line(note)}" for note in notes)]))


def say_figures(scenario: Scenario, outcome: Outcome) -> None:
    figures = outcome.figures
    machine = f"{text.count(scenario.cores, 'CPU')} and {text.count(len(scenario.cards), 'GPU')}"
    say(f"{figures.scenario}: {figures.days:g} days on {machine}, computing {figures.active_frac:.0%} of the time\n")
    idle = [("CPUs", figures.cpu_idle), ("GPUs", figures.gpu_idle)]
    missed = f"{figures.deadlines_missed} missed, {figures.overdue_at_end} overdue at the end"
    lines = [
        ("Idle", ", ".join(f"{name} {part:.1%}" for name, part in idle if part is not None) or "-"),
        ("Deadlines", f"{figures.deadlines_met} met, {missed}"),
        ("Preemptions", f"{figures.preempt_cpu} on CPUs, {figures.preempt_gpu} on GPUs"),
        ("Calls", f"{figures.rpcs} answered, {figures.rpcs_failed} failed"),
        ("Tasks held", f"{figures.queue_mean:.1f} on average, {figures.queue_max} at most"),
    ]
    say_table(lines)
    say()
    shares = sum(project.share for project in scenario.projects) or 1.0
    uses = [(each.name, f"{each.share / shares:.1%}", f"{outcome.used[each.name]:.1%}") for each in scenario.projects]
    say_table([("Project", "Share", "Use"), *uses])


def say_replay(replay: Replay) -> None:
    machine = f"{text.count(replay.cores, 'core')}, {text.count(len(replay.devices), 'card')}"
    tasks = text.count(replay.tasks, "task")
    say(text.one_line(f"A bundle from stoker {replay.stoker}, with {machine} and {tasks}."))
    if not replay.running:
        say("No scheduler was running. This is the first step of one that is started there.")
    answers = rows.Answers()
    for card in replay.devices:
        answers.card(card.number, card.model, card.why, idle=card.idle)
        if not card.same:
            recorded = card.recorded.text if card.recorded else "nothing"
            say(f"  The replay differs. It was recorded as: {text.one_line(recorded)}")
    for waiting in replay.waiting:
        say(text.one_line(text.waits(waiting.job, waiting.why.text)))
    for project, fetch in replay.fetch.items():
        for words, _ in rows.fetch_sentences(project, fetch):
            say(text.one_line(words))
