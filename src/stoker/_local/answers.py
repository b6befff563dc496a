"""A running batch's answers on the control socket."""

import contextlib
import time

import msgspec
from msgspec.structs import asdict

from stoker._local.books import Books
from stoker._local.views import Kind, Status
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.errors import InputError
from stoker._station import sights
from stoker._station.answers import Answers
from stoker._station.inbox import Inbox
from stoker._station.station import Station
from stoker._station.views import RunningJob, Why
from stoker._store import Layout
from stoker._system.files import write_whole
from stoker._wording.text import sentence

KEEPSAKE = "last_run.json"
_HALTS = {
    "pause": Why("paused", "the batch is paused on this machine: its jobs here are suspended, and keep their memory"),
    "drain": Why("drained", "the batch is drained on this machine: its jobs here finish, and no more start"),
}


class BatchAnswers(Answers):
    def __init__(self, station: Station, inbox: Inbox, books: Books) -> None:
        super().__init__(station, inbox)
        self.uses_cards = any(variant.demand.cards for variant in books.batch.spec.variants)
        self._books = books
        self._halted: Why | None = None

    def status(self) -> Status:
        station, now = self._station, time.monotonic()
        running = tuple(
            RunningJob(
                task,
                attempt.start.variant.id,
                tuple(station.numbers[card] for card in attempt.start.cards),
                round(now - attempt.started_at, 3),
                station.why(station.host.explain(task) or r.Unverified()),
            )
            for task, attempt in self._books.attempts.items()
        )
        return Status(
            batch=self._books.batch.spec.name,
            active=True,
            jobs=self._books.counts,
            eta_s=self._books.eta_s(),
            running=running,
            waiting=station.waiting(),
            devices=station.cards() if self.uses_cards else (),
        )

    def why(self, job: str) -> Why | None:
        """A job that the core has not been given yet waits for what the newest one that it has waits for."""
        host = self._station.host
        reason = host.explain(job) or next(filter(None, map(host.explain, reversed(host.first_waiting()))), None)
        return self._station.why(reason) if reason else None

    def overview(self) -> sights.Overview:
        books, station = self._books, self._station
        running = (self.live(str(attempt.job.id), task) for task, attempt in books.attempts.items())
        return sights.Overview(
            role="run",
            name=books.batch.spec.name,
            active=True,
            counts={state: count for state, count in asdict(books.counts).items() if state != "total"},
            halted=self._halted,
            verbs=("resume",) if self._halted else ("pause", "drain"),
            eta_s=None if self._halted else books.eta_s(),
            cores=station.cores,
            cards=station.cards() if self.uses_cards else (),
            usage=self.usage() if self.uses_cards else {},
            running=tuple(running),
            waiting=station.waiting(),
            problems=station.notes if self.uses_cards else (),
        )

    def log(self) -> list[sights.Line]:
        return [sights.Line(news.at, news.kind.level, news.kind, news.text) for news in self._books.recent_news()]

    def live(self, id: str, name: str) -> sights.Job:
        job = sights.Job(id=id, name=name, state="waiting", verbs=("cancel",), why=self.why(name))
        if attempt := self._books.attempts.get(name):
            job.state, job.note = "running", attempt.job.work.line or ""
            self.place(job, attempt.start)
            job.elapsed_s = time.monotonic() - attempt.started_at
        return job

    def obey(self, order: sights.Order) -> str:
        if order.of == "machine" and order.verb in (*_HALTS, "resume"):
            self._halted = _HALTS.get(order.verb)
            pause = e.Pause(e.Cause.USER, endless=order.verb == "pause") if self._halted else None
            self._inbox.post(e.ActivityChanged(e.Activity(tasks=pause)))
            words = sentence(self._halted.text if self._halted else "the batch is resumed")
        elif self._books.finished:
            raise InputError("The batch has just ended. Give the order again.")
        else:
            words, withdrawn = self._books.obey(order)
            self._inbox.post(e.TasksWithdrawn(withdrawn))
        self._books.say(Kind.NOTE, words)
        return words

    def leave_keepsake(self, layout: Layout) -> None:
        kept = sights.Keepsake(self._books.batch.spec.name, self.timeline(float("inf")), self.log())
        with contextlib.suppress(OSError):  # nothing but the dashboard would miss it
            write_whole(layout.root / KEEPSAKE, msgspec.json.encode(kept), 0o600, durable=False)
