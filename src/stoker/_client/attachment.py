"""What attaching, resetting and detaching do to a project's records and files."""

import contextlib
import os

from stoker._client.context import Context
from stoker._client.datadir import canonical, project_key
from stoker._client.state import Project
from stoker._client.talk import write_account
from stoker._client.work.versions import is_users_own
from stoker._model.errors import InputError, StateError
from stoker._model.projects import Errand, Standing
from stoker._system.files import remove_tree
from stoker._wire.names import file_name_problem
from stoker._wire.records import Account
from stoker._wire.urls import url_problem

_LONGEST_KEY = 200  # leaves room for the rest of a file's name


def attach(context: Context, url: str, authenticator: str, name: str) -> Project:
    url, authenticator = _checked(url), authenticator.strip()
    if not authenticator:
        raise InputError("The account key is missing.")
    if context.state.find(url):
        raise InputError(f"{url} is attached already.")
    project = context.state.add_project(Account(master_url=url, authenticator=authenticator, project_name=name))
    project.save(Standing(errand=Errand.ATTACH))
    try:
        write_account(context.folder, project)
    except OSError as error:
        context.state.remove_project(project)
        raise InputError(f"Cannot write the account file in {context.folder.root}: {error.strerror}.") from None
    context.log.say(f"Attaching to {url}", project)
    return project


def reset(context: Context, project: Project) -> None:
    """Its results are gone already. The account and the user's own files stay."""
    context.log.say("Resetting the project", project)
    project.drop(*project.workunits.values(), *project.lessons.values())
    project.drop(*[version for version in project.versions.values() if not is_users_own(project, version)])
    theirs = [file for file in project.files.values() if not file.users_own]
    for path in [*(project.folder / file.name for file in theirs), *project.folder.glob("trickle_up_*")]:
        with contextlib.suppress(OSError):
            path.unlink()
    project.drop(*theirs)
    project.facts.project_files, project.facts.no_rsc_apps = None, []
    project.save(project.facts, Standing(usage=project.standing.usage, usage_at=project.standing.usage_at))


def detach(context: Context, project: Project) -> None:
    context.log.say("Detaching from the project", project)
    context.log.settle_all(project)
    for kind in ("account", "master", "sched_request", "sched_reply", "statistics"):
        with contextlib.suppress(OSError):
            context.folder.about(project.url, kind).unlink()
    context.state.remove_project(project)
    with contextlib.suppress(StateError):  # on a full disk, this is how the user makes room
        context.state.commit()
    if not os.path.islink(project.folder):
        remove_tree(project.folder)


def _checked(url: str) -> str:
    key = project_key(url)
    if url_problem(canonical(url)) or len(url.split()) != 1 or file_name_problem(key) or len(key) > _LONGEST_KEY:
        raise InputError(f"`{url}` is not a project's URL. Write it as https://example.org/project/.")
    return canonical(url)
