"""How a running batch or client answers the control socket. What the two have in common is here."""

import time
from abc import ABC, abstractmethod

from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.commands import StartTask
from stoker._model.errors import InputError
from stoker._model.work import WHOLE
from stoker._station import requests as q
from stoker._station import sights
from stoker._station.inbox import Inbox
from stoker._station.station import Station
from stoker._station.timeline import CPU, Stretch
from stoker._station.views import Why
from stoker._wording import reasons as wording

_STEPS_IN_VIEW = 600  # what is shorter than this part of a timeline cannot be seen alone
_LINES_IN_A_REPORT = 200


class Answers(ABC):
    uses_cards = True

    def __init__(self, station: Station, inbox: Inbox) -> None:
        self._station = station
        self._inbox = inbox
        self._shift_s = 0.0  # from the station's clock to the calendar

    async def __call__(self, request: q.Request) -> object:
        if isinstance(request, q.AskDevices) and request.order and request.order.device in self._station.devices:
            self._inbox.post(request.order)
        await self._inbox.caught_up()
        if not isinstance(request, q.Give):
            return self._answer(request)
        try:
            receipt = sights.Receipt(self.obey(request.order))
        except InputError as error:
            return sights.Receipt(str(error), obeyed=False)
        self._inbox.post(e.Woke())
        await self._inbox.caught_up()
        return receipt

    def _answer(self, request: q.Request) -> object:
        match request:
            case q.AskStatus():
                return self.status()
            case q.AskDevices():
                return self._station.view() if self.uses_cards else None
            case q.AskWhy():
                return self.why(request.job)
            case q.AskOverview():
                return self.overview()
            case q.AskTimeline():
                return self.timeline(request.window_s)
            case q.AskLog():
                return self.log()
            case q.AskJobs():
                return self.jobs(request.wanted)
            case q.AskJob():
                return self.job(request.id)
            case q.AskLive():
                return [self.live(id, name) for id, name in request.jobs.items()]
        from stoker._station import moment

        station, lines = self._station, self.log()[-_LINES_IN_A_REPORT:]
        return moment.take(station.host, station.clock(), station.reader, station.names, lines)

    @abstractmethod
    def status(self) -> object: ...

    @abstractmethod
    def why(self, job: str) -> Why | None: ...

    @abstractmethod
    def overview(self) -> sights.Overview: ...

    @abstractmethod
    def log(self) -> list[sights.Line]: ...

    @abstractmethod
    def obey(self, order: sights.Order) -> str:
        """Returns what it did, in words, or raises InputError. An order for a card comes as `AskDevices`."""

    def jobs(self, wanted: sights.Filter) -> sights.Jobs | None:
        return None

    def job(self, id: str) -> sights.JobDetail | None:
        return None

    def live(self, id: str, name: str) -> sights.Job | None:
        return None

    def place(self, job: sights.Job, start: StartTask) -> None:
        """Adds what a running job holds."""
        job.cards = tuple(self._station.numbers[card] for card in start.cards)
        job.suspended = self._station.recorder.is_suspended(start.task)
        job.cpus = start.variant.demand.cpus / WHOLE

    def usage(self) -> dict[str, sights.Usage]:
        recorder = self._station.recorder
        recorder.catch_up(self._station.clock())
        return {lane: sights.Usage(t.busy_s, dict(t.idle_s)) for lane, t in recorder.tracks.items() if lane != CPU}

    def timeline(self, window_s: float) -> sights.Timeline:
        """Up to now, and from no earlier than anything is known."""
        station, now = self._station, self._station.clock()
        if abs(time.time() - now - self._shift_s) > 1:  # or else it stays, since a page knows a bar by its start
            self._shift_s = time.time() - now
        station.recorder.catch_up(now)
        tracks, shift = station.recorder.tracks, self._shift_s
        start = max(now - window_s, min((track.since for track in tracks.values()), default=now))
        lanes = []
        for lane in sorted(tracks, key=lambda lane: (lane == CPU, station.numbers.get(lane, 0))):
            stretches = tracks[lane].stretches(start, now, (now - start) / _STEPS_IN_VIEW)
            name = "CPU" if lane == CPU else f"Card {station.numbers[lane]}"
            model = "" if lane == CPU else station.devices[lane].model
            bars = [self._bar(stretch, shift, lane == CPU) for stretch in stretches]
            lanes.append(sights.Lane(name, model, tracks[lane].since + shift, bars))
        return sights.Timeline(start + shift, now + shift, lanes)

    def _bar(self, stretch: Stretch, shift: float, on_cpu: bool) -> sights.Bar:
        start, end, cause = round(stretch.start + shift, 3), round(stretch.end + shift, 3), stretch.cause
        if cause is None:
            name = self._station.names(stretch.task)
            return sights.Bar(start, end, stretch.outcome, name, stretch.row, stretch.count)
        words = "no waiting job can use it" if on_cpu and cause == r.NoWork() else self._station.words(cause)
        return sights.Bar(start, end, "idle", words, reason=wording.code(cause))
