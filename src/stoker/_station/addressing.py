"""Fills a project's URL and a task's name into a volunteer's advice, so that its commands can be pasted."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec.structs import replace

from stoker._station.views import Why
from stoker._wording.advice import sentences

_BLANK = re.compile(r"(?<= )(TASK\b|URL\b(?! KEY))")


class Asked(Protocol):
    """A project, with why it is or is not asked for each resource's work."""

    @property
    def url(self) -> str: ...

    @property
    def fetch(self) -> Mapping[str, Why]: ...


def addressed(why: Why, projects: Sequence[Asked], task: str = "TASK") -> Why:
    """A command that needs a URL gets that of each project which has the same advice, or of the only one."""
    filled = []
    for sentence in sentences(why.advice):
        meant = [each for each in projects if any(sentence in other.advice for other in each.fetch.values())]
        urls = [each.url for each in meant or (projects if len(projects) == 1 else ())] or ["URL"]
        filled += [_filled(sentence, url, task) for url in urls]
    return replace(why, advice=" ".join(dict.fromkeys(filled)))


def _filled(sentence: str, url: str, task: str) -> str:
    return _BLANK.sub(lambda blank: shlex.quote(url if blank[0] == "URL" else task), sentence)
