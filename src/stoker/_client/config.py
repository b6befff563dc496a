"""Reads the user's files into the client.

A file with an error changes nothing; at the start, when there is nothing to keep, what can be read safely is used.
Each problem is said once, and stays as a notice until it is mended.
"""

import contextlib
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.work.versions import is_users_own
from stoker._input.hints import did_you_mean
from stoker._settings import Reading, read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._settings.records import AppInfo, Problem

T = TypeVar("T")


class Config:
    def __init__(self, context: Context, flags: Mapping[str, object]) -> None:
        """The flags are options from the command line, which win over the file's."""
        self._context = context
        self._flags = flags
        self._said: dict[tuple[str, str], set[str]] = {}

    def read_options(self) -> None:
        context = self._context
        options = self._choose("cc_config", read_cc_config(context.folder.root / "cc_config.xml"), context.options)
        context.options = replace(options, **self._flags)

    def read_prefs(self) -> None:
        """The venue is this host's at the project that the preferences came from."""
        context = self._context
        reading = read_prefs(context.folder.root, "")
        source = context.state.find(reading.best.source_project) if reading.best.source_project else None
        if source and source.facts.host_venue:
            reading = read_prefs(context.folder.root, source.facts.host_venue)
        context.prefs = self._choose("prefs", reading, context.prefs)

    def read_project(self, project: Project, platform: str) -> None:
        with contextlib.suppress(OSError):  # whoever writes there next says what is wrong
            project.folder.mkdir(parents=True, exist_ok=True)
        self._read_app_info(project, platform)
        reading = read_app_config(project.folder / "app_config.xml")
        project.config = self._choose("app_config", reading, project.config, project)
        self.check_app_names(project)

    def check_app_names(self, project: Project) -> None:
        """A rule for an app that has not been seen is kept, since the app may yet arrive."""
        path, config = project.folder / "app_config.xml", project.config
        rules = [(rule.name, rule.line) for rule in config.apps] + [(v.app_name, v.line) for v in config.versions]
        problems = [
            Problem(
                path, line, f"no app `{app}` is known yet, so this has no effect; {did_you_mean(app, project.apps)}"
            )
            for app, line in rules
            if project.apps and app not in project.apps
        ]
        self._say("app names", problems, project)

    def check_exclusions(self) -> None:
        context = self._context
        strangers = {x.url for x in context.options.exclusions if not context.state.find(x.url)}
        words = "cc_config.xml: <exclude_gpu> names {}, which is not attached, so it has no effect yet"
        self._say("exclusions", [words.format(url) for url in sorted(strangers)])

    def _choose(self, what: str, reading: Reading[T], before: T, project: Project | None = None) -> T:
        first = (project.key if project else "", what) not in self._said
        self._say(what, reading.problems, project)
        return reading.best if first or reading.value is not None else before

    def _say(self, what: str, problems: Iterable[object], project: Project | None = None) -> None:
        log, key = self._context.log, (project.key if project else "", what)
        texts = dict.fromkeys(map(str, problems))
        for mended in self._said.get(key, set()) - texts.keys():
            log.settle(mended, project)
        for text in texts:
            log.alert(text, project)
        self._said[key] = set(texts)

    def _read_app_info(self, project: Project, platform: str) -> None:
        path, facts = project.folder / "app_info.xml", project.facts
        present = path.exists() or path.is_symlink()
        reading = read_app_info(path) if present else None
        self._say("app_info", reading.problems if reading else (), project)
        if reading and reading.value:
            _install(project, reading.value, platform)
        if facts.anonymous_platform != present and not (reading and reading.value is None):
            facts.anonymous_platform = present
            project.save(facts)
            words = "Found app_info.xml, so only the apps that it lists" if present else "The project's own apps"
            self._context.log.say(f"{words} are used for new tasks", project)


def _install(project: Project, info: AppInfo, platform: str) -> None:
    versions = [replace(version, platform=version.platform or platform) for version in info.versions]
    listed = {version.key for version in versions}
    project.drop(*[v for key, v in project.versions.items() if key not in listed and is_users_own(project, v)])
    project.save(*info.apps, *info.files, *versions)
    for file in info.files:
        if file.executable:
            _make_executable(project.folder / file.name)


def _make_executable(path: Path) -> None:
    with contextlib.suppress(OSError):  # its tasks then wait, and say why
        if not (mode := path.stat().st_mode) & stat.S_IXUSR:
            path.chmod(mode | stat.S_IXUSR)
