"""What the machine and its user are doing. A thing is looked at only if a setting asks, and a costly one seldom."""

import math
import os
from collections.abc import Collection
from pathlib import Path

from stoker._client.context import Context
from stoker._devices._probe.sysfs import ROOT_VARIABLE
from stoker._system.activity import Sensors, running_programs

_INPUTS_EVERY_S = 10
_BATTERY_EVERY_S = 5
_PROGRAMS_EVERY_S = 5
_HEAT_EVERY_S = 2
_COOLING_C = 10
_UNSEEN = (
    "Only typing in terminals counts as using the computer, since the client may not open the keyboard or the mouse. "
    "For them to count, add its user to the group `input`, which lets that user and its tasks read all that is typed"
)


class Surroundings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.sensors = Sensors(Path(os.environ.get(ROOT_VARIABLE) or "/"))
        self._looked_at: dict[str, float] = {}
        self._on_battery = False
        self._programs: set[str] = set()
        self._hot = False
        self._told_of_inputs = False

    def idle_s(self, now: float, tick: float) -> float | None:
        if self._due("inputs", _INPUTS_EVERY_S, tick):
            self.sensors.find_inputs(self._context.options.ignored_ttys)
            if self.sensors.inputs_refused and not self._told_of_inputs:
                self._told_of_inputs = True
                self._context.log.say(_UNSEEN)
        return self.sensors.idle_s(now)

    def on_battery(self, tick: float) -> bool:
        if self._due("battery", _BATTERY_EVERY_S, tick):
            self._on_battery = self.sensors.on_battery()
        return self._on_battery

    def runs_any(self, programs: Collection[str], tick: float) -> bool:
        if programs and self._due("programs", _PROGRAMS_EVERY_S, tick):
            self._programs = running_programs()
        return any(os.path.basename(program).lower() in self._programs for program in programs)

    def too_hot(self, tick: float) -> bool:
        """From the limit, until it is 10 degrees cooler."""
        limit, log = self._context.options.max_cpu_temperature, self._context.log
        if limit is None:
            self._hot = False
            log.settle("heat")
        elif self._due("heat", _HEAT_EVERY_S, tick):
            degrees = self.sensors.cpu_temperature_c()
            self._hot = degrees is not None and (degrees > limit - _COOLING_C if self._hot else degrees >= limit)
            if degrees is None:
                cause = "no sensor gives the processor's temperature. Load its driver, such as coretemp or k10temp"
                log.alert(f"<max_cpu_temperature> has no effect, since {cause}", topic="heat")
            else:
                log.settle("heat")
        return self._hot

    def _due(self, what: str, every_s: float, tick: float) -> bool:
        if due := tick - self._looked_at.get(what, -math.inf) >= every_s:
            self._looked_at[what] = tick
        return due
