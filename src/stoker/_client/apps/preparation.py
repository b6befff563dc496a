"""Checks a task's files, and gives it a slot with all that it needs. A task is stored before anything is put there."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from stoker._client.apps.endings import SOON_S, Ending, again, hopeless
from stoker._client.apps.links import entries, fill
from stoker._client.apps.outputs import Output, outputs
from stoker._client.apps.slot import FINISHED, STDERR, TEMPORARY_EXIT, Slot, is_plain
from stoker._client.apps.task import Listener, Task
from stoker._client.net.checks import verify
from stoker._model.devices import Device
from stoker._system.files import unlock_tree
from stoker._wire.records import PRESENT, ActiveTask, AppVersion, Status

_FEW_LINKS = 16


def main_program(version: AppVersion) -> str:
    return next((ref.file_name for ref in version.files if ref.main_program), "")


async def check_files(task: Task, version: AppVersion, listener: Listener) -> Ending | None:
    """Programs are checked in full. Inputs are checked by size, unless the project asks for more."""
    if not main_program(version):
        return hopeless(Status.COULD_NOT_START, f"its version of {version.app_name} names no main program")
    project, ending = task.project, None
    programs = {ref.file_name for ref in version.files}
    for name in dict.fromkeys(ref.file_name for ref in (*version.files, *task.workunit.files)):
        if (file := project.files.get(name)) is None:
            return hopeless(Status.COULD_NOT_START, f"its project has not described the file {name}")
        if name in programs and not (file.signature_required or file.users_own):
            file.signature_required = True
            task.save(file)
        whole = name in programs or project.facts.verify_files_on_app_start
        problem = await verify(task.context, project, file if whole else replace(file, md5_cksum="", sha256=None))
        if problem is None or not task.current:
            continue
        if not (file.download_urls or file.users_own):
            return hopeless(Status.COULD_NOT_START, f"{name} cannot be used or fetched again: {problem}")
        listener.file_damaged(project, file)
        ending = again(SOON_S, f"{name} cannot be used: {problem}")
    return ending


async def start_over(task: Task) -> None:
    if (active := task.active) and (slot := task.slot):
        await asyncio.to_thread(_wipe, slot, outputs(task, slot))
        task.result.final_cpu_time = task.result.final_elapsed_time = 0.0
        task.save(ActiveTask(result_name=active.result_name, slot=active.slot), task.result)


def claim_slot(task: Task, cards: Sequence[Device], free_slot: Callable[[], int]) -> ActiveTask:
    active = task.active or ActiveTask(result_name=task.result.name, slot=free_slot())
    active.cards, active.model = tuple(card.id for card in cards), cards[0].model if cards else None
    task.save(active)
    return active


async def store_claim(task: Task) -> None:
    await asyncio.sleep(0)  # tasks that start together share a commit
    task.context.state.commit()


async def furnish(task: Task, slot: Slot, version: AppVersion) -> None:
    slot.path.mkdir(parents=True, exist_ok=True)
    program = task.project.folder / main_program(version)
    if not os.access(program, os.X_OK):
        with contextlib.suppress(OSError):  # the start will say what is wrong
            program.chmod(program.stat().st_mode | 0o100)
    wanted = entries(task, version)  # a reset may take its workunit away during any wait
    if len(wanted) <= _FEW_LINKS and not (slot.names() or any(entry.copied for entry in wanted)):
        fill(task, slot, wanted)  # a few links take less time than a thread does
        return
    await asyncio.to_thread(unlock_tree, slot.path)
    await asyncio.to_thread(fill, task, slot, wanted)
    slot.remove(FINISHED, TEMPORARY_EXIT)
    if not is_plain(slot.path / STDERR):
        slot.remove(STDERR)


def _wipe(slot: Slot, owed: list[Output]) -> None:
    for output in owed:
        if output.file.status != PRESENT:  # else it is on its way to the project
            output.target.unlink(missing_ok=True)
    slot.empty()
