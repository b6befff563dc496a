"""What becomes of a task whose processes have gone.

A task keeps its capacity after its exit for as long as its cards are in doubt: until they have been checked if it
failed or asked to be started again, and until their memory has been read again if it declared any. A stop counts
against a task only if it ran out of time, or froze for the third time without having saved anything in between.
"""

from stoker._core.blame import MOST_EXCUSES, Blame
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run
from stoker._core.outbox import Outbox
from stoker._core.queue import NO_PROGRESS, Lane, Queue
from stoker._core.roster import Roster
from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.lessons import Lesson
from stoker._model.work import Exit, Outcome

MOST_FREEZES = 3
LEAST_RETRY_S = 1.0
LEAST_RUN_S = 0.001


class Endings:
    def __init__(self, ledger: Ledger, queue: Queue, blame: Blame, roster: Roster, outbox: Outbox) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame
        self._roster = roster
        self._outbox = outbox
        self._settling: dict[Run, dict[Card, int]] = {}  # exited runs, and the check that each card must finish
        self.read_as_of = float("-inf")
        self.shutting_down = False

    def exited(self, now: float, run: Run, exit: Exit) -> None:
        entry = run.entry
        if entry.parked and not run.stop:
            self._queue.remove(entry)
        run.exit, run.exited_at = exit, now
        self._ledger.meter(now, run)
        for card in run.epochs:
            card.vram.exited(now, run.task)
        if entry.progress.saved_s > run.saved_before_s:
            entry.freezes = entry.excuses = 0
        entry.freezes += isinstance(run.stop, r.Silent | r.StandsStill)
        checks = {}
        if exit.ok and self._roster.holds(entry):
            self._succeeded(now, run, exit)
        elif self._failed(run):
            for card in run.epochs:
                card.check_at = now
                checks[card] = card.checks_begun + 1
        self._settling[run] = checks
        if run.demand.vram_bytes and not self.shutting_down:
            self._outbox.commands.append(c.ReadDevices(reason=r.Unverified()))

    def settle(self, now: float) -> None:
        for run, checks in list(self._settling.items()):
            unread = run.demand.vram_bytes and self.read_as_of < run.exited_at
            unchecked = any(card.checks_done < check for card, check in checks.items())
            if (unread or unchecked) and not self.shutting_down:
                continue
            del self._settling[run]
            self._ledger.release(run)
            if run.exit and self._roster.holds(run.entry):
                self._requeue(now, run, run.exit)

    def give_up(self, now: float, lane: Lane) -> None:
        """Fail the tasks of a lane that has nowhere left to try."""
        self._blame.jobs_at_fault(lane)
        while lane.entries:
            entry = self._queue.take(lane)
            self._roster.fail(entry, entry.verdict if entry.program and entry.verdict else r.FailedEverywhere())
            if entry.program and entry.program.streak.strike(now) and (failing := entry.program.failing):
                self._outbox.changes.append(c.VariantKeptOff(failing))

    def _succeeded(self, now: float, run: Run, exit: Exit) -> None:
        entry, changes = run.entry, self._outbox.changes
        self._roster.forget(entry)
        changes.append(c.AttemptEnded(run.task, Outcome.SUCCEEDED, r.Exited(exit)))
        changes += self._blame.succeeded(now, run)
        if program := entry.program:
            program.streak.clear()
            if run.epochs and not program.account.project.no_new_work:
                self._ledger.keep_feeders(now)
            program.account.backoffs.pop(program.resource, None)
            changes.append(c.Learnt(program.estimates.learn(_lesson(now, run))))

    def _failed(self, run: Run) -> bool:
        """Whether a run that did not succeed ended by its own doing."""
        frozen = isinstance(run.stop, r.Silent | r.StandsStill) and run.entry.freezes >= MOST_FREEZES
        return not self.shutting_down and (run.stop is None or isinstance(run.stop, r.TimedOut) or frozen)

    def _requeue(self, now: float, run: Run, exit: Exit) -> None:
        entry = run.entry
        outcome, reason = self._judge(now, run, exit)
        self._outbox.changes.append(c.AttemptEnded(run.task, outcome, reason))
        if entry.program:
            entry.parked, entry.left_at = False, now
            entry.go_back()
            if outcome is Outcome.FAILED and isinstance(run.stop, r.TimedOut):
                entry.afresh, entry.progress = True, NO_PROGRESS
        if isinstance(run.stop, r.OverRam):
            self._roster.fail(entry, run.stop)
        elif entry.excuses >= MOST_EXCUSES:
            self._roster.fail(entry, r.TooManyExcuses())
        else:
            self._queue.add(entry)

    def _judge(self, now: float, run: Run, exit: Exit) -> tuple[Outcome, r.Reason]:
        entry = run.entry
        if isinstance(run.stop, r.OverRam):
            return Outcome.FAILED, run.stop
        if not self._failed(run):
            entry.last_cards = run.card_ids
            entry.excuses += not entry.program and any(card.epoch != epoch for card, epoch in run.epochs.items())
            entry.gpu_only = isinstance(run.stop, r.SoonerOnGpu)
            return Outcome.STOPPED, run.stop or r.ShuttingDown()
        if exit.retry_after_s is not None and not run.stop and entry.program:
            entry.retry_s = max(LEAST_RETRY_S, exit.retry_after_s)
            self._blame.refused(now, run)
            return Outcome.STOPPED, r.Exited(exit)
        if excuse := self._blame.failed(now, run):
            return Outcome.EXCUSED, excuse
        entry.verdict = run.stop
        return Outcome.FAILED, run.stop or r.Exited(exit)


def _lesson(now: float, run: Run) -> Lesson:
    entry, assignment = run.entry, run.entry.assignment
    place = entry.owner.place(run.cards, run.demand)
    elapsed_s = max(LEAST_RUN_S, entry.progress.elapsed_s + run.elapsed_s(now) - run.heard_s)
    return Lesson(
        project=assignment.project,
        variant=run.variant.id,
        model=place.model,
        share=place.share,
        successes=1,
        seconds_per_flop=elapsed_s / max(assignment.flop_estimate, 1.0),
        peak_flops=place.peak_flops,
        peak_ram_bytes=(entry.peak_ram_bytes or None) if entry.watched else None,
        ram_bound_bytes=run.variant.demand.ram_bytes,
        cpus=entry.cpus_seen,
    )
