"""Reads a real data directory as a scenario, while its client runs or not. Nothing there is written or locked.

Even to read a store, SQLite takes locks and makes files beside it, so the store is read from a copy.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from msgspec.structs import replace

from stoker._abi.markup import MarkupError
from stoker._client.context import Context
from stoker._client.datadir import DataDir
from stoker._client.host import HostFacts
from stoker._client.log import Log
from stoker._client.state import Project, State
from stoker._client.takeover import copies
from stoker._client.takeover.reading import read_state
from stoker._client.work.shaping import Shaper
from stoker._client.work.versions import is_users_own
from stoker._emulator import scenario as s
from stoker._emulator.live_machine import read_machine
from stoker._emulator.live_work import ProjectReader
from stoker._model.errors import InputError, StateError
from stoker._model.units import DAY_S
from stoker._settings import Reading, read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._wire.records import Account, RunMode, TimeStats

T = TypeVar("T")

_TRIES = 20


@dataclass(slots=True)
class Notes:
    """What the user should know about a run, in sentences."""

    assumed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Source:
    """The scenario has all the machine's cores and cards, whatever the options say."""

    folder: Path
    scenario: s.Scenario
    notes: Notes
    venue: str = ""


@dataclass(slots=True)
class Directory:
    """A copy of a client's state, with the user's settings laid over it."""

    context: Context
    record: bytes  # the state file, if there is one
    venue: str
    notes: Notes


def is_live(folder: Path) -> bool:
    return DataDir(folder).database.exists() or any(folder.glob("account_*.xml"))


def read_live(root: Path) -> Source:
    return source_of(open_directory(root))


def open_directory(root: Path) -> Directory:
    folder = DataDir(root)
    with _reading(root):
        with TemporaryDirectory() as scratch:
            private = DataDir(Path(scratch))
            _copy_store(folder.database, private.database)
            try:
                state = State(private)
            except StateError as error:
                raise StateError(str(error).replace(str(private.root), str(root))) from None
            state.close()
        record = _lay_stock_state(folder, state)
        return _with_settings(Context(folder, state, Log(lambda message: None)), record)


@contextlib.contextmanager
def _reading(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Run this as the directory's owner." if isinstance(error, PermissionError) else ""
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.{advice}") from None


def _copy_store(store: Path, copy: Path) -> None:
    """Two readings that agree are of one moment."""

    def read() -> dict[str, bytes]:
        parts = {}
        for suffix in ("", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                parts[suffix] = Path(f"{store}{suffix}").read_bytes()
        return parts

    for _ in range(_TRIES):
        if (parts := read()) == read():
            for suffix, data in parts.items():
                Path(f"{copy}{suffix}").write_bytes(data)
            return
        time.sleep(0.1)
    raise StateError(f"{store} keeps changing while it is read. Try again in a moment.")


def _lay_stock_state(folder: DataDir, state: State) -> bytes:
    """It wins if the stock client has run since stoker did. Returns the file, which describes the machine."""
    files = copies.state_files(folder)
    path = copies.in_force(files)
    if path is None:
        if not folder.database.exists():
            raise InputError(f"No client has run in {folder.root}: it has neither client.db nor client_state.xml.")
        return b""
    if copies.digest(files[path]) in state.handover.digests:
        return files[path] if copies.is_whole(files[path]) else b""
    try:
        stock = read_state(files[path])
    except MarkupError as error:
        raise InputError(f"{path}:{error.line}: {error.problem}.") from None
    before, state.projects = state.projects, {}
    state.save(stock.identity, *stock.host_records)
    for key, each in stock.projects.items():
        project = state.add_project(Account(master_url=each.facts.master_url, authenticator=""), each.facts)
        project.save(each.standing, *each.records, *each.versions, *each.results.values(), *each.active.values())
        project.save(*(before[key].lessons.values() if key in before else ()))
    return files[path]


def _with_settings(context: Context, record: bytes) -> Directory:
    root, state, notes = context.folder.root, context.state, Notes()
    context.options = _best(read_cc_config(root / "cc_config.xml"), notes)
    origin = state.find(read_prefs(root, "").best.source_project)
    venue = origin.facts.host_venue if origin else ""
    context.prefs = _best(read_prefs(root, venue), notes)
    platform = HostFacts(context).platforms[0]
    for own in state.projects.values():
        own.folder = context.folder.projects / own.key
        _read_users_files(own, platform, notes)
    return Directory(context, record, venue, notes)


def source_of(directory: Directory) -> Source:
    with _reading(directory.context.folder.root):
        return _source(directory.context, directory.record, directory.venue, directory.notes)


def _source(context: Context, record: bytes, venue: str, notes: Notes) -> Source:
    root, state = context.folder.root, context.state
    start = _last_saved(state)
    saved = time.strftime("%Y-%m-%d %H:%M", time.localtime(start))
    notes.assumed.append(f"stoker's scheduler carries on from the state of {saved}.")
    cores, ram_bytes, cards = read_machine(context, record, notes.assumed, notes.left_out)
    shaper, projects = Shaper(context, HostFacts(context)), dict[str, s.Project]()
    for own in state.projects.values():
        reader = ProjectReader(own, shaper, context.folder.about(own.url, "job_log", "txt"), cards)
        if project := reader.read(start, notes.assumed, notes.left_out):
            name = f"{project.name} ({project.url})" if project.name in projects else project.name
            projects[name] = replace(project, name=name)
    if not projects:
        reasons = notes.left_out if state.projects else ["No project is attached."]
        raise InputError("\n".join([f"There is nothing to simulate in {root}.", *reasons]))
    scenario = s.Scenario(
        name=root.resolve().name,
        cores=cores,
        core_flops=max(state.identity.p_fpops, 1.0),
        ram_bytes=ram_bytes,
        projects=tuple(projects.values()),
        cards=cards,
        prefs=context.prefs,
        options=context.options,
        numbers={card.device.id: context.numbers.of(card.device) for card in cards},
        world="live",
    )
    notes.assumed.append("Projects always answer and have work. No task fails, and none loses work when it is stopped.")
    if RunMode.NEVER in (state.modes.user_run_request, state.modes.user_gpu_request, state.modes.user_network_request):
        notes.assumed.append("What you have switched off in the client (computing, GPUs or network) is switched on.")
    return Source(root, _with_availability(scenario, state.time_stats, notes), notes, venue)


def _last_saved(state: State) -> float:
    """So that a client which was stopped long ago does not start with every task overdue."""
    times = [state.time_stats.last_update, *(result.received_time for _, result in state.results())]
    return min(time.time(), max(0.0, *times) or time.time())


def _best(reading: Reading[T], notes: Notes) -> T:
    """As a client that starts would read it."""
    notes.warnings += map(str, reading.problems)
    return reading.best


def _read_users_files(project: Project, platform: str, notes: Notes) -> None:
    project.config = _best(read_app_config(project.folder / "app_config.xml"), notes)
    project.facts.anonymous_platform = (path := project.folder / "app_info.xml").exists()
    if project.facts.anonymous_platform and (info := _best(read_app_info(path), notes)).versions:
        known = {(each.app_name, each.plan_class): each for each in project.versions.values()}
        project.save(*info.apps, *info.files)
        project.drop(*[each for each in project.versions.values() if is_users_own(project, each)])
        for version in info.versions:
            old = known.get((version.app_name, version.plan_class), replace(version, platform=platform))
            project.save(replace(version, platform=version.platform or old.platform, flops=version.flops or old.flops))


def _with_availability(scenario: s.Scenario, stats: TimeStats, notes: Notes) -> s.Scenario:
    on, active = _part(stats.on_frac, 1.0), _part(stats.active_frac, 1.0)
    gpu_active = _part(stats.gpu_active_frac, active) if scenario.cards else 1.0
    connected = _part(stats.cpu_and_network_available_frac, active)
    lacks = {
        "is off {:.0%} of the time, about once a day": 1 - on,
        "is paused for {:.0%} of the time that it is on, about once an hour": 1 - active,
        "may not use its cards for {:.0%} of the time that it computes": 1 - gpu_active,
        "has no network for {:.0%} of the time that it is on": 1 - connected,
    }
    said = [words.format(part) for words, part in lacks.items() if part >= 0.005]
    spells = f"{'; '.join(said)}. The times are random" if said else "computes all the time"
    notes.assumed.append(f"As in its past, the machine {spells}.")
    return replace(
        scenario,
        on=s.Uptime(on, max(on * DAY_S, s.STEP_S)),
        active=s.Uptime(active),
        gpu_active=s.Uptime(gpu_active),
        connected=s.Uptime(connected),
    )


def _part(fraction: float, of: float) -> float:
    return round(min(1.0, max(0.0, fraction / of)), 3) if of else 1.0
