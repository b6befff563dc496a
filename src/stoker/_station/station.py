"""This machine: the core, the drivers that feed it, and its cards as users see them."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from stoker._core import Host
from stoker._devices import Monitor, has_sysfs_cards
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.commands import Step
from stoker._model.devices import Device, DeviceId, Machine, Mode
from stoker._model.work import TaskId
from stoker._station.timeline import CPU, Recorder
from stoker._station.views import CardView, Devices, WaitingJob, Why
from stoker._system import machine
from stoker._wording import chain, text
from stoker._wording import reasons as wording
from stoker._wording.advice import Reader, advise

Owners = Callable[[Iterable[int]], dict[int, TaskId | None]]

_STATES: dict[type[r.Reason], str] = {
    r.Hidden: "hidden",
    r.Faulty: "quarantined",
    r.ProbeFailed: "quarantined",
    r.FailsTasks: "quarantined",
    r.Prohibited: "prohibited",
    r.HeldByOther: "held",
    r.CardFull: "held",
    r.Reserved: "reserved",
    r.Paused: "paused",
    r.Draining: "draining",
    r.TooHot: "hot",
}


class Station:
    def __init__(
        self,
        declared: Mapping[str, int],
        orders: Mapping[DeviceId, e.Order],
        clock: Callable[[], float] = time.monotonic,
        names: Callable[[str], str] = str,
        reader: Reader = Reader.BATCH,
    ) -> None:
        """`names` gives what users call a task, a variant or a project."""
        self.names = names
        self.reader = reader
        self.clock = clock
        self.host = Host()
        self.cores = machine.cores()
        self.devices: dict[DeviceId, Device] = {}
        self.numbers: dict[DeviceId, int] = {}
        self._monitor = Monitor(declared)
        self._orders = dict(orders)
        self.notes: tuple[str, ...] = ()
        self.recorder = Recorder(self._why_idle)

    def handle(self, events: Sequence[e.Event]) -> Step:
        now = self.clock()
        step = self.host.handle(now, events)
        self.recorder.record(now, events, step)
        return step

    def read_machine(self, ours_bytes: int = 0) -> e.Event:
        total, available = machine.memory()
        return e.MachineChanged(Machine(self.cores, total, max(0, total - available - ours_bytes)))

    async def read_devices(self, owners: Owners) -> list[e.Event]:
        as_of = self.clock()
        inventory = await self._monitor.read()
        self.notes = inventory.notes
        new = [device.id for device in inventory.devices if device.id not in self.devices]
        self.devices.update((device.id, device) for device in inventory.devices)
        self.numbers.update((device.id, device.number) for device in inventory.devices)
        pids = [process.pid for device in inventory.devices for process in device.processes or ()]
        return [
            e.DevicesChanged(inventory.devices, as_of, owners(pids) if pids else {}),
            *(e.UserAsked(device, self._orders[device]) for device in new if device in self._orders),
        ]

    async def check(self, device: DeviceId) -> e.Event:
        return e.DeviceChecked(device, await self._monitor.check(device))

    async def discover(self) -> list[e.Event]:
        """Find the cards and check them, so that no job goes to a bad one, or to the CPU while a good one waits."""
        return await self.read_devices(lambda pids: dict.fromkeys(pids)) + await self.check_all()

    async def check_all(self, skip: Collection[DeviceId] = ()) -> list[e.Event]:
        cards = [card.id for card in self.devices.values() if self._may_check(card) and card.id not in skip]
        return await asyncio.gather(*map(self.check, cards))

    def declare(self, declared: Mapping[str, int]) -> None:
        self._monitor.declare(declared)

    async def learn_what_to_hide(self) -> None:
        """For a batch that uses no card. NVIDIA's are hidden unseen; others only if we know that they are there."""
        if has_sysfs_cards(os.environ):
            await self.read_devices(lambda pids: {})

    def _may_check(self, device: Device) -> bool:
        # While it lasts, a check would shut another program out of an exclusive card. The driver's list is enough.
        listed_exclusive = device.mode is Mode.EXCLUSIVE and device.processes is not None
        return not (device.hidden_by or device.fault or listed_exclusive or device.id in self._orders)

    async def aclose(self) -> None:
        await self._monitor.close()

    def words(self, reason: r.Reason) -> str:
        return wording.explain(reason, self.numbers, self.names)

    def place(self, cards: Iterable[DeviceId]) -> str:
        return wording.place(cards, self.numbers)

    def why(self, reason: r.Reason) -> Why:
        return Why(wording.code(reason), self.words(reason), advise(reason, self.reader, self.numbers))

    def waiting(self) -> tuple[WaitingJob, ...]:
        reasons = {task: self.host.explain(task) for task in self.host.first_waiting()}
        return tuple(WaitingJob(self.names(task), self.why(reason)) for task, reason in reasons.items() if reason)

    def cards(self) -> tuple[CardView, ...]:
        jobs: dict[DeviceId, list[str]] = {}
        for task, start in self.recorder.placed.items():
            for card in start.cards:
                jobs.setdefault(card, []).append(self.names(task))
        devices = sorted(self.devices.values(), key=lambda device: device.number)
        return tuple(self._card(device, tuple(jobs.get(device.id, ()))) for device in devices)

    def view(self) -> Devices:
        return Devices(self.cores, machine.memory()[0], self.cards(), self.notes)

    def _why_idle(self, lane: DeviceId) -> r.Reason:
        if lane != CPU:
            reason = self.host.explain_card(lane)
            stands_still = self.host.explain(reason.by[0]) if isinstance(reason, r.InUse) else None
            return stands_still or reason
        suspended = (self.host.explain(task) for task, start in self.recorder.placed.items() if not start.cards)
        if stands_still := next(filter(None, suspended), None):
            return stands_still
        waits = (why for task in self.host.first_waiting() if isinstance(why := self.host.explain(task), r.Waiting))
        refusals = (refusal for why in waits for refusal in why.variants.values())
        return next((refusal for refusal in refusals if not isinstance(refusal, r.NoDevice)), r.NoWork())

    def _card(self, device: Device, jobs: tuple[TaskId, ...]) -> CardView:
        trouble, trace = self.host.out_of_use(device.id), self.host.trace_card(device.id, self.clock())
        state = (
            "lost" if device.lost else _STATES.get(type(trouble), "ignored") if trouble else "busy" if jobs else "idle"
        )
        return CardView(
            number=device.number,
            id=device.id,
            uuid=device.uuid,
            pci=device.pci,
            type=device.kind,
            model=device.model,
            apis=device.apis,
            capability=text.capability(device.capability) if device.capability else None,
            memory_bytes=device.vram_bytes,
            free_bytes=device.free_bytes,
            mode=device.mode,
            temperature_c=device.temperature_c,
            mig_parent=device.mig_parent,
            health=state if state in ("lost", "quarantined") else "ok",
            usable=trouble is None,
            state="drained" if state == "draining" and not jobs else state,
            jobs=jobs,
            why=Why(wording.code(trace.reason), *chain.tell(trace, self.reader, self.numbers, self.names)),
        )


def survey(declared: Mapping[str, int], orders: Mapping[DeviceId, e.Order]) -> Devices:
    """The cards as a batch that started now would find them."""

    async def look() -> Devices:
        async with contextlib.aclosing(Station(declared, orders)) as station:
            station.handle(await station.discover())
            return station.view()

    return asyncio.run(look())
