"""The queue of files to move.

Each project has a lane for each direction, served in order of arrival, and the lanes take turns at the free places. A
file that meets passing trouble backs off by itself; after several such failures in a row its whole lane does.
"""

import asyncio
import random
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from stoker._client.context import Context
from stoker._client.log import Priority
from stoker._client.net.download import Download, discard_partial
from stoker._client.net.errors import Refused, WebError
from stoker._client.net.traffic import Meter, Moving, Traffic
from stoker._client.net.upload import Upload
from stoker._client.net.web import Web
from stoker._client.state import Project
from stoker._model.units import DAY_S
from stoker._wire.records import PRESENT, File, Status, Transfer
from stoker._wording.text import duration

_FIRST_BACKOFF_S = 4.0
_LONGEST_BACKOFF_S = 6 * 3600.0
_GIVE_UP_DAYS = 90
_FAILURES_THAT_STALL = 3


@dataclass(eq=False, slots=True)
class _Lane:
    project: Project
    upload: bool
    jobs: dict[str, "_Job"] = field(default_factory=dict)
    ready: OrderedDict[str, "_Job"] = field(default_factory=OrderedDict)
    running: dict["_Job", tuple[asyncio.Task[None], Meter]] = field(default_factory=dict)
    failures: int = 0  # in a row
    timer: asyncio.TimerHandle | None = None  # while it backs off
    served_at: float = 0.0


@dataclass(eq=False, slots=True)
class _Job:
    lane: _Lane
    name: str
    transfer: Transfer
    timer: asyncio.TimerHandle | None = None  # while it backs off

    @property
    def title(self) -> str:
        return f"{'upload' if self.lane.upload else 'download'} of {self.name}"


class Transfers:
    def __init__(
        self,
        context: Context,
        web: Web,
        ended: Callable[[Project, File], None],
        stalled: Callable[[Project, bool], None],
    ) -> None:
        """`stalled` hears when either of a project's lanes starts to back off, and when neither does any more."""
        self._context, self._web, self._ended, self._stalled = context, web, ended, stalled
        self._traffic = Traffic(context)
        self._lanes: dict[tuple[Project, bool], _Lane] = {}
        self._stalled_projects: set[Project] = set()
        self._tasks: set[asyncio.Task[None]] = set()  # including those that have been told to stop
        self._paused = False

    @property
    def over_quota(self) -> bool:
        return self._traffic.over_quota

    def history(self) -> list[tuple[int, float, float]]:
        return self._traffic.history()

    def progress(self, project: Project, file: File) -> Moving | None:
        job = self._find(project, file)
        return job.lane.running[job][1].read() if job and job in job.lane.running else None

    def backoff_s(self, project: Project, upload: bool) -> float:
        lane = self._lanes.get((project, upload))
        return max(lane.timer.when() - asyncio.get_running_loop().time(), 0.0) if lane and lane.timer else 0.0

    def download(self, project: Project, file: File) -> None:
        self._add(project, file, upload=False)

    def upload(self, project: Project, file: File) -> None:
        self._add(project, file, upload=True)

    def cancel(self, project: Project, file: File) -> None:
        """The file is no longer wanted."""
        job = self._find(project, file)
        if job:
            self._remove(job)
        discard_partial(project, file)
        if (stored := project.files.get(file.name)) and stored.transfer:
            stored.transfer = None
            project.save(stored)
        if job:
            self._move_on(project)

    def give_up(self, project: Project, file: File) -> None:
        if job := self._find(project, file):
            self._end(job, file, Refused("the user aborted it"))

    def retry(self, project: Project, file: File) -> None:
        if job := self._find(project, file):
            self._hurry(job)
            if job.name in job.lane.ready:
                job.lane.ready.move_to_end(job.name, last=False)
            self._reopen(job.lane)

    def retry_all(self) -> None:
        for lane in self._lanes.values():
            for job in lane.jobs.values():
                self._hurry(job)
            self._reopen(lane)

    def forget(self, project: Project) -> None:
        """Cancel all of a project's transfers."""
        for lane in filter(None, (self._lanes.pop((project, upload), None) for upload in (False, True))):
            for job in list(lane.jobs.values()):
                self._remove(job)
                if file := project.files.get(job.name):
                    self.cancel(project, file)
        self._move_on(project)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        for lane in self._lanes.values() if paused else ():
            for job in reversed(list(lane.running)):
                self._stop(job)
                lane.ready[job.name] = job
                lane.ready.move_to_end(job.name, last=False)
        self._start_some()

    async def close(self) -> None:
        self.pause(True)
        for lane in self._lanes.values():
            for job in list(lane.jobs.values()):
                self._remove(job)
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._traffic.flush()

    def _find(self, project: Project, file: File) -> _Job | None:
        lanes = filter(None, (self._lanes.get((project, upload)) for upload in (False, True)))
        return next((lane.jobs[file.name] for lane in lanes if file.name in lane.jobs), None)

    def _add(self, project: Project, file: File, upload: bool) -> None:
        if not project.attached:
            return
        job = self._find(project, file)
        if file.transfer is None or project.files.get(file.name) is not file:
            file.transfer = job.transfer if job else file.transfer or Transfer(is_upload=int(upload))
            project.save(file)
        if job:
            return
        file.transfer.first_request_time = file.transfer.first_request_time or time.time()
        lane = self._lanes.setdefault((project, upload), _Lane(project, upload))
        lane.jobs[file.name] = job = _Job(lane, file.name, file.transfer)
        self._queue(job, min(file.transfer.next_request_time - time.time(), _LONGEST_BACKOFF_S))
        self._start_some()

    def _queue(self, job: _Job, delay_s: float) -> None:
        job.timer = asyncio.get_running_loop().call_later(delay_s, self._wake, job) if delay_s > 0 else None
        if job.timer is None:
            job.lane.ready[job.name] = job

    def _wake(self, job: _Job) -> None:
        self._queue(job, 0)
        self._start_some()

    def _hurry(self, job: _Job) -> None:
        if job.timer:
            job.timer.cancel()
            job.transfer.next_request_time = 0.0
            self._save(job)
            self._queue(job, 0)

    def _reopen(self, lane: _Lane) -> None:
        _clear_timer(lane)
        self._start_some()

    def _start_some(self) -> None:
        options = self._context.options
        for upload in () if self._paused else (False, True):
            lanes = [lane for lane in self._lanes.values() if lane.upload == upload]
            while sum(len(lane.running) for lane in lanes) < max(options.max_file_xfers, 1):
                most = max(options.max_file_xfers_per_project, 1)
                open_lanes = [lane for lane in lanes if lane.ready and not lane.timer and len(lane.running) < most]
                if not open_lanes:
                    break
                self._start(min(open_lanes, key=lambda lane: (len(lane.running), lane.served_at)))

    def _start(self, lane: _Lane) -> None:
        _, job = lane.ready.popitem(last=False)
        meter = Meter(self._traffic, lane.upload)
        task = asyncio.create_task(self._attempt(job, meter))
        lane.running[job], lane.served_at = (task, meter), meter.created
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _attempt(self, job: _Job, meter: Meter) -> None:
        project, trouble = job.lane.project, None
        if file := project.files.get(job.name):
            self._context.log.say(f"Started {job.title}", project)
            try:
                if job.lane.upload:
                    await Upload(self._web, project, file, meter).run()
                else:
                    await Download(self._context, self._web, project, file, meter).run()
            except (Refused, WebError, OSError) as error:
                trouble = error
        if job not in job.lane.running or job.lane.running[job][1] is not meter:  # it was stopped at the last moment
            return
        file = project.files.get(job.name)
        if file is None or not project.attached:
            self._remove(job)
            self._move_on(project)
        elif trouble is None or isinstance(trouble, Refused):
            if trouble is None and meter.moved:
                self._traffic.note_file(meter.moved, meter.read().speed, job.lane.upload)
            job.lane.failures = 0
            _clear_timer(job.lane)
            self._end(job, file, trouble)
        else:
            self._back_off(job, file, getattr(trouble, "strerror", None) or str(trouble))

    def _back_off(self, job: _Job, file: File, cause: str) -> None:
        lane, transfer, now = job.lane, job.transfer, time.time()
        if now - transfer.first_request_time > _GIVE_UP_DAYS * DAY_S:
            self._end(job, file, Refused(f"it has failed for {_GIVE_UP_DAYS} days: {cause}"))
            return
        delay_s = _backoff_s(transfer.num_retries)
        transfer.num_retries += 1
        transfer.next_request_time = now + delay_s
        self._stop(job)
        self._queue(job, delay_s)
        self._context.log.say(f"Temporarily failed {job.title}: {cause}", lane.project)
        self._context.log.say(f"Backing off {duration(delay_s)} on {job.title}", lane.project)
        if lane.timer is None:  # files that fail together count once
            lane.failures += 1
            if lane.failures >= _FAILURES_THAT_STALL:
                delay_s = _backoff_s(lane.failures - _FAILURES_THAT_STALL)
                lane.timer = asyncio.get_running_loop().call_later(delay_s, self._reopen, lane)
        self._move_on(lane.project)

    def _end(self, job: _Job, file: File, refusal: Refused | None) -> None:
        project = job.lane.project
        self._remove(job)
        file.transfer, file.error_msg = None, str(refusal) if refusal else None
        if refusal:
            discard_partial(project, file)
            given_up = Status.UPLOAD_GIVEN_UP if job.lane.upload else Status.DOWNLOAD_GIVEN_UP
            file.status = int(refusal.status or given_up)
            self._context.log.say(f"Giving up on {job.title}: {refusal}", project, Priority.ERROR)
        else:
            file.status, file.uploaded = PRESENT, file.uploaded or job.lane.upload
            self._context.log.say(f"Finished {job.title}", project)
        project.save(file)
        self._move_on(project)
        self._ended(project, file)

    def _stop(self, job: _Job) -> None:
        task, meter = job.lane.running.pop(job)
        if task is not asyncio.current_task():
            task.cancel()
        job.transfer.time_so_far += time.monotonic() - meter.created
        job.transfer.last_bytes_xferred = meter.read().bytes_done or job.transfer.last_bytes_xferred
        self._save(job)

    def _save(self, job: _Job) -> None:
        if file := job.lane.project.files.get(job.name):
            file.transfer = job.transfer
            job.lane.project.save(file)

    def _remove(self, job: _Job) -> None:
        lane = job.lane
        if job in lane.running:
            self._stop(job)
        _clear_timer(job)
        lane.ready.pop(job.name, None)
        del lane.jobs[job.name]
        if not lane.jobs:
            lane.failures = 0
            _clear_timer(lane)

    def _move_on(self, project: Project) -> None:
        self._start_some()
        lanes = filter(None, (self._lanes.get((project, upload)) for upload in (False, True)))
        stalled = any(lane.failures >= _FAILURES_THAT_STALL for lane in lanes)
        if stalled != (project in self._stalled_projects):
            self._stalled_projects ^= {project}
            if project.attached:
                self._stalled(project, stalled)


def _clear_timer(owner: _Lane | _Job) -> None:
    if owner.timer:
        owner.timer.cancel()
    owner.timer = None


def _backoff_s(failures: int) -> float:
    return min(_FIRST_BACKOFF_S * 2.0 ** min(failures, 32), _LONGEST_BACKOFF_S) * random.uniform(0.5, 1.0)
