"""The submitter's say in a match, for what data cannot express.

A hook gets the host and the usage as plain dictionaries, whose keys are public (docs/plan-classes.md). It returns None
to agree, a text to refuse, or a dictionary of the figures to change. Whatever else it does is a refusal.
"""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from stoker._model import refusals as r
from stoker._model.hosts import Gpu, HostFacts
from stoker._model.plans import Usage

Hook = Callable[[dict[str, Any], dict[str, Any]], object]

_HOST_KEYS = (
    *("client", "platforms", "os_name", "os_version"),
    *("cpu_vendor", "cpu_model", "cpu_features", "cores", "core_flops", "ram_bytes"),
)
_GPU_KEYS = ("kind", "model", "count", "vram_bytes", "peak_flops", "apis", "capability", "driver", "cuda", "opencl")
_LONGEST_WORDS = 200


class _Figures(Struct, forbid_unknown_fields=True):
    cpus: Annotated[float, Meta(ge=0.001, le=4096)]
    gpus: Annotated[float, Meta(ge=0, le=64)]
    ram_bytes: Annotated[float, Meta(ge=0, le=1e15)]
    vram_bytes: Annotated[float, Meta(ge=0, le=1e15)]
    flops: Annotated[float, Meta(ge=1, le=1e18)]


def consult(name: str, hook: Hook, host: HostFacts, gpu: Gpu | None, usage: Usage) -> Usage | r.Reason:
    view = {key: getattr(host, key) for key in _HOST_KEYS}
    view["gpu"] = gpu and {key: getattr(gpu, key) for key in _GPU_KEYS}
    before = {key: getattr(usage, key) for key in _Figures.__struct_fields__}
    try:
        answer = hook(view, dict(before))
        if isinstance(answer, str):
            return r.HookRefused(answer[:_LONGEST_WORDS])
        if not isinstance(answer, dict | None):
            raise TypeError(f"it returned a {type(answer).__name__}, not None, a text or a dictionary")
        after = msgspec.convert(before | (answer or {}), _Figures)
        if (after.gpus >= 0.001) != (gpu is not None):
            raise ValueError("it may not change whether a task uses a GPU")
    except (Exception, SystemExit) as error:
        return r.HookFailed(name, f"{type(error).__name__}: {error}")
    return replace(usage, **asdict(after) | {"ram_bytes": int(after.ram_bytes), "vram_bytes": int(after.vram_bytes)})
