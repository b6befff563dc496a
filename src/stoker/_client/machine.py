"""Tells the core of the machine, its cards and the user's limits, whenever they change.

Cards and RAM are read every second for a while after the core has acted, and seldom while all is steady.
"""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from stoker._client.conditions import Allowed, Conditions
from stoker._client.context import Context
from stoker._client.host import Disk, HostFacts
from stoker._client.limits import preferences
from stoker._client.state import Numbering
from stoker._model import events as e
from stoker._model.devices import DeviceId, Machine
from stoker._runner import Runner
from stoker._station.inbox import Inbox, wait_for
from stoker._station.station import Station
from stoker._system.machine import memory

READ_EVERY_S = 1.0
STEADY_EVERY_S = 5.0
STEADY_AFTER_S = 15.0
_RAM_STEPS = 64  # other programs' RAM changes all the time, and only a change of this part of the whole is news


class Watcher:
    def __init__(
        self, context: Context, inbox: Inbox, station: Station, host: HostFacts, disk: Disk, runner: Runner
    ) -> None:
        self.conditions = Conditions(context)
        self.activity = e.Activity()
        self.ram_limit_bytes = 0
        self.read_now = asyncio.Event()
        self._context = context
        self._inbox = inbox
        self._station = station
        self._host = host
        self._disk = disk
        self._runner = runner
        self._told: dict[type[e.Event], e.Event] = {}
        self._machine = Machine(0, 0)
        self._stirred_at = time.monotonic()
        self._ram_due_at = 0.0
        self._reserved: dict[DeviceId, str] = {}  # each for a program that is running

    @property
    def _steady(self) -> bool:
        return time.monotonic() > self._stirred_at + STEADY_AFTER_S

    def stir(self) -> None:
        if self._steady:
            self.read_now.set()
        self._stirred_at = time.monotonic()

    def look(self, ours_cpu_s: float, ours_bytes: int) -> Allowed:
        allowed = self.conditions.read(ours_cpu_s)
        if not self._steady or time.monotonic() >= self._ram_due_at:
            self._read_ram(ours_bytes)
        self._machine = replace(self._machine, cores=self._host.cores, core_flops=self._context.state.identity.p_fpops)
        self._station.cores = self._host.cores
        self.activity, self.ram_limit_bytes = allowed.activity, int(self._machine.ram_bytes * allowed.ram_fraction)
        self._reserve()
        limits = self._preferences(allowed)
        for event in (
            e.MachineChanged(self._machine),
            e.PreferencesChanged(limits),
            e.ActivityChanged(self.activity),
        ):
            if self._told.get(type(event)) != event:
                self._told[type(event)] = event
                self._inbox.post(event)
        return allowed

    async def discover(self) -> None:
        await self._read_cards()
        self._inbox.post(*await self._station.check_all(skip=self._ignored()))

    async def follow_cards(self, found_new: Callable[[], None]) -> None:
        """Drivers send no word of a change. `found_new` is called before the core hears of a new card."""
        while True:
            began, before = time.monotonic(), len(self._context.devices)
            self.read_now.clear()
            await self._read_cards()
            if len(self._context.devices) != before:
                found_new()
            every_s = STEADY_EVERY_S if self._steady else READ_EVERY_S
            await wait_for(self.read_now, began + every_s - time.monotonic())

    def _reserve(self) -> None:
        matching, before = self._context.numbers.matching, self._reserved
        rules = self.conditions.reservations()
        self._reserved = {card.id: rule.program for rule in rules for card in matching(rule.cards)}
        for card in sorted(before.keys() ^ self._reserved.keys()):
            words = "is no longer left to" if card in before else "is left to"
            self._context.log.say(f"Card {self._station.numbers[card]} {words} {(before | self._reserved)[card]}")

    def _read_ram(self, ours_bytes: int) -> None:
        total, available = memory()
        others = max(0, total - available - ours_bytes)
        if abs(others - self._machine.ram_others_bytes) * _RAM_STEPS > total:
            self._machine = replace(self._machine, ram_others_bytes=others)
        self._machine = replace(self._machine, ram_bytes=total)
        self._ram_due_at = time.monotonic() + STEADY_EVERY_S

    async def _read_cards(self) -> None:
        context = self._context
        if context.options.no_gpus and not (context.options.declared or context.devices):
            return
        self._station.declare(context.options.accelerators)
        events = await self._station.read_devices(self._runner.owners)
        if context.devices:
            context.numbers.update(context.devices.values(), context.options.declared)
            if context.numbers.remembered != context.state.numbering.numbers:
                context.state.save(Numbering(numbers=dict(context.numbers.remembered)))
            self._inbox.post(*events)

    def _ignored(self) -> frozenset[DeviceId]:
        context, declared = self._context, self._context.options.accelerators
        named = [card.id for name in context.options.ignored for card in context.numbers.matching(name)]
        unwanted = [
            card.id
            for card in context.devices.values()
            if (card.apis[card.kind] >= declared.get(card.kind, 0) if card.declared else context.options.no_gpus)
        ]
        return frozenset([*named, *unwanted, *self._reserved])

    def _preferences(self, allowed: Allowed) -> e.Preferences:
        stated = preferences(self._context, self._machine, allowed.max_cpus_pct, allowed.ram_fraction, self._ignored())
        return replace(stated, disk_full=self._disk.last.full, reserved=self._reserved)
