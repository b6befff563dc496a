"""What the store knows about a project's server and its volunteers' hosts.

A folder that only `stoker run` has used does not wait for the server's modules to load.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from stoker._local.views import HostCards, HostView, ServerView
from stoker._model.errors import InputError
from stoker._station.views import Why
from stoker._store import Job, Project, get_setting
from stoker._system.files import is_locked
from stoker._wording.text import listing

if TYPE_CHECKING:
    from stoker._store import served

_MOST_HOSTS = 100


def is_served(project: Project) -> bool:
    if not (project.layout.server_lock.exists() or project.layout.site.exists()):
        return False
    from stoker._server import presence

    return presence.is_served(project.layout, project.db)


def server(project: Project) -> ServerView | None:
    """None for a folder that only `stoker run` has used."""
    url, running = get_setting(project.db, "public_url"), is_served(project)
    if not (url or running or project.published()):
        return None
    return ServerView(running=running, url=url, hosts=project.count_hosts())


def hosts(project: Project) -> tuple[HostView, ...]:
    """Those that called last."""
    if not project.count_hosts():
        return ()
    from stoker._store import served

    return tuple(_view(project, each) for each in served.hosts(project.db, time.time(), _MOST_HOSTS))


def host(project: Project, text: str) -> HostView:
    """By its number or its name."""
    from stoker._store import served

    only = int(text) if text.isdecimal() and len(text) < 19 else text
    if not (found := served.hosts(project.db, time.time(), _MOST_HOSTS, only=only)):
        raise InputError(f"There is no host {text}. `stoker status` lists those that have called.")
    if len(found) > 1:
        raise InputError(f"Hosts {listing([str(each.id) for each in found])} have that name. Give a number.")
    return _view(project, found[0])


def why_unfinished(project: Project, job: Job) -> Why | None:
    """None if its batch was never submitted to a server."""
    if not project.has_releases():
        return None
    from stoker._store import served
    from stoker._wording import serving

    if not (sentences := served.why_job(project.db, job.id)):
        return None
    listened = project.layout.guests.exists()
    running = is_served(project) or (listened and is_locked(project.layout.lock))
    absent = f"No {'`stoker run --listen` or ' if listened else ''}`stoker server` is running."
    told = sentences if running else [absent, *sentences]
    text = " ".join(told)
    return Why(
        "served" if running else "no_server", text[:1].lower() + text[1:].removesuffix("."), serving.advise_job(told)
    )


def _view(project: Project, row: served.Host) -> HostView:
    from stoker._store import served
    from stoker._wording import serving

    facts, refusals = project.host_facts(row.id), tuple(served.why_host(project.db, row.id) or ())
    return HostView(
        **asdict(row),
        platform=facts.platforms[0] if facts.platforms else "",
        cores=facts.cores,
        cards=tuple(HostCards(gpu.model or gpu.kind, gpu.count, gpu.vram_bytes) for gpu in facts.gpus),
        refusals=refusals,
        advice=serving.advise_blocked(row.account) if row.blocked else serving.advise_host(refusals),
    )
