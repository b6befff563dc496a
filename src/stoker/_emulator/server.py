"""A project's server.

It draws an app by weight, takes its fastest version for a resource that still wants work, and sends a job unless that
would end after its deadline even if it ran from the moment that the client named. Each job is taken off the request for
its own resource, and a GPU job off that for the CPU too.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from stoker._client.work.versions import with_settings
from stoker._emulator.scenario import App, Job, Project, Scenario
from stoker._emulator.shaping import resource
from stoker._model.projects import CPU, Ask, Resource
from stoker._wire.records import AppVersion

MOST_JOBS = 10_000  # in one reply, lest estimates of next to nothing make it endless
TAIL_SHAPE = 2.0  # of a Pareto distribution: it has a mean, but no variance


@dataclass(slots=True)
class _Request:
    seconds: float
    instances: float
    delay_s: float

    @property
    def open(self) -> bool:
        return self.seconds > 0 or self.instances > 1e-9


class Server:
    def __init__(self, project: Project, scenario: Scenario, seed: int) -> None:
        self._project = project
        self._rng = Random(f"{seed} {project.name}")
        self._devices = Counter(card.device.kind for card in scenario.cards) + Counter({CPU: scenario.cores})
        self._fraction = max(scenario.on.fraction * scenario.active.fraction, 1e-9)

    def send(self, now: float, asks: Mapping[Resource, Ask]) -> Iterator[Job]:
        requests = {kind: _Request(ask.seconds, ask.instances, ask.delay_s) for kind, ask in asks.items()}
        left = [(app, [v for v in app.versions if resource(v) in requests]) for app in self._project.apps]
        for _ in range(MOST_JOBS):
            left = [(app, [v for v in versions if requests[resource(v)].open]) for app, versions in left]
            if not (left := [pair for pair in left if pair[1]]):
                return
            ((app, versions),) = self._rng.choices(left, [app.weight for app, _ in left])
            version = max(versions, key=lambda each: each.flops)
            said_flop = max(0.0, self._rng.gauss(app.said_flop, app.said_deviation))
            run_s = said_flop / version.flops
            if requests[resource(version)].delay_s + run_s > app.latency_s:
                versions.remove(version)
                continue
            self._take_off(requests, with_settings(version, self._project.config), run_s / self._fraction)
            yield Job(version=version, flop=self._size(app), said_flop=said_flop, deadline=now + app.latency_s)

    def _take_off(self, requests: dict[Resource, _Request], version: AppVersion, seconds: float) -> None:
        uses = {CPU: version.avg_ncpus} | ({resource(version): version.coproc.count} if version.coproc else {})
        for kind, use in uses.items():
            if request := requests.get(kind):
                request.seconds -= seconds * use
                request.instances -= use
                request.delay_s += seconds * use / self._devices[kind]

    def _size(self, app: App) -> float:
        flop = app.flop * self._rng.lognormvariate(-(app.spread**2) / 2, app.spread) if app.spread else app.flop
        return flop * self._rng.paretovariate(TAIL_SHAPE) if app.tail and self._rng.random() < app.tail else flop
