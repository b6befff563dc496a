"""Results, and the apps and workunits behind them. Tools ask for thousands every second, so these are written directly.

Every waiting task has a `scheduler_wait_reason`. The Manager shows it only with `scheduler_wait`, and then as
"Postponed: ...", so a task that just waits for its turn goes without that flag and stays "Ready to start".
"""

import functools
import operator
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stoker._abi.markup import block, leaves
from stoker._client.controls import TaskView
from stoker._client.rpc.session import Session
from stoker._client.rpc.text import FIELD_BYTES, bounded, fitted, is_plain
from stoker._client.state import Project
from stoker._model.work import Progress
from stoker._wire import codec
from stoker._wire.records import (
    ActiveTask,
    App,
    AppVersion,
    FileRef,
    Result,
    VersionKey,
    Workunit,
    resource_of,
)

_VENDORS = {"nvidia": "NVIDIA GPU", "amd": "AMD/ATI GPU", "intel": "Intel GPU"}
_NO_PROCESS, _RUNNING, _ABORTING, _QUITTING, _SUSPENDED = 0, 1, 5, 8, 9
_PREEMPTED, _SCHEDULED = 1, 2
_ALL_BUT_NAMES_AND_TIMES = operator.attrgetter(
    *("platform", "version_num", "plan_class", "state", "exit_status", "final_cpu_time", "final_elapsed_time"),
    *("completed_time", "ready_to_report", "suspended_via_gui", "report_immediately"),
)

Viewed = Iterable[tuple[Result, TaskView]]


@functools.lru_cache(maxsize=1024)
def _shared(**values: str | float | bool | None) -> str:
    """Fields that are the same for many tasks."""
    return bounded(leaves(**values))


@functools.lru_cache(maxsize=1024)
def _wait_reason(text: str) -> str:
    return f"<scheduler_wait_reason>{fitted(text, FIELD_BYTES)}</scheduler_wait_reason>\n"


def viewed(session: Session, project: Project, active_only: bool = False) -> Viewed:
    results = [*filter(None, map(project.results.get, project.active))] if active_only else project.results.values()
    return zip(results, session.controls.views(project, results), strict=True)


def is_running(view: TaskView) -> bool:
    return view.live is not None and not (view.live.suspended or view.live.quitting or view.live.aborting)


def results_markup(session: Session, project: Project, tasks: Viewed) -> Iterator[str]:
    offline = session.controls.activity.network is not None
    kinds = [device.kind for device in session.context.devices.values()]
    last_fields, last_view, head, tail = None, TaskView(None), "", ""
    for result, view in tasks:  # a queue is long runs of tasks of one sort
        fields = None if result.name in project.active else _ALL_BUT_NAMES_AND_TIMES(result)
        if not (fields and fields == last_fields and (view is last_view or _is_alike(view, last_view))):
            head, tail = _result(project, result, view, offline, kinds)
        last_fields, last_view = fields, view
        name, job = result.name, result.wu_name
        if not is_plain(name + job):  # neither can be too long, as both are names of files
            name, job = fitted(name), fitted(job)
        times = _times(result.report_deadline, result.received_time, view.remaining_s)
        yield f"<result>\n<name>{name}</name>\n<wu_name>{job}</wu_name>\n{head}{times}{tail}</result>\n"


def _is_alike(one: TaskView, other: TaskView) -> bool:
    return one.version == other.version and one[2:] == other[2:]


def work_markup(project: Project, tasks: Viewed) -> str:
    """What the results refer to. The Manager hides a result whose app or version is not here, so none is left out."""
    versions = dict(project.versions)
    used: dict[tuple[str, str, int, str], AppVersion | None] = {}
    for result, view in tasks:
        if workunit := project.workunits.get(result.wu_name):
            used[workunit.app_name, result.platform, result.version_num, result.plan_class] = view.version
    for fields, version in used.items():
        key = VersionKey(*fields)
        versions[key] = replace(version or versions.get(key) or AppVersion(app_name=""), **key._asdict())
    apps = {key.app_name: App(name=key.app_name) for key in versions} | project.apps
    shared = [*map(_app, apps.values()), *(codec.write("app_version", version) for version in versions.values())]
    return bounded("".join(shared)) + "".join(map(_workunit, project.workunits.values()))


def _app(app: App) -> str:
    name = app.user_friendly_name or app.name
    return block("app", leaves(name=app.name, user_friendly_name=name, non_cpu_intensive=int(app.non_cpu_intensive)))


def _workunit(workunit: Workunit) -> str:
    command = f"<command_line>{fitted(workunit.command_line)}</command_line>\n" if workunit.command_line else ""
    shared = _shared(
        app_name=workunit.app_name,
        version_num=workunit.version_num,
        rsc_fpops_est=workunit.rsc_fpops_est,
        rsc_fpops_bound=workunit.rsc_fpops_bound,
        rsc_memory_bound=workunit.rsc_memory_bound,
        rsc_disk_bound=workunit.rsc_disk_bound,
    )
    files = "".join(map(_file_ref, workunit.files))
    return f"<workunit>\n<name>{fitted(workunit.name)}</name>\n{shared}{command}{files}</workunit>\n"


def _file_ref(ref: FileRef) -> str:
    shared = _shared(open_name=ref.open_name or None, copy_file=ref.copy_file)
    return f"<file_ref>\n<file_name>{fitted(ref.file_name)}</file_name>\n{shared}</file_ref>\n"


def _result(project: Project, result: Result, view: TaskView, offline: bool, kinds: list[str]) -> tuple[str, str]:
    """What comes between its names and its times, and what comes after them."""
    active = project.active.get(result.name)
    shared = _shared(
        platform=result.platform,
        version_num=result.version_num,
        plan_class=result.plan_class,
        project_url=project.url,
        final_cpu_time=_short(result.final_cpu_time),
        final_elapsed_time=_short(result.final_elapsed_time),
        exit_status=result.exit_status,
        state=result.state,
    )
    flags = "".join(_flags(project, result, view, offline))
    return shared, f"{flags}{_active_task(result, active, view) if active else ''}{_resources(view, kinds)}"


@functools.lru_cache(maxsize=1024)
def _times(deadline: float, received: float, remaining_s: float) -> str:
    return (
        f"<report_deadline>{_short(deadline)}</report_deadline>\n<received_time>{_short(received)}</received_time>\n"
        f"<estimated_cpu_time_remaining>{_short(remaining_s)}</estimated_cpu_time_remaining>\n"
    )


def _short(seconds: float) -> str:
    """A tool's time goes into reading the reply, a character at a time."""
    return f"{seconds:.3f}".removesuffix(".000")


def _flags(project: Project, result: Result, view: TaskView, offline: bool) -> Iterable[str]:
    if result.ready_to_report:
        yield "<ready_to_report/>\n"
    if result.completed_time:
        yield f"<completed_time>{result.completed_time:f}</completed_time>\n"
    if result.suspended_via_gui:
        yield "<suspended_via_gui/>\n"
    if project.facts.suspended_via_gui:
        yield "<project_suspended_via_gui/>\n"
    if result.report_immediately:
        yield "<report_immediately/>\n"
    if view.urgent:
        yield "<edf_scheduled/>\n"
    if view.card_missing:
        yield "<coproc_missing/>\n"
    if view.postponed and not (result.suspended_via_gui or project.facts.suspended_via_gui):
        yield "<scheduler_wait/>\n"
    if view.wait_reason:
        yield _wait_reason(view.wait_reason)
    if offline and view.version and view.version.needs_network:
        yield "<network_wait/>\n"


def _active_task(result: Result, active: ActiveTask, view: TaskView) -> str:
    live = view.live
    saved = Progress(
        fraction=active.checkpoint_fraction_done,
        elapsed_s=active.checkpoint_elapsed_time,
        cpu_s=active.checkpoint_cpu_time,
    )
    progress = live.progress if live else saved
    fields = leaves(
        active_task_state=_process_state(view),
        app_version_num=result.version_num,
        slot=active.slot,
        pid=live.pid if live else 0,
        scheduler_state=_SCHEDULED if is_running(view) else _PREEMPTED,
        checkpoint_cpu_time=live.checkpoint_cpu_s if live else saved.cpu_s,
        fraction_done=progress.fraction,
        current_cpu_time=progress.cpu_s,
        elapsed_time=progress.elapsed_s,
        swap_size=float(live.virtual_bytes if live else 0),
        virtual_size=float(live.virtual_bytes if live else 0),
        working_set_size=float(progress.ram_bytes),
        working_set_size_smoothed=float(progress.ram_bytes),
        page_fault_rate=0.0,
        bytes_sent=live.bytes_sent if live else 0.0,
        bytes_received=live.bytes_received if live else 0.0,
        progress_rate=progress.fraction / progress.elapsed_s if progress.elapsed_s > 0 else None,
        web_graphics_url=(live and live.web_graphics_url) or None,
        remote_desktop_addr=(live and live.remote_desktop_addr) or None,
    )
    return block("active_task", fields)


def _process_state(view: TaskView) -> int:
    if (live := view.live) is None:
        return _NO_PROCESS
    return _ABORTING if live.aborting else _QUITTING if live.quitting else _SUSPENDED if live.suspended else _RUNNING


def _resources(view: TaskView, kinds: list[str]) -> str:
    if (version := view.version) is None:
        return ""
    if (use := version.coproc) is None:
        return "" if version.avg_ncpus == 1 else _resources_line(version.avg_ncpus)
    numbered = view.device_nums and kinds.count(resource_of(use.type)) > 1
    return _resources_line(version.avg_ncpus, use.type, use.count, view.device_nums if numbered else ())


@functools.lru_cache(maxsize=1024)
def _resources_line(cpus: float, card_type: str = "", cards: float = 0, numbers: tuple[int, ...] = ()) -> str:
    """Tools search this text for "GPU" and "(device 0)", so it is worded as the stock client's."""
    text = f"{cpus:.3g} {'CPU' if cpus == 1 else 'CPUs'}"
    if card_type:
        text += f" + {cards:.3g} {_VENDORS.get(resource_of(card_type), card_type)}{'' if cards == 1 else 's'}"
    if numbers:
        text += f" (device{'s' if numbers[1:] else ''} {', '.join(map(str, numbers))})"
    return f"<resources>{fitted(text, FIELD_BYTES)}</resources>\n"
