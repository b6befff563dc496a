"""Whether any host can meet a plan class. Needs that exclude each other are errors; unheard-of ones draw a warning."""

from collections.abc import Iterator
from pathlib import Path

from stoker._dispatch import misreading, plan_class_for
from stoker._input.hints import closest
from stoker._input.problems import Problems
from stoker._model.devices import VENDORS
from stoker._model.plans import PlanClass
from stoker._model.work import Demand, Variant
from stoker._wire.host import MOST_INSTANCES

_KINDS = (*VENDORS, "apple_gpu")
# Far beyond what exists. A figure above one is as a rule in the wrong unit, or packed in the wrong way.
_UNHEARD_OF: dict[str, tuple[str, object]] = {
    "min_capability": ("a compute capability", (30,)),
    "min_opencl": ("an OpenCL version", (9,)),
    "min_cuda": ("a CUDA version", (50,)),
    "min_client": ("a client version", (50,)),
    "min_cores": ("a number of cores", 4096),
    "cpus": ("a number of cores", 4096),
    "gpus": ("a number of cards", MOST_INSTANCES),
    "min_vram_bytes": ("an amount of GPU memory", 2 << 40),
    "vram_bytes": ("an amount of GPU memory", 2 << 40),
    "ram_bytes": ("an amount of memory", 64 << 40),
}
_TOO_OLD = {
    "min_capability": ("a compute capability", (1,), "806 for 8.6"),
    "min_opencl": ("an OpenCL version", (1,), "102 for 1.2"),
    "min_cuda": ("a CUDA version", (1,), "12040 for 12.4"),
    "min_driver": ("a driver", (10,), "55054 for 550.54"),
}


def check_class(
    path: Path, line: int, plan: PlanClass | None, problems: Problems, variant: Variant | None = None
) -> None:
    name = f"variant `{variant.id}`" if variant else f"plan class `{plan.name}`" if plan and plan.name else "this class"
    try:
        served = plan_class_for(variant or Variant("class", Demand()), plan)[0]
    except ValueError as error:
        what, _, mend = str(error).partition(". ")
        problems.error(path, line, f"{name}: {what}, so no host can meet it. {mend if variant else 'Keep one kind'}")
        return
    if served.without_opencl and (served.api == "opencl" or served.min_opencl):
        problems.error(path, line, f"{name} needs OpenCL and also its absence, so no host can meet it. Keep one")
    for words in _doubts(served):
        problems.warn(path, line, f"{name} {words}")
    if variant and plan and plan.name == served.name and (misread := misreading(served)):
        problems.warn(path, line, misread)


def _doubts(plan: PlanClass) -> Iterator[str]:
    for field, (what, most) in _UNHEARD_OF.items():
        if (value := getattr(plan, field)) and value > most:
            yield f"asks for {what} beyond any that exists, so no host can meet it. Check that figure and its unit"
    if plan.max_capability and plan.max_capability < (1,):
        yield "allows only compute capabilities below 1.0, so no host can meet it. For 8.6, the XML has 806"
    for field, (what, oldest, packed) in _TOO_OLD.items():
        if (value := getattr(plan, field)) and value < oldest and (field != "min_driver" or plan.gpu_type == "nvidia"):
            yield f"asks for {what} below any that exists, so that limit has no effect. The XML has {packed}"
    if plan.gpu_type and plan.gpu_type not in _KINDS:
        words = f"is for `{plan.gpu_type}` cards, so only hosts that declare one can meet it"
        if near := closest(plan.gpu_type, _KINDS):
            yield f"{words}. Did you mean `{near}`?"
        elif any(map(str.isdigit, plan.gpu_type)):
            yield f"{words}. If that is a model, name its maker, and narrow it by vram or min_capability"
