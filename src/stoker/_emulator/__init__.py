"""The client's scheduler, unchanged, on a simulated machine with simulated projects."""

from stoker._emulator.figures import Figures
from stoker._emulator.harsh import harsher
from stoker._emulator.reading import read_scenario
from stoker._emulator.scenario import Scenario
from stoker._emulator.timeline import Timeline
from stoker._emulator.world import Outcome, simulate

__all__ = ["Figures", "Outcome", "Scenario", "Timeline", "harsher", "read_scenario", "simulate"]
