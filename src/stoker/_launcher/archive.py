"""Files in one file: the same bytes for the same files on any host, so that results can be compared by hash.

After the first line, each file is a line with its size and the length of its name, then the name, then its content.
Nothing is compressed, and there is no way to state a link, a mode or a time.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

MOST_FILES = 100_000
_FIRST_LINE, _LAST_LINE = b"stoker files 1\n", b"end\n"
_ENTRY = re.compile(rb"([0-9]{1,18}) ([0-9]{1,4})\n")
_LONGEST_NAME_BYTES, _LONGEST_PART_BYTES, _DEEPEST = 1024, 255, 32
_UNSAFE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def check_name(name: str) -> None:
    """Raises ValueError unless it names a file inside a folder, and in the only way that it can be named."""
    parts = name.split("/")
    if _UNSAFE.search(name):
        raise ValueError(f"the name {name!a} holds a control character, or is not UTF-8")
    if {"", ".", ".."}.intersection(parts):
        raise ValueError(f"the name {name!a} is not that of a file inside the job's folder")
    too_long = len(name.encode()) > _LONGEST_NAME_BYTES or any(len(p.encode()) > _LONGEST_PART_BYTES for p in parts)
    if too_long or len(parts) > _DEEPEST:
        raise ValueError(f"the name {name[:80]!a}... is too long")


def pack(files: Mapping[str, Path], target: BinaryIO) -> None:
    """Raises ValueError."""
    _check_count(len(files))
    target.write(_FIRST_LINE)
    for name in sorted(files):
        check_name(name)
        with files[name].open("rb") as source:
            size = os.fstat(source.fileno()).st_size
            target.write(b"%d %d\n%s" % (size, len(name.encode()), name.encode()))
            _copy(source, target, size)
    target.write(_LAST_LINE)


def unpack(path: Path, folder: Path) -> None:
    """Raises ValueError, before it has written anything."""
    with path.open("rb") as source:
        for name, (start, size) in _index(source).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            source.seek(start)
            with (folder / name).open("wb") as target:
                _copy(source, target, size)


def _index(source: BinaryIO) -> dict[str, tuple[int, int]]:
    """Where each file starts, and its size."""
    if source.read(len(_FIRST_LINE)) != _FIRST_LINE:
        raise ValueError("it is not an archive that stoker's launcher wrote")
    length = os.fstat(source.fileno()).st_size
    files: dict[str, tuple[int, int]] = {}
    folders: set[str] = set()
    while (line := source.readline(32)) != _LAST_LINE:
        if not (entry := _ENTRY.fullmatch(line)) or source.tell() + int(entry[1]) + int(entry[2]) > length:
            raise ValueError("it is damaged or cut short")
        name = source.read(int(entry[2])).decode(errors="surrogateescape")
        check_name(name)
        above = {name[: slash.start()] for slash in re.finditer("/", name)}
        if name in files or name in folders or any(folder in files for folder in above):
            raise ValueError(f"the name {name!a} clashes with another")
        files[name] = source.tell(), int(entry[1])
        folders |= above
        _check_count(len(files) + len(folders))
        source.seek(int(entry[1]), os.SEEK_CUR)
    if source.read(1):
        raise ValueError("something follows its end")
    return files


def _check_count(count: int) -> None:
    if count > MOST_FILES:
        raise ValueError(f"there are more than {MOST_FILES:,} files and folders")


def _copy(source: BinaryIO, target: BinaryIO, size: int) -> None:
    while size:
        if not (data := source.read(min(size, 1 << 20))):
            raise ValueError(f"{source.name} changed while it was read")
        size -= target.write(data)
