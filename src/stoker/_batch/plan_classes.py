"""Plan classes in a batch file: a variant's `plan_class = "name"` and `[variant.plan]`, and the file's `plan_classes`.

The keys of `[variant.plan]` are the fields of PlanClass, with sizes named as a variant names them: `mem` and `vram`.
"""

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from stoker._batch import needs, quantities
from stoker._batch.plan_classes_stock import BUILT_IN, built_in
from stoker._batch.plan_classes_values import contradictions, feature, name, pattern, positive
from stoker._batch.toml import Table
from stoker._input.hints import did_you_mean, no_such_file
from stoker._model.blobs import Function
from stoker._model.devices import APIS
from stoker._model.plans import Number, PlanClass
from stoker._model.work import WHOLE

TOP_KEYS = ("plan_classes",)
VARIANT_KEYS = ("plan_class", "plan")

_PLAIN = PlanClass()


def _number(text: str) -> Number:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", text := text.strip()):
        raise ValueError('write a version such as 12.4, or "7.20.5" in quotes')
    if re.fullmatch(r"[0-9]{5,}", text):
        raise ValueError("write it with points, as 550.54 rather than 55054")
    return tuple(map(int, text.split(".")))


def _capability(text: str) -> Number:
    """As a limit, 8 covers every 8.x."""
    capability = quantities.capability(text)
    return capability[:1] if text.strip().isdecimal() else capability


def _gpus(text: str) -> float:
    share = needs.READERS["gpus"](text)
    assert isinstance(share, int)
    return share / WHOLE


_READERS: dict[str, Callable[[str], object]] = {
    **{
        field: {bool: quantities.flag, tuple: _number, float: positive, int: quantities.whole}.get(
            type(default), pattern
        )
        for field in PlanClass.__struct_fields__
        for default in [getattr(_PLAIN, field)]
    },
    **{field: quantities.size for field in PlanClass.__struct_fields__ if field.endswith("_bytes")},
    **dict.fromkeys(("min_capability", "max_capability"), _capability),
    **dict.fromkeys(("cpus", "cpu_fraction"), positive),
    "name": name,
    "cpu_features": feature,
    "gpu_type": needs.kind,
    "api": lambda text: needs.api(text, (*APIS, "cal", "metal")),
    "gpus": _gpus,
}
_LISTS = ("cpu_features", "bad_virtualbox")
_FIELDS = {re.sub("(?<!v)ram", "mem", field.removesuffix("_bytes")): field for field in _READERS}  # by key
PLAN_KEYS = tuple(_FIELDS)
_BELONGS = dict.fromkeys(("command", "timeout", "plan_class"), "above [variant.plan]")


def imported_plan_classes(top: Table) -> dict[str, PlanClass] | None:
    """The classes of the file that `plan_classes` names. None if it has errors."""
    if (given := top.get("plan_classes", os.path.expanduser)) is None:
        return {}
    from stoker._batch.plan_classes_xml import read_classes  # which most batches need not wait for

    errors, classes = len(top.problems.errors), []
    if not os.path.isfile(path := top.path.parent / given):
        top.error("plan_classes", no_such_file(given, top.path.parent))
        return None
    with top.problems.noting():
        classes = read_classes(path, top.problems)
    return {plan.name: plan for _, plan in classes} if errors == len(top.problems.errors) else None


def read_plan_class(
    variant: Table, imported: Mapping[str, PlanClass] | None, function: Callable[[str], Function]
) -> PlanClass | None:
    """What a variant says beyond its needs. `function` finds a module:function, or raises ValueError."""
    plan = None if imported is None else variant.get("plan_class", lambda text: _named(text.strip(), imported))
    table = variant.table("plan")
    return plan if table is None else read_plan_table(table, plan, function)


def read_plan_table(table: Table, named: PlanClass | None, function: Callable[[str], Function]) -> PlanClass:
    table.expect(_FIELDS, _BELONGS)
    values: dict[str, Any] = {}
    for key in table.values:
        field = _FIELDS[key]
        if field in _LISTS:
            with table.blaming(key):
                values[field] = tuple(map(_READERS[field], table.texts(key)))
        elif (value := table.get(key, function if field == "hook" else _READERS[field])) is not None:
            values[field] = value
    # A class that is changed is another class, and must not pass under the name of the first.
    plan = replace(named or _PLAIN, **{"name": ""} | values)
    if values.get("gpus") == 1 and not plan.gpu_type:
        table.error("gpus", "it names no kind of card here; move it above [variant.plan], or name a gpu_type")
    for problem in contradictions(plan):
        table.error("plan", problem)
    return plan


def _named(text: str, imported: Mapping[str, PlanClass]) -> PlanClass:
    if plan := imported.get(text) or built_in(text.lower()):
        return plan
    raise ValueError(did_you_mean(text, [*imported, *BUILT_IN]))


def as_toml(plan: PlanClass) -> str:
    """The table that reads back as this class."""
    lines = ["[variant.plan]"]
    for key, field in _FIELDS.items():
        if (value := getattr(plan, field)) != getattr(_PLAIN, field):
            typed = f"[{', '.join(_typed(field, item) for item in value)}]" if field in _LISTS else _typed(field, value)
            lines.append(f"{key} = {typed}")
    return "\n".join(lines) + "\n"


def _typed(field: str, value: object) -> str:
    if isinstance(value, tuple):
        value = ".".join(map(str, value))
    elif isinstance(value, int) and field.endswith("_bytes"):
        value = f"{value}B" if value % (1 << 20) else f"{value >> 20}M"
    return json.dumps(value, ensure_ascii=False)
