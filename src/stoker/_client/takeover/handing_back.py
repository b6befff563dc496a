"""Writes the state file from which the stock client carries on."""

import contextlib
import re
from collections.abc import Iterator

from msgspec.structs import replace

from stoker._abi.markup import block, leaf, leaves
from stoker._client.context import Context
from stoker._client.host import HostFacts
from stoker._client.state import Handover, Project, State
from stoker._client.takeover import copies
from stoker._client.takeover.projects import project_markup
from stoker._client.talk.web_prefs import read_web_prefs
from stoker._client.work.files import is_left_out
from stoker._client.work.versions import key_for
from stoker._model.errors import StateError
from stoker._settings.records import Proxy
from stoker._store.database import DamagedError
from stoker._system.files import write_whole
from stoker._wire import codec
from stoker._wire.records import CLIENT_VERSION, App, Result, ResultState

_VERSION_LINE = re.compile(r"\A<core_client_version>[^<]*</core_client_version>\s*")


def write_state(context: Context, host: HostFacts) -> None:
    """For when no task runs, and nothing more will change. Raises StateError."""
    state, path = context.state, context.folder.stock_state
    data = block("client_state", _parts(context, host)).encode()
    # Whichever file a crash leaves behind must not be taken for the stock client's work.
    state.save(Handover(digests=(*state.handover.digests, copies.digest(data))))
    _commit(state)
    try:
        write_whole(path, data, 0o644 if state.proxy == Proxy() else 0o600)
        for name in (copies.NEXT, copies.PREVIOUS):
            path.with_name(name).unlink(missing_ok=True)
    except OSError as error:
        raise StateError(f"Cannot write {path}: {error.strerror}. Do not start the stock client here.") from None
    state.save(Handover(digests=state.handover.digests[-1:], handed_back=True))
    _commit(state)


def _commit(state: State) -> None:
    with contextlib.suppress(DamagedError):  # the file is then all that holds our records, so it must be written
        state.commit()


def _parts(context: Context, host: HostFacts) -> Iterator[str]:
    state = context.state
    yield host.markup()
    yield codec.write("time_stats", state.time_stats) + codec.write("net_stats", state.net_stats)
    for project in state.projects.values():
        yield from _project(project)
    yield block("active_task_set", *map(_active_tasks, state.projects.values()))
    major, minor, release = CLIENT_VERSION
    yield leaves(
        platform_name=host.platforms[0],
        core_client_major_version=major,
        core_client_minor_version=minor,
        core_client_release=release,
    )
    yield codec.contents(state.modes)
    if state.proxy != Proxy():
        yield codec.write("proxy_info", state.proxy)
    if source := state.find(read_web_prefs(context.folder).source_project):
        yield leaf("host_venue", source.facts.host_venue or None)


def _project(project: Project) -> Iterator[str]:
    """Each record comes after those that it names."""
    facts = project.facts
    schedulers = [leaf("scheduler_url", url) for url in facts.scheduler_urls]
    key = block("code_sign_key", f"{facts.code_sign_key}\n") if facts.code_sign_key else ""
    yield block("project", project_markup(project, project.standing), schedulers, key)
    names = dict.fromkeys([*project.apps, *(workunit.app_name for workunit in project.workunits.values())])
    yield from (codec.write("app", project.apps.get(name) or App(name=name)) for name in names)
    files = {name: file for name, file in project.files.items() if not file.users_own}
    for result in (result for result in project.results.values() if result.state == ResultState.UPLOADING):
        # The stock client would wait for ever to upload these.
        absent = (ref.file_name for ref in result.files if is_left_out(project, ref))
        files |= {name: replace(project.files[name], upload_urls=[]) for name in absent}
    yield from (codec.write("file", file) for file in files.values())
    for version in project.versions.values():
        if all(ref.file_name in files for ref in version.files):  # the others come from app_info.xml
            yield codec.write("app_version", version)
    yield from (codec.write("workunit", workunit) for workunit in project.workunits.values())
    yield from (_result(project, result) for result in project.results.values())
    if facts.project_files:
        yield codec.write("project_files", facts.project_files)


def _result(project: Project, result: Result) -> str:
    """The stock client drops a task unless it names its very version, and a slot unless its task is ready."""
    result = replace(result, stderr_out=_VERSION_LINE.sub("", result.stderr_out))  # it adds its own when it reports
    if key := key_for(project, result):
        result.platform, result.version_num = key.platform, key.version_num
    if result.name in project.active:
        result.state = max(result.state, ResultState.READY)
    return codec.write("result", result)


def _active_tasks(project: Project) -> Iterator[str]:
    for active in project.active.values():
        more = leaves(
            project_master_url=project.url, checkpoint_fraction_done_elapsed_time=active.checkpoint_elapsed_time
        )
        yield block("active_task", more, codec.contents(active))
