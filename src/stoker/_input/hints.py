"""The mend for a misspelt name, or for tags that do not pair up."""

import difflib
import os
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from stoker._abi.markup import Flaw

_MISREAD = "so the file cannot be read as it was meant"


def closest(word: str, known: Collection[str], likeness: float = 0.6) -> str | None:
    by_case = {name.casefold(): name for name in known}
    return next(
        (by_case[name] for name in difflib.get_close_matches(word[:255].casefold(), by_case, 1, likeness)), None
    )


def did_you_mean(word: str, known: Collection[str]) -> str:
    match = closest(word, known) or next((name for name in known if name[:3] == word[:3].casefold()), None)
    return f"did you mean `{match}`?" if match else f"use one of {', '.join(list(known)[:80])}"


def no_such_file(name: str, base: Path) -> str:
    path = base / name
    if os.path.isdir(path):
        return f"`{name}` is not a file. Write the path of one"
    listable = os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
    near = closest(path.name, set(os.listdir(path.parent)) - {path.name}) if listable else None
    mend = f"did you mean `{Path(name).with_name(near)}`?" if near else "correct the path, or create the file"
    if near and unicodedata.normalize("NFC", near) == unicodedata.normalize("NFC", path.name):
        mend = f"its accents are encoded in another way on disk, as {near!a}. Copy the name from there"
    elif "\\" in name and os.path.exists(base / name.replace("\\", "/")):
        mend = "write / between folders"
    return f"there is no file `{name}` (looked in {path.parent.absolute()}); {mend}"


def flaws_in_words(flaws: Sequence[Flaw]) -> Iterator[tuple[int, str]]:
    """Each with its line. A misspelt tag leaves both itself and its partner unpaired, and is said once."""
    waiting = list(reversed(flaws[:1000]))
    while waiting:
        flaw = waiting.pop()
        start, end = flaw.element.tag[:60], waiting[-1].element.tag[:60] if waiting else ""
        if end and flaw.problem[:2] != "</" == waiting[-1].problem[:2] and start != end and closest(start, [end]):
            words = f"<{start}> of line {flaw.element.line} is closed as </{end}>, {_MISREAD}. Spell the two alike"
            yield waiting.pop().element.line, words
        else:
            yield flaw.element.line, _flaw_words(flaw)


def _flaw_words(flaw: Flaw) -> str:
    tag, problem = flaw.element.tag[:60], flaw.problem[:100]
    if problem.startswith("</"):
        mend = f"Check its spelling, and that <{tag}> comes before it"
    elif tag:
        mend = f"Close it with </{tag}>, and check that tag's slash and spelling"
    elif problem.startswith("<!"):
        mend = "End it with -->" if problem.startswith("<!--") else "End it with ]]>"
    else:
        mend = "See whether it is the right file"
    return f"{problem}, {_MISREAD}. {mend}"
