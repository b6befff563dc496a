"""Finds the cards that a user's file names.

A card's number is the one that the stock client would have given it within its vendor: CUDA's order for NVIDIA, and
OpenCL's for the rest. It is fixed when a driver first offers the card for computing, and remembered, so it does not
shift when another card is lost. A card that comes later takes the first number that no card here has.
"""

import itertools
import re
from collections.abc import Iterable, Mapping

from stoker._model.devices import APIS, Device, DeviceId
from stoker._settings.records import CardName, Declared
from stoker._wire.records import resource_of

_PCI = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?", re.IGNORECASE)
_UUID = re.compile(r"(?:gpu-|mig-)?([0-9a-f][0-9a-f-]*)", re.IGNORECASE)


class CardNumbers:
    def __init__(self, remembered: Mapping[DeviceId, int] | None = None) -> None:
        self.remembered = dict(remembered or {})
        self._devices: dict[DeviceId, Device] = {}
        self._numbers: dict[DeviceId, int] = {}
        self._fixed: set[DeviceId] = set()

    def update(self, devices: Iterable[Device], declared: Iterable[Declared] = ()) -> None:
        self._devices |= {device.id: device for device in devices}
        given = {resource_of(each.type): each.device_nums for each in declared}
        self._numbers = {device: self._numbers[device] for device in self._fixed}
        unfixed = [each for each in self._devices.values() if each.id not in self._fixed]
        for device in sorted(unfixed, key=lambda each: (each.id not in self.remembered, _order(each))):
            if device.declared:
                index, numbers = device.apis.get(device.kind, 0), given.get(device.kind, ())
                self._numbers[device.id] = numbers[index] if index < len(numbers) else index
                continue
            taken = {number for other, number in self._numbers.items() if self._devices[other].kind == device.kind}
            choices = itertools.chain([self.remembered.get(device.id, 0)], itertools.count())
            self._numbers[device.id] = next(number for number in choices if number not in taken)
            if _ordinal(device) is not None:
                self._fixed.add(device.id)
                self.remembered[device.id] = self._numbers[device.id]

    def of(self, device: Device) -> int:
        if device.id not in self._numbers:
            self.update([device])
        return self._numbers[device.id]

    def matching(self, name: CardName) -> list[Device]:
        return [
            device
            for device in self._devices.values()
            if (name.type is None or resource_of(name.type).casefold() == device.kind.casefold())
            and name.device_num in (None, self._numbers[device.id])
            and (name.uuid is None or _answers_to(device, name.uuid))
        ]


def is_identity(text: str) -> bool:
    """Whether it is a PCI address, or enough of the start of a UUID that it cannot be a card's number."""
    return bool(_PCI.fullmatch(text) or (_UUID.fullmatch(text) and len(text) >= 4))


def _ordinal(device: Device) -> tuple[int, int] | None:
    return next(((rank, device.apis[api]) for rank, api in enumerate(APIS) if api in device.apis), None)


def _order(device: Device) -> tuple[bool, bool, tuple[int, int], int]:
    return device.declared, device.hidden_by is not None, _ordinal(device) or (len(APIS), 0), device.number


def _answers_to(device: Device, identity: str) -> bool:
    if address := _address(identity):
        return address == _address(device.pci or "")
    start = _digits(identity)
    return bool(start) and any(_digits(uuid).startswith(start) for uuid in (device.uuid, device.mig_parent) if uuid)


def _address(text: str) -> list[int] | None:
    match = _PCI.fullmatch(text)
    return [int(part or "0", 16) for part in match.groups()] if match else None


def _digits(uuid: str) -> str:
    match = _UUID.fullmatch(uuid)
    return match[1].lower().replace("-", "") if match else ""
