"""Ends the apps that a killed stock client left running. They carry no mark of ours.

A process is one of them if it is this user's, works in a slot, and either uses that slot's lock or shared memory, or
runs a program from the projects' folder. So are its descendants. A shell that merely sits in a slot is not.
"""

import contextlib
import os
import time
from pathlib import Path

from stoker._abi.channels import FILE_NAME, QUIT, Channel, Channels
from stoker._client.apps.slot import LOCK
from stoker._client.datadir import DataDir
from stoker._system import processes
from stoker._system.orphans import end_all

_QUIT_S = 3.0  # longer than the pause in which a finished app has yet to write its finish file
_POLL_S = 0.05


def end_stock_orphans(folder: DataDir) -> int:
    """Returns how many processes there were."""
    slots, projects = Path(os.path.realpath(folder.slots)), Path(os.path.realpath(folder.projects))
    apps = {pid: slot for pid in processes.pids() - {os.getpid()} if (slot := _slot_of(pid, slots, projects))}
    known = {(pid, process.born) for pid in apps if (process := processes.read(pid))}
    if not known or not _living(known):
        return 0
    for slot in set(apps.values()):
        with contextlib.suppress(OSError), contextlib.closing(Channels.attach(slot)) as channels:
            channels.receive(Channel.CONTROL)
            channels.send(Channel.CONTROL, QUIT)
    give_up_at = time.monotonic() + _QUIT_S
    while _living(known) and time.monotonic() < give_up_at:
        time.sleep(_POLL_S)
    end_all(lambda: _living(known))
    return len(known)


def _slot_of(pid: int, slots: Path, projects: Path) -> Path | None:
    cwd = Path(processes.working_folder(pid))
    if slots not in cwd.parents:
        return None
    slot = slots / cwd.relative_to(slots).parts[0]
    if processes.files_in_use(pid) & {str(slot / LOCK), str(slot / FILE_NAME)}:
        return slot
    programs = (Path(os.path.realpath(slot / program)) for program in processes.programs(pid) if program)
    return slot if any(projects in program.parents for program in programs) else None


def _living(known: set[tuple[int, int]]) -> set[int]:
    """Descendants are added to `known`, each with the time of its birth."""
    alive = [p for pid in processes.pids() - {os.getpid()} if (p := processes.read(pid)) and not p.dead]
    while True:
        found = {p.pid for p in alive if (p.pid, p.born) in known}
        children = {(p.pid, p.born) for p in alive if p.parent in found} - known
        if not children:
            return found
        known |= children
