"""Reads a project's global_prefs.xml for this host's venue, and lays the user's override on it field by field.

What is wrong in the project's file is a warning, since the user cannot mend it and it must not hold up the override.
"""

from pathlib import Path
from typing import Any

from msgspec.structs import asdict, fields, replace

from stoker._abi.markup import block, leaf, leaves
from stoker._input.problems import Problem
from stoker._settings import support
from stoker._settings.records import IDLE_FORMS, Day, Prefs, Reading
from stoker._settings.shapes import OVERRIDE, PREFS
from stoker._settings.sheet import Block, Sheet

_PAIRS = (("start_hour", "end_hour"), ("net_start_hour", "net_end_hour"))
_NO_LIMIT = ("disk_max_used_pct", "niu_cpu_usage_limit", "ram_max_used_busy_pct", "ram_max_used_idle_pct")  # when 0
_NOT_SET = ("cpu_scheduling_period_minutes", "cpu_usage_limit")  # when 0


def read_prefs(root: Path, venue: str) -> Reading[Prefs]:
    served, override = Sheet(root / PREFS, PREFS), Sheet(root / OVERRIDE, OVERRIDE)
    prefs = Prefs(**served.root.only("source_project", "mod_time"), override_file_present=override.present)
    if served.rooted:
        # Older web sites say no by leaving the tag out.
        prefs = replace(prefs, run_if_user_active=False, confirm_before_connecting=False)
        prefs = _overlaid(prefs, served, _for_venue(served, venue))
    prefs = _overlaid(prefs, override, override.root)
    warnings = [replace(problem, error=not served.rooted and problem.error) for problem in served.problems]
    return Reading(prefs, (*warnings, *override.problems))


def problems_in_prefs(path: Path, kind: str) -> tuple[Problem, ...]:
    """Those of one of the two files by itself, for every venue."""
    sheet = Sheet(path, kind)
    _for_venue(sheet, "")
    for given in (sheet.root, *sheet.root.each("venue")):
        _overlaid(Prefs(), sheet, given)
    return sheet.problems


def _for_venue(sheet: Sheet, venue: str) -> Block:
    """A venue's preferences stand in for the general ones, and take nothing from them."""
    chosen = sheet.root
    for given in sheet.root.each("venue"):
        name = (given.element.attribute("name") or "").strip()
        if not name:
            sheet.warn(given.line, '<venue> has no name, so it has no effect. Write it as <venue name="home">')
        elif name.casefold() == venue.casefold():
            chosen = given
    return chosen


def _overlaid(prefs: Prefs, sheet: Sheet, given: Block) -> Prefs:
    values: dict[str, Any] = {
        tag: 100.0 if tag in _NO_LIMIT and not value else value
        for tag, value in given.items()
        if tag not in (*support.ABOUT_PREFS, "day_prefs", "venue") and (value or tag not in _NOT_SET)
    }
    # Whoever sets a limit and not its niu_ form means it to hold at all times.
    values = {f"niu_{tag}": None for tag in IDLE_FORMS if tag in values} | values
    if not given.sound:  # with one end of a span lost, the other would make a span that nobody meant
        halves = [tag for pair in _PAIRS if len(given.only(*pair)) == 1 for tag in pair]
        values = {tag: value for tag, value in values.items() if tag not in halves}
    for tag, harmless in support.NOT_ACTED_ON_PREFS.items():
        if given.get(tag, 0) not in harmless:
            sheet.warn(given.lines[tag], f"stoker does not act on <{tag}>, so it has no effect. You can remove it")
    days = {day.day_of_week: day for day in prefs.days}
    for each in given.each("day_prefs"):
        if sheet.complete(each, "day_of_week") and each.sound:
            number = each["day_of_week"]
            hours = {tag: each.get(tag, 0.0) for pair in _PAIRS if each.only(*pair) for tag in pair}
            days[number] = replace(days.get(number, Day(day_of_week=number)), **hours)
    return replace(prefs, **values, days=[days[number] for number in sorted(days)])


def prefs_markup(prefs: Prefs) -> str:
    """Every preference, with 0 or 1 for each flag: a parser that starts from its defaults must be told of a no."""
    idle = prefs.when_idle()
    values = asdict(prefs) | {f"niu_{tag}": getattr(idle, tag) for tag in IDLE_FORMS}
    values["max_cpus"] = prefs.max_cpus or None
    parts = [
        leaf(each.name, int(value) if isinstance(value := values[each.name], bool) else value)
        for each in fields(Prefs)
        if each.name != "days"
    ]
    for day in prefs.days:
        hours = asdict(day)
        spans = {tag: hours[tag] for start, end in _PAIRS if hours[start] != hours[end] for tag in (start, end)}
        parts.append(block("day_prefs", leaves(day_of_week=day.day_of_week, **spans)) if spans else "")
    return block("global_preferences", parts)
