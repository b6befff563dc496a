"""Trickle messages and early uploads. Each is a file in the slot; the shared memory only says that there is one."""

import asyncio
import itertools
import os
import time

from stoker._client.apps.endings import cause
from stoker._client.apps.outputs import outputs
from stoker._client.apps.slot import Slot, move
from stoker._client.apps.task import Listener, Task
from stoker._wire.records import File, FileRef, Status

TRICKLE_DOWN = "trickle_down_"
UPLOAD_STATUS = "boinc_ufs_"
UPLOAD_REQUEST = "boinc_ufr_"
_TRICKLE_UP = "trickle_up.xml"


def collect_trickle(task: Task, slot: Slot, listener: Listener) -> None:
    if not task.current or (source := slot.file(_TRICKLE_UP)) is None:
        return
    paths = (task.project.folder / f"trickle_up_{task.result.name}_{t}.xml" for t in itertools.count(int(time.time())))
    try:
        move(source, next(path for path in paths if not os.path.lexists(path) and not os.path.lexists(f"{path}.sent")))
    except OSError as error:
        task.say(f"has a message for its project, which could not be queued: {cause(error)}.")
    else:
        listener.trickled_up(task.project)


def leave_trickle(task: Task, slot: Slot, text: str) -> None:
    names = (f"{TRICKLE_DOWN}{t}" for t in itertools.count(int(time.time())))
    _leave(task, slot, next(name for name in names if not slot.has(name)), text)


def leave_upload_status(task: Task, slot: Slot, file: File, status: int) -> None:
    for ref in task.result.files:
        if ref.file_name == file.name and "/" not in _logical(ref):
            _leave(task, slot, UPLOAD_STATUS + _logical(ref), f"<status>{status:d}</status>\n")


async def start_uploads(task: Task, slot: Slot, listener: Listener) -> None:
    """A request that cannot be met is answered with an error, since the app may be waiting."""
    while task.current and (requests := slot.names(UPLOAD_REQUEST)):
        name = requests[0].removeprefix(UPLOAD_REQUEST)
        file_name = next((ref.file_name for ref in task.result.files if _logical(ref) == name), "")
        file = task.project.files.get(file_name)
        status = await _start_upload(task, slot, file, listener) if file else Status.OUTPUT_MISSING
        if status is not None:
            _leave(task, slot, UPLOAD_STATUS + name, f"<status>{status:d}</status>\n")
        slot.remove(requests[0])
        if slot.has(requests[0]):
            return


async def _start_upload(task: Task, slot: Slot, file: File, listener: Listener) -> int | None:
    """Its status, if that is known already."""
    output = next((output for output in outputs(task, slot) if output.file is file), None)
    if output is None:
        return 0
    if found := output.problem():
        task.say(f"asked for an upload, but {found[1]}.")
        return found[0]
    try:
        facts = await asyncio.to_thread(output.deliver, keep=True)
    except OSError as error:
        task.say(f"asked for an upload, but {file.name} could not be made ready: {cause(error)}.")
        return Status.UPLOAD_FAILED
    if facts is None or not task.current:
        return Status.OUTPUT_MISSING
    output.note(task, *facts)
    listener.upload_wanted(task.project, task.result, file)
    return None


def _logical(ref: FileRef) -> str:
    return ref.open_name or ref.file_name


def _leave(task: Task, slot: Slot, name: str, text: str) -> None:
    try:
        slot.write(name, text)
    except OSError as error:
        task.say(f"could not be given {name}: {cause(error)}.")
