"""Checks each card by opening a context on it, wherever that can be in nobody's way.

A stoker that is running checks its own cards, so its word is taken. No context is opened on an exclusive card, which
would be shut to others meanwhile, or on one whose programs have left it little memory.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stoker._devices import Monitor
from stoker._doctor.findings import Finding, failed, ok, warning
from stoker._model.devices import Checkup, Device, DeviceId, Health, Inventory, Mode
from stoker._station.moment import Moment
from stoker._station.views import Why
from stoker._wording import text

_SPARE_BYTES = 2 << 30
_BROKEN = ("faulty", "probe_failed", "fails_tasks")
_SHUT = (
    *("hidden", "ignored", "reserved", "paused", "draining", "prohibited"),
    *("held_by_other", "card_full", "too_hot", "slowed"),
)
_REVIVE = "`sudo dmesg` may say more. Check its power and seating, and reboot."


class Probed(NamedTuple):
    inventory: Inventory
    checkups: dict[DeviceId, Checkup]


def probe(declared: Mapping[str, int], *, check: bool) -> Probed:
    async def look() -> Probed:
        monitor = Monitor(declared)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(monitor.close)
            inventory = await monitor.read()
            cards = [device.id for device in inventory.devices if check and not _spared(device)]
            return Probed(inventory, dict(zip(cards, await asyncio.gather(*map(monitor.check, cards)), strict=True)))

    return asyncio.run(look())


def check_cards(moment: Moment, checkups: Mapping[DeviceId, Checkup] | None) -> Iterator[Finding]:
    """With no checkups, the moment is that of a running stoker."""
    for state in sorted(moment.snapshot.cards, key=lambda state: state.device.number):
        yield _card(state.device, moment.cards[state.device.id], checkups)


def _card(device: Device, why: Why, checkups: Mapping[DeviceId, Checkup] | None) -> Finding:
    check = f"card {device.number}"
    name = device.model + (f", {text.size(device.vram_bytes)}" if device.vram_bytes else "")
    checkup = (checkups or {}).get(device.id)
    if why.reason in _BROKEN:
        return failed(check, f"{name}: {why.text}", why.advice if why.reason == "fails_tasks" else _REVIVE)
    if checkup and checkup.health is Health.FAILED:
        return failed(check, f"{name}: {checkup.detail}", _REVIVE)
    if why.reason in _SHUT:
        return warning(check, f"{name}: {why.text}", why.advice)
    if not (device.declared or device.apis.keys() & {"cuda", "opencl", "rocm"}):
        return warning(check, f"{name}: no driver offers it for computing", "Install its OpenCL or ROCm driver.")
    if checkups is None:
        return ok(check, f"{name}: the running stoker finds it sound")
    if checkup is None:
        return ok(check, f"{name}: no context was opened, as {_spared(device)}")
    return ok(check, f"{name}: {checkup.detail or ('declared' if device.declared else 'a context opens')}")


def _spared(device: Device) -> str | None:
    if device.hidden_by or device.fault:
        return "it is out of use"
    if device.mode is Mode.EXCLUSIVE:
        return "that would shut other programs out"
    enough_bytes = min(_SPARE_BYTES, (device.vram_bytes or 0) / 2)
    if device.processes != () and device.free_bytes is not None and device.free_bytes < enough_bytes:
        return "its programs have left it little memory"
    return None
