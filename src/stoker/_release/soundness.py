"""Whether a release can be served, whoever made it. Each function raises InputError."""

import re
from collections.abc import Iterator

from stoker._abi.markup import escape
from stoker._batch import plan_classes_values as values
from stoker._batch.names import check_name
from stoker._batch.policy import MOST_COPIES
from stoker._model.batch import Batch
from stoker._model.errors import InputError
from stoker._model.plans import PlanClass
from stoker._model.release import Blob, Function, Policy, Release, Tolerance, Version
from stoker._model.units import DAY_S
from stoker._wire.names import slot_path_problem

_LONGEST_S = 3650 * DAY_S
_LONGEST_NAME_BYTES = 255  # as it is sent; a stock client drops a longer one, and the app would not find its file


def functions_of(release: Release) -> Iterator[Function]:
    policy = release.policy
    found = (policy.compare, policy.check, policy.on_accept, *(each.plan_class.hook for each in release.versions))
    return (each for each in found if isinstance(each, Function))


def check_release(batch: Batch, release: Release) -> None:
    if batch.cwd is not None or not release.versions:
        raise InputError("A served batch needs a version, and its jobs run in folders of their own.")
    if {version.variant for version in release.versions} - {variant.id for variant in batch.variants}:
        raise InputError("The release has a version of a variant that the batch lacks.")
    for name in (*(file.name for file in batch.files), *release.outputs):
        check_path(name)
    _check_policy(release.policy)
    for function in functions_of(release):
        _check_word("name of a function", function.name, r"\w+:\w+")
        check_blob(function.source)
    first: dict[tuple[str, str], Version] = {}
    for version in release.versions:
        _check_version(version)
        if (other := first.setdefault((version.platform, version.plan_class.name), version)) is not version:
            raise InputError(
                f"The variants {other.variant} and {version.variant} would both be plan class"
                f" `{version.plan_class.name}` on {version.platform}. Give one another `name` under [variant.plan]."
            )


def check_blob(blob: Blob) -> Blob:
    _check_word("SHA-256", blob.sha256, "[0-9a-f]{64}")
    _check_word("MD5", blob.md5, "[0-9a-f]{32}")
    return blob


def check_path(name: str) -> None:
    if not name or name.startswith("/") or "\0" in name or ".." in name.split("/"):
        raise InputError(f"`{name[:200]}` is not a path inside a job's folder.")


def _check_version(version: Version) -> None:
    _check_word("platform", version.platform, r"[A-Za-z0-9_.+-]{1,63}")
    if version.api_version is not None:
        _check_word("api_version", version.api_version, r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}")
    try:
        check_name(version.variant)
        _check_class(version.plan_class)
    except ValueError as error:
        raise InputError(f"Variant {version.variant[:200]}: {error}.") from None
    for file in version.files:
        check_blob(file.blob)
        check_path(file.name)
        too_long = len(escape(file.name).encode()) > _LONGEST_NAME_BYTES
        if problem := f"has more than {_LONGEST_NAME_BYTES} bytes" if too_long else slot_path_problem(file.name):
            raise InputError(f"Clients refuse a file called `{file.name[:200]}`: its name {problem}. Rename it.")
    names = [file.name for file in version.files]
    if sum(file.main for file in version.files) != 1 or len(set(names)) < len(names):
        raise InputError(f"Variant {version.variant} needs one main program, and a name of its own for each file.")
    if version.time_limit_s is not None and version.time_limit_s <= 0:
        raise InputError(f"The time limit of variant {version.variant} must be above 0.")


def _check_class(plan: PlanClass) -> None:
    if contradiction := next(values.contradictions(plan), None):
        raise ValueError(contradiction)
    for word in filter(None, (plan.name, plan.gpu_type, plan.api)):
        if values.name(word) != word:
            raise ValueError(f"`{word}` has spaces around it")
    for field in plan.__struct_fields__:
        value = getattr(plan, field)
        if field.endswith("_pattern"):
            values.pattern(value)
        elif isinstance(value, int | float) and not 0 <= value <= 1e18:
            raise ValueError(f"{field} is out of range")
    if not (plan.speed_scale and plan.gpu_efficiency):
        raise ValueError("speed_scale and gpu_efficiency must be above 0")


def _check_policy(policy: Policy) -> None:
    margins = policy.compare if isinstance(policy.compare, Tolerance) else Tolerance()
    for key, value, least, most in (
        ("quorum", policy.quorum, 1, MOST_COPIES),
        ("retries", policy.retries, 0, 10**9),
        ("priority", policy.priority, -(10**9), 10**9),
        ("deadline", policy.deadline_s, 0.001, _LONGEST_S),
        ("estimate", 1 if policy.estimate_s is None else policy.estimate_s, 0.001, _LONGEST_S),
        ("disk", policy.disk_bytes, 1, 1 << 50),
        ("output_size", policy.output_bytes, 1, 1 << 50),
        ("tolerance", min(margins.relative, margins.absolute), 0, float("inf")),
    ):
        if not least <= value <= most:
            raise InputError(f"The batch's {key} comes to {value:,}, and must be from {least:,} to {most:,}.")


def _check_word(what: str, word: str, pattern: str) -> None:
    if not re.fullmatch(pattern, word):
        raise InputError(f"`{word[:200]}` will not do as the {what}.")
