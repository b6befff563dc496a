"""Gathers a bundle from an examination. All of it but the versions then goes through the sieve."""

import contextlib
import os
import platform
import pwd
import socket
import sqlite3
import time
from collections.abc import Iterator
from importlib import metadata
from urllib.parse import unquote

from msgspec.structs import replace

from stoker import __version__
from stoker._client.datadir import project_key
from stoker._doctor.bundle import Bundle, ClientSettings, ProjectFigures
from stoker._doctor.examination import Examination
from stoker._doctor.secrecy import Sieve
from stoker._emulator import live
from stoker._model.errors import InputError, StateError
from stoker._server import settings
from stoker._store import Project, Site, get_setting, served, urls
from stoker._wording import text

_LOG_LINES = 200
_LOG_BYTES = 1 << 16
_MOST_HOSTS = 20
_PACKAGES = ("msgspec", "aiohttp", "click", "psutil", "nvidia-ml-py")
_ATTEMPTS = "SELECT ended_at, host, place, outcome, exit_status, detail FROM attempt ORDER BY id DESC LIMIT ?"


def pack(found: Examination) -> Bundle:
    assert found.moment
    moment = replace(found.moment, log=found.moment.log[-_LOG_LINES:] or tuple(_stored_log(found))[-_LOG_LINES:])
    bundle = Bundle(
        made_at=time.time(), findings=tuple(found.findings), probe=found.inventory, running=found.running, moment=moment
    )
    if found.client:
        bundle = _with_client(bundle, found.client)
    if found.project:
        bundle = replace(bundle, project=_figures(found.project))
    sieve = _sieve(bundle, found)
    sieve.sift(bundle)  # so that it knows every name before it meets the sentences that hold them
    return replace(sieve.sift(bundle), versions=_versions())


def contents(bundle: Bundle) -> tuple[list[str], list[str]]:
    """What it holds, and what it does not."""
    snapshot = bundle.moment.snapshot
    held = [
        "the versions of stoker, Python, the kernel and the drivers, and these findings",
        f"{text.count(len(bundle.probe.devices), 'card')}, with model, UUID, PCI address and the memory in use",
        f"the needs and progress of {text.count(len(snapshot.tasks), 'task')}, and the names of their apps or variants",
    ]
    if bundle.client:
        held.append(
            f"the client's settings, and the names and shares of {text.count(len(snapshot.projects), 'project')}"
        )
    if bundle.project:
        held.append("counts of jobs and hosts" + (", and the server's settings" if bundle.project.server else ""))
    held.append(f"{text.count(len(bundle.moment.log), 'line')} of the log, in which only stoker's own words are kept")
    left_out = [
        "keys, passwords and tokens; names of users, hosts and jobs; e-mail and network addresses; paths",
        "commands, parameters, the environment, and jobs' files and output",
    ]
    return held, left_out


def _with_client(bundle: Bundle, directory: live.Directory) -> Bundle:
    context = directory.context
    configs = {key: project.config for key, project in context.state.projects.items()}
    bundle = replace(bundle, client=ClientSettings(context.options, context.prefs, configs))
    try:
        source = live.source_of(directory)
    except (InputError, StateError):
        return replace(bundle, left_out=tuple(directory.notes.left_out))
    notes = source.notes
    return replace(bundle, scenario=source.scenario, assumed=tuple(notes.assumed), left_out=tuple(notes.left_out))


def _figures(project: Project) -> ProjectFigures:
    server = None
    if get_setting(project.db, "public_url"):
        with contextlib.suppress(InputError, StateError):  # a finding says so
            server = settings.recall(Site.open(project.layout), {})
    counts = tuple(project.counts(batch.id) for batch in project.batches()[:20])
    return ProjectFigures(counts, project.count_hosts(), server)


def _stored_log(found: Examination) -> Iterator[str]:
    if found.project:
        db = found.project.db
        for at, host, place, outcome, status, detail in reversed(db.execute(_ATTEMPTS, (_LOG_LINES,)).fetchall()):
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at)) if at else "now"
            where = f"host {host}" if host else place
            yield f"{when} on {where}: {outcome or 'running'}, status {status}. {detail or ''}"
        for each in served.hosts(db, time.time(), _MOST_HOSTS):
            yield from (f"Host {each.id} was refused: {words}" for words in served.why_host(db, each.id) or ())
    with contextlib.suppress(OSError), (found.layout.root / "stdoutdae.txt").open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_BYTES))
        yield from file.read().decode(errors="replace").splitlines()


def _sieve(bundle: Bundle, found: Examination) -> Sieve:
    sieve, moment = Sieve(_private_names(found)), bundle.moment
    devices = [*bundle.probe.devices, *(state.device for state in moment.snapshot.cards)]
    for device in [*devices, *(card.device for card in (bundle.scenario.cards if bundle.scenario else ()))]:
        sieve.allow_card(device)
    for number, state in enumerate(moment.snapshot.tasks, 1):
        sieve.alias(state.task.id, f"task-{number}")
    projects = found.client.context.state.projects if found.client else {}
    ids = dict.fromkeys([*projects, *(state.project.id for state in moment.snapshot.projects)])
    stand_ins = {key: sieve.alias(key, f"project-{number}.invalid") for number, key in enumerate(ids, 1)}
    exclusions = found.client.context.options.exclusions if found.client else []
    for url in [*(project.url for project in projects.values()), *(each.url for each in exclusions)]:
        sieve.alias(url, f"http://{stand_ins.get(project_key(url), 'other.invalid')}/")
    lessons = [lesson.variant for project in projects.values() for lesson in project.lessons.values()]
    for number, variant in enumerate([*moment.names, *lessons]):
        key, _, rest = variant.partition(" ")
        name = "/".join(map(sieve.name, rest.split("/"))) if key in stand_ins else ""
        sieve.alias(variant, f"{stand_ins[key]} {name}" if name else f"variant-{number}")
    for name in moment.names.values():
        sieve.name(name)
    return sieve


def _private_names(found: Examination) -> Iterator[str]:
    yield socket.gethostname()
    owner = found.layout.root.stat().st_uid if os.path.isdir(found.layout.root) else 0
    for uid in {os.getuid(), owner} - {0}:
        with contextlib.suppress(KeyError):
            user = pwd.getpwuid(uid)
            yield from (user.pw_name, user.pw_gecos)
    yield from (os.environ.get(key, "") for key in ("USER", "SUDO_USER"))
    if found.client:
        context = found.client.context
        yield context.options.device_name
        for project in context.state.projects.values():
            yield from (project.facts.user_name, project.facts.team_name)
    if found.project:
        for host in served.hosts(found.project.db, time.time(), _MOST_HOSTS):
            yield from (host.name, host.account_name)
    with contextlib.suppress(InputError, StateError, OSError):
        if url := Site.open(found.layout).database_url:  # its server's errors quote the parts
            parts = urls.split(url, urls.DATABASE_EXAMPLE)
            yield from map(unquote, (parts.username or "", parts.hostname or "", parts.path))


def _versions() -> dict[str, str]:
    versions = {"stoker": __version__, "python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
    versions |= {"kernel": platform.release().partition("-")[0], "machine": platform.machine()}
    versions["libc"] = " ".join(platform.libc_ver())
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
