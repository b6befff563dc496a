"""Takes a snapshot of a scheduler, and lays one into a new scheduler.

It holds facts and history, and no reasons for waiting or fetching: the new scheduler's first step works those out.
"""

from typing import NamedTuple, cast

from msgspec.structs import replace

from stoker._core.account import Account, Call
from stoker._core.bench import Bench
from stoker._core.blame import Blame
from stoker._core.card import Card
from stoker._core.ledger import Ledger
from stoker._core.queue import Entry, Failure, Queue
from stoker._core.roster import Roster
from stoker._core.supervision import Supervisor
from stoker._model import reasons as r
from stoker._model import snapshot as s
from stoker._model.events import ProjectChanged


class Parts(NamedTuple):
    ledger: Ledger
    queue: Queue
    roster: Roster
    blame: Blame
    supervisor: Supervisor


def take(now: float, parts: Parts) -> s.Snapshot:
    ledger = parts.ledger
    return s.Snapshot(
        now=now,
        machine=ledger.machine,
        preferences=ledger.preferences,
        activity=ledger.activity,
        cards=tuple(map(_card_state, ledger.cards.values())),
        projects=tuple(_project_state(now, account, ledger) for account in parts.roster.accounts.values()),
        tasks=tuple(_task_state(entry, ledger) for entry in parts.roster.entries.values()),
        models=tuple(s.ModelState(*key, _strikes(bench)) for key, bench in parts.blame.benches.items()),
    )


def restore(snapshot: s.Snapshot, parts: Parts) -> None:
    ledger = parts.ledger
    ledger.machine, ledger.preferences, ledger.activity = snapshot.machine, snapshot.preferences, snapshot.activity
    ledger.cards.update((state.device.id, _card(state)) for state in snapshot.cards)
    parts.blame.benches.update(((each.variant, each.model), _bench(each.strikes)) for each in snapshot.models)
    for project in snapshot.projects:
        parts.roster.change_project(ProjectChanged(project.project, project.standing, project.lessons))
    ledger.pools.set_limits(ledger.machine, ledger.preferences, ledger.cards.values())
    for task in snapshot.tasks:
        _restore_task(snapshot.now, task, parts)
    for state in snapshot.cards:
        card = ledger.cards[state.device.id]
        card.shares = {task: card.shares[task] for task in state.tasks if task in card.shares} | card.shares
    for project in snapshot.projects:
        account, call = parts.roster.accounts[project.project.id], project.call
        account.stalled, account.problem, account.said = project.stalled, project.problem, project.said
        account.call = Call(call.errand, call.asks, call.at, ()) if call else None
        for variant in project.streaks.keys() & ledger.programs.keys():
            ledger.programs[variant].streak = _bench(project.streaks[variant])


def _strikes(bench: Bench) -> s.Strikes:
    return s.Strikes(bench.strikes, bench.rest_s, bench.until)


def _bench(strikes: s.Strikes) -> Bench:
    return Bench(strikes.count, strikes.rest_s, strikes.until)


def _card_state(card: Card) -> s.CardState:
    vram = card.vram
    return s.CardState(
        device=card.device,
        order=card.order,
        evict_at=card.evict_at,
        failed_check=cast("r.ProbeFailed | None", card.failed_check),
        checking=card.checking,
        hot=card.hot,
        strikes=_strikes(card.bench),
        unexplained=card.unexplained,
        slowed_until=card.slowed_until,
        tasks=tuple(card.shares),
        seen_bytes=dict(vram.seen),
        other_pids=vram.other_pids,
        others_bytes=vram.others_bytes,
        listed_bytes=vram.listed_bytes,
        unlisted_bytes=vram.unlisted_bytes,
    )


def _card(state: s.CardState) -> Card:
    card = Card(state.device, order=state.order, evict_at=state.evict_at, hot=state.hot, bench=_bench(state.strikes))
    card.failed_check, card.checks_begun = state.failed_check, int(state.checking)
    card.unexplained, card.slowed_until = state.unexplained, state.slowed_until
    if trouble := r.Faulty(state.device.fault) if state.device.fault else state.failed_check:
        card.fault = trouble
    vram = card.vram
    vram.seen, vram.other_pids, vram.others_bytes = dict(state.seen_bytes), state.other_pids, state.others_bytes
    vram.listed_bytes, vram.unlisted_bytes = state.listed_bytes, state.unlisted_bytes
    return card


def _project_state(now: float, account: Account, ledger: Ledger) -> s.ProjectState:
    programs, call = [program for program in ledger.programs.values() if program.account is account], account.call
    return s.ProjectState(
        project=account.project,
        standing=account.standing(now),
        lessons=tuple(lesson for program in programs for lesson in program.estimates.lessons.values()),
        streaks={program.variant.id: _strikes(program.streak) for program in programs if program.streak.strikes},
        call=s.CallState(call.errand, call.asks, call.at) if call else None,
        stalled=account.stalled,
        problem=account.problem,
        said=account.said,
    )


def _task_state(entry: Entry, ledger: Ledger) -> s.TaskState:
    def standing(history: dict[Failure, float]) -> tuple[s.Setback, ...]:
        return tuple(
            s.Setback(failure.variant, tuple(sorted(card for card, _ in failure.cards)), at)
            for failure, at in history.items()
            if all(ledger.cards[card].epoch == epoch for card, epoch in failure.cards)
        )

    run = None if entry.parked else ledger.runs.get(entry.task.id)
    task = replace(entry.task, last_cards=entry.last_cards)
    if entry.program:
        task = replace(task, progress=entry.progress, last_model=entry.place.model if entry.place else None)
    return s.TaskState(
        task=task,
        started=entry.started,
        running=run.variant.id if run else None,
        cards=run.card_ids if run else (),
        failures=standing(entry.failures),
        refusals=standing(entry.refusals),
        retry_s=entry.retry_s,
    )


def _restore_task(now: float, state: s.TaskState, parts: Parts) -> None:
    def history(setbacks: tuple[s.Setback, ...]) -> dict[Failure, float]:
        return {Failure(each.variant, frozenset((card, 0) for card in each.cards)): each.at for each in setbacks}

    parts.roster.receive(now, state.task)
    entry, ledger = parts.roster.entries[state.task.id], parts.ledger
    parts.queue.remove(entry)
    entry.started = state.started
    entry.failures, entry.refusals, entry.retry_s = history(state.failures), history(state.refusals), state.retry_s
    if variant := next((variant for variant in state.task.variants if variant.id == state.running), None):
        run = ledger.start(now, entry, variant, tuple(ledger.cards[card] for card in state.cards))
        parts.supervisor.started(now, run)
    else:
        parts.queue.add(entry)
