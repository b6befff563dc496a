"""A run's directory as the dashboard sees it: the batch that was run last, from its store and from the run itself."""

import contextlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import asdict, replace

from stoker._local import history, orders, remote
from stoker._local.answers import KEEPSAKE
from stoker._model.batch import JobState
from stoker._model.errors import InputError
from stoker._station import output, sights
from stoker._station.requests import AskLive, AskLog, AskOverview, AskTimeline, Give, ask
from stoker._station.views import Why
from stoker._store import Job, Layout, Project, StoredBatch, browsing, served
from stoker._store.leftovers import clear_up
from stoker._system.files import Lock

_STRANDED = Why("not_running", "its run was killed; the command that began the batch starts it again")


class BatchSource:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def overview(self) -> sights.Overview:
        if live := ask(self._layout, AskOverview(), sights.Overview):
            return live
        with self._opened() as (project, batch):
            counts = asdict(history.status(project, batch).jobs)
        del counts["total"]
        return sights.Overview(role="run", name=batch.spec.name, active=False, counts=counts)

    def jobs(self, wanted: sights.Filter) -> sights.Jobs:
        with self._opened() as (project, batch):
            counts, ids = browsing.page(project.db, batch.id, wanted.state, wanted.search, wanted.offset, sights.PAGE)
            rows = self._rows(project, [project.job(id) for id in ids])
        total = counts.get(wanted.state, 0) if wanted.state else sum(counts.values())
        return sights.Jobs(rows=rows, counts=counts, total=total, offset=wanted.offset)

    def job(self, id: str, attempt: int | None) -> sights.JobDetail:
        with self._opened() as (project, batch):
            job = orders.job_with(project, batch.id, id)
            view, attempts = history.job_view(project, batch, job), project.attempts(job.id)
            (row,) = self._rows(project, [job])
            row.why = row.why or view.why
            if not attempts:
                return sights.JobDetail(job=row, command=view.command)
            if not (attempt and 0 < attempt <= len(attempts)):
                attempt = attempts.index(history.telling(attempts)) + 1
            shown = attempts[attempt - 1]
            if shown.host:
                texts = [output.reported("What the host reported", served.task_stderr(project.db, shown.id) or "")]
            else:
                texts = list(map(output.tail, ("stdout", "stderr"), self._layout.logs(shown.id)))
        tries = (sights.Try(a.number, a.place, a.started_at, a.ended_at, a.outcome, a.detail) for a in view.attempts)
        return sights.JobDetail(
            job=row, command=view.command, attempts=tuple(tries), attempt=attempt, output=tuple(texts)
        )

    def timeline(self, window_s: float) -> sights.Timeline:
        if live := ask(self._layout, AskTimeline(window_s), sights.Timeline):
            return live
        kept = self._keepsake().timeline
        return replace(kept, start=max(kept.start, kept.end - window_s))

    def log(self) -> list[sights.Line]:
        return ask(self._layout, AskLog(), list[sights.Line]) or self._keepsake().log

    def give(self, order: sights.Order) -> sights.Receipt:
        if receipt := ask(self._layout, Give(order), sights.Receipt):
            return receipt
        try:
            lock = Lock(self._layout.lock)
        except BlockingIOError:
            raise InputError("A run has just started here. Give the order again.") from None
        try:
            with self._opened() as (project, batch):
                clear_up(project.db, self._layout)
                words = orders.carry_out(project, batch.id, order)[1]
        finally:
            lock.release()
        return sights.Receipt(f"{words} No run is active: the command that began the batch resumes it.")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Project, StoredBatch]]:
        with Project.open(self._layout) as project:
            yield project, history.find_batch(project, None)

    def _rows(self, project: Project, jobs: list[Job]) -> list[sights.Job]:
        unfinished = {str(job.id): job.name for job in jobs if job.state in (JobState.WAITING, JobState.RUNNING)}
        answered = ask(self._layout, AskLive(unfinished), list[sights.Job]) if unfinished else None
        live = {row.id: row for row in answered or ()}
        return [_row(project, job, live.get(str(job.id))) for job in jobs]

    def _keepsake(self) -> sights.Keepsake:
        with contextlib.suppress(OSError, msgspec.DecodeError), self._opened() as (_, batch):
            kept = msgspec.json.decode((self._layout.root / KEEPSAKE).read_bytes(), type=sights.Keepsake)
            if kept.batch == batch.spec.name:
                return kept
        return sights.Keepsake("", sights.Timeline(0.0, 0.0, []), [])


def _row(project: Project, job: Job, live: sights.Job | None) -> sights.Job:
    note, verbs = job.work.line or "", orders.VERBS[job.state]
    if live and (live.state == job.state or not project.has_releases()):  # else another machine may have it
        return replace(live, note=note)
    row = sights.Job(id=str(job.id), name=job.name, state=job.state, verbs=verbs, note=note)
    if job.state is JobState.FAILED:
        row.why = Why("failed", job.verdict or "")
    elif job.state is JobState.DONE and (attempts := project.attempts(job.id)):
        last = history.telling(attempts)
        row.why = Why("done", f"it succeeded on {last.place}")
        row.elapsed_s = last.ended_at - last.started_at if last.ended_at else None
    elif job.state is JobState.RUNNING:
        row.why = remote.why_unfinished(project, job) or _STRANDED
    return row
