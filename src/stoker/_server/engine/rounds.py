"""One round of chores for one batch, under one lease.

Each step ends in a commit, and a round that takes over after a crash starts from what was committed: results are
judged; the winner is fixed; its outputs are put in place, which may happen twice with the same bytes; the job is done;
the hook is called; and files are let go of.
"""

import asyncio
import functools
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stoker._model.errors import StateError
from stoker._model.release import Function
from stoker._model.tasks import Stage
from stoker._server.engine.editions import Edition, Editions
from stoker._server.engine.judge import Case, Child, Entry, Findings, Judge, LostResultError
from stoker._server.engine.mishaps import log_mishap
from stoker._server.engine.placing import Winner, clear, place, scratch_name
from stoker._store import Database, Site, Store
from stoker._store.served import Output, callers, chores, finishing, life, tasks

LEASE_S = 10.0

_JOBS_IN_A_ROUND = 32
_AFTER_A_FAULT_S = 15.0
_HOOK_PAUSE_S = 5.0, 3600.0  # the first, which doubles, and the longest

log = logging.getLogger("stoker.server")


class Workplace(NamedTuple):
    store: Store
    site: Site
    editions: Editions
    clock: Callable[[], float]
    listeners: list[Callable[[int, int], None]]

    @property
    def scratch(self) -> Path:
        return self.site.layout.root / "checking"


def _most_jobs(edition: Edition) -> int:
    """The submitter's code may be slow, so then no job waits behind another."""
    policy = edition.release.policy
    is_slow = any(isinstance(each, Function) for each in (policy.check, policy.compare, policy.on_accept))
    return 1 if is_slow else _JOBS_IN_A_ROUND


class Round:
    def __init__(self, workplace: Workplace, batch: int) -> None:
        self._place, self._batch = workplace, batch
        self._write, self._clock = functools.partial(workplace.store.write, is_small=True), workplace.clock
        self._lease = scratch_name()
        self._problems: dict[int, str] = {}  # by job: faults of the server's own
        self._lost: dict[int, str] = {}  # by job: why its accepted result can never be put in place

    async def run(self, child: Child, patience_s: float) -> bool:
        """Returns whether more may be waiting."""
        edition, cases, hooks = await self._write(self._take)
        if not cases:
            return False
        scratch = self._place.scratch / self._lease
        judge = Judge(child, self._place.site.blobs, scratch, edition.release.policy, patience_s)
        renewal = asyncio.create_task(self._renew(list(cases)))
        try:
            found = await self._examine(judge, cases)
            winners = await self._write(lambda db: self._decide(db, edition, cases, found))
            placed = await self._place_all(judge, edition, cases, winners)
            done, hooks = await self._write(lambda db: self._finish(db, edition, placed, hooks))
            for job in done:
                for listener in self._place.listeners:
                    listener(self._batch, job)
            for job, tries in hooks.items():
                await self._hook(judge, cases[job], winners.get(job) or cases[job].accepted, tries)
        finally:
            renewal.cancel()
            await asyncio.to_thread(clear, scratch)
        return len(cases) == _most_jobs(edition)

    def _take(self, db: Database) -> tuple[Edition, dict[int, Case], dict[int, int]]:
        edition, now = self._place.editions.newest(db, self._batch), self._clock()
        taken = chores.take_chores(db, now, self._batch, self._lease, now + LEASE_S, _most_jobs(edition))
        return edition, self._cases(db, [each.job for each in taken]) if taken else {}, dict(taken)

    def _cases(self, db: Database, jobs: list[int]) -> dict[int, Case]:
        rows, parcels = life.read_jobs(db, jobs), tasks.parcels(db, jobs)
        still_open = itertools.chain(*tasks.open_tasks_of(db, jobs).values())
        back = [task for task in still_open if task.stage in (Stage.RETURNED, Stage.CHECKED)]
        winners = tasks.find_tasks(db, [row.accepted for row in rows.values() if row.accepted])
        back += [task for task in winners if task.stored_terms]
        uploads = tasks.uploads_of(db, [task.id for task in back])
        cases = {job: Case(parcels[job], row.quorum, row.accepted, {}) for job, row in rows.items()}
        for task in back:
            cases[task.job].entries[task.id] = Entry(
                task, self._place.editions.get(db, task.release).release, uploads[task.id]
            )
        return cases

    async def _renew(self, jobs: list[int]) -> None:
        while True:
            await asyncio.sleep(LEASE_S / 4)
            try:
                await self._write(lambda db: chores.renew_lease(db, jobs, self._lease, self._clock() + LEASE_S))
            except StateError as error:
                log.error("Cannot renew a lease: %s", error)

    async def _examine(self, judge: Judge, cases: dict[int, Case]) -> dict[int, Findings]:
        found = {}
        for job, case in cases.items():
            try:
                found[job] = await judge.examine(case)
            except Exception as error:
                self._note(job, error)
        return found

    def _decide(
        self, db: Database, edition: Edition, cases: dict[int, Case], found: dict[int, Findings]
    ) -> dict[int, int]:
        """Returns the accepted task of each job whose outputs are not in place."""
        now, policy = self._clock(), edition.release.policy
        callers.hold_hosts(db, {entry.task.host for case in cases.values() for entry in case.entries.values()})
        leased = chores.hold_leased(db, found, self._lease)
        still_open = list(itertools.chain(*tasks.open_tasks_of(db, leased).values()))
        faults = {task: fault for task in still_open if (fault := found[task.job].faults.get(task.id))}
        returned = [task for task in still_open if task.stage is Stage.RETURNED and task not in faults]
        tasks.record_checks(db, {t.id: found[t.job].sound[t.id] for t in returned if t.id in found[t.job].sound})
        with_faults = {task.job for task in faults}
        life.advance_jobs(db, now, {task.job for task in still_open} - with_faults, policy)
        if faults:  # last, so that they end their hosts' streaks
            for task, fault in faults.items():
                life.fail_task(db, now, task, fault.why, host=fault.is_hosts)
            life.advance_jobs(db, now, with_faults, policy)
        return {
            job: row.accepted for job, row in life.read_jobs(db, leased).items() if row.is_unplaced and row.accepted
        }

    async def _place_all(
        self, judge: Judge, edition: Edition, cases: dict[int, Case], winners: dict[int, int]
    ) -> dict[int, list[Output]]:
        opened = []
        for job, task in winners.items():
            try:
                if task in cases[job].entries:  # or else it came after this round began, and has a round of its own
                    opened.append(Winner(cases[job].job, task, await judge.outputs(cases[job].entries[task])))
            except LostResultError as error:
                self._lost[job] = str(error)
            except Exception as error:
                self._note(job, error)
        return (
            await asyncio.to_thread(place, self._place.site, edition.batch_name, opened, self._note) if opened else {}
        )

    def _finish(
        self, db: Database, edition: Edition, placed: dict[int, list[Output]], hooks: dict[int, int]
    ) -> tuple[list[int], dict[int, int]]:
        """Returns the jobs that are now done, and those whose hook is owed with the number of the try."""
        now, leased = self._clock(), chores.hold_leased(db, hooks, self._lease)
        for job in leased:
            if job in self._problems:
                chores.put_off(db, now + _AFTER_A_FAULT_S, job, self._lease, self._problems[job])
            elif job in self._lost and life.read_jobs(db, [job])[job].is_unplaced:
                life.give_up_job(db, now, job, self._lost[job])
        jobs = [job for job in leased if job not in self._problems]
        done = finishing.finish_jobs(db, {job: placed[job] for job in jobs if job in placed})
        tries = hooks | dict.fromkeys(done, int(edition.release.policy.on_accept is not None))
        owed = {job: tries[job] for job in jobs if tries[job]}
        finishing.tidy_jobs(db, jobs, owed)
        for job in owed:
            chores.set_hook(db, job, owed[job] + 1)
        chores.end_chores(db, now, [job for job in jobs if job not in owed], self._lease)
        return done, owed

    async def _hook(self, judge: Judge, case: Case, winner: int | None, tries: int) -> None:
        job, problem = case.job.id, None
        try:
            if winner in case.entries:  # or else the job has been started again
                folder = self._place.site.layout.outputs(job)
                if not (self._place.site.files_url is None and folder.is_dir()):  # a backup of blobs has no such folder
                    folder = await judge.outputs(case.entries[winner])
                problem = await judge.hook(case, folder)
        except Exception as error:
            problem = str(error).rstrip(".")

        def end(db: Database) -> None:
            if not chores.hold_leased(db, [job], self._lease):
                return
            if problem:
                pause_s = min(_HOOK_PAUSE_S[0] * 2 ** min(tries - 1, 20), _HOOK_PAUSE_S[1])
                chores.put_off(db, self._clock() + pause_s, job, self._lease, problem)
            else:
                chores.set_hook(db, job, 0)
                finishing.tidy_jobs(db, [job])
                chores.end_chores(db, self._clock(), [job], self._lease)

        if problem:
            log.warning("Job %s is done, but %s. It will be tried again.", case.job.name, problem)
        await self._write(end)

    def _note(self, job: int, error: Exception) -> None:
        log_mishap("check or keep a result", error)
        self._problems[job] = str(error).rstrip(".")
