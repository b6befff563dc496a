"""The scheduler of one machine: the only entry point to the core.

A step takes in the events, settles the tasks that have exited, supervises the running ones, and then starts what
fits. A task keeps its capacity after its exit for as long as its cards are in doubt: until they have been checked if
it failed, and until their memory has been read again if it declared any.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from stoker._core import fit, supervision
from stoker._core.account import Account, Call
from stoker._core.blame import MOST_EXCUSES, Blame, Option
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run
from stoker._core.placement import Placer
from stoker._core.queue import Entry, Lane, Queue
from stoker._core.tail import Tail
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.projects import CPU, Ask, Errand, Resource, Standing
from stoker._model.work import Exit, Outcome, ProjectId, TaskId, Variant

# Of the reasons why a card idles, a hold says the most, and one task's past the least.
_TELLING: dict[type[r.Reason], int] = {r.HeldFor: 0, r.AlreadyFailed: 2}


class Host:
    def __init__(self) -> None:
        self._ledger = Ledger()
        self._queue = Queue()
        self._blame = Blame(self._ledger)
        self._placer = Placer(self._ledger, self._queue, self._blame)
        self._tail = Tail(self._ledger, self._placer)
        self._settling: dict[Run, dict[Card, int]] = {}  # exited runs, and the check that each card must finish
        self._announced: dict[DeviceId, r.Reason | None] = {}
        self._strays: set[tuple[TaskId, DeviceId]] = set()
        self._read_as_of = float("-inf")
        self._accounts: dict[ProjectId, Account] = {}
        self._entries: dict[TaskId, Entry] = {}
        self._now = 0.0
        self._arrivals = 0
        self._steps = 0
        self._shutting_down = False
        self._changes: list[c.Change] = []
        self._commands: list[c.Command] = []

    def handle(self, now: float, events: Sequence[e.Event]) -> c.Step:
        self._steps += 1
        self._now = now
        self._changes, self._commands = [], []
        self._shutting_down |= any(isinstance(event, e.ShutdownAsked) for event in events)
        for event in events:
            self._take_in(now, event)
        self._settle(now)
        self._tend_cards(now)
        self._supervise(now)
        times = []
        if not self._shutting_down:
            self._blame.release_due(now)
            self._start_tasks(now)
            times = [self._move_tasks(now), self._blame.wake_at(now, self._queue.lanes.values())]
            times += self._call_projects(now)
            times += [card.wake_at() for card in self._ledger.cards.values()]
            times += [supervision.wake_at(run) for run in self._ledger.runs.values() if not (run.stop or run.exit)]
        wake_at = min((time for time in times if time is not None), default=None)
        return c.Step(tuple(self._changes), tuple(self._commands), wake_at)

    def explain(self, task: TaskId) -> r.Reason | None:
        """What the last step recorded about a task, or None if the task is not here."""
        if run := self._ledger.runs.get(task):
            if run.exit:
                return r.BeingChecked()
            breakdown = run.breakdown[1] if run.breakdown else None
            return run.stop or run.suspension or breakdown or r.Placed(run.variant.id, run.card_ids)
        lane = self._queue.lane_of.get(task)
        if lane is None:
            return None
        return r.ShuttingDown() if self._shutting_down else r.Waiting(dict(lane.refusals))

    def explain_card(self, device: DeviceId) -> r.Reason:
        """Why the card is closed, else what runs on it, else what the last step recorded against using it."""
        card = self._ledger.cards[device]
        if closed := card.closed():
            return closed
        if card.shares:
            return r.InUse(tuple(card.shares))
        refusals = [
            refusal.refusals.get(device, refusal) if isinstance(refusal, r.NoDevice) else refusal
            for lane in sorted(self._queue.lanes.values(), key=lambda lane: lane.head.arrival)
            for variant in lane.key.variants
            if variant.demand.cards and (refusal := lane.refusals.get(variant.id))
        ]
        return min(refusals, key=lambda refusal: _TELLING.get(type(refusal), 1), default=r.NoWork())

    def out_of_use(self, device: DeviceId) -> r.Reason | None:
        """Why the card takes no tasks, leaving aside the moment that a check takes."""
        return self._announced[device]

    def first_waiting(self) -> list[TaskId]:
        """One task for each different cause of waiting, oldest first."""
        heads = sorted((lane.head for lane in self._queue.lanes.values()), key=lambda entry: entry.arrival)
        return [entry.task.id for entry in heads]

    def could_never_run(self, variants: Sequence[Variant]) -> r.Waiting | None:
        """Why no variant would run even if the machine were empty and all its cards were well."""
        refusals: dict[str, r.Reason] = {}
        cards = self._ledger.cards.values()
        for variant in variants:
            demand = variant.demand
            unfit = {card.id: why for card in cards if (why := fit.card_could_ever(demand, card.device, self._ledger))}
            if demand.cards and not fit.pick(demand.cards, (card for card in cards if card.id not in unfit)):
                refusals[variant.id] = r.NoDevice(demand.cards, unfit)
            elif refusal := fit.host_could_ever(demand, self._ledger):
                refusals[variant.id] = refusal
            else:
                return None
        return r.Waiting(refusals)

    def explain_fetch(self, project: ProjectId) -> dict[Resource, r.Reason]:
        return dict(self._accounts[project].fetch)

    def standing(self, project: ProjectId) -> Standing:
        return self._accounts[project].standing(self._now)

    def priority(self, project: ProjectId) -> float:
        return -self._accounts[project].usage_by(self._now)

    def remaining_s(self, task: TaskId) -> float:
        entry = self._entries.get(task)
        assignment = entry.task.assignment if entry else None
        return assignment.flop_estimate / assignment.flops if assignment else 0.0

    def urgent(self, task: TaskId) -> bool:
        return False

    def idle(self) -> bool:
        busy = any(a.call or a.errand or a.reports or not a.dry for a in self._accounts.values())
        return not (busy or self._ledger.runs or self._queue.lanes)

    def _call_projects(self, now: float) -> list[float | None]:
        times: list[float | None] = []
        free = {CPU: self._ledger.machine.cores} if not self._queue.lanes else {}
        for card in self._ledger.cards.values():
            if not (card.shares or card.closed()):
                free[card.device.kind] = free.get(card.device.kind, 0) + 1
        for account in self._accounts.values():
            backoffs = {name: backoff.until for name, backoff in account.backoffs.items() if backoff.until > now}
            asks = {name: Ask(seconds=1, instances=count) for name, count in free.items() if name not in backoffs}
            errand = account.due(now) or (Errand.WORK if asks else None)
            if errand and not account.unreachable(now):
                account.call = Call(errand, asks, tuple(account.reports))
                call = c.ContactProject(account.project.id, errand, asks, reason=r.Calling(errand), cause=self._steps)
                self._commands.append(call)
            times += [account.not_before, account.call_at, account.report_at(), *backoffs.values()]
        return [time for time in times if time and time > now]

    def _take_in(self, now: float, event: e.Event) -> None:
        ledger = self._ledger
        match event:
            case e.TaskExited():
                self._exited(now, ledger.runs[event.task], event.exit)
            case e.TasksArrived():
                for task in event.tasks:
                    if task.id in self._entries:
                        continue
                    self._arrivals += 1
                    entry = Entry(task, self._arrivals, task.last_cards)
                    if task.assignment:
                        account = self._accounts[task.assignment.project]
                        if account.call:
                            account.call.served.add(task.variants[0].demand.kind or CPU)
                    if task.hold is None:
                        self._queue.add(entry)
                        if task.assignment:
                            self._entries[task.id] = entry
            case e.ProjectChanged():
                account = self._accounts.setdefault(event.project.id, Account(event.project))
                account.project = event.project
                if event.standing:
                    account.restore(event.standing)
            case e.ProjectRemoved():
                self._accounts.pop(event.project, None)
            case e.ContactAsked():
                self._accounts[event.project].owe(event.errand)
            case e.ReportReady():
                self._accounts[event.project].add_report(now, event)
            case e.ReplyReceived() if event.project in self._accounts:
                self._accounts[event.project].end_call(now, event)
            case e.DevicesChanged():
                self._observe(now, event)
            case e.DeviceChecked():
                card = ledger.cards[event.device]
                card.end_check(now, event.checkup, any(not ledger.runs[task].exit for task in card.shares))
            case e.UserAsked():
                card = ledger.cards[event.device]
                card.order, card.evict_at = event.order, now + event.keep_s
                if event.order is e.Order.RESUME and card.bench.until is not None:
                    card.bench.until = now
            case e.MachineChanged():
                ledger.machine = event.machine
            case e.PreferencesChanged():
                ledger.preferences = event.preferences

    def _observe(self, now: float, event: e.DevicesChanged) -> None:
        cards, runs = self._ledger.cards, self._ledger.runs
        self._read_as_of = event.as_of
        for device in event.devices:
            if device.id not in cards:
                cards[device.id] = Card(device)
            card = cards[device.id]
            card.update(now, device)
            card.vram.observe(device, event.as_of, event.owners, card.checking)
            for process in device.processes or ():
                task = event.owners.get(process.pid)
                if task in runs and task not in card.shares and (task, card.id) not in self._strays:
                    self._strays.add((task, card.id))
                    self._changes.append(c.TaskStrayed(task, card.id))
        listed = {device.id for device in event.devices}
        for card in cards.values():
            if card.id not in listed:
                card.update(now, replace(card.device, fault="it is no longer listed", lost=True))
        self._strays = {(task, device) for task, device in self._strays if task in runs}

    def _exited(self, now: float, run: Run, exit: Exit) -> None:
        run.exit, run.exited_at = exit, now
        for card in run.epochs:
            card.vram.exited(now, run.task)
        checks = {}
        if exit.ok:
            self._tail.learn(run)
            self._changes.append(c.AttemptEnded(run.task, Outcome.SUCCEEDED, r.Exited(exit)))
            self._changes += self._blame.succeeded(now, run)
        elif self._failed(run):
            for card in run.epochs:
                card.check_at = now
                checks[card] = card.checks_begun + 1
        self._settling[run] = checks
        if run.variant.demand.vram_bytes and not self._shutting_down:
            self._commands.append(c.ReadDevices(reason=r.Unverified(), cause=self._steps))

    def _failed(self, run: Run) -> bool:
        """Whether a run that did not succeed failed, rather than being stopped for no fault of its own."""
        return not self._shutting_down and (run.stop is None or isinstance(run.stop, r.TimedOut))

    def _settle(self, now: float) -> None:
        for run, checks in list(self._settling.items()):
            unread = run.variant.demand.vram_bytes and self._read_as_of < run.exited_at
            unchecked = any(card.checks_done < check for card, check in checks.items())
            if (unread or unchecked) and not self._shutting_down:
                continue
            del self._settling[run]
            self._ledger.release(run)
            if run.exit and not run.exit.ok:
                self._requeue(now, run, run.stop or r.Exited(run.exit))

    def _requeue(self, now: float, run: Run, reason: r.Reason) -> None:
        entry = run.entry
        if not self._failed(run):
            entry.last_cards = run.card_ids
            entry.excuses += any(card.epoch != epoch for card, epoch in run.epochs.items())
            entry.gpu_only = isinstance(run.stop, r.SoonerOnGpu)
            self._changes.append(c.AttemptEnded(run.task, Outcome.STOPPED, run.stop or r.ShuttingDown()))
        elif excuse := self._blame.failed(now, run):
            self._changes.append(c.AttemptEnded(run.task, Outcome.EXCUSED, excuse))
        else:
            self._changes.append(c.AttemptEnded(run.task, Outcome.FAILED, reason))
        if entry.excuses >= MOST_EXCUSES:
            self._changes.append(c.TaskFailed(run.task, r.TooManyExcuses()))
        else:
            self._queue.add(entry)

    def _tend_cards(self, now: float) -> None:
        for card in self._ledger.cards.values():
            card.refresh(now, self._ledger.preferences.max_temperature_c)
            if not self._shutting_down and card.begin_check_if_due(now):
                why = card.failed_check or r.Unverified()
                self._commands.append(c.CheckDevice(card.id, reason=why, cause=self._steps))
            trouble = card.out_of_use() or card.hot
            before = self._announced.setdefault(card.id, None)
            if type(trouble) is not type(before) and (trouble or not card.checking):
                self._announced[card.id] = trouble
                self._changes.append(c.CardChanged(card.id, trouble or r.Restored()))

    def _supervise(self, now: float) -> None:
        for run in self._ledger.runs.values():
            if run.stop or run.exit:
                continue
            if stop := r.ShuttingDown() if self._shutting_down else supervision.why_stop(now, run):
                self._stop(run, stop)
                continue
            suspension = supervision.why_suspend(run)
            if suspension and not run.suspension:
                run.suspended_at = now
                self._commands.append(c.SuspendTask(run.task, reason=suspension, cause=self._steps))
            elif run.suspension and not suspension:
                run.started_at += now - run.suspended_at
                self._commands.append(c.ResumeTask(run.task, reason=r.Restored(), cause=self._steps))
            run.suspension = suspension

    def _stop(self, run: Run, reason: r.Reason) -> None:
        run.stop = reason
        self._commands.append(c.StopTask(run.task, reason=reason, cause=self._steps))

    def _start_tasks(self, now: float) -> None:
        options = {lane: self._options(now, lane) for lane in list(self._queue.lanes.values())}
        for run in self._placer.fill(now, options):
            placed = r.Placed(run.variant.id, run.card_ids)
            self._commands.append(c.StartTask(run.task, run.variant, run.card_ids, reason=placed, cause=self._steps))

    def _move_tasks(self, now: float) -> float | None:
        """Returns when the next move falls due."""
        while not self._queue.lanes and (move := self._tail.next_move(now)):
            if move.at > now:
                return move.at
            self._stop(move.run, move.reason)
        return None

    def _options(self, now: float, lane: Lane) -> list[Option]:
        """The lane's options. If it has none, its tasks fail here."""
        options = self._blame.options(now, lane)
        if not options:
            self._blame.jobs_at_fault(lane)
        while not options and lane.entries:
            entry = self._queue.take(lane)
            self._changes.append(c.TaskFailed(entry.task.id, r.FailedEverywhere()))
        failed = {failure.variant for failure in lane.failures}
        lane.refusals = {variant.id: r.AlreadyFailed() for variant in lane.key.variants if variant.id in failed}
        if lane.key.gpu_only:
            lane.refusals |= {variant.id: r.SoonerOnGpu() for variant in lane.key.variants if not variant.demand.cards}
        return options
