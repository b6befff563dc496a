"""plan_class_spec.xml, the stock server's file of plan classes.

Each tag is read, or reported as having no effect, or refused with its line. As there, 0 means no limit.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker._abi.markup import Element, parse
from stoker._batch.plan_classes_values import contradictions, feature, name, pattern, positive
from stoker._input.amounts import size
from stoker._input.hints import closest, flaws_in_words
from stoker._input.problems import MOST_PROBLEMS, Problems, refusal
from stoker._input.text import read_text
from stoker._model.plans import Number, PlanClass

_MIB = 1 << 20
_LARGEST_BYTES = _MIB
_LEAST_FRACTION = 1e-6  # in place of 0, which in this one field is a figure
_GPU_TYPES = {"ati": "amd", "apple": "apple_gpu", "intel_gpu": "intel"}
_IDLE = (
    *("gpu_utilization_tag", "need_ati_libs", "need_amd_libs", "min_cal_target", "max_cal_target"),
    *("min_boinc_wsl_distro_version", "project_prefs_tag", "project_prefs_regex", "project_prefs_default_true"),
    *("user_id", "min_wu_id", "max_wu_id", "min_batch", "max_batch", "infeasible_random"),
)


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}(\.0*|,0{1,2})?", text):
        raise ValueError("write a whole number, 0 or more")
    return int(float(text.replace(",", ".")))


def _parts(*steps: int) -> Callable[[str], Number]:
    """The reader of a version that is packed into one number, each part but the last counting for so much."""

    def read(text: str) -> Number:
        if steps and re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}", text) and text.partition(".")[2].strip("0"):
            packed = sum(int(part) * step for part, step in zip(text.split("."), (*steps, 1), strict=False))
            raise ValueError(f"write this version as one number, {packed}")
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
    if text.lower() not in ("", "1", "true"):
        raise ValueError("write 1 or 0, or an empty tag")
    return True


def _megabytes(text: str) -> int:
    return size(text) if text[-1:].isalpha() else int(positive(text) * _MIB)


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
    """The classes by name, and warnings. Raises InputError."""
    classes = read_classes(path, problems := Problems())
    problems.refuse()
    return {plan.name: plan for _, plan in classes}, list(map(str, problems))


def read_classes(path: Path, problems: Problems) -> list[tuple[int, PlanClass]]:
    """Those that can be read, each with its line."""
    document = parse(_mended(path, read_text(path, _LARGEST_BYTES), problems), verbatim=(), any_case=True)
    for line, words in flaws_in_words(document.flaws):
        problems.error(path, line, words)
    roots = document.all("plan_classes")
    if not roots and not document.excess:
        raise refusal(path, 1, "this is not a plan_class_spec.xml, which is one <plan_classes> element. Add that tag")
    beside = [each for each in document.children if each.tag != "plan_classes"]
    inside = [each for root in roots for each in root.children] + (beside if document.flaws else [])
    elements = [each for each in inside if each.tag == "plan_class" and each.closed]
    if not document.flaws:  # or else they may only seem astray
        _warn_of_strays(path, [document, *roots, *elements], beside, inside, problems)
    classes: dict[str, tuple[int, PlanClass]] = {}
    for element in elements:
        if problems.full or (plan := _read_class(path, element, problems)) is None:
            continue
        if classes.setdefault(plan.name, (element.line, plan))[1] is not plan:
            problems.error(path, element.line, f"another class is called `{plan.name}`. Give each its own name")
    return list(classes.values())


def _mended(path: Path, text: str, problems: Problems) -> str:
    """The stock server's own sample has this slip, and so have the files that were made from it."""
    line, counted = 1, 0
    for found in (slip := re.compile(r"<(\w+)>([ \t]*[0-9.]+[ \t]*)<\1>")).finditer(text):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        words = "lacks its slash, so the stock server ignores the value, though stoker reads it"
        problems.warn(path, line, f"the second <{found[1]}> {words}. Write </{found[1]}>")
    return slip.sub(r"<\1>\2</\1>", text)


def _warn_of_strays(
    path: Path, parents: list[Element], beside: list[Element], inside: list[Element], problems: Problems
) -> None:
    for each in beside:
        problems.warn(path, each.line, f"<{each.tag}> stands outside <plan_classes>, so it has no effect. Move it in")
    for each in (each for each in inside if each.tag != "plan_class"):
        mend = "Did you mean <plan_class>?" if each.children else "Move it into one"
        problems.warn(path, each.line, f"<{each.tag}> stands outside any <plan_class>, so it has no effect. {mend}")
    for line, stray in (stray for parent in parents for stray in parent.strays()):
        problems.warn(path, line, f"the text `{stray[:40]}` has no effect. Put it in a tag, or in <!-- and -->")


def _read_class(path: Path, element: Element, problems: Problems) -> PlanClass | None:
    values: dict[str, Any] = {}
    for child in filter(lambda child: child.closed, element.children):
        if child.tag not in _TAGS:
            if len(problems.warnings) <= MOST_PROBLEMS:  # looking for a likeness is slow
                problems.warn(path, child.line, f"<{child.tag[:60]}> has no effect: {_why_idle(child.tag)}")
            continue
        field, read = _TAGS[child.tag]
        if read not in (pattern, name) and re.fullmatch(r"0+([.,]0*)?|(?i:false)", child.text):
            if field == "cpu_fraction":
                values[field] = _LEAST_FRACTION
            continue
        try:
            value = read(child.text)
        except ValueError as error:
            problems.error(path, child.line, f"<{child.tag}>: `{child.text[:40]}` will not do; {error}")
            continue
        if field in ("cpu_features", "bad_virtualbox"):
            value = (*values.get(field, ()), value)
        elif field in values:
            words = "takes the place of an earlier tag in this class, so that one has no effect. Remove one"
            problems.warn(path, child.line, f"<{child.tag}> {words}")
        values[field] = child.tag if field == "api" else value
    plan = PlanClass(**values)
    unnamed = ["it has no <name>. Add one"] * (element.find("name") is None)
    for problem in (*unnamed, *contradictions(plan)):
        problems.error(path, element.line, f"<plan_class>: {problem}")
    return plan if plan.name else None


def _why_idle(tag: str) -> str:
    if tag in _IDLE:
        return "stoker does not act on it. Only a stock server needs it"
    near = closest(tag, _TAGS)
    return f"it is unknown; did you mean <{near}>?" if near else "it is unknown. Remove it"
