"""What a host is told about one job, and how its uploads become the job's outputs."""

import functools
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from stoker._launcher import archive
from stoker._launcher.manifest import DATA, OUTPUTS, Order
from stoker._model.batch import Work
from stoker._model.errors import InputError
from stoker._model.release import Release, Version
from stoker._model.template import fill

# A stock client has room for 64 KiB and 99 words, some of which the app version and `--device` take.
_LONGEST_LINE_BYTES, _MOST_WORDS = 60_000, 70
_LONGEST_WINDOWS_LINE = 32_000  # of 32,767 characters, with the program's path
_LONGEST_NAME_BYTES = 200
_NATIVE_INPUT = "in"
_CLIENTS_OWN = re.compile(r"init_data\.xml|stderr\.txt|boinc_.*|trickle_(?:up|down).*")
_MARKUP = re.compile(r"[\x00-\x1f\x7f<\ufffe\uffff]|&(?:#|lt;|gt;|amp;|quot;|apos;)")
_BARE = re.compile(r"[!#-&(-~][!-~]*")


class Input(NamedTuple):
    name: str  # logical
    sha256: str
    copy: bool = False


class Sheet(NamedTuple):
    command_line: str  # to be sent as it is: it holds nothing that markup would change
    inputs: tuple[Input, ...]  # two of them may be the same file
    outputs: tuple[str, ...]  # logical names
    copy_outputs: bool = False  # their file_refs need <copy_file/>


class BadUpload(ValueError):
    """What a host has sent cannot be a job's outputs."""


def sheet(release: Release, version: Version, work: Work, job_name: str) -> Sheet:
    """Raises ValueError, unless the job has passed `check_job`."""
    made = _launched(work, job_name) if release.launched else _native(release, version, work)
    if (size := len(made.command_line.encode())) > _LONGEST_LINE_BYTES:
        raise ValueError(
            f"its values make a command line of {size:,} bytes, and BOINC allows {_LONGEST_LINE_BYTES:,}."
            " Put them in a file, and use each_file"
        )
    return made


def check_job(release: Release, work: Work, job_name: str) -> None:
    """Raises InputError if a host would not get the job whole. A stored job may have passed fewer checks."""
    try:
        for version in release.versions[:1] if release.launched else release.versions:
            sheet(release, version, work, job_name)
            if version.platform.startswith("windows"):
                _check_for_windows(_words(version, work))
    except ValueError as error:
        raise InputError(f"job {job_name}: {error}") from None


def unpack(release: Release, uploads: Mapping[str, Path], folder: Path) -> None:
    """Puts a task's outputs in `folder` as the job wrote them, no larger than its uploads. Raises BadUpload."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, path in uploads.items():
            archive.check_name(name)
            if path.stat().st_size > release.policy.output_bytes:
                raise ValueError(f"it is larger than {release.policy.output_bytes:,} bytes")
        if not release.launched:
            for name, path in uploads.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name)
        elif OUTPUTS in uploads:
            archive.unpack(uploads[OUTPUTS], folder)
        else:
            raise ValueError("it is missing")
    except ValueError as error:
        raise BadUpload(f"its upload cannot be used: {error}") from None


def _launched(work: Work, job_name: str) -> Sheet:
    """The launcher writes only in the slot, since a link would let the server choose what it overwrites."""
    if any("\0" in value for value in work.parameters.values()):
        raise ValueError("a value holds a NUL character, which no program can be given")
    order = Order(job_name, work.parameters, work.file.name if work.file else None)
    return Sheet(order.word(), (Input(DATA, work.file.digest),) if work.file else (), (OUTPUTS,), copy_outputs=True)


def _native(release: Release, version: Version, work: Work) -> Sheet:
    if len(version.arguments) > _MOST_WORDS:
        raise ValueError(f"it has {len(version.arguments)} arguments, and BOINC has room for {_MOST_WORDS}")
    line = " ".join(_words(version, work))
    outputs = tuple([_filled(name, work) for name in release.outputs])
    inputs = []
    if work.file:  # a copy under its own name, which the app may open without resolving it
        inputs.append(Input(work.file.name, work.file.digest, copy=True))
        if _NATIVE_INPUT not in (work.file.name, *outputs, *(file.name for file in version.files)):
            inputs.insert(0, Input(_NATIVE_INPUT, work.file.digest))
    _check_names(tuple([file.name for file in version.files]), (*[each.name for each in inputs], *outputs))
    return Sheet(line, tuple(inputs), outputs)


def _words(version: Version, work: Work) -> list[str]:
    return [_quoted(_filled(word, work)) for word in version.arguments]


def _filled(word: str, work: Work) -> str:
    return fill(word, work.parameters) if "{" in word else word


def _quoted(word: str) -> str:
    """A client splits at white space. A word that begins with a quote runs to the next, and nothing is an escape."""
    if word.isascii() and word.isalnum():
        return word
    mend = "Pass it in a file, or run the program as a plain command"
    if not word:
        raise ValueError(f"a stock client cannot pass an empty argument to a native app. {mend}")
    if found := _MARKUP.search(word):
        raise ValueError(f"a stock client cannot pass {found[0]!r} in {word[:80]!r} to a native app. {mend}")
    if _BARE.fullmatch(word):
        return word
    for quote in "\"'":
        if quote not in word:
            return f"{quote}{word}{quote}"
    raise ValueError(f"a stock client cannot pass {word[:80]!r}, with both kinds of quote, to a native app. {mend}")


def _check_for_windows(words: list[str]) -> None:
    """There the client passes the line as it is. The app's C library splits it, and gives `"` and `\\"` a meaning."""
    for word in words:
        if '"' in word and (word[0] != '"' or word.endswith('\\"')):
            raise ValueError(f"a stock client cannot pass {word[:80]} to a Windows app. Pass it in a file")
    if len(" ".join(words).encode()) > _LONGEST_WINDOWS_LINE:
        raise ValueError(f"its command line is too long: Windows allows {_LONGEST_WINDOWS_LINE:,} bytes. Use each_file")


@functools.lru_cache(maxsize=1024)  # most jobs of a batch have the same
def _check_names(shipped: tuple[str, ...], names: tuple[str, ...]) -> None:
    taken = set(shipped)
    for name in names:
        _check_logical(name, taken)
        taken.add(name)


def _check_logical(name: str, taken: set[str]) -> None:
    archive.check_name(name)
    if re.search(r"\.\.|[%<>&\\]|^\s|\s$", name) or len(name.encode()) > _LONGEST_NAME_BYTES:
        raise ValueError(
            f"BOINC cannot name a file `{name}`. Use at most {_LONGEST_NAME_BYTES} bytes, without .. or any of %<>&\\"
        )
    clashes = any(f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/") for other in taken)
    if clashes or _CLIENTS_OWN.fullmatch(name):
        raise ValueError(f"the name `{name}` is taken by another file in the task's folder. Rename one")
