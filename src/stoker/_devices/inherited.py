"""Which cards the environment that stoker inherited puts out of bounds.

Each variable is read as its driver reads it, and the result is kept as a set of identities. When a card is lost, the
numbers after it shift, but the set does not. It may only grow, as cards that a variable names turn up.
"""

import re
from collections.abc import Mapping, Sequence

from stoker._devices.merge import Card
from stoker._model.devices import Device, DeviceId

_Order = Sequence[Device | None]  # by number; None for a card that could not be identified
_INDEX = re.compile(r"[+-]?[0-9]{1,18}")


class Bounds:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._allowed: dict[tuple[str, str], set[DeviceId]] = {}

    def update(self, cards: Sequence[Card], cuda_count: int) -> None:
        for vendor, choices in (
            ("nvidia", self._nvidia(cards, cuda_count)),
            ("amd", self._amd(cards)),
            ("intel", self._intel(cards)),
        ):
            shifted = any(card.device.lost for card in cards if card.device.kind == vendor)
            for variable, chosen in choices.items():
                ids = {device.id for device in chosen if device}
                allowed = self._allowed.setdefault((vendor, variable), ids)
                by_number = any(_INDEX.match(entry) for entry in split(self._environ[variable]))
                if ids >= allowed and not (shifted and by_number):
                    allowed |= ids

    def hidden_by(self, device: Device) -> str | None:
        for (vendor, variable), allowed in self._allowed.items():
            if vendor == device.kind and device.id not in allowed:
                return variable
        return None

    def _nvidia(self, cards: Sequence[Card], count: int) -> dict[str, _Order]:
        """Ordinals come from a probe that kept the inherited CUDA_DEVICE_ORDER, so they are the user's own."""
        mask = self._environ.get("CUDA_VISIBLE_DEVICES")
        if mask is None:
            return {}
        nvidia = [card for card in cards if card.device.kind == "nvidia"]
        present = [card for card in nvidia if not card.device.lost]
        numbered = {card.cuda_ordinal: card.device for card in present if card.cuda_ordinal is not None}
        gaps = [ordinal for ordinal in range(count) if ordinal not in numbered]
        unplaced = [card.device for card in present if card.cuda_ordinal is None and not card.device.mig_parent]
        if len(gaps) == len(unplaced) == 1:
            numbered[gaps[0]] = unplaced[0]
        return {"CUDA_VISIBLE_DEVICES": _choose(mask, _order(numbered, count), [card.device for card in nvidia])}

    def _amd(self, cards: Sequence[Card]) -> dict[str, _Order]:
        """ROCr's mask comes first. HIP's and OpenCL's count within what it leaves."""
        amd = [card for card in cards if card.device.kind == "amd"]
        order, known = _order(_numbered(amd, "rocm")), [card.device for card in amd]
        choices = {}
        if (mask := self._environ.get("ROCR_VISIBLE_DEVICES")) is not None:
            order = choices["ROCR_VISIBLE_DEVICES"] = _choose(mask, order, known)
        hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in self._environ else "CUDA_VISIBLE_DEVICES"
        if (mask := self._environ.get(hip)) is not None:
            choices[hip] = _choose(mask, order, known)
        if mask := self._environ.get("GPU_DEVICE_ORDINAL"):
            choices["GPU_DEVICE_ORDINAL"] = _choose(mask, order, known)
        return choices

    def _intel(self, cards: Sequence[Card]) -> dict[str, _Order]:
        """Here an empty mask hides nothing, and a bad entry does not end the list."""
        mask = self._environ.get("ZE_AFFINITY_MASK", "")
        if mask in ("", "default"):
            return {}
        named = {entry.partition(".")[0] for entry in split(mask)}
        numbered = _numbered(cards, "level_zero")
        return {"ZE_AFFINITY_MASK": [device for number, device in numbered.items() if str(number) in named]}


def split(mask: str) -> list[str]:
    return [entry.strip() for entry in mask.split(",")]


def _numbered(cards: Sequence[Card], api: str) -> dict[int, Device]:
    return {card.device.apis[api]: card.device for card in cards if api in card.device.apis and not card.device.lost}


def _order(numbered: Mapping[int, Device], count: int = 0) -> _Order:
    return [numbered.get(number) for number in range(max(count, max(numbered, default=-1) + 1))]


def _choose(mask: str, order: _Order, known: Sequence[Device]) -> _Order:
    """The rule of CUDA and ROCm: numbers or unique UUID prefixes, up to the first entry that is neither or repeats."""
    chosen: list[Device | None] = []
    for entry in split(mask):
        if index := _INDEX.match(entry):
            matches = list(order[int(index[0]) :][:1]) if int(index[0]) >= 0 else []
        else:
            matches = list(_by_prefix(entry, known))
        if len(matches) != 1 or (matches[0] and matches[0] in chosen):
            break
        chosen += matches
    return chosen


def _by_prefix(entry: str, known: Sequence[Device]) -> list[Device]:
    prefix = entry.upper()
    if not prefix.startswith(("GPU-", "MIG-")):
        return []
    matches: dict[str, Device] = {}
    for device in known:
        for uuid in (device.uuid, device.mig_parent):  # a card in MIG mode stands for its first instance
            if uuid and uuid.upper().startswith(prefix):
                matches.setdefault(uuid, device)
    return list(matches.values())
