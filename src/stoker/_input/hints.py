"""The mend for a misspelt name."""

import difflib
import os
from collections.abc import Collection
from pathlib import Path


def closest(word: str, known: Collection[str]) -> str | None:
    by_case = {name.casefold(): name for name in known}
    return next((by_case[name] for name in difflib.get_close_matches(word.casefold(), by_case, n=1)), None)


def did_you_mean(word: str, known: Collection[str]) -> str:
    match = closest(word, known) or next((name for name in known if name[:3] == word[:3].casefold()), None)
    return f"did you mean `{match}`?" if match else f"use one of {', '.join(known)}"


def no_such_file(name: str, base: Path) -> str:
    path = base / name
    if os.path.isdir(path):
        return f"`{name}` is not a file. Write the path of one"
    listable = os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
    near = closest(path.name, set(os.listdir(path.parent)) - {path.name}) if listable else None
    mend = f"did you mean `{Path(name).with_name(near)}`?" if near else "correct the path, or create the file"
    return f"there is no file `{name}` (looked in {path.parent.absolute()}); {mend}"
