"""What the store knows about batches and jobs, whether or not one is running."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from stoker._local import remote
from stoker._local.views import AttemptView, Failure, JobRow, JobView, Status
from stoker._model.batch import JobState
from stoker._model.errors import InputError
from stoker._model.work import Outcome
from stoker._station import output
from stoker._station.requests import AskStatus, AskWhy, ask
from stoker._station.views import WaitingJob, Why
from stoker._store import Attempt, Counts, Job, Project, StoredBatch
from stoker._wording.text import listing

_TAIL_LINES = 10
_TAIL_BYTES = 4096
_NOT_RUNNING = Why("not_running", "no `stoker run` is working on this batch; the command that began it resumes it")


def find_batch(project: Project, name: str | None) -> StoredBatch:
    """With no name, the batch that was run last."""
    batches = project.batches()
    if not batches:
        raise InputError(f"No batch has been run in {project.layout.root}, or submitted to it.")
    for batch in batches:
        if name in (None, batch.spec.name):
            return batch
    names = listing([batch.spec.name for batch in batches], most=10)
    raise InputError(f"There is no batch `{name}` in {project.layout.root}, which holds {names}.")


def find_job(project: Project, batch: StoredBatch, text: str) -> Job:
    jobs = project.find_jobs(batch.id, text, limit=4)
    if len(jobs) == 1:
        return jobs[0]
    if jobs:
        raise InputError(f"`{text}` matches several jobs, such as {listing([job.name for job in jobs])}. Name one.")
    examples = listing([job.name for job in project.jobs(batch.id, limit=2)])
    raise InputError(f"Batch {batch.spec.name} has no job `{text}`. Give a number, or a name such as {examples}.")


def overview(project: Project, name: str | None) -> Status:
    """With no name, of the last batch. A server may have none yet."""
    if name is None and not project.batches() and (server := remote.server(project)):
        found = Status(batch="", active=False, jobs=Counts(), server=server)
    else:
        found = status(project, find_batch(project, name))
    return replace(found, hosts=remote.hosts(project))


def status(project: Project, batch: StoredBatch) -> Status:
    server = remote.server(project)
    if (found := _live(project, batch)) is None:
        counts, stranded = project.counts(batch.id), len(project.running_here(batch.id))  # by a run that was killed
        counts.waiting, counts.running = counts.waiting + stranded, counts.running - stranded
        first = list(project.jobs(batch.id, JobState.WAITING, limit=1))
        waiting = tuple(WaitingJob(job.name, why) for job in first if (why := remote.why_unfinished(project, job)))
        served = server is not None and server.running and batch.id in project.published()
        active = served and counts.waiting + counts.running > 0
        found = Status(batch=batch.spec.name, active=active, jobs=counts, waiting=waiting)
    others = tuple(other.spec.name for other in project.batches() if other.id != batch.id)
    return replace(found, other_batches=others, server=server)


def _live(project: Project, batch: StoredBatch) -> Status | None:
    found = ask(project.layout, AskStatus(), Status)
    return found if found and found.batch == batch.spec.name else None


def job_list(project: Project, batch: StoredBatch) -> list[JobRow]:
    states = dict.fromkeys(() if _live(project, batch) else project.running_here(batch.id), JobState.WAITING)
    return [
        JobRow(job.name, job.number, states.get(job.id, job.state), job.work.parameters, job.work.line, job.verdict)
        for job in project.jobs(batch.id)
    ]


def telling(attempts: list[Attempt]) -> Attempt:
    """The one that a job's end came from: the accepted one, or else the last."""
    return next((attempt for attempt in attempts if attempt.accepted), attempts[-1])


def job_view(project: Project, batch: StoredBatch, job: Job) -> JobView:
    from stoker._model.template import arguments  # slow to load, and `stoker status` does without

    is_last = project.batches()[0].id == batch.id  # and so the one that is running, if any is
    unfinished = job.state in (JobState.WAITING, JobState.RUNNING)
    live = ask(project.layout, AskWhy(job.name), Why) if is_last and unfinished else None
    job = project.job(job.id)  # it may have ended meanwhile
    attempts = project.attempts(job.id)
    state = JobState.WAITING if not live and job.id in project.running_here(batch.id) else job.state
    why = live or remote.why_unfinished(project, job) or _NOT_RUNNING
    if job.state is JobState.DONE:
        why = Why("done", f"it succeeded on {telling(attempts).place}")
    elif job.state is JobState.FAILED:
        why = Why("failed", job.verdict or "", "`stoker logs JOB` shows its output. `--retry-failed` runs it again.")
    commands = {program.variant.id: program.command for program in batch.spec.programs}
    command = commands.get(telling(attempts).variant if attempts else "", batch.spec.programs[0].command)
    return JobView(
        job=job.name,
        number=job.number,
        batch=batch.spec.name,
        state=state,
        command=job.work.line or shlex.join(arguments(command, job.work.parameters)),
        parameters=job.work.parameters,
        why=why,
        attempts=tuple(_attempt_view(n, attempt, live is not None) for n, attempt in enumerate(attempts, 1)),
    )


def _attempt_view(number: int, attempt: Attempt, live: bool) -> AttemptView:
    return AttemptView(
        number=number,
        variant=attempt.variant,
        place=attempt.place,
        cards=attempt.cards,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
        outcome=attempt.outcome or ("running" if live or attempt.host else Outcome.STOPPED),
        exit_status=attempt.exit_status,
        detail=attempt.detail,
        host=attempt.host,
    )


def failures(project: Project, batch: StoredBatch, limit: int) -> tuple[Failure, ...]:
    found = []
    for job in list(project.jobs(batch.id, JobState.FAILED, limit=limit)):
        attempts = project.attempts(job.id)  # a job that was cancelled may have none
        stderr = _last_lines(project.layout.logs(attempts[-1].id)[1]) if attempts else ()
        folder = project.layout.remains(job.id)
        found.append(
            Failure(job.name, job.work.line, job.verdict or "", stderr, str(folder) if folder.exists() else None)
        )
    return tuple(found)


def _last_lines(path: Path) -> tuple[str, ...]:
    lines = output.read_end(path, _TAIL_BYTES)[0].split("\n")
    return tuple(line for line in lines if line.strip())[-_TAIL_LINES:]
