"""The messages that apps have left in a project's folder for its server."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from stoker._abi.markup import decode, leaves

_NAME = re.compile(r"trickle_up_(.+)_(\d{1,12})(?:\.xml)?(?:\.sent)?")
_LONGEST_BYTES = 256 << 10  # a stock server keeps no more
_MOST, _MOST_BYTES = 200, 2 << 20  # in one request


class TrickleUp(NamedTuple):
    path: Path
    markup: str


def pending_trickles(folder: Path) -> list[TrickleUp]:
    """The oldest first."""
    matches = [match for path in folder.glob("trickle_up_*") if (match := _NAME.fullmatch(path.name))]
    found, room = [], _MOST_BYTES
    for match in sorted(matches, key=lambda match: int(match[2]))[:_MOST]:
        path = folder / match[0]
        with contextlib.suppress(OSError):
            if room > 0 and path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    text = decode(file.read(_LONGEST_BYTES))
                    room -= file.tell()
                found.append(TrickleUp(path, leaves(result_name=match[1], time=int(match[2])) + text))
    return found
