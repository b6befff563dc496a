"""Builds the probe app, a real BOINC application, and reads its log. tests/doubles/probe_app.c lists its options."""

import dataclasses
import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.doubles.build import SOURCES
from tests.support.command import alive, eventually
from tests.support.driver import _shared_folder

_HEADERS = Path("/usr/include/boinc")


@dataclasses.dataclass(frozen=True)
class Event:
    time: float
    pid: int
    task: str
    kind: str
    fields: dict[str, str]

    def __getitem__(self, name):
        return self.fields[name]


class ProbeLog:
    """What the apps themselves say. Cards are numbered by their position in the driver double."""

    def __init__(self, folder, driver):
        self.path = folder / "probe.log"
        self._driver = driver

    def events(self, kind=None, task=None):
        found = []
        for line in self.path.read_text().split("\n")[:-1] if self.path.exists() else []:
            time, pid, name, event, *pairs = line.split()
            found.append(Event(float(time), int(pid), name, event, dict(pair.split("=", 1) for pair in pairs)))
        return [event for event in found if kind in (None, event.kind) and task in (None, event.task)]

    def wait(self, kind, count=1, task=None):
        """All the events of that kind, once there are at least `count`."""
        eventually(lambda: len(self.events(kind, task)) >= count, f"{count} of {kind} from {task or 'any task'}")
        return self.events(kind, task)

    def release(self, name="go"):
        """Ends the jobs that run `--until` that name, now and from now on. A task's name ends that one job."""
        self.path.with_name(name).touch()

    def card(self, context):
        addresses = [self._driver.pci(index) for index in range(len(self._driver.cards))]
        return addresses.index(context["pci"].lower())

    def cards(self, task=None):
        """The card of each context opened so far, in order."""
        return [self.card(context) for context in self.events("context", task)]

    def busy_cards(self):
        """The card of each context that is open now, sorted."""
        return sorted(self.card(context) for context in self.events("context") if alive(context.pid))

    def wait_until_busy(self, *cards):
        eventually(lambda: self.busy_cards() == list(cards), f"tasks on exactly the cards {cards}")

    def peak_per_card(self):
        """The most contexts that each card had at once. An app that is killed cannot say so, and still counts."""
        now, peak = [], {}
        for event in self.events():
            if event.kind == "context":
                now.append((event.pid, card := self.card(event)))
                peak[card] = max(peak.get(card, 0), [each for _, each in now].count(card))
            elif event.kind == "exit":
                now = [(pid, card) for pid, card in now if pid != event.pid]
        return peak

    def running(self):
        """The start events of the processes that are alive now."""
        return [start for start in self.events("start") if alive(start.pid)]


@pytest.fixture(scope="session")
def probe_app(tmp_path_factory) -> Path:
    return build_probe(_shared_folder(tmp_path_factory, "probe-app"))


def build_probe(folder: Path) -> Path:
    if not shutil.which("g++") or not (_HEADERS / "boinc_api.h").exists():
        pytest.skip("the probe app needs a C++ compiler and BOINC's library (Debian: g++, libboinc-app-dev)")
    folder.mkdir(exist_ok=True)
    program = folder / "probe_app"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            source = ["-x", "c++", SOURCES / "probe_app.c", "-isystem", _HEADERS]
            libraries = ["-lboinc_api", "-lboinc", "-ldl", "-pthread"]
            subprocess.run(["g++", "-Wall", "-Wextra", "-s", "-o", program, *source, *libraries], check=True)
    return program
