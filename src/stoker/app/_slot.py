"""What a client leaves in a slot, and the folder in which a task keeps its own state.

A project's server can have a file of any name put in the slot, unsigned. It cannot make a folder with the sticky bit,
nor guess a random name, so the state folder has both.
"""

from __future__ import annotations

import math
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from stoker._abi.channels import amount
from stoker._abi.markup import decode, parse
from stoker._system.files import remove_tree

INIT_DATA = "init_data.xml"
STATE_VARIABLE = "STOKER_STATE"
CHECKPOINT, PROGRESS = "checkpoint", "progress"  # in the state folder
_STATE_PREFIX = "stoker-"
_LINK = re.compile(r"<soft_link>(.+)</soft_link>")


class InitData(NamedTuple):
    client_pid: int = 0
    cpu_s: float = 0.0  # at the last checkpoint
    elapsed_s: float = 0.0  # likewise
    checkpoint_period_s: float = 60.0
    threads: int = 1
    gpu_type: str = ""
    gpu_number: int | None = None
    coprocs: tuple[str, ...] = ()  # the tags that describe the host's cards

    @classmethod
    def read(cls, slot: Path) -> InitData:
        """Raises OSError and ValueError."""
        root = parse((slot / INIT_DATA).read_bytes(), ("project_preferences",)).root("app_init_data")
        coprocs = [card.tag for host in root.all("host_info") for each in host.all("coprocs") for card in each.children]
        number = root.get("gpu_device_num")
        return cls(
            client_pid=int(amount(root.get("client_pid"))),
            cpu_s=amount(root.get("wu_cpu_time")),
            elapsed_s=amount(root.get("starting_elapsed_time")),
            checkpoint_period_s=amount(root.get("checkpoint_period", "60")),
            threads=max(1, min(math.ceil(amount(root.get("ncpus"))), len(os.sched_getaffinity(0)))),
            gpu_type=root.get("gpu_type"),
            gpu_number=int(number) if root.get("gpu_type") and number.isdecimal() else None,
            coprocs=tuple(coprocs),
        )


def resolve(path: Path) -> Path:
    """The file that a logical name stands for."""
    try:
        with path.open("rb") as file:
            link = _LINK.match(decode(file.readline(512)))
    except OSError:
        return path
    return Path(link[1]) if link else path


def state_folder(slot: Path) -> Path:
    """That of an earlier start if it holds a checkpoint, and otherwise a new one."""
    for folder in slot.glob(f"{_STATE_PREFIX}*"):
        mode = folder.lstat().st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_ISVTX:
            if (folder / CHECKPOINT).exists():
                return folder
            remove_tree(folder)
    folder = slot / f"{_STATE_PREFIX}{os.urandom(12).hex()}"
    folder.mkdir(mode=0o1770)
    return folder
