"""The signed files by which a plain command runs on a volunteer's machine.

A server can name any signed file as a main program, with arguments and libraries of its own choosing. So the launcher
is the only one that a kernel would execute: the batch's programs and scripts travel in an archive with its small files.
"""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stoker._batch.scripts import named_by
from stoker._launcher import archive, bundle, entry
from stoker._launcher.manifest import LAUNCHER, SMALL_FILES, Manifest, check_data_name, is_number
from stoker._model.batch import Batch, File, Program, Work
from stoker._model.errors import InputError
from stoker._model.template import names_in_code
from stoker._release.launchable import local_paths, placeholders_in_code
from stoker._system.files import LARGE_FILE_BYTES

PLATFORMS = tuple(entry.MACHINES)
API_VERSION = "7.4.0"  # only below 7.5 does a stock client name every card of a task

_X86_64, _ARM64 = PLATFORMS
_BUILT_FOR = {3: _X86_64, 62: _X86_64, 40: _ARM64, 183: _ARM64}  # by ELF machine; a GPU's code has another
_ARCHIVE_BYTES = 64 << 20  # beyond this, even small files go one by one
_MOST_WORDS = 1000


class Source(NamedTuple):
    name: str  # in the slot
    content: Path | bytes
    main: bool = False  # and so executable
    copy: bool = False


class Shape(NamedTuple):
    """What all jobs of a batch have in common. It is signed, and a host refuses a job of another shape."""

    words: Mapping[str, set[str]]  # for each parameter, its values that are no numbers; cut off above _MOST_WORDS
    file_pattern: str | None


def shape_of(works: Iterable[Work]) -> Shape:
    """Of all the jobs of a batch. Raises InputError."""
    words: dict[str, set[str]] = {}
    names: set[str] = set()
    for work in works:
        for name, value in work.parameters.items():
            seen = words.setdefault(name, set())
            if len(seen) <= _MOST_WORDS and not is_number(value):
                seen.add(value)
        if work.file:
            names.add(work.file.name)
    return Shape(words, _pattern(names) if names else None)


def _pattern(names: set[str]) -> str:
    """The folder that the files share, and their suffixes with any digits."""
    for name in sorted(names):
        try:
            check_data_name(name)
        except ValueError as error:
            raise InputError(f"each_file: {error}. Rename it, or list it in files if it is code") from None
    folders = {os.path.dirname(name) for name in names}
    top = os.path.commonpath(list(folders))
    suffixes = {PurePosixPath(name).suffix for name in names}
    kinds = {"[^/]+" + re.sub("[0-9]+", "[0-9]+", re.escape(suffix)) if suffix else "[^/.]+" for suffix in suffixes}
    kinds |= {r"[^/]+\."} if any(name.endswith(".") for name in names) else set()
    below = "" if folders == {top} else "(?:[^/]+/)*"
    return f"{re.escape(os.path.join(top, ''))}{below}(?:{'|'.join(sorted(kinds))})"


def check_launchable(batch: Batch, shape: Shape) -> list[str]:
    """Returns warnings. Raises InputError."""
    if batch.cwd is not None:
        raise InputError(
            "these jobs run in this machine's current directory. Write a batch file, with files and outputs"
        )
    signed, warnings = {file.name for file in batch.files}, []
    for name in signed:
        try:
            archive.check_name(name)
        except ValueError as error:
            raise InputError(f"files: {error}. Rename it") from None
    for program in batch.programs:
        where = f"the command of variant {program.variant.id}"
        if choosers := placeholders_in_code(program.command, shape.words, signed).choosers:
            raise InputError(
                f"{where}: {{{choosers[0]}}} would choose a program, a script or code. Values are not signed, so"
                " hosts cannot trust it. Put the code in a script that is listed in files, and pass the value as an"
                " argument"
            )
        for name in _read_as_code(batch, program, shape):
            if len(shape.words[name]) > _MOST_WORDS:
                raise InputError(
                    f"{where}: {{{name}}} is read as code, so its values must be signed, and there are over"
                    f" {_MOST_WORDS}. Pass it as an argument, or start a shell's script with value={{{name}}};"
                    ' and use "$value"'
                )
        programs, others = local_paths(program.command)
        warnings += [
            f"{where}: {path} is not sent, so the job fails on a host that lacks it. Name an interpreter without its"
            " path, as in python3. Give a program or script by its path relative to the batch file"
            for path in programs
        ]
        warnings += [f"{where}: other hosts may lack {path}. If the job reads it, list it in files" for path in others]
    return warnings


def _read_as_code(batch: Batch, program: Program, shape: Shape) -> list[str]:
    inline = placeholders_in_code(program.command, shape.words, {file.name for file in batch.files}).inline
    return [*names_in_code(program.command, shape.words), *inline]


def platforms_of(batch: Batch) -> dict[Program, tuple[str, ...]]:
    """A variant goes by the compiled files that its command names, or else by those that no command names."""
    built = {file.name: platform for file in batch.files if (platform := _BUILT_FOR.get(_machine(file)))}
    named = {program: {*map(os.path.normpath, named_by(program.command))} & built.keys() for program in batch.programs}
    unnamed = set(built).difference(*named.values())
    needs = {program: {built[name] for name in names or unnamed} for program, names in named.items()}
    return {program: tuple(sorted(platforms)) or PLATFORMS for program, platforms in needs.items()}


def _machine(file: File) -> int:
    """Of a little-endian ELF file, and otherwise 0."""
    head = _head(file)
    return int.from_bytes(head[18:20], "little") if head[:4] == b"\x7fELF" and head[5:6] == b"\1" else 0


def launcher_files(batch: Batch, program: Program, shape: Shape, platform: str) -> list[Source]:
    """All the files of one app version, the batch's own included. Raises InputError."""
    try:
        packed = _packed(batch.files)
        content = _archive(packed)
    except (OSError, ValueError) as error:
        raise InputError(f"files: {error}") from None
    inside = {file.name for file in packed}
    apart = {file.name: (f"stoker_{file.digest[:32]}", file) for file in batch.files if file.name not in inside}
    sources = {name: Source(name, Path(file.source)) for name, file in apart.values()}
    digests = {name: file.digest for name, file in apart.values()}
    if packed:
        sources[SMALL_FILES], digests[SMALL_FILES] = Source(SMALL_FILES, content), hashlib.sha256(content).hexdigest()
    manifest = Manifest(
        variant=program.variant.id,
        command=list(program.command),
        outputs=None if batch.outputs is None else list(batch.outputs),
        time_limit_s=program.variant.time_limit_s,
        parameters=sorted(shape.words),
        words_in_code={name: sorted(shape.words[name]) for name in _read_as_code(batch, program, shape)},
        file_pattern=shape.file_pattern,
        digests=digests,
        files=dict.fromkeys(inside, SMALL_FILES) | {name: logical for name, (logical, _) in apart.items()},
        executables=sorted(file.name for file in packed if _is_executable(file)),
    )
    main = entry.executable(platform) + bundle.launcher(json.dumps(manifest, sort_keys=True))
    return [Source(LAUNCHER, main, main=True), *sources.values()]


def _packed(files: Iterable[File]) -> list[File]:
    packed, room = [], _ARCHIVE_BYTES
    for file in sorted(files, key=lambda file: (file.size, file.name)):
        room -= file.size
        if (room >= 0 and file.size < LARGE_FILE_BYTES) or _is_executable(file) or _is_program(file):
            packed.append(file)
    return packed


def _archive(files: list[File]) -> bytes:
    buffer = io.BytesIO()
    archive.pack({file.name: Path(file.source) for file in files}, buffer)
    return buffer.getvalue()


def _is_executable(file: File) -> bool:
    return bool(os.stat(file.source).st_mode & 0o100)


def _is_program(file: File) -> bool:
    return _head(file).startswith((b"\x7fELF", b"#!", b"MZ"))


def _head(file: File) -> bytes:
    with open(file.source, "rb") as source:
        return source.read(20)
