"""What a job needs. Flags and the keys of a variant have the same names and are read by the same code."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from stoker._batch import quantities
from stoker._input.hints import did_you_mean
from stoker._model.devices import APIS
from stoker._model.work import SLIVER, WHOLE, Demand, Share, Variant

Needs = Mapping[str, Any]  # by key of READERS, each as its reader returned it

GPU_KEYS = ("gpus", "vram", "min_capability", "gpu_type", "api")


def _gpus(text: str) -> Share:
    amount = quantities.share(text)
    if amount > WHOLE and amount % WHOLE:
        raise ValueError("write a part of one card, such as 0.5, or a whole number of cards")
    return amount


def _timeout(text: str) -> float:
    if not (seconds := quantities.duration(text)):
        raise ValueError("write a time above 0, or leave it out for no limit")
    return seconds


def api(text: str, known: Collection[str] = APIS) -> str:
    name = text.strip().lower().replace("hip", "rocm")
    if name not in known:
        raise ValueError(did_you_mean(name, known))
    return name


def kind(text: str) -> str:
    if not re.fullmatch(r"[a-z][\w-]*", name := text.strip().lower()):
        raise ValueError("write nvidia, amd, intel or the name of a declared accelerator")
    return name


READERS: dict[str, Callable[[str], object]] = {
    "gpus": _gpus,
    "vram": quantities.size,
    "min_capability": quantities.capability,
    "gpu_type": kind,
    "api": api,
    "cpus": quantities.share,
    "mem": quantities.size,
    "timeout": _timeout,
}


def wants_gpu(needs: Needs) -> bool:
    return any(needs.get(key) for key in GPU_KEYS)


def variant(name: str, needs: Needs) -> Variant:
    """Raises ValueError if the needs contradict each other."""
    gpus = needs.get("gpus")
    if gpus == 0 and wants_gpu(needs):
        other = next(key for key in GPU_KEYS if needs.get(key))
        raise ValueError(f"{other} needs a GPU, but gpus is 0. Leave one of the two out")
    if gpus is None:
        gpus = SLIVER if needs.get("vram") else WHOLE if wants_gpu(needs) else 0
    if not gpus and needs.get("cpus") == 0:
        raise ValueError("a job with no GPU needs some CPU. Set cpus above 0")
    demand = Demand(
        cpus=needs.get("cpus", WHOLE),
        ram_bytes=needs.get("mem", 0),
        cards=max(1, gpus // WHOLE) if gpus else 0,
        share=min(gpus, WHOLE),
        vram_bytes=needs.get("vram", 0),
        min_capability=needs.get("min_capability"),
        kind=needs.get("gpu_type"),
        api=needs.get("api"),
    )
    return Variant(name, demand, needs.get("timeout"))
