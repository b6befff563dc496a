"""What a running stoker gives for a bug report: its scheduler as data, and what it says of each card just then."""

from collections.abc import Iterable

from msgspec import Struct

from stoker._core import Host
from stoker._model.devices import DeviceId
from stoker._model.snapshot import Snapshot
from stoker._station.sights import Line
from stoker._station.views import Why
from stoker._wording import chain, reasons
from stoker._wording.advice import Reader
from stoker._wording.projects import Names


class Moment(Struct, frozen=True, kw_only=True):
    reader: Reader
    snapshot: Snapshot
    names: dict[str, str] = {}  # by id. Tasks are numbered, since their names may hold anything
    cards: dict[DeviceId, Why] = {}
    log: tuple[str, ...] = ()


def take(host: Host, now: float, reader: Reader, names: Names, log: Iterable[Line] = ()) -> Moment:
    """A start is logged with the job's command, which is left out."""
    snapshot = host.snapshot(now)
    projects = [state.project for state in snapshot.projects]
    variants = [variant for state in snapshot.tasks for variant in state.task.variants]
    variants += [variant for project in projects for listed in project.variants.values() for variant in listed]
    named = {each: names(each) for each in {*(p.id for p in projects), *(variant.id for variant in variants)}}
    named |= {state.task.id: f"task-{number}" for number, state in enumerate(snapshot.tasks, 1)}
    cards = explain_cards(host, snapshot, reader, named)
    lines = tuple(line.text.partition(": ")[0] if line.topic == "start" else line.text for line in log)
    return Moment(reader=reader, snapshot=snapshot, names=named, cards=cards, log=lines)


def explain_cards(host: Host, snapshot: Snapshot, reader: Reader, names: dict[str, str]) -> dict[DeviceId, Why]:
    numbers = {state.device.id: state.device.number for state in snapshot.cards}
    traces = (host.trace_card(card, snapshot.now) for card in numbers)
    return {
        trace.device: Why(
            reasons.code(trace.reason), *chain.tell(trace, reader, numbers, lambda id: names.get(id, "another"))
        )
        for trace in traces
    }
