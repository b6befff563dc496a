"""The project's side of a run: stores and announces what comes of its jobs."""

import heapq
import time
from collections import deque
from collections.abc import Callable

from stoker._local.attempts import Attempt
from stoker._local.feeding import Feeder
from stoker._local.views import Kind, News
from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.batch import JobState
from stoker._model.run_times import RunTimes
from stoker._model.work import Outcome, TaskId
from stoker._station.sights import Order
from stoker._station.station import Station
from stoker._store import Job, Project, StoredBatch
from stoker._store.links import link_result
from stoker._wording import text

_SUSPICIOUS = 5
_NEWS_KEPT = 1000  # of starts and successes, and as many of the rest, which those would otherwise push out


class Books:
    def __init__(self, project: Project, batch: StoredBatch, station: Station, feeder: Feeder) -> None:
        self.batch = batch
        self.feeder = feeder
        self.counts = project.counts(batch.id)
        self.attempts: dict[TaskId, Attempt] = {}  # that have no outcome yet
        self._news: list[News] = []
        self._retries_said: dict[int, News] = {}  # in this step, by job
        self._is_synced = True
        self._routine: deque[News] = deque(maxlen=_NEWS_KEPT)
        self._notable: deque[News] = deque(maxlen=_NEWS_KEPT)
        self._cancelled: set[TaskId] = set()  # attempts that are being stopped
        self._project = project
        self._station = station
        self._times = RunTimes()
        self._unconfirmed: dict[str, int] = {}  # by cards that have worked: failures since, with no second opinion
        self._after_commit: list[Callable[[], None]] = []

    @property
    def finished(self) -> bool:
        if self.counts.waiting > 0 or self.counts.running > 0:
            return False
        self.recount()  # other machines may have a part in them
        return not (self.counts.waiting or self.counts.running or self.feeder.owes_a_try)

    def recount(self) -> None:
        self.counts = self._project.counts(self.batch.id)

    def record(self, step: c.Step) -> None:
        """Only the next `take_news` syncs it, so a new job does not wait for the disk."""
        starts = [command for command in step.commands if isinstance(command, c.StartTask)]
        if not (step.changes or starts or self._cancelled):
            return
        self._is_synced, self._retries_said = False, {}
        with self._project.db.unsynced_transaction():
            for change in step.changes:
                self._record(change)
            for task in [task for task in self._cancelled if not self._station.host.explain(task)]:
                self._end_cancelled(self.attempts.pop(task))
            for start in starts:
                self._begin(start)
        while self._after_commit:
            self._after_commit.pop()()

    def say(self, kind: Kind, words: str) -> None:
        self._news.append(News(kind, words, self.counts.done + self.counts.failed, self.counts.total))

    def take_news(self) -> list[News]:
        """What it tells of is on the disk."""
        if not self._is_synced:
            self._project.db.sync()
            self._is_synced = True
        news, self._news = self._news, []
        for item in news:
            (self._routine if item.kind in (Kind.START, Kind.DONE) else self._notable).append(item)
        return news

    def recent_news(self) -> list[News]:
        return list(heapq.merge(self._routine, self._notable, key=lambda news: news.at))

    def obey(self, order: Order) -> tuple[str, tuple[TaskId, ...]]:
        """Returns what was done, and the tasks that the core must let go of."""
        from stoker._local import orders

        job, words = orders.carry_out(self._project, self.batch.id, order)
        self.recount()
        if job is None or order.verb == "retry":
            self.feeder.start_over()
            return words, ()
        if job.name in self.attempts:
            self._cancelled.add(job.name)
        else:
            self.feeder.drop(job)
        return words, (job.name,)

    def eta_s(self) -> float | None:
        """What is left, over the rate at which the running jobs get through it."""
        means = self._times.means_s
        if not means or not self.attempts:
            return None
        left, rate, longest = float(self.counts.waiting), 0.0, 0.0
        for attempt in self.attempts.values():
            mean = max(1e-3, means.get(attempt.start.variant.id, max(means.values())))
            rest = max(0.0, mean - (time.monotonic() - attempt.started_at))
            left, rate, longest = left + rest / mean, rate + 1 / mean, max(longest, rest)
        return max(left / rate, longest)

    def _begin(self, start: c.StartTask) -> None:
        job = self.feeder.jobs[start.task]
        if not self.feeder.claim(job):
            self.feeder.release(job.name)
            return
        place = self._station.place(start.cards)
        attempt = self._project.begin_attempt(time.time(), job.id, start.variant.id, start.cards, place)
        self.attempts[job.name] = Attempt(attempt, job, start, place)
        self.counts.waiting -= 1
        self.counts.running += 1
        self.say(Kind.START, f"{job.name} on {place}" + (f": {job.work.line[:100]}" if job.work.line else ""))

    def _record(self, change: c.Change) -> None:
        words = self._station.words
        match change:
            case c.AttemptEnded():
                self._end(self.attempts.pop(change.task), change.outcome, change.reason)
            case c.TaskFailed():
                self._fail(self.feeder.release(change.task), change.reason)
            case c.TaskStrayed() if attempt := self.attempts.get(change.task):
                attempt.strayed_to = self._station.place([change.device])
                advice = "Does it set CUDA_VISIBLE_DEVICES itself?"
                self.say(Kind.CARD, f"{change.task} was given {attempt.place}, but uses {attempt.strayed_to}. {advice}")
            case c.CardChanged():
                self.say(Kind.CARD, words(r.CardTrouble(change.device, change.reason)))
            case c.VariantKeptOff():
                self.say(Kind.CARD, words(change.reason))

    def _end(self, attempt: Attempt, outcome: Outcome, reason: r.Reason) -> None:
        assert attempt.exit
        job, variant = attempt.job, attempt.start.variant.id
        detail = self._station.words(reason) + (f"; it also used {attempt.strayed_to}" if attempt.strayed_to else "")
        self._project.end_attempt(attempt.ended_at, attempt.id, outcome, attempt.exit.status, detail)
        self.counts.running -= 1
        if outcome is not Outcome.SUCCEEDED:
            self.counts.waiting += 1
            kind = Kind.STOPPED if outcome is Outcome.STOPPED else Kind.RETRY
            self.say(kind, f"{job.name} on {attempt.place}: {detail.removeprefix(f'{attempt.place}: ')}")
            if kind is Kind.RETRY:
                self._retries_said[job.id] = self._news[-1]
            return
        self.feeder.release(job.name)
        self.feeder.note_time(attempt.seconds)
        self.counts.done += 1
        if attempt.start.cards:
            self._unconfirmed[attempt.place] = 0
        self._times.add(variant, attempt.seconds)
        if self.batch.spec.cwd is None:
            self._after_commit.append(lambda: link_result(self._project.layout, self.batch.spec.name, job.name, job.id))
        self.say(Kind.DONE, f"{job.name} on {attempt.place} in {text.duration(attempt.seconds)}")

    def _end_cancelled(self, attempt: Attempt) -> None:
        """The core says nothing of a task that was withdrawn. One that finished before it could be stopped is done."""
        from stoker._local import orders

        assert attempt.exit
        self._cancelled.remove(attempt.job.name)
        if attempt.exit.ok:
            self._end(attempt, Outcome.SUCCEEDED, r.Exited(attempt.exit))
            return
        self._end(attempt, Outcome.STOPPED, r.Withdrawn())
        self.feeder.drop(attempt.job)
        orders.cancel(self._project, self.batch.id, attempt.job)
        self.recount()

    def _fail(self, job: Job, reason: r.Reason) -> None:
        if self._project.job(job.id).state is not JobState.WAITING:  # another machine has taken it
            return
        attempts = self._project.attempts(job.id)
        last = next((attempt for attempt in reversed(attempts) if attempt.outcome is Outcome.FAILED), attempts[-1])
        verdict = last.detail or ""
        if len(attempts) > 1:
            verdict += f"; {self._station.words(reason)} ({len(attempts)} attempts in all)"
        if not self._project.count_failure(job.id, self.batch.spec.retries, verdict):
            self.feeder.again(job)
            return
        self.counts.waiting -= 1
        self.counts.failed += 1
        if retry := self._retries_said.pop(job.id, None):  # its last attempt is not followed by another after all
            self._news.remove(retry)
        self.say(Kind.FAILED, f"{job.name} on {last.place}: {verdict}")
        if last.place in self._unconfirmed and all(attempt.cards == last.cards for attempt in attempts):
            self._unconfirmed[last.place] += 1
            if self._unconfirmed[last.place] == _SUSPICIOUS:
                doubt = f"{_SUSPICIOUS} jobs in a row have failed on {last.place}, with no other card to try them on."
                self.say(Kind.CARD, f"{doubt} If it is at fault, mend it and use --retry-failed.")
