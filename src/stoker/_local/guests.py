"""Other machines that have joined a run.

The batch is served from the run's own store. A waiting job is both in this machine's queue and on offer to the guests,
and goes to whoever claims it first. A guest may be broken, so a job that fails there is tried here before it counts as
failed. A guest may vanish, or be far slower, so when nothing else waits this machine takes back a job that is overdue
by the run's own times.
"""

import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from stoker._local import remote
from stoker._local.feeding import Feeder
from stoker._local.views import Kind
from stoker._model.batch import JobState
from stoker._model.errors import InputError
from stoker._model.events import Event, TasksWithdrawn
from stoker._model.work import Outcome, TaskId
from stoker._store import Job, Project, StoredBatch, served
from stoker._store.served import claim_local, sharing
from stoker._wording.text import count, duration

LEAST_PATIENCE_S = 20.0
PATIENCE = 3  # times the longest that a job has taken


def take_all_back(project: Project, batch: StoredBatch) -> int:
    """For a run that does not listen, and would wait for ever for the jobs that hosts have. Returns how many."""
    root, name = project.layout.root, batch.spec.name
    if remote.is_served(project) and served.newest_release(project.db, batch.id):  # on PostgreSQL, no lock says so
        raise InputError(f"A `stoker server` is serving {name} from {root}. Use `stoker submit`, or another --dir.")
    held = list(project.jobs(batch.id, JobState.RUNNING))
    for job in held:
        sharing.take_back(project.db, time.time(), batch.id, job.id)
    if held and (left := project.counts(batch.id).running):
        raise InputError(
            f"Other machines have returned results for {count(left, 'job')} of {name}, which this run cannot take in."
            f" Add --listen, or start `stoker server` in {root}."
        )
    return len(held)


class _Out(NamedTuple):
    job: int
    name: str
    place: str
    since: float  # by the monotonic clock

    @classmethod
    def of(cls, job: int, name: str, place: str, started_at: float) -> "_Out":
        return cls(job, name, place, time.monotonic() - max(0.0, time.time() - started_at))


class SharedFeeder(Feeder):
    def __init__(self, project: Project, batch: StoredBatch) -> None:
        super().__init__(project, batch)
        self.runs_here = True  # some variant fits this machine
        self._out = {task: _Out.of(*facts) for task, *facts in sharing.open_tasks_after(project.db, batch.id, None)}
        self._last_task = sharing.last_task(project.db)
        self._longest_s: float | None = None  # until one job has ended, nothing is known of how long they take
        self._spurned: set[int] = set()  # jobs that have failed on a guest, and not been tried here

    @property
    def hungry(self) -> bool:
        return self.runs_here and super().hungry

    @property
    def owes_a_try(self) -> bool:
        return self.runs_here and any(self._project.job(job).state is JobState.FAILED for job in self._spurned)

    def leave_to_others(self) -> bool:
        self.runs_here = False
        return True

    def feed(self) -> list[Event]:
        return super().feed() if self.runs_here else []

    def claim(self, job: Job) -> bool:
        super().claim(job)
        if self._is_ours_to_take(self._project.job(job.id)):
            sharing.take_back(self._project.db, time.time(), self._batch.id, job.id)
        if claimed := claim_local(self._project.db, job.id):
            self._spurned.discard(job.id)
        return claimed

    def drop(self, job: Job) -> None:
        super().drop(job)
        self._spurned.discard(job.id)

    def note_time(self, seconds: float) -> None:
        self._longest_s = max(seconds, self._longest_s or 0.0)

    def news(self) -> Iterator[tuple[Kind, str]]:
        """What the guests have started and ended since the last call."""
        db = self._project.db
        for task, *facts in sharing.open_tasks_after(db, self._batch.id, self._last_task):
            out = self._out[task] = _Out.of(*facts)
            self._last_task = task
            yield Kind.START, f"{out.name} on {out.place}"
        for task, outcome, detail, elapsed_s in sharing.outcomes(db, self._out):
            out = self._out.pop(task)
            if outcome == Outcome.SUCCEEDED:
                self._spurned.discard(out.job)
                self.note_time(elapsed_s or 0.0)
                yield Kind.DONE, f"{out.name} on {out.place} in {duration(elapsed_s or 0.0)}"
            elif outcome == Outcome.STOPPED:
                yield Kind.STOPPED, f"{out.name} on {out.place}: {detail}"
            else:
                self._spurned.add(out.job)
                yield Kind.RETRY, f"{out.name} on {out.place}: {detail}"

    def catch_up(self, running: Collection[TaskId]) -> Event:
        """Let go of the jobs that guests have taken, and queue those that have come back or may be taken back."""
        held = [self._project.job(job.id) for task, job in self.jobs.items() if task not in running]
        gone = [job.name for job in held if job.state is not JobState.WAITING and not self._is_ours_to_take(job)]
        for task in gone:
            self.release(task)
        self.start_over()
        nothing_waits = not any(self._project.jobs(self._batch.id, JobState.WAITING, limit=1))
        suspects = self._spurned | {out.job for out in self._out.values() if nothing_waits}
        for job in map(self._project.job, sorted(suspects) if self.runs_here else ()):
            if job.name not in self.jobs and self._is_ours_to_take(job):
                self.again(job)
        return TasksWithdrawn(tuple(gone))

    def _is_ours_to_take(self, job: Job) -> bool:
        if job.state is JobState.FAILED:
            return job.id in self._spurned
        if job.state is not JobState.RUNNING or self._longest_s is None:
            return False
        before = time.monotonic() - max(LEAST_PATIENCE_S, PATIENCE * self._longest_s)
        return any(out.job == job.id and out.since < before for out in self._out.values())
