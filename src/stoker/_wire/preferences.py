"""A user's preferences for one project. Those for the host's venue stand in place of the general ones."""

import contextlib
from typing import NamedTuple

from stoker._abi.markup import VERBATIM, Element, MarkupError, parse
from stoker._wire import codec

_OLDER_BARS = {"no_cpu": "CPU", "no_cuda": "NVIDIA", "no_ati": "ATI", "no_intel_gpu": "intel_gpu"}
_LARGEST_SHARE = 1e12


class ProjectPreferences(NamedTuple):
    resource_share: float | None
    barred: list[str]  # resources, by BOINC's names
    for_apps: str  # markup that only the project's apps understand


def read_project_preferences(markup: str, venue: str) -> ProjectPreferences:
    general = parse(markup, VERBATIM | {"project_specific"})
    chosen = next((each for each in general.all("venue") if venue and each.attribute("name") == venue), general)
    share = number_in(chosen.find("resource_share") or general.find("resource_share"))
    barred = [name for tag, name in _OLDER_BARS.items() if _is_set(chosen.find(tag))]
    specific = chosen.find("project_specific") or general.find("project_specific")
    return ProjectPreferences(
        share if share is not None and 0 <= share <= _LARGEST_SHARE else None,
        list(dict.fromkeys([*barred, *(each.text for each in chosen.all("no_rsc"))])),
        f"{specific.raw.strip()}\n" if specific and specific.raw.strip() else "",
    )


def number_in(element: Element | None) -> float | None:
    """None for anything but a number: a slip on a web page must not cost the rest of a reply."""
    with contextlib.suppress(MarkupError):
        return codec.number(element) if element else None
    return None


def _is_set(element: Element | None) -> bool:
    return element is not None and (not element.text or bool(number_in(element)))
