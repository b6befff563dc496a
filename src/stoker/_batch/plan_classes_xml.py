"""plan_class_spec.xml, the stock server's file of plan classes.

Each tag is read, or reported as having no effect, or refused with its line. As there, 0 means no limit.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker._abi.markup import Element, parse
from stoker._batch.plan_classes_values import check, feature, name, pattern, positive
from stoker._input.hints import closest
from stoker._input.text import read_text
from stoker._model.errors import InputError
from stoker._model.plans import Number, PlanClass

_MIB = 1 << 20
_LEAST_FRACTION = 1e-6  # in place of 0, which in this one field is a figure
_GPU_TYPES = {"ati": "amd", "apple": "apple_gpu", "intel_gpu": "intel"}
_IDLE = (
    *("gpu_utilization_tag", "need_ati_libs", "need_amd_libs", "min_cal_target", "max_cal_target"),
    *("min_boinc_wsl_distro_version", "project_prefs_tag", "project_prefs_regex", "project_prefs_default_true"),
    *("user_id", "min_wu_id", "max_wu_id", "min_batch", "max_batch", "infeasible_random"),
)


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}(\.0*)?", text):
        raise ValueError("write a whole number, 0 or more")
    return int(float(text))


def _parts(*steps: int) -> Callable[[str], Number]:
    """The reader of a version that is packed into one number, each part but the last counting for so much."""

    def read(text: str) -> Number:
        rest, parts = _whole(text), []
        for step in steps:
            part, rest = divmod(rest, step)
            parts.append(part)
        return (*parts, rest)

    return read


def _os(text: str) -> Number:
    """Windows has four parts, and so numbers that no kernel reaches."""
    return (_parts(10**8, 10**6, 100) if _whole(text) >= 10**8 else _parts(10_000, 100))(text)


def _driver(text: str) -> Number:
    """NVIDIA's has two parts. AMD's CAL has three, and so numbers that NVIDIA's do not reach."""
    text = text.removeprefix("-")  # which once meant that a host need not know its version, as none must now
    return (_parts(10**7, 10**4) if _whole(text) >= 10**6 else _parts(100))(text)


def _flag(text: str) -> bool:
    if text not in ("", "1"):
        raise ValueError("write 1 or 0, or an empty tag")
    return True


def _megabytes(text: str) -> int:
    return int(positive(text) * _MIB)


def _one_type(text: str) -> str:
    raise ValueError("a class is for one resource. Write a class with a <gpu_type> for each")


def _range(tag: str, field: str, read: Callable[[str], object]) -> dict[str, tuple[str, Callable[[str], object]]]:
    return {f"{end}_{tag}": (f"{end}_{field}", read) for end in ("min", "max")}


_TAGS: dict[str, tuple[str, Callable[[str], object]]] = {
    "name": ("name", name),
    **_range("core_client_version", "client", _parts(10_000, 100)),
    "os_regex": ("os_pattern", pattern),
    **_range("os_version", "os", _os),
    **_range("android_version", "android", _parts(10_000, 100)),
    "min_libc_version": ("min_libc", _parts(100)),
    "is64bit": ("is_64_bit", _flag),
    "cpu_feature": ("cpu_features", feature),
    "cpu_vendor_regex": ("cpu_vendor_pattern", pattern),
    "cpu_model_regex": ("cpu_model_pattern", pattern),
    "min_ncpus": ("min_cores", _whole),
    "avg_ncpus": ("cpus", positive),
    "max_threads": ("max_threads", _whole),
    "nthreads_cmdline": ("pass_threads", _flag),
    "mem_usage_base_mb": ("ram_bytes", _megabytes),
    "mem_usage_per_cpu_mb": ("thread_ram_bytes", _megabytes),
    "projected_flops_scale": ("speed_scale", positive),
    "gpu_type": ("gpu_type", lambda text: _GPU_TYPES.get(text.lower(), name(text).lower())),
    **dict.fromkeys(("cuda", "opencl", "cal"), ("api", _flag)),
    "gpu_type_regex": ("gpu_type", _one_type),
    "ngpus": ("gpus", lambda text: 0.0 if text.startswith("-") and positive(text[1:]) else positive(text)),
    "gpu_ram_used_mb": ("vram_bytes", _megabytes),
    "min_gpu_ram_mb": ("min_vram_bytes", _megabytes),
    **_range("gpu_peak_flops", "gpu_flops", positive),
    **_range("nvidia_compcap", "capability", _parts(100)),
    **_range("driver_version", "driver", _driver),
    **_range("cuda_version", "cuda", lambda text: _parts(1000, 10)(text)[:2]),
    **_range("opencl_version", "opencl", _parts(100)),
    **_range("opencl_driver_revision", "opencl_driver", _parts(100)),
    "min_metal_support": ("min_metal", _parts()),
    "double_precision_fp": ("double_precision", _flag),
    "without_opencl": ("without_opencl", _flag),
    "gpu_peak_flops_scale": ("gpu_efficiency", positive),
    "cpu_frac": ("cpu_fraction", positive),
    "virtualbox": ("virtualbox", _flag),
    **_range("vbox_version", "virtualbox", _parts(10_000, 100)),
    "exclude_vbox_version": ("bad_virtualbox", _parts(10_000, 100)),
    "vm_accel_required": ("vm_acceleration", _flag),
    "docker": ("docker", _flag),
    "wsl": ("wsl", _flag),
}


def read_spec(path: Path) -> tuple[dict[str, PlanClass], list[str]]:
    """The classes by name, and warnings."""
    text, warnings = read_text(path), []
    # The stock server's own sample has this slip, and so have the files that were made from it.
    slip = re.compile(r"<(\w+)>([ \t]*[0-9.]+[ \t]*)<\1>")
    for found in slip.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        warnings.append(f"{path}:{line}: the second <{found[1]}> lacks its slash, and is read as the end tag")
    document = parse(slip.sub(r"<\1>\2</\1>", text), verbatim=())
    if document.flaws:
        raise InputError(f"{path}:{document.flaws[0].element.line}: {document.flaws[0].problem}")
    if [child.tag for child in document.children] != ["plan_classes"]:
        raise InputError(f"{path}:1: this is not a plan_class_spec.xml, which is one <plan_classes> element")
    classes: dict[str, PlanClass] = {}
    for element in document.children[0].children:
        if element.tag != "plan_class":
            raise InputError(f"{path}:{element.line}: <{element.tag}> stands outside any <plan_class>")
        plan = _read_class(path, element, warnings)
        if classes.setdefault(plan.name, plan) is not plan:
            raise InputError(f"{path}:{element.line}: another class is called `{plan.name}`. Give each its own name")
    for parent in (document, document.children[0], *document.children[0].children):
        warnings += [f"{path}:{line}: the text `{stray[:40]}` has no effect" for line, stray in parent.strays()]
    return classes, warnings


def _read_class(path: Path, element: Element, warnings: list[str]) -> PlanClass:
    values: dict[str, Any] = {}
    for child in element.children:
        where = f"{path}:{child.line}: <{child.tag}>"
        if child.tag not in _TAGS:
            near = closest(child.tag, _TAGS)
            why = "stoker does not act on it" if child.tag in _IDLE else f"it is unknown; did you mean <{near}>?"
            warnings.append(f"{where} has no effect: {why if near or child.tag in _IDLE else 'it is unknown'}")
            continue
        field, read = _TAGS[child.tag]
        if read is not pattern and re.fullmatch(r"0+(\.0*)?", child.text):
            if field == "cpu_fraction":
                values[field] = _LEAST_FRACTION
            continue
        try:
            value = read(child.text)
        except ValueError as error:
            raise InputError(f"{where}: `{child.text[:40]}` will not do; {error}") from None
        if field in ("cpu_features", "bad_virtualbox"):
            value = (*values.get(field, ()), value)
        elif field in values:
            warnings.append(f"{where} takes the place of an earlier tag in this class")
        values[field] = child.tag if field == "api" else value
    try:
        if not values.get("name"):
            raise ValueError("it has no <name>")
        check(plan := PlanClass(**values))
    except ValueError as error:
        raise InputError(f"{path}:{element.line}: <plan_class>: {error}") from None
    return plan
