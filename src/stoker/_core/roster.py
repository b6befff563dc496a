"""The projects and tasks that are here: how they come, change and go.

A waiting task is given up at its deadline if it has not been started, or if no card that could run it is left.
One that was started is kept for a week more, since a late result is often still accepted. A multi-threaded task
that the user's limit on CPUs leaves no room for is given back after an hour, so that another machine can have it.
"""

from stoker._core import fit
from stoker._core.account import Account
from stoker._core.blame import Blame
from stoker._core.estimates import Estimates, Place
from stoker._core.ledger import Ledger
from stoker._core.outbox import Outbox
from stoker._core.program import Program
from stoker._core.queue import Entry, Lane, Queue
from stoker._core.supervision import Supervisor
from stoker._model import reasons as r
from stoker._model.commands import TaskFailed
from stoker._model.events import ProjectChanged
from stoker._model.units import DAY_S
from stoker._model.work import WHOLE, ProjectId, Task, TaskId, Variant, VariantId

FAR_PAST_S = 7.0 * DAY_S
TOO_WIDE_S = 3600.0


class Roster:
    def __init__(self, ledger: Ledger, queue: Queue, blame: Blame, supervisor: Supervisor, outbox: Outbox) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame
        self._supervisor = supervisor
        self._outbox = outbox
        self.accounts: dict[ProjectId, Account] = {}
        self.entries: dict[TaskId, Entry] = {}
        self._estimates: dict[tuple[ProjectId, VariantId], Estimates] = {}
        self._arrivals = 0

    def change_project(self, event: ProjectChanged) -> None:
        project = event.project
        account = self.accounts.setdefault(project.id, Account(project))
        account.project = project
        if event.standing:
            account.restore(event.standing)
        for lesson in event.lessons:
            estimates = self._estimates.setdefault((project.id, lesson.variant), Estimates())
            estimates.lessons[lesson.model, lesson.share] = lesson
            if lesson.successes:
                self._blame.recall(lesson.variant, lesson.model)
        for app, variants in project.variants.items():
            for variant in variants:
                self._program(account, app, variant)

    def remove_project(self, project: ProjectId) -> None:
        account = self.accounts.pop(project, None)
        for task in [task for task, entry in self.entries.items() if entry.program and entry.owner.account is account]:
            self.withdraw(task)
        programs = self._ledger.programs
        self._ledger.programs = {name: program for name, program in programs.items() if program.account is not account}
        self._estimates = {key: estimates for key, estimates in self._estimates.items() if key[0] != project}

    def receive(self, now: float, task: Task) -> bool:
        """Returns whether the task is new."""
        if entry := self.entries.get(task.id):
            self._update(now, entry, task)
            return False
        self._arrivals += 1
        entry = self.entries[task.id] = Entry(task, self._arrivals, task.last_cards)
        if task.assignment:
            self._assign(entry)
            self._note_arrival(now, entry)
            self._recall(now, entry)
        self._queue.add(entry)
        return True

    def withdraw(self, task: TaskId) -> None:
        if entry := self.entries.get(task):
            run = self._ledger.runs.get(task)
            if not run or run.entry is not entry:
                self._queue.remove(entry)
            elif not run.exit:
                self._supervisor.stop(run, r.Withdrawn())
            self.forget(entry)

    def holds(self, entry: Entry) -> bool:
        return self.entries.get(entry.task.id) is entry

    def forget(self, entry: Entry) -> None:
        del self.entries[entry.task.id]
        if entry.program:
            entry.program.account.tasks -= 1

    def fail(self, entry: Entry, reason: r.Reason) -> None:
        self.forget(entry)
        self._outbox.changes.append(TaskFailed(entry.task.id, reason))

    def expire(self, now: float) -> float | None:
        """Give up the waiting tasks that are too late. Returns when the next may be."""
        times = []
        for lane in list(self._queue.lanes.values()):
            if self._ledger.preferences.max_cpus is None:
                lane.too_wide_at = None
            elif (at := self._give_back_if_too_wide(now, lane)) is not None:
                times.append(at)
            while lane.entries and lane.head.program and not lane.key.parked:
                entry = lane.head
                no_card = now >= entry.deadline and self._has_no_card(entry)
                at = entry.deadline + (FAR_PAST_S if entry.started and not no_card and now >= entry.deadline else 0)
                if now < at:
                    times.append(at)
                    break
                self._queue.remove(entry)
                self.fail(entry, r.MissedDeadline(entry.started, no_card))
        return min(times, default=None)

    def _give_back_if_too_wide(self, now: float, lane: Lane) -> float | None:
        """Returns when it will."""
        ledger, demand = self._ledger, lane.key.variants[0].demand
        limit = max(ledger.pools.cpus.limit, ledger.preferences.cpu_ceiling or 0)
        free = max(0, limit - ledger.by_gpu_tasks.cpus - ledger.kept_for_gpus(now).cpus)
        if demand.cards or demand.cpus <= max(free, WHOLE) or lane.key.started or not lane.head.program:
            lane.too_wide_at = None
            return None
        lane.too_wide_at = now if lane.too_wide_at is None else lane.too_wide_at
        if now < lane.too_wide_at + TOO_WIDE_S:
            return lane.too_wide_at + TOO_WIDE_S
        while lane.entries:
            self.fail(self._queue.take(lane), r.NeedsCpus(demand.cpus, free, limit, limited=True))
        return None

    def _has_no_card(self, entry: Entry) -> bool:
        demand, ledger = entry.task.variants[0].demand, self._ledger
        able = [card for card in ledger.cards.values() if not fit.card_could_ever(demand, card.device, ledger)]
        return sum(not (card.device.lost or card.ignored) for card in able) < demand.cards

    def _program(self, account: Account, app: str, variant: Variant) -> Program:
        program = self._ledger.programs.get(variant.id)
        if program is None:
            estimates = self._estimates.setdefault((account.project.id, variant.id), Estimates())
            program = self._ledger.programs[variant.id] = Program(account, app, variant, estimates)
        program.variant = variant
        account.supply(program.resource).known = True
        return program

    def _assign(self, entry: Entry) -> None:
        assignment = entry.assignment
        entry.program = self._program(self.accounts[assignment.project], assignment.app, entry.task.variants[0])
        entry.program.light, entry.deadline = assignment.light, assignment.deadline

    def _note_arrival(self, now: float, entry: Entry) -> None:
        program, account = entry.owner, entry.owner.account
        account.tasks += 1
        account.dry = False
        account.supply(program.resource).recent.append(entry.task)
        if account.call:
            account.call.served.add(program.resource)
            program.latency_s, program.sent_at = entry.deadline - now, now
        else:  # it came before a restart, and has used up some of its time
            program.latency_s = max(program.latency_s or 0.0, entry.deadline - now)

    def _recall(self, now: float, entry: Entry) -> None:
        task, cards = entry.task, self._ledger.cards
        if task.progress and task.progress.elapsed_s > 0:
            entry.progress, entry.started, entry.watched, entry.left_at = task.progress, True, False, now
            entry.go_back()
        model = task.last_model or next((cards[card].device.model for card in task.last_cards if card in cards), None)
        if model and task.variants[0].demand.cards:
            entry.place = Place(model, task.variants[0].demand.share)

    def _update(self, now: float, entry: Entry, task: Task) -> None:
        waiting = task.id in self._queue.lane_of
        if waiting:
            self._queue.remove(entry)
        entry.task = task
        if task.assignment:
            self._assign(entry)
        if waiting:
            self._queue.add(entry)
        run = self._ledger.runs.get(task.id)
        if run and run.entry is entry and task.assignment:
            run.variant = task.variants[0]
            self._ledger.recharge(now, run)
