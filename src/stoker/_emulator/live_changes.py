"""The settings that a user wants to try, laid over a scenario. Trial files go first, and the options on top of them."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from stoker._client.datadir import project_key
from stoker._client.work.versions import app_rule
from stoker._emulator.live import Source
from stoker._emulator.reading import MOST_CORES, checked
from stoker._emulator.scenario import Project, Scenario
from stoker._input.hints import did_you_mean
from stoker._model.devices import Device
from stoker._model.errors import InputError
from stoker._settings import Reading, read_app_config, read_cc_config, read_prefs
from stoker._settings.cards import CardNumbers, is_identity
from stoker._settings.records import CardName, Prefs
from stoker._settings.shapes import OVERRIDE, PREFS
from stoker._wording import text


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """An empty name is every app, or the only project."""

    tasks_per_card: dict[str, int] = field(default_factory=dict)
    buffer_days: tuple[float, ...] = ()  # the least, and perhaps the extra
    cpu_limit_pct: float | None = None
    shares: dict[str, float] = field(default_factory=dict)
    without_cards: tuple[str, ...] = ()
    app_configs: dict[str, Path] = field(default_factory=dict)
    cc_config: Path | None = None
    prefs: Path | None = None


def changed(source: Source, scenario: Scenario, changes: Changes) -> tuple[Scenario, list[str]]:
    """And each change in words."""
    said: list[str] = []
    scenario = _with_files(source, scenario, changes, said)
    for app, tasks in sorted(changes.tasks_per_card.items()):
        scenario = _with_tasks_per_card(scenario, app, tasks)
        said.append(f"{text.count(tasks, 'task')}{f' of {app}' if app else ''} on each card")
    for name, share in changes.shares.items():
        project = _project(scenario, name)
        scenario = _with_project(scenario, replace(project, share=share))
        said.append(f"a share of {share:g} for {project.name}")
    if changes.buffer_days:
        least, extra, *_ = *changes.buffer_days, scenario.prefs.work_buf_additional_days
        prefs = replace(scenario.prefs, work_buf_min_days=least, work_buf_additional_days=extra)
        scenario = replace(scenario, prefs=prefs)
        said.append(f"a buffer of {least:g} + {extra:g} days")
    if (limit := changes.cpu_limit_pct) is not None:
        scenario = replace(scenario, prefs=replace(scenario.prefs, max_ncpus_pct=limit, niu_max_ncpus_pct=None))
        said.append(f"at most {limit:g}% of the cores")
    for device in [_card(scenario, name) for name in changes.without_cards]:
        scenario = _without(scenario, [device])
        said.append(f"without card {device.number} ({device.model})")
    return scenario, said


def settled(scenario: Scenario) -> Scenario:
    """With the cores that the options state, and without the cards that they ignore, lest these count as idle."""
    options, numbers = scenario.options, _numbers(scenario)
    ignored = [device for name in options.ignored for device in numbers.matching(name)]
    ignored += [card.device for card in scenario.cards if options.no_gpus and not card.device.declared]
    cores = min(options.ncpus, MOST_CORES) if options.ncpus > 0 else scenario.cores
    return replace(_without(scenario, ignored), cores=cores)


def _with_files(source: Source, scenario: Scenario, changes: Changes, said: list[str]) -> Scenario:
    warn = source.notes.warnings.append
    for name, path in changes.app_configs.items():
        project, config = _project(scenario, name), checked(read_app_config(path), warn)
        known = [app.name for app in project.apps]
        for app in dict.fromkeys([*(rule.name for rule in config.apps), *(rule.app_name for rule in config.versions)]):
            if app not in known:
                warn(f"{path}: no app `{app}` is simulated, so its rule has no effect; {did_you_mean(app, known)}")
        scenario = _with_project(scenario, replace(project, config=config))
        said.append(f"{path} as the app_config.xml of {project.name}")
    if changes.cc_config:
        options = checked(read_cc_config(changes.cc_config), warn)
        if options.declared != scenario.options.declared:
            warn(f"{changes.cc_config}: changes to <coproc> are not simulated")
        scenario = replace(scenario, options=replace(options, declared=scenario.options.declared))
        said.append(f"{changes.cc_config} as cc_config.xml")
    if changes.prefs:
        scenario = replace(scenario, prefs=checked(_trial_prefs(source, changes.prefs), warn))
        said.append(f"{changes.prefs} as {OVERRIDE}")
        source.notes.assumed.append(
            "Of the preferences, only the buffer, the time slice, keeping tasks in memory and the limits on cores"
            " and RAM are simulated, as for a machine that is not in use."
        )
    return scenario


def _trial_prefs(source: Source, override: Path) -> Reading[Prefs]:
    paths = {PREFS: source.folder / PREFS, OVERRIDE: override}
    with TemporaryDirectory() as scratch:
        for name, path in paths.items():
            if path.exists():
                Path(scratch, name).symlink_to(path.absolute())
        reading = read_prefs(Path(scratch), source.venue)
    return replace(reading, problems=tuple(replace(each, path=paths[each.path.name]) for each in reading.problems))


def _with_tasks_per_card(scenario: Scenario, name: str, tasks: int) -> Scenario:
    """In place of whatever else the user has said about the app's part of a card."""
    apps = [
        (project.name, app.name)
        for project in scenario.projects
        for app in project.apps
        if (uses := [version.coproc.count for version in app.versions if version.coproc]) and max(uses) <= 1
    ]
    if not apps:
        raise InputError("--tasks-per-card can change nothing, as no app here runs on one card.")
    if name and name not in (known := [app for _, app in apps]):
        raise InputError(f"No app `{name}` runs on a card here; {did_you_mean(name, known)}")
    for owner, app in (pair for pair in apps if name in ("", pair[1])):
        project = _project(scenario, owner)
        config, rule = project.config, app_rule(project.config, app)
        rule = replace(rule, gpu_usage=1 / tasks, cards=tuple(replace(use, gpu_usage=None) for use in rule.cards))
        config = replace(
            config,
            apps=(*(each for each in config.apps if each.name != app), rule),
            versions=tuple(replace(each, ngpus=None) if each.app_name == app else each for each in config.versions),
        )
        scenario = _with_project(scenario, replace(project, config=config))
    return scenario


def _project(scenario: Scenario, name: str) -> Project:
    """By its URL, or its name or a part of that."""
    projects = scenario.projects
    exact = [each for each in projects if name == each.name]
    exact = exact or [each for each in projects if project_key(name) == project_key(each.url)]
    found = exact or [each for each in projects if name.casefold() in each.name.casefold()]
    if len(found) != 1:
        problem = f"`{name}` names {'several projects' if found else 'no project'}" if name else "Name a project"
        raise InputError(f"{problem}. Those that are simulated: {', '.join(each.name for each in projects)}.")
    return found[0]


def _with_project(scenario: Scenario, project: Project) -> Scenario:
    return replace(scenario, projects=tuple(project if x.name == project.name else x for x in scenario.projects))


def _card(scenario: Scenario, name: str) -> Device:
    found = [card.device for card in scenario.cards if name == str(card.device.number)]
    if not found and is_identity(name):
        found = _numbers(scenario).matching(CardName(uuid=name))
    if len(found) != 1:
        cards = ", ".join(f"{card.device.number} ({card.device.model})" for card in scenario.cards) or "none"
        raise InputError(f"`{name}` names {'several cards' if found else 'no card'}. Those in use: {cards}.")
    return found[0]


def _numbers(scenario: Scenario) -> CardNumbers:
    numbers = CardNumbers(scenario.numbers)
    numbers.update((card.device for card in scenario.cards), scenario.options.declared)
    return numbers


def _without(scenario: Scenario, devices: list[Device]) -> Scenario:
    """The other cards keep the numbers by which the user's files name them."""
    cards = tuple(card for card in scenario.cards if card.device not in devices)
    return replace(scenario, cards=cards, numbers=_numbers(scenario).remembered)
