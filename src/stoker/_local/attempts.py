"""One attempt at a job: its folder, its processes and its outputs."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stoker._devices import visibility
from stoker._model.batch import Batch
from stoker._model.commands import StartTask
from stoker._model.devices import Device
from stoker._model.template import arguments, fill
from stoker._model.work import Exit, whole_cores
from stoker._runner import Handle, Launch, Runner, Slot, task_environment
from stoker._store import Job, Layout
from stoker._wording import text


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
        self._files = layout.snapshot(batch.files)
        self._inherited = dict(os.environ)
        self._shell = shutil.which("bash") or "/bin/sh"

    async def perform(self, attempt: Attempt, handle: Handle, machine: dict[str, Device]) -> Exit:
        """Raises OSError if the state directory cannot be written, which is not the job's fault."""
        if self._batch.cwd is not None:
            return await self._run(attempt, handle, machine, Path(self._batch.cwd))
        file = attempt.job.work.file
        files = self._files | ({file.name: Path(file.source)} if file else {})
        slot = Slot(self._layout.slot(attempt.id), files)
        try:
            await asyncio.to_thread(slot.fill)
        except OSError as error:
            if Path(error.filename or "") not in files.values() or error.filename2:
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
            "PWD": str(cwd),
            "STOKER_JOB": attempt.job.name,
            "STOKER_VARIANT": variant.id,
            "STOKER_THREADS": str(threads),
            "STOKER_DEVICES": ",".join(card.id for card in cards),
            "STOKER_ACCELERATORS": ",".join(str(card.apis[card.kind]) for card in cards if card.declared),
        }
        logs = self._layout.logs(attempt.id)
        logs[0].parent.mkdir(parents=True, exist_ok=True)
        launch = Launch(argv, cwd, task_environment(self._inherited, threads, changes), *logs)
        exit = await self._runner.run(handle, launch)
        for log in logs:
            with contextlib.suppress(OSError):  # tidiness must not cost a finished job
                if log.stat().st_size == 0:
                    log.unlink()
        return exit

    def _put_away(self, job: Job, slot: Slot, exit: Exit) -> Exit:
        """Keep the outputs of a success, or the whole folder of a failure."""
        outputs: Sequence[str] | None = self._batch.outputs and [
            fill(name, job.work.parameters) for name in self._batch.outputs
        ]
        if exit.ok and (missing := slot.missing(outputs or ())):
            exit = Exit(problem=f"it ended with status 0, but did not write {text.listing(missing)}")
        remains = self._layout.remains(job.id)
        shutil.rmtree(remains, ignore_errors=True)
        if exit.ok:
            folder = self._layout.outputs(job.id)
            shutil.rmtree(folder, ignore_errors=True)
            slot.keep(outputs, folder)
        elif not exit.stopped and slot.path.is_dir():
            remains.parent.mkdir(parents=True, exist_ok=True)
            slot.path.rename(remains)
        shutil.rmtree(slot.path, ignore_errors=True)
        return exit
