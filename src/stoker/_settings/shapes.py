"""Which tags each file may hold, where, and how their values are read."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from msgspec.structs import fields

from stoker._settings import support
from stoker._settings import values as v
from stoker._settings.records import Options, Prefs, Proxy

Leaf: TypeAlias = Callable[[str], object]  # None is the same as leaving the tag out
Shape: TypeAlias = Mapping[str, "Leaf | Shape | Many"]


class Many(NamedTuple):
    """A tag that may be repeated."""

    of: "Leaf | Shape"


def skipped(text: str) -> None:
    """For a tag that BOINC's programs write, and that says nothing to a client."""


def _by_default(defaults: Mapping[str, object]) -> dict[str, Leaf]:
    readers: dict[type, Leaf] = {bool: v.flag, str: v.words, int: v.whole(), float: v.number()}
    return {tag: readers[type(default)] for tag, default in defaults.items() if type(default) in readers}


def _plain(kind: type[Options | Prefs | Proxy]) -> dict[str, Leaf]:
    return _by_default({each.encode_name: each.default for each in fields(kind)})


def _or_zero(read: Leaf) -> Leaf:
    """A project's web site writes an empty tag for a limit that is not set."""
    return lambda text: read(text or "0")


def _unset_by_zero(read: Leaf) -> Leaf:
    """The stock tools write 0 for what is not set."""
    return lambda text: None if v.is_zero(text) else read(text)


def _with_units(shape: Shape, **tags_by_unit: str) -> Shape:
    units = {tag: unit for unit, tags in tags_by_unit.items() for tag in tags.split()}
    return {
        tag: v.with_unit(rule, units[tag]) if tag in units and callable(rule) else rule for tag, rule in shape.items()
    }


_CARDS: Shape = {"type": v.words, "device_num": v.card_number, "uuid": v.identity}
_DEGREES = v.whole(20, 150)

_OPTIONS: Shape = {
    **_plain(Options),
    **{tag: Many(read) for tag, read in _by_default(support.ALWAYS_SO_OPTIONS).items()},
    **_by_default(support.NOT_ACTED_ON_OPTIONS),
    **{tag: Many(v.words) for tag in ("alt_platform", "exclusive_app", "exclusive_gpu_app", "ignore_tty")},
    **{tag: Many(v.card) for tag in support.IGNORE_TAGS},
    "coproc": Many(
        {
            "type": v.words,
            "count": v.whole(1, 1000),
            "device_nums": v.card_numbers,
            "peak_flops": v.number(),
            "non_gpu": v.flag,
        }
    ),
    "exclude_gpu": Many({"url": v.words, "app": v.words, **_CARDS}),
    "frozen_seconds": v.number(1),
    "gpu_temperature": Many({"max_temperature": _DEGREES, **_CARDS}),
    "http_transfer_timeout": _unset_by_zero(v.whole()),
    "ignore_gpu": Many(v.identity),
    "max_cpu_temperature": _DEGREES,
    "max_file_xfers": _unset_by_zero(v.whole(1)),
    "max_file_xfers_per_project": _unset_by_zero(v.whole(1)),
    "max_overdue_days": v.number(-1),
    "ncpus": v.whole(-1, 100_000),
    "process_priority": v.whole(-1, 5),
    "process_priority_special": v.whole(-1, 5),
    "reserve_gpu": Many({"program": v.words, **_CARDS}),
    "proxy_info": {
        **_plain(Proxy),
        "http_server_port": v.whole(0, 65535),
        "socks_server_port": v.whole(0, 65535),
        "no_autodetect": skipped,
        "socks_version": skipped,
    },
}
_OPTIONS = _with_units(_OPTIONS, s="frozen_seconds http_transfer_timeout quit_grace_seconds start_delay")
_LOG_FLAGS: Shape = dict.fromkeys(support.ALWAYS_SO_LOG_FLAGS + support.NOT_ACTED_ON_LOG_FLAGS, v.flag)

_HOURS = dict.fromkeys(("start_hour", "end_hour", "net_start_hour", "net_end_hour"), _or_zero(v.hour))
_PREFS: Shape = {
    **{tag: read if read in (v.flag, v.words) else _or_zero(read) for tag, read in _plain(Prefs).items()},
    **{
        each.name: _or_zero(v.percent)
        for each in fields(Prefs)
        if each.name.endswith(("_pct", "_usage", "_usage_limit"))
    },
    **_HOURS,
    "day_prefs": Many({"day_of_week": v.whole(0, 6), **_HOURS}),
    **dict.fromkeys(("host_specific", "override_file_present", "preset", "source_scheduler"), skipped),
}
_PREFS = _with_units(
    _PREFS,
    s="disk_interval",
    min="cpu_scheduling_period_minutes idle_time_to_run suspend_if_no_recent_input",
    days="daily_xfer_period_days work_buf_additional_days work_buf_min_days",
    B="max_bytes_sec_down max_bytes_sec_up",
    MB="daily_xfer_limit_mb",
    GB="disk_max_used_gb disk_min_free_gb",
)

_GPU_USAGE = _unset_by_zero(v.number(0.001, 64))
_CPU_USAGE = v.number(0, 999)
_APP_CONFIG: Shape = {
    "app": Many(
        {
            "name": v.words,
            "user_friendly_name": skipped,
            "max_concurrent": v.whole(),
            "fraction_done_exact": v.flag,
            "report_results_immediately": v.flag,
            "gpu_versions": {"gpu_usage": _GPU_USAGE, "cpu_usage": _CPU_USAGE},
            "gpu": Many(
                {"gpu_usage": _GPU_USAGE, "tasks_per_gpu": v.whole(1, 999), "max_concurrent": v.whole(), **_CARDS}
            ),
        }
    ),
    "app_version": Many(
        {
            "app_name": v.words,
            "plan_class": v.words,
            "avg_ncpus": _CPU_USAGE,
            "ngpus": v.number(0, 64),
            "cmdline": v.words,
        }
    ),
    "project_max_concurrent": v.whole(),
    "report_results_immediately": v.flag,
}

_FILE: Shape = {
    "name": v.file_name,
    "executable": v.flag,
    # People paste these from client_state.xml. The user's own files are never checked, fetched or deleted.
    **dict.fromkeys(("sticky", "no_delete", "status", "nbytes", "max_nbytes", "md5_cksum"), skipped),
}
_APP_INFO: Shape = {
    "app": Many(
        {"name": v.words, "user_friendly_name": v.words, "non_cpu_intensive": v.flag, "fraction_done_exact": v.flag}
    ),
    "file_info": Many(_FILE),
    "file": Many(_FILE),
    "app_version": Many(
        {
            **dict.fromkeys(("app_name", "platform", "plan_class", "api_version", "cmdline"), v.words),
            **dict.fromkeys(("dont_throttle", "is_wrapper", "needs_network"), v.flag),
            "version_num": v.whole(),
            "avg_ncpus": _CPU_USAGE,
            "max_ncpus": skipped,
            "flops": v.number(),
            "gpu_ram": v.with_unit(v.number(), "B"),
            "file_prefix": v.slot_path,
            "coproc": {"type": v.words, "count": v.number(0, 64)},
            "file_ref": Many(
                {
                    "file_name": v.file_name,
                    "open_name": v.slot_path,
                    **dict.fromkeys(("main_program", "copy_file", "optional"), v.flag),
                }
            ),
        }
    ),
}

CC_CONFIG, APP_CONFIG, APP_INFO = "cc_config.xml", "app_config.xml", "app_info.xml"
PREFS, OVERRIDE = "global_prefs.xml", "global_prefs_override.xml"

FILES: Mapping[str, Shape] = {
    CC_CONFIG: {"cc_config": {"log_flags": _LOG_FLAGS, "options": _OPTIONS}},
    APP_CONFIG: {"app_config": _APP_CONFIG},
    APP_INFO: {"app_info": _APP_INFO},
    OVERRIDE: {"global_preferences": _PREFS},
    PREFS: {"global_preferences": {**_PREFS, "venue": Many(_PREFS)}},
}
