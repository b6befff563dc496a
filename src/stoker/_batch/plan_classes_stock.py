"""The plan classes that a stock server knows by name. Unlike there, none has a newest card that it accepts."""

import re

from stoker._model.plans import Number, PlanClass

_MIB = 1 << 20
_OPENCL_KINDS = {"nvidia": "nvidia", "ati": "amd", "amd": "amd", "intel_gpu": "intel", "apple_gpu": "apple_gpu"}


def _cuda(name: str, capability: Number, cuda: Number, driver: Number, vram_mib: int) -> PlanClass:
    return PlanClass(
        name=name,
        gpu_type="nvidia",
        api="cuda",
        min_capability=capability,
        min_cuda=cuda,
        min_driver=driver,
        min_vram_bytes=vram_mib * _MIB,
    )


def _cal(name: str, driver: Number) -> PlanClass:
    return PlanClass(name=name, gpu_type="amd", api="cal", min_driver=driver, min_vram_bytes=256 * _MIB)


def _by_parts(name: str) -> PlanClass | None:
    """These names are families: what they hold says what they need."""
    if found := re.fullmatch(rf"opencl_({'|'.join(_OPENCL_KINDS)})(?:_?([1-9])0([0-9]))?", name):
        least = (int(found[2]), int(found[3])) if found[2] else ()
        kind = _OPENCL_KINDS[found[1]]
        return PlanClass(name=name, gpu_type=kind, api="opencl", min_opencl=least, min_vram_bytes=256 * _MIB)
    if found := re.fullmatch(r"vbox_?(32|64)(_hwaccel)?(_mt)?", name):
        return PlanClass(
            name=name,
            virtualbox=True,
            min_virtualbox=(3, 2),
            is_64_bit=found[1] == "64",
            vm_acceleration=found[1] == "64" or bool(found[2] or found[3]),
            min_cores=2 if found[3] else 0,
            max_threads=2 if found[3] else 0,
        )
    return None


_FAMILIES = (*(f"opencl_{kind}" for kind in _OPENCL_KINDS), "vbox32", "vbox64", "vbox64_mt")
BUILT_IN = {
    plan.name: plan
    for plan in (
        PlanClass(name="mt", min_cores=2, max_threads=64, pass_threads=True),
        PlanClass(name="nci", cpus=0.01),
        PlanClass(name="sse3", cpu_features=("pni",), speed_scale=1.1),
        _cuda("cuda", (1, 0), (), (177,), 256),
        _cuda("cuda23", (1, 0), (2, 3), (190, 38), 384),
        _cuda("cuda_fermi", (2, 0), (3, 0), (195,), 384),
        _cal("ati", (1, 0)),
        _cal("ati13amd", (1, 3)),
        _cal("ati13ati", (1, 3, 186)),
        _cal("ati14", (1, 4)),
        PlanClass(name="opencl_cpu_intel", api="opencl", min_cores=2, max_threads=64, pass_threads=True),
        *filter(None, map(_by_parts, _FAMILIES)),
        PlanClass(name="docker", docker=True),
        PlanClass(name="wsl", wsl=True),
    )
}


def built_in(name: str) -> PlanClass | None:
    return BUILT_IN.get(name) or _by_parts(name)
