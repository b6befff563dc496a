"""Brings a task's outputs to the project's folder, ready to upload.

Every step can be repeated after a crash. An output that is to be compressed keeps its original in the slot, so that it
is never compressed twice.
"""

import gzip
import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

from stoker._client.apps.links import Entry
from stoker._client.apps.slot import STDERR, Slot, copy, is_plain, move, size_of
from stoker._client.apps.task import Task
from stoker._client.work.versions import key_for
from stoker._system.files import digest_of, replacing, sync
from stoker._wire.records import PRESENT, File, Status


class Output(NamedTuple):
    file: File
    entry: Entry
    optional: bool
    slot: Slot
    target: Path

    def source(self) -> Path | None:
        """Where it is now, as the app wrote it."""
        in_slot = self.slot.file(self.entry.name) if self.entry.copied else None
        original = self.slot.file(self._original) if self.file.gzip_when_done else None
        return original or in_slot or (self.target if is_plain(self.target) else None)

    def problem(self) -> tuple[Status, str] | None:
        if (source := self.source()) is None:
            return None if self.optional else (Status.OUTPUT_MISSING, f"it did not write its output {self.entry.name}")
        size, limit = size_of(source), self.file.max_nbytes
        if 0 < limit < size:
            return Status.FILE_TOO_BIG, f"its output {self.entry.name} has {size} bytes, and may have {limit:.0f}"
        return None

    def deliver(self, keep: bool) -> tuple[int, str] | None:
        """Its size and MD5, once it is on the disk. With `keep`, a file in the slot stays there too."""
        if (source := self.source()) is None:
            return None
        sync(source)
        if self.file.gzip_when_done:
            self._compress(source)
        elif source != self.target:
            shared = keep or self.entry.name == STDERR or (self.slot.path / self.entry.name).is_symlink()
            (copy if shared else move)(source, self.target)
        sync(self.target.parent)
        return size_of(self.target), digest_of(self.target, "md5")

    def note(self, task: Task, nbytes: int, md5: str) -> None:
        self.file.nbytes, self.file.md5_cksum, self.file.status = float(nbytes), md5, PRESENT
        task.save(self.file)

    @property
    def _original(self) -> str:
        return f".stoker_original_{hashlib.sha256(self.file.name.encode()).hexdigest()[:16]}"

    def _compress(self, source: Path) -> None:
        if source == self.target:
            move(self.target, source := self.slot.place(self._original))
            sync(self.slot.path)
        with (
            source.open("rb") as original,
            replacing(self.target) as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        ):
            shutil.copyfileobj(original, packed)


def outputs(task: Task, slot: Slot) -> list[Output]:
    """Those that the project does not have yet."""
    project, result = task.project, task.result
    prefix = project.versions[key].file_prefix if (key := key_for(project, result)) else ""
    return [
        Output(file, Entry.of(ref, prefix), ref.optional, slot, project.folder / file.name)
        for ref in result.files
        if (file := project.files.get(ref.file_name)) and not file.uploaded
    ]


def disk_usage(slot: Slot, owed: list[Output]) -> int:
    return slot.size() + sum(size_of(output.target) for output in owed)
