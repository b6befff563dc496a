"""What keeps a project's task from running, or from one card, whatever room there is.

A checkpoint is good only on the model that wrote it. A task with ten minutes or more in one waits for that model while
a card of it is merely busy. If all are out of use, it waits for as long as it had run, which is what it would lose.
Neither wait may cost it its deadline.
"""

from stoker._core.blame import Blame
from stoker._core.card import Card
from stoker._core.ledger import Ledger
from stoker._core.program import Program
from stoker._core.queue import Entry
from stoker._model import reasons as r
from stoker._model.events import Activity, Cause, Pause
from stoker._model.work import Assignment

MUCH_WORK_S = 600.0
LEAST_FRACTION = 0.01
BRIEF = frozenset({Cause.CPU_BUSY, Cause.CPU_HOT, Cause.BENCHMARK})


def general_pause(activity: Activity, on_gpu: bool) -> r.AllPaused | None:
    """Of two, the one that is likely to last."""
    if not (activity.tasks or activity.gpu_tasks):
        return None
    pauses = [(activity.tasks, False), (activity.gpu_tasks if on_gpu else None, True)]
    reasons = [r.AllPaused(pause, gpus_only) for pause, gpus_only in pauses if pause]
    return max(reasons, key=lambda reason: _weight(reason.pause), default=None)


def _weight(pause: Pause) -> tuple[bool, bool]:
    return pause.endless, pause.cause not in BRIEF


def lends_cores(activity: Activity) -> bool:
    """Whether the cores that would feed GPU tasks are free for now."""
    return activity.gpu_tasks is not None and activity.tasks is None


def own_pause(entry: Entry) -> r.Reason | None:
    if entry.task.hold:
        return r.Held(entry.task.hold)
    return r.ProjectSuspended() if entry.owner.account.project.suspended else None


def availability(activity: Activity, on_gpu: bool) -> float:
    return min(1.0, max(LEAST_FRACTION, activity.gpu_fraction if on_gpu else activity.cpu_fraction))


class Rules:
    def __init__(self, ledger: Ledger, blame: Blame) -> None:
        self._ledger = ledger
        self._blame = blame

    def barred(self, now: float, entry: Entry) -> r.Reason | None:
        """Why the task may start nowhere just now."""
        program, runs = entry.owner, self._ledger.runs
        on_gpu = bool(program.variant.demand.cards)
        if pause := own_pause(entry) or general_pause(self._ledger.activity, on_gpu):
            return pause
        if entry.task.id in runs and runs[entry.task.id].entry is not entry:
            return r.BeingChecked()  # it was withdrawn and sent again, and its old processes are still there
        if entry.refusals and not on_gpu and now < entry.put_off_until(None):
            return r.AskedToWait(entry.retry_s)
        if (failing := program.failing) and not entry.parked:
            on_trial = any(run.entry.program is program and not run.entry.parked for run in runs.values())
            return failing if program.streak.until is not None or on_trial else None
        return None

    def capped(self, program: Program, card: Card | None = None) -> r.Reason | None:
        pools, project = self._ledger.pools, program.account.project
        if not (project.card_rules if card else project.most_running or project.most_running_by_app):
            return None
        caps = [pools.card_cap(program, card)] if card else pools.caps(program)
        return next((cap.over for cap in caps if cap and cap.taken >= cap.limit), None)

    def shunned(self, now: float, entry: Entry) -> dict[Card, r.Reason]:
        """The cards that the task keeps away from."""
        program, cards = entry.owner, self._ledger.cards.values()
        ruled = cards if program.account.project.card_rules else ()
        shunned: dict[Card, r.Reason] = {card: r.Excluded() for card in ruled if program.excluded_from(card.id)}
        if entry.refusals:
            shunned |= {card: r.AskedToWait(entry.retry_s) for card in cards if now < entry.put_off_until(card.id)}
        kind = program.variant.demand.kind
        if len({card.device.model for card in cards if kind in (None, card.device.kind)}) == 1:
            return shunned
        if entry.place and entry.place.model and now < self.loyal_until(entry):
            saved = r.SavedElsewhere(entry.place.model, entry.progress.saved_s)
            return {card: saved for card in cards if card.device.model != saved.model} | shunned
        open_cards = [card for card in self._open_to(entry) if card not in shunned]
        slow = self.too_slow(program, entry.assignment, entry.deadline - now, open_cards)
        if len(open_cards) - len(slow) >= program.variant.demand.cards and not entry.progress.saved_s:
            shunned |= dict.fromkeys(slow, r.TooSlow())
        return shunned

    def too_slow(self, program: Program, assignment: Assignment, within_s: float, cards: list[Card]) -> list[Card]:
        """The cards on which results have shown that such a task would take longer."""
        within_s *= availability(self._ledger.activity, on_gpu=True)
        places = {card: program.place((card,), program.variant.demand) for card in cards}
        estimates = program.estimates
        return [
            card
            for card, place in places.items()
            if estimates.tested(place) and estimates.whole_s(assignment, place) > within_s
        ]

    def loyal_until(self, entry: Entry) -> float:
        """Until when a task waits for the model that has its checkpoint."""
        saved_s, model = entry.progress.saved_s, entry.place.model if entry.place else None
        need = entry.task.variants[0].demand.cards
        if saved_s < MUCH_WORK_S or sum(card.device.model == model for card in self._ledger.cards.values()) < need:
            return float("-inf")
        if sum(card.device.model == model for card in self._open_to(entry)) >= need:
            return float("inf")  # if its deadline presses, others make way for it there
        if entry.failures:
            return float("-inf")
        afresh_s = (saved_s + entry.remaining_s()) / availability(self._ledger.activity, on_gpu=True)
        return min(entry.left_at + saved_s, entry.deadline - 2 * afresh_s)

    def wake_at(self, now: float, entry: Entry) -> float | None:
        """When the task next becomes less particular."""
        times = [self.loyal_until(entry), *(at + entry.retry_s for at in entry.refusals.values())]
        return min((at for at in times if now < at < float("inf")), default=None)

    def _open_to(self, entry: Entry) -> list[Card]:
        tried = {card for failure in entry.failures for card, _ in failure.cards}
        return [card for card in self._blame.worth_waiting_for(entry.task.variants[0]) if card.id not in tried]
