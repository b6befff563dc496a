"""The plan classes of a variant, under names that stock clients read rightly.

A class's resource comes from its fields. Stock clients, though, look for words in its name, and then insist on what
those stand for. So a name that we choose holds just the words that are true.
"""

import hashlib
import math
import re

from msgspec.structs import replace

from stoker._model.devices import VENDORS
from stoker._model.plans import PlanClass
from stoker._model.work import SLIVER, WHOLE, Demand, Variant

_WORDS = ("opencl", "cuda", "ati", "nvidia", "vbox", "docker", "podman", "wsl")
_VENDOR_OF_API = {"cuda": "nvidia", "rocm": "amd", "cal": "amd", "metal": "apple_gpu"}
_CARD_FIELDS = (
    *("vram_bytes", "min_vram_bytes", "gpu_model_pattern", "min_gpu_flops", "max_gpu_flops", "min_driver"),
    *("max_driver", "without_opencl", "gpus"),
)
_PLAIN = PlanClass()


def plan_class_for(variant: Variant, extra: PlanClass | None = None) -> tuple[PlanClass, ...]:
    """One class, or one for each vendor if any GPU will do. Raises ValueError if the needs contradict each other."""
    plan = _with_demand(extra or _PLAIN, variant.demand)
    classes = [replace(plan, gpu_type=kind) for kind in _kinds(plan, bool(variant.demand.cards))]
    if plan.name and classes == [extra]:
        return (plan,)
    return tuple(replace(each, name=_name(each, variant.id)) for each in classes)


def misreading(plan: PlanClass) -> str | None:
    """A warning, if stock clients will take the class's name to mean what the class does not say."""
    for word in _WORDS:
        if word in plan.name and not _is_true(word, plan):
            return (
                f"the name of plan class `{plan.name}` holds `{word}`, from which stock clients and their tools guess "
                "what a version needs. This class does not need that, so give it another name"
            )
    for word, needed in (("opencl", plan.api == "opencl" and plan.gpu_type), ("vbox", plan.virtualbox)):
        if needed and word not in plan.name:
            return f"stock clients learn what plan class `{plan.name}` needs from its name, so put `{word}` in it"
    return None


def _is_true(word: str, plan: PlanClass) -> bool:
    return {
        "opencl": plan.api == "opencl",
        "cuda": plan.gpu_type == "nvidia",
        "ati": plan.gpu_type == "amd" and plan.api in ("cal", "opencl"),
        "nvidia": plan.gpu_type == "nvidia",
        "vbox": plan.virtualbox,
        "docker": plan.docker,
        "podman": plan.docker,
        "wsl": plan.wsl,
    }[word]


def _with_demand(plan: PlanClass, demand: Demand) -> PlanClass:
    """Of two least amounts the greater holds. A demand at its default leaves the class's own figure."""
    for key, ours, theirs in (("gpu_type", plan.gpu_type, demand.kind), ("api", plan.api, demand.api)):
        if ours and theirs and ours.lower() != theirs:
            raise ValueError(f"{key} is {theirs}, but its plan class says {ours}. Leave one of the two out")
    plan = replace(
        plan,
        gpu_type=plan.gpu_type or demand.kind,
        api=plan.api or demand.api,
        ram_bytes=max(plan.ram_bytes, demand.ram_bytes),
        vram_bytes=max(plan.vram_bytes, demand.vram_bytes),
        min_capability=max(plan.min_capability, demand.min_capability or ()),
    )
    if demand.cpus != WHOLE:
        cores = math.ceil(demand.cpus / WHOLE)
        plan = replace(plan, cpus=demand.cpus / WHOLE, min_cores=max(plan.min_cores, cores if cores > 1 else 0))
    if demand.cards and (demand.cards, demand.share) != (1, WHOLE):
        by_memory = demand.share == SLIVER and demand.vram_bytes
        plan = replace(plan, gpus=0.0 if by_memory else demand.cards * demand.share / WHOLE)
    return plan


def _kinds(plan: PlanClass, wants_gpu: bool) -> tuple[str | None, ...]:
    implied = {_VENDOR_OF_API[plan.api]} if plan.api in _VENDOR_OF_API else set()
    if plan.min_capability or plan.max_capability or plan.min_cuda or plan.max_cuda:
        implied.add("nvidia")
    if plan.min_metal:
        implied.add("apple_gpu")
    if len(kinds := implied | {plan.gpu_type} if plan.gpu_type else implied) > 1:
        raise ValueError(f"it has needs of {' and '.join(sorted(kinds))} cards at once. Write a variant for each")
    if kinds:
        return tuple(kinds)
    wants_gpu = wants_gpu or any(getattr(plan, field) != getattr(_PLAIN, field) for field in _CARD_FIELDS)
    return VENDORS if wants_gpu else (None,)


def _name(plan: PlanClass, variant: str) -> str:
    words = [word for word, needed in (("vbox", plan.virtualbox), ("docker", plan.docker), ("wsl", plan.wsl)) if needed]
    if plan.api in ("cuda", "opencl"):
        words.append(plan.api)
    if plan.gpu_type:
        words.append(plan.gpu_type if plan.gpu_type in VENDORS else "device")
    elif max(plan.cpus or 0, plan.max_threads) > 1:
        words.append("mt")
    if not words and variant == "cpu":
        return ""
    # Two underscores end the words, so no variant's name can make the same as another's.
    safe = re.fullmatch(r"[A-Za-z0-9][\w.-]{0,29}", variant, re.ASCII) and "__" not in variant
    if not safe or any(word in variant.lower() and not (word in words and _is_true(word, plan)) for word in _WORDS):
        variant = "v" + hashlib.sha256(variant.encode(errors="replace")).hexdigest()[:10]
    return "__".join(filter(None, ("_".join(words), variant)))
