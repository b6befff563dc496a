"""The variables that show a job its own cards and no others, under a client that hides none.

Such a client counts cards within the masks that it inherited, so its ordinals are places in those masks. The variables
and their quirks are those of `_devices.visibility`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from stoker.app._slot import InitData

_NVIDIA, _AMD, _INTEL = ("NVIDIA", "CUDA"), ("ATI",), ("intel_gpu",)


def ordinals(init: InitData, words: Sequence[str]) -> list[int]:
    """init_data.xml names only the first card. The client ends the command line with a `--device N` for each."""
    if init.gpu_number is None:
        return []
    given: list[int] = []
    while len(words) >= 2 and words[-2] == "--device" and words[-1].isdecimal():
        given.insert(0, int(words[-1]))
        words = words[:-2]
    return list(dict.fromkeys(given)) if given[:1] == [init.gpu_number] else [init.gpu_number]


def hiding(init: InitData, numbers: Sequence[int], environ: Mapping[str, str]) -> dict[str, str | None]:
    """The changes to make to `environ`, where None removes a variable."""
    own = [str(number) for number in numbers]
    nvidia, amd, intel = (own if init.gpu_type in vendor else [] for vendor in (_NVIDIA, _AMD, _INTEL))
    changes: dict[str, str | None] = {"STOKER_ACCELERATORS": "" if nvidia or amd or intel else ",".join(own)}
    if "STOKER_DEVICES" in environ:  # stoker's client has hidden the others
        return changes
    changes["STOKER_DEVICES"] = ",".join(f"{init.gpu_type}-{number}" for number in own)
    changes["CUDA_VISIBLE_DEVICES"] = ",".join(_within(environ.get("CUDA_VISIBLE_DEVICES"), nvidia))
    if amd and "coproc_cuda" not in init.coprocs:
        changes["CUDA_VISIBLE_DEVICES"] = None
    if amd or "coproc_ati" in init.coprocs:
        # The client found them through OpenCL, whose mask counts within ROCr's.
        amd = _within(environ.get("ROCR_VISIBLE_DEVICES"), _within(environ.get("GPU_DEVICE_ORDINAL") or None, amd))
        changes["ROCR_VISIBLE_DEVICES"] = ",".join(amd)
        changes["HIP_VISIBLE_DEVICES"] = changes["GPU_DEVICE_ORDINAL"] = ",".join(map(str, range(len(amd)))) or "-1"
    if intel or "coproc_intel_gpu" in init.coprocs:
        mask = environ.get("ZE_AFFINITY_MASK", "")
        changes["ZE_AFFINITY_MASK"] = ",".join(_within(None if mask in ("", "default") else mask, intel)) or "9999"
    return changes


def _within(mask: str | None, places: Sequence[str]) -> list[str]:
    if mask is None:
        return list(places)
    entries = [entry.strip() for entry in mask.split(",")]
    return [entries[int(place)] for place in places if place.isdecimal() and int(place) < len(entries)]
