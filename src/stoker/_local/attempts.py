"""One attempt at a job: its folder, its processes and its outputs."""

import asyncio
import contextlib
import errno
import os
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from stoker._devices import visibility
from stoker._local.loan import Lender
from stoker._local.workspace import check_room, keep_copies
from stoker._model.batch import Batch
from stoker._model.commands import StartTask
from stoker._model.devices import Device
from stoker._model.template import arguments, fill
from stoker._model.work import Exit, whole_cores
from stoker._runner import Handle, Launch, Runner, Slot, task_environment
from stoker._store import Job, Layout
from stoker._system.files import remove_tree, unlock_tree
from stoker._wording import text

_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)


@dataclass(slots=True)
class Attempt:
    id: int
    job: Job
    start: StartTask
    place: str
    started_at: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    ended_at: float = 0.0  # by the calendar
    exit: Exit | None = None
    strayed_to: str | None = None


class Performer:
    def __init__(self, batch: Batch, layout: Layout, runner: Runner, cores: int) -> None:
        self._batch = batch
        self._layout = layout
        self._runner = runner
        self._cores = cores
        self._commands = {program.variant.id: program.command for program in batch.programs}
        self._files = keep_copies(layout, batch.files)
        self._inherited = dict(os.environ)
        self._lender = Lender(batch, self._inherited)
        self._shell = shutil.which("bash") or "/bin/sh"

    async def perform(self, attempt: Attempt, handle: Handle, machine: dict[str, Device]) -> Exit:
        """Raises OSError if the state directory cannot be written, which is not the job's fault."""
        if self._batch.cwd is not None:
            return await self._run(attempt, handle, machine, Path(self._batch.cwd))
        file = attempt.job.work.file
        slot = Slot(self._layout.slot(attempt.id), self._files, {file.name: Path(file.source)} if file else {})
        try:
            await asyncio.to_thread(slot.fill)
        except OSError as error:
            if Path(error.filename or "") not in slot.sources.values() or error.filename2:
                raise
            exit = Exit(127, f"could not read {error.filename}: {error.strerror}")
        else:
            exit = await self._run(attempt, handle, machine, slot.path)
        return await asyncio.to_thread(self._put_away, attempt.job, slot, exit)

    async def _run(self, attempt: Attempt, handle: Handle, machine: dict[str, Device], cwd: Path) -> Exit:
        work, variant = attempt.job.work, attempt.start.variant
        command = self._commands[variant.id]
        argv = arguments(command, work.parameters) if work.line is None else [self._shell, "-c", work.line]
        cards = [machine[card] for card in attempt.start.cards]
        threads = max(1, min(whole_cores(variant.demand.cpus), self._cores))
        changes = {
            **visibility(cards, list(machine.values()), self._inherited),
            **self._lender.changes(argv, work.line),
            "PWD": str(cwd),
            "STOKER_JOB": attempt.job.name,
            "STOKER_VARIANT": variant.id,
            "STOKER_THREADS": str(threads),
            "STOKER_DEVICES": ",".join(card.id for card in cards),
            "STOKER_ACCELERATORS": ",".join(str(card.apis[card.kind]) for card in cards if card.declared),
        }
        logs = self._layout.logs(attempt.id)
        if not os.path.isdir(folder := os.path.dirname(logs[0])):
            os.makedirs(folder, exist_ok=True)
        launch = Launch(argv, cwd, task_environment(self._inherited, threads, changes), *logs)
        exit = await self._runner.run(handle, launch)
        if not exit.stopped:  # on a full disk a failure is not the job's, and a success may have lost what it wrote
            check_room(self._layout, suspect=not exit.ok)
        for log in logs:
            with contextlib.suppress(OSError):  # tidiness must not cost a finished job
                if log.stat().st_size == 0:
                    log.unlink()
        return exit

    def _put_away(self, job: Job, slot: Slot, exit: Exit) -> Exit:
        """Keep the outputs of a success, or the whole folder of a failure."""
        unlock_tree(slot.path)
        if exit.ok and (problem := self._keep_outputs(job, slot)):
            exit = Exit(problem=f"it ended with status 0, but {problem}")
        remains = self._layout.remains(job.id)
        remove_tree(remains)
        if not exit.ok and not exit.stopped and slot.path.is_dir():
            slot.set_aside(remains)
        remove_tree(slot.path)
        return exit

    def _keep_outputs(self, job: Job, slot: Slot) -> str | None:
        """Returns what is wrong with them, if they cannot be kept."""
        patterns = self._batch.outputs
        outputs = None if patterns is None else [fill(pattern, job.work.parameters) for pattern in patterns]
        if changed := slot.changed_originals():
            return f"the original of {text.listing(changed)} was changed while it ran"
        if missing := slot.missing(outputs or ()):
            return f"did not write {text.listing(missing)}"
        folder = self._layout.outputs(job.id)
        remove_tree(folder)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            slot.keep(outputs, folder)
        except OSError as error:
            if error.errno in _DISK_TROUBLE:
                raise
            return f"its outputs could not be kept: {error}"
        return None
