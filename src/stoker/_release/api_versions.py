"""How a native app's program is served.

A stock client goes by the version of BOINC's library that it is told the app has. Below 6.0, or with none, it offers
System V memory in place of the mapped file. From 7.5 on it leaves out `--device N`.
"""

import mmap
import re
from pathlib import Path

from stoker._batch.scripts import is_python_with_app
from stoker._launcher import bundle

_OF_STOKER_APP = "7.20.5"
_LAST_WITH_ARGUMENT = "7.4.0"
_STRING = re.compile(rb"API_VERSION_([0-9]{1,4}\.[0-9]{1,4}(?:\.[0-9]{1,4})?)")


def detect_api_version(path: Path) -> str | None:
    """None for a script, a packed program, or one that is linked to the shared library."""
    if is_python_with_app(path):
        return _OF_STOKER_APP
    if not path.stat().st_size:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return next((version.decode() for version in _STRING.findall(content)), None)


def served_api_version(detected: str | None, device_argument: bool) -> str | None:
    """With `device_argument`, the app learns of its card only by `--device N`."""
    if device_argument and (detected is None or tuple(map(int, re.findall("[0-9]+", detected)[:2])) >= (7, 5)):
        return _LAST_WITH_ARGUMENT
    return detected


def python_program(path: Path) -> bytes | None:
    """If `path` is a Python script that imports `stoker.app`: the main program to serve in its place."""
    return b"#!/usr/bin/env python3\n" + bundle.with_app(path.read_bytes()) if is_python_with_app(path) else None
