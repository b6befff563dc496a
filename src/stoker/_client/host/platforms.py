"""BOINC's names for the kinds of program that this machine can run."""

import platform
import sys
from pathlib import Path

_NAMES = {
    "x86_64": "x86_64-pc-linux-gnu",
    "i686": "i686-pc-linux-gnu",
    "aarch64": "aarch64-unknown-linux-gnu",
    "arm": "arm-unknown-linux-gnueabihf",
    "ppc64le": "powerpc64le-unknown-linux-gnu",
    "ppc64": "powerpc64-unknown-linux-gnu",
}
# For each 64-bit processor: its 32-bit kind, and the loader without which few programs of that kind start.
_NARROW = {"x86_64": ("i686", "lib/ld-linux.so.2"), "aarch64": ("arm", "lib/ld-linux-armhf.so.3")}
_ALIASES = {"i386": "i686", "i586": "i686", "armv6l": "arm", "armv7l": "arm", "armv8l": "arm"}


def native_platforms(root: Path = Path("/")) -> list[str]:
    """The main one first."""
    machine = _ALIASES.get(platform.machine(), platform.machine())
    kinds = [machine]
    if machine in _NARROW:
        narrow, loader = _NARROW[machine]
        if sys.maxsize < 1 << 32:  # a 32-bit system on a 64-bit kernel, as on many a Raspberry Pi
            kinds = [narrow]
        elif (root / loader).exists():
            kinds.append(narrow)
    return [_NAMES.get(kind, f"{kind}-unknown-linux-gnu") for kind in kinds]
