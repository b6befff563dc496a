"""The user's orders to retry and to cancel, as they change the store. Whoever calls these holds the run's lock."""

import time

from stoker._model.batch import JobState
from stoker._model.errors import InputError
from stoker._station.sights import Order, Verb
from stoker._store import Job, Project, browsing, served
from stoker._wording.text import count

VERBS: dict[JobState, tuple[Verb, ...]] = {
    JobState.WAITING: ("cancel",),
    JobState.RUNNING: ("cancel",),
    JobState.FAILED: ("retry",),
    JobState.DONE: (),
}


def job_with(project: Project, batch: int, id: str) -> Job:
    if (found := browsing.find(project.db, batch, id)) is None:
        raise InputError(f"The batch has no job `{id}`.")
    return project.job(found)


def carry_out(project: Project, batch: int, order: Order) -> tuple[Job | None, str]:
    """Returns the job, if it was one, and what was done. One that runs here is left to the caller to stop."""
    if (order.of, order.verb) == ("failed", "retry"):
        with project.transaction():
            return None, f"Queued {count(served.retry_failed(project.db, batch), 'job')} again."
    if order.of != "job":
        raise InputError(f"There is nothing here to {order.verb}.")
    job = job_with(project, batch, order.id)
    if order.verb not in VERBS[job.state]:
        raise InputError(
            f"Cannot {order.verb} {job.name}: it {'has' if job.state is JobState.FAILED else 'is'} {job.state}."
        )
    if order.verb == "cancel":
        cancel(project, batch, job)
        return job, f"Cancelled {job.name}."
    with project.transaction():
        served.retry_failed(project.db, batch, [job.id])
    return job, f"Queued {job.name} again."


def cancel(project: Project, batch: int, job: Job) -> None:
    with project.transaction():
        served.cancel(project.db, time.time(), batch, [job.id])
