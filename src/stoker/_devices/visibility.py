"""The environment that shows a task its own cards and no others.

NVIDIA: CUDA_VISIBLE_DEVICES, which its OpenCL obeys too.

AMD: ROCR_VISIBLE_DEVICES acts below HIP and OpenCL, and their own masks count within what it leaves. So it does the
choosing, and those masks let everything through. HIP falls back on CUDA_VISIBLE_DEVICES unless it has a mask.

Intel: ZE_AFFINITY_MASK, for Level Zero and OpenCL. An empty one hides nothing, but a number that no card has does.

AMD's and Intel's variables are left alone on a machine without such cards: some programs refuse to start beside them.
"""

from collections.abc import Mapping, Sequence

from stoker._devices.inherited import split
from stoker._model.devices import Device

MASKS = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
)
_NO_INTEL_CARD = "9999"
_INTEL_NUMBERING = {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}


def visibility(
    assigned: Sequence[Device], machine: Sequence[Device], environ: Mapping[str, str]
) -> dict[str, str | None]:
    """The changes to make to `environ`, where None removes a variable. A CPU task is assigned nothing."""
    vendors = {device.kind for device in (*machine, *assigned) if not device.declared}
    nvidia, amd, intel = (
        [device for device in assigned if device.kind == vendor and not device.declared]
        for vendor in ("nvidia", "amd", "intel")
    )
    changes: dict[str, str | None] = {"CUDA_VISIBLE_DEVICES": ",".join(map(_cuda_name, nvidia))}
    if amd and "nvidia" not in vendors:  # to a program that is ported to HIP, an empty one means no GPU
        changes["CUDA_VISIBLE_DEVICES"] = None
    if "amd" in vendors:
        changes |= _amd(amd)
    if "intel" in vendors:
        changes |= _intel(intel, environ.get("ZE_AFFINITY_MASK", ""))
    return changes


def unmasked(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for probes: every card in sight, numbered as `visibility` expects."""
    kept = {name: value for name, value in environ.items() if name not in MASKS}
    return kept | _INTEL_NUMBERING


def _cuda_name(device: Device) -> str:
    return device.uuid or str(device.apis.get("cuda", device.apis.get("opencl", -1)))


def _amd(cards: Sequence[Device]) -> dict[str, str | None]:
    names = [card.uuid or str(card.apis["rocm"]) for card in cards if "rocm" in card.apis]
    ordinals = ",".join(map(str, range(len(names)))) or "-1"
    return {"ROCR_VISIBLE_DEVICES": ",".join(names), "HIP_VISIBLE_DEVICES": ordinals, "GPU_DEVICE_ORDINAL": ordinals}


def _intel(cards: Sequence[Device], inherited: str) -> dict[str, str | None]:
    entries = []
    for number in (str(card.apis["level_zero"]) for card in cards if "level_zero" in card.apis):
        tiles = [entry for entry in split(inherited) if entry.startswith(f"{number}.")]
        entries += tiles if tiles and number not in split(inherited) else [number]
    if not entries:
        return {"ZE_AFFINITY_MASK": _NO_INTEL_CARD}
    return {"ZE_AFFINITY_MASK": ",".join(entries), **_INTEL_NUMBERING}
