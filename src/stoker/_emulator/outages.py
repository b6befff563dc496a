"""When things are up and down. It is all drawn before the run, so it does not depend on the policy.

Each thing starts up with the chance that its fraction gives, and flips at most once a step. The user's activity and the
network move on only while the host is on, and the GPUs' activity only while the host is active.
"""

from collections.abc import Iterator
from math import ceil, exp
from random import Random

from stoker._emulator.scenario import STEP_S, Scenario, Uptime
from stoker._model.units import DAY_S

Thing = tuple[str, str]  # what is up or down, and the name of its project or card

ON, ACTIVE, GPU_ACTIVE, CONNECTED = ("on", ""), ("active", ""), ("gpu_active", ""), ("connected", "")


class Outages:
    def __init__(self, scenario: Scenario, seed: int, steps: int) -> None:
        self.down: set[Thing] = set()
        self._seed = seed
        self._steps = steps
        self._history = scenario.histories.get(seed, ())
        last_s = max((flip.at_s for flips in scenario.histories.values() for flip in flips), default=0)
        self._recorded = ceil((last_s + 1) / DAY_S) * DAY_S // STEP_S  # after these steps, chance takes over
        self._flips: list[tuple[int, Thing, bool]] = []
        on = self._add(ON, scenario.on, replay="host")
        active = self._add(ACTIVE, scenario.active, on)
        self._add(CONNECTED, scenario.connected, on)
        self._add(GPU_ACTIVE, scenario.gpu_active, [a and b for a, b in zip(on, active, strict=True)])
        for project in scenario.projects:
            self._add(("reachable", project.name), project.reachable, replay=project.name)
            self._add(("stocked", project.name), project.stocked)
        for card in scenario.cards:
            self._add(("present", card.device.id), card.present)
            self._add(("sound", card.device.id), card.sound)
        self._flips.sort(reverse=True)

    @property
    def next_step(self) -> int:
        return self._flips[-1][0] if self._flips else self._steps

    def move_to(self, step: int) -> bool:
        """Returns whether anything has changed."""
        changed = False
        while self._flips and self._flips[-1][0] <= step:
            _, thing, up = self._flips.pop()
            (self.down.discard if up else self.down.add)(thing)
            changed = True
        return changed

    def _add(self, thing: Thing, uptime: Uptime, moving: list[bool] | None = None, replay: str = "") -> list[bool]:
        recorded = {ceil(flip.at_s / STEP_S): flip.up for flip in self._history if flip.what == replay}
        if uptime.fraction >= 1 and not recorded:
            return [True] * self._steps
        ups = list(self._draw(Random(f"{self._seed} {thing}"), uptime, moving, recorded))
        befores = [True, *ups]
        self._flips += [(step, thing, up) for step, up in enumerate(ups) if up != befores[step]]
        return ups

    def _draw(self, rng: Random, uptime: Uptime, moving: list[bool] | None, known: dict[int, bool]) -> Iterator[bool]:
        fraction, up = uptime.fraction, rng.random() < uptime.fraction
        chances = {True: float(fraction <= 0), False: float(fraction >= 1)}
        if 0 < fraction < 1:
            means_s = {True: uptime.mean_s, False: uptime.mean_s * (1 / fraction - 1)}
            chances = {state: 1 - exp(-STEP_S / mean_s) for state, mean_s in means_s.items()}
        for step in range(self._steps):
            if known and step < self._recorded:
                up = known.get(step, up)
            elif step and (moving is None or moving[step]) and rng.random() < chances[up]:
                up = not up
            yield up
