"""Reads a scenario in the format of BOINC's client emulator.

In its client_state.xml each project is followed by its apps, versions and jobs. An app's `fpops_est` is the true size
of its jobs, and `fpops` is the distribution of the estimates. The user's files are read as the client reads them.
"""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from stoker._abi import markup
from stoker._abi.markup import Element, MarkupError
from stoker._client.datadir import project_key
from stoker._emulator.scenario import App, Card, Flip, Job, Project, Scenario, Uptime
from stoker._emulator.spelling import misspellings
from stoker._input.amounts import THOUSANDS
from stoker._input.problems import MOST_PROBLEMS
from stoker._input.text import decode_markup, read_text
from stoker._model.devices import VENDORS, Device
from stoker._model.errors import InputError
from stoker._model.units import DAY_S
from stoker._settings import Reading, read_app_config, read_cc_config, read_prefs
from stoker._wire import codec
from stoker._wire.records import AppVersion, Result, Workunit, resource_of

T = TypeVar("T")

USUAL_LATENCY_S = 10.0 * DAY_S
USUAL_FLOP = 3.6e14
MOST_CORES = 4096
MOST_CARDS = 256

_COPROCS = {"coproc_cuda": "NVIDIA", "coproc_ati": "ATI", "coproc_intel_gpu": "intel_gpu", "coproc": ""}
_DECIMAL_COMMA = re.compile(rf"(>\s*+(?!{THOUSANDS.pattern}\s*<)-?[0-9]*+),(?=[0-9]++(?:[eE][-+]?[0-9]++)?\s*+<)")


@dataclass(slots=True)
class _Section:
    project: Element
    parts: list[Element] = field(default_factory=list)

    def all(self, tag: str) -> list[Element]:
        return [part for part in self.parts if part.tag == tag]


def read_scenario(folder: Path, warn: Callable[[str], None] = lambda text: None) -> Scenario:
    path = folder / "client_state.xml"
    if not path.is_file():
        raise InputError(f"{folder} is no scenario. Name a folder that holds a client_state.xml.")
    try:
        text = decode_markup(data := path.read_bytes()) or markup.decode(data)
        document = markup.parse(_DECIMAL_COMMA.sub(r"\1.", text), any_case=True)
        state = document.root("client_state")
        for flaw in document.flaws:
            raise MarkupError(flaw.element.line, flaw.problem)
        for element, meant in itertools.islice(misspellings(state), MOST_PROBLEMS):
            warn(f"{path}:{element.line}: <{element.tag}> is not known, so it has no effect. Did you mean <{meant}>?")
        scenario = _scenario(folder, state, warn)
    except MarkupError as error:
        raise InputError(f"{path}:{error.line}: {error.problem}.") from None
    return replace(scenario, histories=_histories(folder / "availability.csv", scenario))


def _scenario(folder: Path, state: Element, warn: Callable[[str], None]) -> Scenario:
    if (host := state.find("host_info")) is None:
        raise MarkupError(state.line, "there is no <host_info>")
    cards, core_flops = tuple(_cards(host)), _number(host, "p_fpops", least=1)
    projects: dict[str, Project] = {}
    for section in _sections(state):
        project = _project(section, cards, core_flops)
        key = project_key(project.url)
        if key in projects or any(project.name == other.name for other in projects.values()):
            raise MarkupError(section.project.line, f"project `{project.name}` is there twice")
        if not project.apps:
            warn(f"Project `{project.name}` is left out, as none of its apps can run on this machine.")
            continue
        config = checked(read_app_config(folder / "projects" / key / "app_config.xml"), warn)
        projects[key] = replace(project, config=config)
    if not projects:
        raise MarkupError(state.line, "no project has an app version that can run on this machine")
    times = state.find("time_stats")
    on, active, gpu_active, connected = (
        _uptime(times, f"{name}_frac", f"{name}_lambda") for name in ("on", "active", "gpu_active", "connected")
    )
    return Scenario(
        name=folder.resolve().name,
        cores=int(_number(host, "p_ncpus", least=1, most=MOST_CORES)),
        core_flops=core_flops,
        ram_bytes=int(_number(host, "m_nbytes", 1 << 34, most=1 << 60)),
        projects=tuple(projects.values()),
        cards=cards,
        on=on,
        active=active,
        gpu_active=gpu_active,
        connected=connected,
        prefs=checked(read_prefs(folder, ""), warn),
        options=checked(read_cc_config(folder / "cc_config.xml"), warn),
    )


def checked(reading: Reading[T], warn: Callable[[str], None]) -> T:
    if reading.value is None:
        raise InputError("\n".join(str(problem) for problem in reading.problems if problem.error))
    for problem in reading.problems:
        warn(str(problem))
    return reading.value


def _number(parent: Element, tag: str, usual: float | None = None, *, least: float = 0, most: float = 1e30) -> float:
    element = parent.find(tag)
    if element is None:
        if usual is None:
            raise MarkupError(parent.line, f"<{parent.tag}> has no <{tag}>")
        return usual
    value = codec.number(element)
    if value is None or not least <= value <= most:
        raise MarkupError(element.line, f"<{tag}> holds `{element.text[:40]}`; write from {least:g} to {most:g}")
    return value


def _uptime(parent: Element | None, fraction: str, mean: str) -> Uptime:
    if parent is None:
        return Uptime()
    part = _number(parent, fraction, 1.0, least=-1 if fraction == "connected_frac" else 0, most=1)
    return Uptime(part if part >= 0 else 1.0, _number(parent, mean, 3600.0, least=1))  # a client writes -1 for unknown


def _cards(host: Element) -> Iterator[Card]:
    coprocs, kinds, number = host.find("coprocs"), set[str](), 0
    for element in coprocs.children if coprocs else ():
        if element.tag not in _COPROCS:
            continue
        name = _COPROCS[element.tag] or element.get("type")
        if (kind := resource_of(name)) in ("", "cpu", *kinds):
            raise MarkupError(element.line, f"<{element.tag}> needs a <type> of its own")
        kinds.add(kind)
        declared = kind not in VENDORS
        apis = [api for api in ("cuda", "opencl") if (has := element.find(f"have_{api}")) and codec.flag(has)]
        for index in range(int(_number(element, "count", most=MOST_CARDS))):
            device = Device(
                id=f"{kind}:{index}",
                number=number,
                kind=kind,
                model=element.get("name") or name,
                declared=declared,
                apis=dict.fromkeys([*apis, kind] if declared else apis, index),
                peak_flops=_number(element, "peak_flops", least=1),
            )
            yield Card(device)
            number += 1


def _sections(state: Element) -> list[_Section]:
    sections: list[_Section] = []
    for element in state.children:
        if element.tag == "project":
            sections.append(_Section(element))
        elif element.tag in ("app", "app_version", "workunit", "result"):
            if not sections:
                raise MarkupError(element.line, f"<{element.tag}> comes before any <project>")
            sections[-1].parts.append(element)
    return sections


def _project(section: _Section, cards: tuple[Card, ...], core_flops: float) -> Project:
    element = section.project
    if not (url := element.get("master_url")):
        raise MarkupError(element.line, "<project> has no <master_url>")
    names = {app.get("name") for app in section.all("app")}
    versions = [_version(part, names, core_flops) for part in section.all("app_version")]
    versions = [version for version in versions if can_run(version, cards)]
    jobs = tuple(_jobs(section, versions))
    apps = [_app(part, versions, jobs) for part in section.all("app")]
    return Project(
        url=url,
        name=element.get("project_name") or url,
        apps=tuple(app for app in apps if app.versions),
        share=_number(element, "resource_share", 100.0),
        jobs=jobs,
        reachable=_uptime(element.find("available"), "frac", "lambda"),
    )


def _version(element: Element, apps: set[str], core_flops: float) -> AppVersion:
    version = codec.read(element, AppVersion)
    if version.app_name not in apps:
        raise MarkupError(element.line, f"its project has no <app> named `{version.app_name}`")
    if coproc := element.find("coproc"):
        _number(coproc, "count", 1.0, least=0.001, most=MOST_CARDS)
    cpus = _number(element, "avg_ncpus", 1.0, least=0 if coproc else 0.001, most=MOST_CORES)
    flops = _number(element, "flops", None if coproc else core_flops * cpus, least=1)
    return replace(version, flops=flops, files=[], gpu_ram=0.0, cards=[])


def can_run(version: AppVersion, cards: tuple[Card, ...]) -> bool:
    if version.coproc is None:
        return True
    kind, plan = resource_of(version.coproc.type), version.plan_class.lower()
    api = "opencl" if "opencl" in plan else "cuda" if "cuda" in plan else None
    devices = (card.device for card in cards if card.device.kind == kind)
    able = [device for device in devices if device.declared or api in (None, *device.apis)]
    return len(able) >= version.coproc.count


def _jobs(section: _Section, versions: list[AppVersion]) -> Iterator[Job]:
    workunits = {part.get("name"): part for part in section.all("workunit")}
    for element in section.all("result"):
        result = codec.read(element, Result)
        if (part := workunits.get(result.wu_name)) is None:
            raise MarkupError(element.line, f"its project has no <workunit> named `{result.wu_name}`")
        app, flop = codec.read(part, Workunit).app_name, _number(part, "rsc_fpops_est", least=1)
        suited = [each for each in versions if (each.app_name, each.plan_class) == (app, result.plan_class)]
        if suited and not result.ready_to_report:
            version = max(suited, key=lambda each: each.version_num == result.version_num)
            yield Job(
                version=version, flop=flop, said_flop=flop, deadline=result.report_deadline - result.received_time
            )


def _app(element: Element, versions: list[AppVersion], jobs: tuple[Job, ...]) -> App:
    name = element.get("name")
    first = next((job for job in jobs if job.version.app_name == name), None)
    flop = _number(element, "fpops_est", first.flop if first else USUAL_FLOP, least=1)
    said = element.find("fpops")
    return App(
        name=name,
        versions=tuple(version for version in versions if version.app_name == name),
        latency_s=_number(element, "latency_bound", first.deadline if first else USUAL_LATENCY_S, least=1),
        flop=flop,
        said_flop=_number(said, "mean", flop, least=1) if said else flop,
        said_deviation=_number(said, "std_dev", 0.0) if said else 0.0,
        weight=_number(element, "weight", 1.0, least=1e-9),
    )


def _histories(path: Path, scenario: Scenario) -> dict[int, tuple[Flip, ...]]:
    if not path.exists():
        return {}
    known = ["host", *(project.name for project in scenario.projects)]
    histories: dict[int, list[Flip]] = {}
    for line, text in enumerate(read_text(path).splitlines(), 1):
        try:
            row = next(csv.reader([text], delimiter=max(",;\t", key=text.count), skipinitialspace=True))
            cells = list(filter(None, map(str.strip, row)))
            is_heading = not histories and not any(re.fullmatch(r"[-+.,0-9]+", cell) for cell in cells)
            if is_heading or not cells:
                continue
            seed, seconds, what, up = cells
            histories.setdefault(int(seed), []).append(Flip(max(0, int(seconds)), what, bool(int(up))))
        except (ValueError, csv.Error):
            raise InputError(f"{path}:{line}: write a seed, whole seconds, a name, and 0 or 1.") from None
        if what not in known:
            raise InputError(f"{path}:{line}: `{what}` is not one of {', '.join(known)}.")
    return {seed: tuple(flips) for seed, flips in histories.items()}
