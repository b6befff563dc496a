"""Takes stock of the slots at start-up, when no app runs."""

import contextlib
import os

from stoker._abi.channels import Channel, Channels, Report
from stoker._abi.markup import Element, parse
from stoker._client.apps import endings, mail
from stoker._client.apps.endings import Ending
from stoker._client.apps.meter import read_task_state
from stoker._client.apps.slot import INIT_DATA, Slot
from stoker._client.apps.task import Listener, Task
from stoker._client.context import Context
from stoker._system.files import DRAFT
from stoker._wire.records import ResultState


def examine(task: Task, listener: Listener) -> Ending | None:
    """How it ended, if it did while no client was running."""
    active, slot, result = task.active, task.slot, task.result
    if not (active and slot) or result.state > ResultState.READY or result.wu_name not in task.project.workunits:
        return None
    if (owner := parse(slot.read(INIT_DATA, 1 << 20) or "").find("app_init_data")) and _is_anothers(task, owner):
        task.say("starts afresh, since its slot has been used by another task")
        task.project.drop(active)
        return None
    read_task_state(task, slot, active)
    task.save(active)
    if (status := endings.finish_status(slot)) is None:
        return None
    if status and active.cards:  # the card may be to blame, which another start will show
        return None
    with contextlib.suppress(OSError), contextlib.closing(Channels.attach(slot.path)) as channels:
        report = Report.read(channels.receive(Channel.STATUS) or "")
        result.final_cpu_time = max(result.final_cpu_time, report.current_cpu_time)
    task.save(result)
    mail.collect_trickle(task, slot, listener)
    return endings.failure(status) if status else endings.of_finish(task, slot)


def _is_anothers(task: Task, init_data: Element) -> bool:
    """As it can be if our records came from a client_state.xml that was out of date."""
    return init_data.get("result_name") not in ("", task.result.name)


def empty_unowned(context: Context) -> None:
    owned = {str(number) for number in owned_slots(context)}
    for name in Slot(context.folder.slots).names():
        if name.isdecimal() and name not in owned and os.path.isdir(path := context.folder.slots / name):
            empty(Slot(path))


def remove_parts(context: Context) -> None:
    """Of outputs that were being copied or compressed when the last client was killed."""
    for project in context.state.projects.values():
        with contextlib.suppress(OSError):
            for path in project.folder.glob(f"{DRAFT}*"):
                path.unlink()


def owned_slots(context: Context) -> set[int]:
    return {active.slot for project in context.state.projects.values() for active in project.active.values()}


def empty(slot: Slot) -> None:
    """A slot that cannot be emptied is not used again."""
    with contextlib.suppress(OSError):
        slot.empty()
