"""Puts a task's files in its slot, under their logical names. What is there already is left alone."""

from pathlib import PurePosixPath
from typing import NamedTuple

from stoker._client.apps.slot import Slot, copy
from stoker._client.apps.task import Task
from stoker._wire.records import AppVersion, FileRef


class Entry(NamedTuple):
    file_name: str  # in the project's folder
    name: str  # in the slot
    copied: bool  # otherwise it is linked to

    @classmethod
    def of(cls, ref: FileRef, prefix: str = "") -> "Entry":
        # The stock client gives no prefix to a file that has no logical name.
        name = PurePosixPath(prefix, ref.open_name) if ref.open_name else ref.file_name
        return cls(ref.file_name, str(name), ref.copy_file or bool(prefix))


def entries(task: Task, version: AppVersion) -> list[Entry]:
    outputs = [Entry.of(ref, version.file_prefix) for ref in task.result.files]
    inputs = [Entry.of(ref, version.file_prefix) for ref in task.workunit.files]
    return [*map(Entry.of, version.files), *inputs, *(entry for entry in outputs if not entry.copied)]


def project_path(task: Task) -> str:
    """The project's folder, as seen from a slot."""
    return f"../../projects/{task.project.key}"


def fill(task: Task, slot: Slot, wanted: list[Entry]) -> None:
    for entry in wanted:
        if slot.has(entry.name):
            continue
        target = f"{project_path(task)}/{entry.file_name}"
        if entry.copied:
            copy(task.project.folder / entry.file_name, slot.place(entry.name))
        elif task.project.facts.use_symlinks:
            slot.place(entry.name).symlink_to("../" * entry.name.count("/") + target)
        else:
            slot.write(entry.name, f"<soft_link>{target}</soft_link>\n")
