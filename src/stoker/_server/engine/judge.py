"""Judges results, and hands accepted ones on. Whatever opens them runs in a child process, under a time limit.

A result that fails its check is its host's failure. If a validator gives no answer, nobody can say whose fault that is:
the results that it was given count as failures of the job, and not of their hosts. But one bad result must not spoil
another, so when a comparison gives no answer, each is compared with itself, and only one that fails there too is lost.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

from stoker._model.errors import StateError
from stoker._model.release import Blob, Function, Policy, Release
from stoker._model.tasks import Stage
from stoker._server.judging.child import Answer, Compare, Order, Run, Unpack
from stoker._store import Blobs, MissingBlobError
from stoker._store.served.tasks import Parcel, Task, upload_key
from stoker._wording.text import duration, printable

_BYTES_PER_EXTRA_S = 1 << 20
_PROGRAM = "from stoker._server.judging.child import main; main()"

log = logging.getLogger("stoker.server")


class Entry(NamedTuple):
    task: Task
    release: Release
    uploads: dict[int, Blob]


class Case(NamedTuple):
    job: Parcel
    quorum: int
    accepted: int | None
    entries: dict[int, Entry]  # by task: those that have come back and are open, and the accepted one


class Fault(NamedTuple):
    why: str
    is_hosts: bool


class Findings(NamedTuple):
    sound: dict[int, list[int]]  # each task, and the earlier ones that it agrees with
    faults: dict[int, Fault]


class LostResultError(StateError):
    """It was sound, and can no longer be opened."""


class Child:
    """It is started when it is first needed, and again after it has been lost."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def ask(self, order: Order) -> Answer:
        if self._process is None or self._process.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-c", _PROGRAM, stdin=pipe, stdout=pipe, process_group=0
            )
        process = self._process
        assert process.stdin and process.stdout
        try:
            async with asyncio.timeout(order.limit_s):
                process.stdin.write(msgspec.json.encode(order) + b"\n")
                if line := await process.stdout.readline():
                    return msgspec.json.decode(line, type=Answer)
                status = await process.wait()
                why = f"ended its process with {f'signal {-status}' if status < 0 else f'status {status}'}"
        except TimeoutError:
            why = f"did not finish in {duration(order.limit_s)}"
        except BaseException:
            await self.close()
            raise
        await self.close()
        return Answer(why=why, failed=True)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()


class Judge:
    """For some jobs of one batch. It raises StateError or OSError if the fault is the server's, and may pass."""

    def __init__(self, child: Child, blobs: Blobs, scratch: Path, policy: Policy, patience_s: float) -> None:
        self._child, self._blobs, self._scratch, self._policy = child, blobs, scratch, policy
        self._patience_s = patience_s
        self._opened: dict[int, Path] = {}

    async def examine(self, case: Case) -> Findings:
        found = Findings({}, {})
        rivals = [entry for entry in case.entries.values() if entry.task.stage is not Stage.RETURNED]
        for entry in case.entries.values():
            if entry.task.stage is not Stage.RETURNED:
                continue
            if fault := await self._open(entry) or await self._check(case, entry):
                found.faults[entry.task.id] = fault
                continue
            found.sound[entry.task.id] = []
            for rival in rivals if case.quorum > 1 else ():
                if not {entry.task.id, rival.task.id} & found.faults.keys():
                    await self._compare(case, entry, rival, found)
            rivals.append(entry)
        return found

    async def outputs(self, entry: Entry) -> Path:
        """Of a result that has been found sound."""
        if fault := await self._open(entry):
            raise LostResultError(f"its accepted result cannot be opened: {fault.why}")
        return self._opened[entry.task.id]

    async def hook(self, case: Case, folder: Path) -> str | None:
        """What went wrong, if anything did."""
        if (function := self._policy.on_accept) is None:
            return None
        answer = await self._run(function, case, (folder,), decides=False)
        return f"on_accept {function.name} {answer.why}" if answer.failed else None

    async def _open(self, entry: Entry) -> Fault | None:
        task = entry.task
        if task.id in self._opened:
            return None
        folder = self._scratch / str(task.id)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            uploads = {
                name: (await self._local(upload_key(task.id, number)), entry.uploads[number].sha256)
                for number, name in enumerate(task.terms.outputs)
            }
        except MissingBlobError:
            return Fault("its upload has gone from the project's store", is_hosts=False)
        release = msgspec.structs.replace(entry.release, versions=())  # most of its bytes, and not needed there
        order = Unpack(limit_s=self._limit_s(entry), release=release, uploads=uploads, folder=str(folder))
        if (answer := await self._ask(order)).failed:
            return Fault(f"unpacking its outputs {answer.why}", is_hosts=False)
        if not answer.yes:
            return Fault(f"its outputs were refused: {answer.why}", is_hosts=True)
        self._opened[task.id] = folder
        return None

    async def _check(self, case: Case, entry: Entry) -> Fault | None:
        if (function := self._policy.check) is None:
            return None
        answer = await self._run(function, case, (self._opened[entry.task.id],))
        why = f"check {function.name} {answer.why or 'rejected its outputs'}"
        return None if answer.yes else Fault(why, is_hosts=not answer.failed)

    async def _compare(self, case: Case, entry: Entry, rival: Entry, found: Findings) -> None:
        if fault := await self._open(rival):
            found.faults[rival.task.id] = fault
            return
        if (answer := await self._alike(case, rival, entry)).yes:
            found.sound[entry.task.id].append(rival.task.id)
        elif answer.failed:
            rule = self._policy.compare
            name = f"compare {rule.name}" if isinstance(rule, Function) else "comparing its outputs"
            alone = {each.task.id: await self._alike(case, each, each) for each in (rival, entry)}
            bad = {task: each.why for task, each in alone.items() if each.failed}
            found.faults.update({task: Fault(f"{name} {why}", is_hosts=len(bad) == 1) for task, why in bad.items()})
            if not bad:
                log.warning("Two results of job %s are taken to differ: %s %s.", case.job.name, name, answer.why)

    async def _alike(self, case: Case, first: Entry, second: Entry) -> Answer:
        one, other, rule = self._opened[first.task.id], self._opened[second.task.id], self._policy.compare
        if isinstance(rule, Function):
            return await self._run(rule, case, (one, other))
        order = Compare(limit_s=self._limit_s(first, second), folders=(str(one), str(other)), tolerance=rule)
        return await self._ask(order)

    async def _run(self, function: Function, case: Case, folders: tuple[Path, ...], decides: bool = True) -> Answer:
        order = Run(
            limit_s=self._limit_s(*case.entries.values()),
            function=function.name,
            source=await self._local(f"code/{function.source.sha256}"),
            folders=tuple(map(str, folders)),
            job=case.job.name,
            parameters=case.job.work.parameters,
            decides=decides,
        )
        return await self._ask(order)

    async def _ask(self, order: Order) -> Answer:
        answer = await self._child.ask(order)
        if answer.passing:
            raise StateError(f"opening a result {answer.why}")
        return msgspec.structs.replace(answer, why=printable(answer.why))

    async def _local(self, key: str) -> str:
        if (path := self._blobs.path(key)) is None:
            self._scratch.mkdir(parents=True, exist_ok=True)
            if not (path := self._scratch / key.replace("/", "-")).exists():
                await asyncio.to_thread(self._blobs.fetch, key, path)
        elif not path.exists():
            raise MissingBlobError(key, self._blobs.name)
        return str(path)

    def _limit_s(self, *entries: Entry) -> float:
        size = sum(blob.size for entry in entries for blob in entry.uploads.values())
        return self._patience_s + size // _BYTES_PER_EXTRA_S
