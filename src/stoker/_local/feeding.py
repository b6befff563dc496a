"""Which of a batch's jobs the core holds. It gets a page at a time, so a large batch takes little memory."""

from collections import deque

from stoker._model.batch import JobState
from stoker._model.events import Event, TasksArrived
from stoker._model.work import Task, TaskId
from stoker._store import Job, Project, StoredBatch

PAGE = 256


class Feeder:
    def __init__(self, project: Project, batch: StoredBatch) -> None:
        self.jobs: dict[TaskId, Job] = {}  # that the core holds
        self._project = project
        self._batch = batch
        self._unstarted: set[TaskId] = set()
        self._retries: deque[Job] = deque()
        self._fed_up_to: int | None = 0
        self._last_cards = project.interrupted_on(batch.id)

    @property
    def hungry(self) -> bool:
        return bool(self._retries) or (self._fed_up_to is not None and not self._unstarted)

    @property
    def owes_a_try(self) -> bool:
        """To a job that has failed only on other machines."""
        return False

    def leave_to_others(self) -> bool:
        """No variant fits this machine. Returns whether there may be others."""
        return False

    def feed(self) -> list[Event]:
        jobs = list(self._retries)
        self._retries.clear()
        if self._fed_up_to is not None and len(self._unstarted) < PAGE // 4:
            page = list(self._project.jobs(self._batch.id, JobState.WAITING, after=self._fed_up_to, limit=PAGE))
            self._fed_up_to = page[-1].number if len(page) == PAGE else None
            self._unstarted.update(job.name for job in page if job.name not in self.jobs)
            jobs += page
        if not jobs:
            return []
        fresh = {job.name: job for job in jobs if job.name not in self.jobs}
        self.jobs |= fresh
        variants = self._batch.spec.variants
        return [
            TasksArrived(tuple(Task(job.name, variants, self._last_cards.pop(job.id, ())) for job in fresh.values()))
        ]

    def claim(self, job: Job) -> bool:
        """Whether it is this machine's to start. Call it in the transaction that begins the attempt."""
        self._unstarted.discard(job.name)
        return True

    def release(self, task: TaskId) -> Job:
        """The core no longer holds it."""
        self._unstarted.discard(task)
        return self.jobs.pop(task)

    def drop(self, job: Job) -> None:
        """It was cancelled."""
        self._retries = deque(other for other in self._retries if other.id != job.id)
        if job.name in self.jobs:
            self.release(job.name)

    def note_time(self, seconds: float) -> None:
        """That a job has taken."""

    def again(self, job: Job) -> None:
        self._retries.append(job)

    def start_over(self) -> None:
        """Jobs that were passed may be waiting again."""
        self._fed_up_to = 0
