"""Lays a bundle's moment into a new scheduler, which then decides for itself what runs and why the rest does not.

A bundle comes from a stranger. Nothing in it is run, opened or contacted, its sizes are bounded, and the processor time
that it may take is too. Figures that no stoker could have written end in an error that says so.
"""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from stoker._core import Host
from stoker._doctor.bundle import Bundle
from stoker._doctor.secrecy import GAP
from stoker._emulator import live
from stoker._emulator.reading import MOST_CARDS, MOST_CORES
from stoker._emulator.scenario import STEP_S
from stoker._model.errors import InputError
from stoker._model.reasons import Reason
from stoker._station.moment import explain_cards
from stoker._station.views import WaitingJob, Why
from stoker._wording import advice, reasons

_MOST_TASKS = 100_000
_MOST_PROJECTS = 256
_MOMENT_S = 30.0


class CardReplay(Struct, frozen=True, kw_only=True):
    number: int
    model: str
    idle: bool
    why: Why
    recorded: Why | None  # by the stoker that wrote the bundle
    same: bool


class Replay(Struct, frozen=True, kw_only=True):
    """`--json` prints it as it is, so its fields are public."""

    stoker: str  # the version that wrote the bundle
    running: bool
    cores: int
    tasks: int
    devices: tuple[CardReplay, ...]
    waiting: tuple[WaitingJob, ...]
    fetch: dict[str, dict[str, Why]]  # by project and resource


@contextlib.contextmanager
def distrusting(path: Path, cpu_s: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise InputError(f"{path} was given up after {cpu_s:.0f} s of processor time. Try fewer --days.")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_s)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the core trusts its shell, so figures that disagree can fail in any way
        raise InputError(f"{path} does not describe a state that stoker can be in: {repr(error)[:200]}.") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def replay(bundle: Bundle, path: Path) -> Replay:
    with distrusting(path, _MOMENT_S):
        snapshot = bundle.moment.snapshot
        _check_sizes(snapshot.machine.cores, len(snapshot.cards), len(snapshot.projects), len(snapshot.tasks))
        host = Host()
        host.restore(snapshot)
        return _tell(host, bundle)


def days_ahead(bundle: Bundle, path: Path) -> live.Source | None:
    """Call it, and simulate what it gives, inside `distrusting`."""
    if (scenario := bundle.scenario) is None:
        return None
    jobs = sum(len(project.jobs) for project in scenario.projects)
    _check_sizes(scenario.cores, len(scenario.cards), len(scenario.projects), jobs)
    uptimes = [scenario.on, scenario.active, scenario.gpu_active, scenario.connected]
    uptimes += [uptime for card in scenario.cards for uptime in (card.present, card.sound)]
    uptimes += [uptime for project in scenario.projects for uptime in (project.reachable, project.stocked)]
    if not all(0 <= uptime.fraction <= 1 and uptime.mean_s >= STEP_S for uptime in uptimes):
        raise ValueError("an uptime is out of range")
    return live.Source(path, replace(scenario, name=path.name), live.Notes(list(bundle.assumed), list(bundle.left_out)))


def _check_sizes(cores: int, cards: int, projects: int, tasks: int) -> None:
    if not (0 < cores <= MOST_CORES and cards <= MOST_CARDS and projects <= _MOST_PROJECTS and tasks <= _MOST_TASKS):
        raise ValueError(f"{cores} cores, {cards} cards, {projects} projects and {tasks} tasks")


def _tell(host: Host, bundle: Bundle) -> Replay:
    moment, snapshot = bundle.moment, bundle.moment.snapshot
    numbers = {state.device.id: state.device.number for state in snapshot.cards}

    def name(id: str) -> str:
        return moment.names.get(id, id)

    def why(reason: Reason) -> Why:
        words = reasons.explain(reason, numbers, name)
        return Why(reasons.code(reason), words, advice.advise(reason, moment.reader, numbers))

    whys = explain_cards(host, snapshot, moment.reader, moment.names)
    cards = [
        CardReplay(
            number=device.number,
            model=device.model,
            idle=whys[device.id].reason != "in_use",
            why=whys[device.id],
            recorded=moment.cards.get(device.id),
            same=_agree(whys[device.id], moment.cards.get(device.id)),
        )
        for device in sorted((state.device for state in snapshot.cards), key=lambda device: device.number)
    ]
    projects = [state.project.id for state in snapshot.projects]
    return Replay(
        stoker=bundle.versions.get("stoker", ""),
        running=bundle.running,
        cores=snapshot.machine.cores,
        tasks=len(snapshot.tasks),
        devices=tuple(cards),
        waiting=tuple(WaitingJob(name(task), why(x)) for task in host.first_waiting() if (x := host.explain(task))),
        fetch={
            f"{name(each)} ({each})" if GAP in name(each) else name(each): {
                resource: why(reason) for resource, reason in host.explain_fetch(each).items()
            }
            for each in projects
        },
    )


def _agree(found: Why, recorded: Why | None) -> bool:
    """Word for word, but for those that were held back."""
    ours, theirs = found.text.split(), recorded.text.split() if recorded else []
    return len(ours) == len(theirs) and all(a == b or GAP in b for a, b in zip(ours, theirs, strict=True))
