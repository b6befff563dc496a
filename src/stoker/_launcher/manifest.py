"""What is signed, what is not, and the check of the one against the other.

The manifest is part of the launcher's signed file. The order comes from the server, on the command line: it holds the
job's name, its parameters' values and the name of its data file, and nothing else.
"""

from __future__ import annotations

import base64
import json
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from stoker._launcher.archive import check_name

# Logical names.
LAUNCHER, SMALL_FILES, DATA, OUTPUTS = "stoker_launcher", "stoker_files", "stoker_data", "stoker_outputs"

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_JOB_NAME = re.compile(r"(?![.-])[\w=,+.@~-]{1,200}")
_CODE = re.compile(
    r"\.(?:py[cwz]?|so(?:\.[0-9.]+)?|sh|bash|zsh|r|jl|p[lm]|rb|lua|[cm]?js|node|m|awk|tcl|jar|class)\Z", re.I
)


class Manifest(NamedTuple):
    variant: str
    command: list[str]
    outputs: list[str] | None
    time_limit_s: float | None
    parameters: list[str]
    words_in_code: dict[str, list[str]]  # for a parameter that is read as code: its values, other than numbers
    file_pattern: str | None  # a regular expression for the name of a job's own file
    digests: dict[str, str]  # the SHA-256 of each logical name
    files: dict[str, str]  # for each name in the job's folder, its logical name; those in SMALL_FILES have that
    executables: list[str]


class Order(NamedTuple):
    job: str
    parameters: dict[str, str]
    file: str | None

    def word(self) -> str:
        """No client changes or splits it, whatever the values are."""
        text = json.dumps(self, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        return base64.b64encode(text.encode()).decode()

    @classmethod
    def read(cls, word: str) -> Order:
        """Raises ValueError."""
        try:
            job, parameters, file = json.loads(base64.b64decode(word, validate=True))
            "".join([job, *parameters, *parameters.values(), "" if file is None else file]).encode()
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise ValueError("its command line is not one that a stoker server writes") from None
        return cls(job, parameters, file)


def is_number(value: str) -> bool:
    return _NUMBER.fullmatch(value) is not None


def check_data_name(name: str) -> None:
    """Raises ValueError if a program might take the file for code, for its settings or for an option."""
    check_name(name)
    if _CODE.search(name) or re.search(r"(?:^|/)(?:[.-]|__pycache__/)", name):
        raise ValueError(f"`{name}` is unsigned data, but has the name of code, of a hidden file or of an option")


def check_order(order: Order, manifest: Manifest) -> None:
    """Raises ValueError."""
    values = order.parameters
    if not _JOB_NAME.fullmatch(order.job):
        raise ValueError(f"{order.job!a} is not the name of a job")
    if sorted(values) != manifest.parameters:
        raise ValueError(f"its parameters are {sorted(values)!a}, but {manifest.parameters!a} were signed")
    if any("\0" in value for value in values.values()):
        raise ValueError("a value holds a NUL character")
    for name, words in manifest.words_in_code.items():
        if not (is_number(values[name]) or values[name] in words):
            raise ValueError(f"the value of {{{name}}} would be read as code, and {values[name]!a} was not signed")
    if manifest.file_pattern is None and order.file is None:
        return
    if manifest.file_pattern is None or order.file is None or not re.fullmatch(manifest.file_pattern, order.file):
        raise ValueError(f"its data file {order.file!a} is not of the kind that was signed")
    check_data_name(order.file)
    if (values.get("file"), values.get("stem")) != (order.file, PurePosixPath(order.file).stem):
        raise ValueError("{file} and {stem} do not name its data file")
