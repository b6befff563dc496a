"""The scheduler of one machine: the only entry point to the core.

A step takes in the events, settles the tasks that have exited, supervises the running ones, and then starts what
fits. With projects, it also looks ahead, has tasks make way for others, and decides on calls. A step that brings only
unremarkable progress does none of that.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from stoker._core import fit, snapshots
from stoker._core.appetite import Appetites
from stoker._core.blame import Blame, Option
from stoker._core.card import Card
from stoker._core.endings import Endings
from stoker._core.fetch import Fetcher
from stoker._core.forecast import Forecaster
from stoker._core.ledger import Ledger
from stoker._core.outbox import Outbox
from stoker._core.placement import Placer
from stoker._core.planner import Planner
from stoker._core.preemption import Preemption
from stoker._core.queue import Lane, Queue
from stoker._core.roster import Roster
from stoker._core.rules import Rules
from stoker._core.supervision import Supervisor
from stoker._core.tail import Tail
from stoker._core.vitals import Vitals
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.projects import Resource, Standing
from stoker._model.snapshot import Snapshot
from stoker._model.work import ProjectId, TaskId, Variant

# Of the reasons why a card idles, a hold says the most, and one task's past or another vendor's task the least.
_TELLING: dict[type[r.Reason], int] = {r.HeldFor: 0, r.AlreadyFailed: 2, r.Held: 2, r.WrongKind: 3}
FEW_TASKS = 3
BACKUP_PRIORITY = -1000.0


class Host:
    def __init__(self) -> None:
        ledger, queue, outbox = self._ledger, self._queue, self._outbox = Ledger(), Queue(), Outbox()
        blame = self._blame = Blame(ledger)
        rules = self._rules = Rules(ledger, blame)
        supervisor = self._supervisor = Supervisor(ledger, queue, outbox)
        roster = self._roster = Roster(ledger, queue, blame, supervisor, outbox)
        self._placer = Placer(ledger, queue, blame, rules)
        self._tail = Tail(ledger, self._placer)
        self._vitals = Vitals(ledger, supervisor, outbox)
        self._endings = Endings(ledger, queue, blame, roster, outbox)
        self._preemption = Preemption(ledger, queue, blame, rules, self._placer, supervisor)
        fetcher = Fetcher(ledger, Appetites(ledger, blame))
        self._planner = Planner(ledger, roster, Forecaster(ledger, queue, blame, rules), fetcher, outbox)
        self._announced: dict[DeviceId, r.Reason | None] = {}
        self._strays: set[tuple[TaskId, DeviceId]] = set()
        self._now = 0.0
        self._wake_at: float | None = None

    def handle(self, now: float, events: Sequence[e.Event]) -> c.Step:
        outbox = self._outbox
        outbox.begin()
        news = not events or now < self._now or (self._wake_at is not None and now >= self._wake_at)
        self._now = now
        self._endings.shutting_down |= any(isinstance(event, e.ShutdownAsked) for event in events)
        for event in events:
            if isinstance(event, e.TaskProgressed):
                news |= self._progressed(now, event)
            else:
                self._take_in(now, event)
                news = True
        if news:
            self._wake_at = self._shut_down(now) if self._endings.shutting_down else self._schedule(now)
        return c.Step(tuple(outbox.changes), tuple(outbox.commands), self._wake_at)

    def explain(self, task: TaskId) -> r.Reason | None:
        """What the last step recorded about a task, or None if the task is not here."""
        run, lane = self._ledger.runs.get(task), self._queue.lane_of.get(task)
        if run and run.exit:
            return r.BeingChecked()
        if run and not (lane and isinstance(run.suspension, r.Held | r.ProjectSuspended | r.AllPaused)):
            breakdown = run.breakdown[1] if run.breakdown else None
            return run.stop or run.suspension or breakdown or run.stall or r.Placed(run.variant.id, run.card_ids)
        if lane is None:
            return None
        return r.ShuttingDown() if self._endings.shutting_down else r.Waiting(dict(lane.refusals))

    def lane(self, task: TaskId) -> object | None:
        """Something that the waiting tasks with the same variants and explanation share."""
        return None if task in self._ledger.runs else self._queue.lane_of.get(task)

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

    def trace_card(self, device: DeviceId, now: float) -> r.Trace:
        card = self._ledger.cards[device]
        tasks = {task: reason for task in card.shares if (reason := self.explain(task))}
        asked = ((project, self.explain_fetch(project, now).get(card.device.kind)) for project in self._roster.accounts)
        return r.Trace(device, self.explain_card(device), tasks, {project: why for project, why in asked if why})

    def snapshot(self, now: float) -> Snapshot:
        return snapshots.take(now, self._parts())

    def restore(self, snapshot: Snapshot) -> c.Step:
        """For a new scheduler, whose first step this is."""
        self._outbox.begin()
        snapshots.restore(snapshot, self._parts())
        return self.handle(snapshot.now, ())

    def _parts(self) -> snapshots.Parts:
        return snapshots.Parts(self._ledger, self._queue, self._roster, self._blame, self._supervisor)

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

    def explain_fetch(self, project: ProjectId, now: float | None = None) -> dict[Resource, r.Reason]:
        """Why the project was, or was not, asked for each resource's work when that was last considered."""
        account = self._roster.accounts.get(project)
        return account.explain_fetch(self._now if now is None else now) if account else {}

    def standing(self, project: ProjectId) -> Standing:
        account = self._roster.accounts.get(project)
        return account.standing(self._now) if account else Standing()

    def priority(self, project: ProjectId) -> float:
        """Minus its part of the recent usage over its part of the shares: -1 is even, and higher is more owed."""
        accounts = self._roster.accounts
        if project not in accounts:
            return 0.0
        usage = sum(account.usage_by(self._now) for account in accounts.values())
        shares = sum(account.project.share for account in accounts.values())
        backup, level = accounts[project].level(self._now)
        part = level / usage if usage else 0.0
        return BACKUP_PRIORITY - part if backup else max(-part * shares, BACKUP_PRIORITY + 1)

    def remaining_s(self, task: TaskId) -> float:
        """Of running time. 0 unless it is a project's task that is here."""
        entry = self._roster.entries.get(task)
        return entry.remaining_s() if entry and entry.program else 0.0

    def urgent(self, task: TaskId) -> bool:
        entry = self._roster.entries.get(task)
        return entry is not None and entry.urgent

    def idle(self) -> bool:
        """Whether nothing is left to run or report, and no project that could be asked has work."""
        return not (self._roster.entries or self._ledger.runs) and self._planner.idle()

    def _progressed(self, now: float, event: e.TaskProgressed) -> bool:
        run = self._ledger.runs.get(event.task)
        if not run or run.exit or not run.entry.program:
            return False
        return self._vitals.progressed(now, run, event.progress) or self._preemption.awaits(run)

    def _take_in(self, now: float, event: e.Event) -> None:
        ledger = self._ledger
        match event:
            case e.TaskExited():
                self._exited(now, event)
            case e.TasksArrived():
                for task in event.tasks:
                    if self._roster.receive(now, task):
                        self._planner.outdate()
                    self._planner.note(surprise=True)
            case e.TasksWithdrawn():
                for name in event.tasks:
                    self._roster.withdraw(name)
                    self._planner.note(surprise=True)
            case e.DevicesChanged():
                self._observe(now, event)
                ledger.pools.set_limits(ledger.machine, ledger.preferences, ledger.cards.values())
            case e.DeviceChecked():
                card = ledger.cards[event.device]
                card.end_check(now, event.checkup, any(not ledger.runs[task].exit for task in card.shares))
            case e.UserAsked():
                card = ledger.cards[event.device]
                card.order, card.evict_at = event.order, now + event.keep_s
                if event.order is e.Order.RESUME and card.bench.until is not None:
                    card.bench.until = now
            case e.MachineChanged() | e.PreferencesChanged() | e.ActivityChanged() | e.ProjectChanged():
                self._change_settings(now, event)
            case e.ProjectRemoved():
                self._roster.remove_project(event.project)
                self._planner.outdate()
            case e.ContactAsked() | e.ReportReady() | e.ReplyReceived() | e.TransfersChanged():
                self._planner.hear(now, event)

    def _exited(self, now: float, event: e.TaskExited) -> None:
        run = self._ledger.runs[event.task]
        program = run.entry.program
        if program:
            backed_off = program.resource in program.account.backoffs
            running_out = program.account.tasks <= FEW_TASKS
            self._planner.note(surprise=backed_off or running_out or not (event.exit.ok and program.estimates.lessons))
        self._endings.exited(now, run, event.exit)
        if event.exit.ok and not program:
            self._tail.learn(run)

    def _change_settings(self, now: float, event: e.Event) -> None:
        ledger = self._ledger
        before = ledger.machine.cores, ledger.machine.ram_bytes, ledger.preferences, ledger.activity
        match event:
            case e.MachineChanged():
                ledger.machine = event.machine
            case e.PreferencesChanged():
                ledger.preferences = event.preferences
            case e.ActivityChanged():
                ledger.activity = event.activity
            case e.ProjectChanged():
                self._roster.change_project(event)
        after = ledger.machine.cores, ledger.machine.ram_bytes, ledger.preferences, ledger.activity
        if before != after or isinstance(event, e.ProjectChanged):
            ledger.pools.set_limits(ledger.machine, ledger.preferences, ledger.cards.values())
            self._planner.outdate()
            for run in ledger.runs.values():
                ledger.recharge(now, run)

    def _observe(self, now: float, event: e.DevicesChanged) -> None:
        cards, runs = self._ledger.cards, self._ledger.runs
        self._endings.read_as_of = event.as_of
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
                    self._outbox.changes.append(c.TaskStrayed(task, card.id))
        listed = {device.id for device in event.devices}
        for card in cards.values():
            if card.id not in listed:
                card.update(now, replace(card.device, fault="it is no longer listed", lost=True))
        self._strays = {(task, device) for task, device in self._strays if task in runs}

    def _shut_down(self, now: float) -> float | None:
        self._endings.settle(now)
        self._tend_cards(now)
        for run in self._ledger.runs.values():
            if not (run.stop or run.exit):
                self._supervisor.stop(run, r.ShuttingDown())
        self._planner.store(now, usage_too=True)
        return None

    def _schedule(self, now: float) -> float | None:
        """Returns when to wake."""
        self._endings.settle(now)
        self._tend_cards(now)
        self._supervisor.supervise(now)
        self._blame.release_due(now)
        times: list[float | None] = []
        if self._roster.accounts:
            times += self._serve_projects(now)
        else:
            self._placer.reserved.clear()
            self._start_tasks(now)
        times += [self._move_tasks(now), self._blame.wake_at(now, self._queue.lanes.values())]
        times += [self._supervisor.wake_at(), *(card.wake_at() for card in self._ledger.cards.values())]
        return min((time for time in times if time is not None), default=None)

    def _serve_projects(self, now: float) -> list[float | None]:
        planner, streaks = self._planner, [program.streak for program in self._ledger.programs.values()]
        for streak in streaks:
            streak.release_if_due(now)
        tasks = len(self._roster.entries)
        self._ledger.refit(now)
        self._roster.expire(now)
        for lane in [lane for lane in self._queue.lanes.values() if lane.failures]:
            self._options(now, lane)
        if len(self._roster.entries) < tasks:
            planner.note(surprise=True)
        weigh_shares = planner.look_ahead(now)
        self._preemption.hold_room()
        while True:
            self._start_tasks(now)
            if self._ledger.refit(now):
                continue
            if not (self._preemption.act(now, weigh_shares) or planner.look_again(now)):
                break
            weigh_shares = False
        planner.call(now)
        planner.store(now)
        times = [planner.wake_at(now), self._preemption.wake_at(now), self._roster.expire(now)]
        times += [self._rules.wake_at(now, lane.head) for lane in self._queue.lanes.values() if lane.key.alone]
        if self._ledger.kept_for_gpus(now).cpus:
            times.append(self._ledger.feeders_until)
        return times + [streak.until for streak in streaks]

    def _tend_cards(self, now: float) -> None:
        preferences, outbox = self._ledger.preferences, self._outbox
        for card in self._ledger.cards.values():
            card.ignored = None
            if card.id in preferences.ignored:
                program = preferences.reserved.get(card.id)
                card.ignored = r.Reserved(program) if program else r.Ignored()
            card.refresh(now, preferences.card_temperatures_c.get(card.id, preferences.max_temperature_c))
            if not self._endings.shutting_down and card.begin_check_if_due(now):
                why = card.failed_check or r.Unverified()
                outbox.commands.append(c.CheckDevice(card.id, reason=why))
            trouble = card.out_of_use() or card.hot
            before = self._announced.setdefault(card.id, None)
            if type(trouble) is not type(before) and (trouble or not card.checking):
                self._announced[card.id] = trouble
                outbox.changes.append(c.CardChanged(card.id, trouble or r.Restored()))

    def _start_tasks(self, now: float) -> None:
        options = {lane: self._options(now, lane) for lane in list(self._queue.lanes.values())}
        for run in self._placer.fill(now, options):
            self._supervisor.started(now, run)

    def _move_tasks(self, now: float) -> float | None:
        """Returns when the next move falls due."""
        while not self._queue.lanes and (move := self._tail.next_move(now)):
            if move.at > now:
                return move.at
            self._supervisor.stop(move.run, move.reason)
        return None

    def _options(self, now: float, lane: Lane) -> list[Option]:
        """The lane's options. If it has none, its tasks fail here."""
        options = self._blame.options(now, lane)
        if not options:
            self._endings.give_up(now, lane)
        failed = {failure.variant for failure in lane.failures}
        lane.refusals = {variant.id: r.AlreadyFailed() for variant in lane.key.variants if variant.id in failed}
        if lane.key.gpu_only:
            lane.refusals |= {variant.id: r.SoonerOnGpu() for variant in lane.key.variants if not variant.demand.cards}
        return options
