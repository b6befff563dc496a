"""The operations that only tell how things stand."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from stoker._abi.markup import Element, block, leaf, leaves, parse
from stoker._client.controls import Activities
from stoker._client.rpc import notices, tasks
from stoker._client.rpc.session import Session, flag, number
from stoker._client.rpc.text import bounded, in_pieces, passage
from stoker._client.state import Project
from stoker._client.takeover import project_markup
from stoker._client.talk import statistics
from stoker._model.events import Cause, Pause
from stoker._model.projects import CPU, Backoff
from stoker._settings import prefs_markup
from stoker._wire import codec
from stoker._wire.records import CLIENT_VERSION, File

_ONLINE, _IDLE = 0, 2
_SUSPEND_REASONS = {
    Cause.BATTERY: 1,
    Cause.USER_ACTIVE: 2,
    Cause.USER: 4,
    Cause.TIME_OF_DAY: 8,
    Cause.BENCHMARK: 16,
    Cause.DISK: 32,
    Cause.NO_RECENT_INPUT: 128,
    Cause.START_DELAY: 256,
    Cause.EXCLUSIVE_APP: 512,
    Cause.CPU_BUSY: 1024,
    Cause.QUOTA: 2048,
    Cause.CPU_HOT: 4096,  # "the operating system": the stock client has no such reason
}


def versions(session: Session, request: Element) -> str:
    session.tool = request.get("name")
    major, minor, release = CLIENT_VERSION
    return block("server_version", leaves(major=major, minor=minor, release=release))


def state(session: Session, _: Element) -> str:
    context, host = session.context, session.parts.host
    kinds = {device.kind for device in context.devices.values()}
    major, minor, release = CLIENT_VERSION
    return block(
        "client_state",
        host.markup(),
        leaves(have_cuda="nvidia" in kinds, have_ati="amd" in kinds),
        codec.write("net_stats", context.state.net_stats),
        _time_stats(session),
        *(_project_and_work(session, project) for project in context.state.projects.values()),
        leaves(
            platform_name=host.platforms[0],
            core_client_major_version=major,
            core_client_minor_version=minor,
            core_client_release=release,
            executing_as_daemon=0,
        ),
        [leaf("platform", platform) for platform in host.platforms],
        prefs_markup(context.prefs),
        bounded(leaf("host_venue", venue(session) or None)),
    )


def venue(session: Session) -> str:
    """That of the project from which the preferences came."""
    source = session.context.state.find(session.context.prefs.source_project)
    return source.facts.host_venue if source else ""


def _time_stats(session: Session) -> str:
    stats, first = session.context.state.time_stats, session.times_at_start
    since_start = leaves(
        now=time.time(),
        session_active_duration=stats.total_active_duration - first.total_active_duration,
        session_gpu_active_duration=stats.total_gpu_active_duration - first.total_gpu_active_duration,
    )
    return block("time_stats", codec.contents(stats), since_start)


def _project_and_work(session: Session, project: Project) -> Iterator[str]:
    viewed = list(tasks.viewed(session, project))
    yield _project(session, project)
    yield tasks.work_markup(project, viewed)
    yield from tasks.results_markup(session, project, viewed)


def _project(session: Session, project: Project) -> str:
    standing, priority = session.controls.standing(project)
    resources = [CPU, *(device.kind for device in session.context.devices.values())]
    standing = replace(standing, backoffs=dict.fromkeys(resources, Backoff()) | standing.backoffs)
    disk, transfers = session.parts.disk.last, session.parts.transfers
    shares = sum(each.facts.resource_share for each in session.context.state.projects.values())
    own = leaves(
        disk_usage=float(disk.by_project.get(project.key, 0)),
        disk_share=disk.allowed * project.facts.resource_share / shares if shares else 0.0,
        desired_disk_usage=0.0,
        send_time_stats_log=0,
        send_job_log=0,
        scheduler_rpc_in_progress=session.controls.calling(project),
        sched_priority=float(priority),
        project_files_downloaded_time=0.0,
        download_backoff=transfers.backoff_s(project, upload=False) or None,
        upload_backoff=transfers.backoff_s(project, upload=True) or None,
        venue=project.facts.host_venue or None,
        project_dir=str(project.folder),
    )
    return bounded(block("project", project_markup(project, standing), own, _links(project)))


def _links(project: Project) -> str:
    """Nothing but links is taken from the project's markup, since a stray tag would be read as one of ours."""
    document = parse(project.account.gui_urls)
    listed = document.find("gui_urls") or document
    groups = [listed, *(listed.all("ifteam") if project.facts.teamid else ())]
    links = [
        block("gui_url", leaves(name=link.get("name"), description=link.get("description"), url=link.get("url")))
        for group in groups
        for link in group.all("gui_url")
    ]
    return block("gui_urls", links) if links else ""


def projects(session: Session, _: Element) -> str:
    return block("projects", _projects(session))


def _projects(session: Session) -> list[str]:
    return [_project(session, project) for project in session.context.state.projects.values()]


def results(session: Session, request: Element) -> Iterator[str]:
    return in_pieces("results", _results(session, flag(request, "active_only")))


def _results(session: Session, active_only: bool) -> Iterator[str]:
    for project in session.context.state.projects.values():
        yield from tasks.results_markup(session, project, tasks.viewed(session, project, active_only))


def simple_gui_info(session: Session, _: Element) -> str:
    return block("simple_gui_info", _projects(session), _results(session, active_only=True))


def screensaver_tasks(session: Session, _: Element) -> str:
    parts = [leaf("suspend_reason", _reason(session.controls.activity.tasks))]
    for project in session.context.state.projects.values():
        running = [task for task in tasks.viewed(session, project, active_only=True) if tasks.is_running(task[1])]
        parts += tasks.results_markup(session, project, running)
    return block("get_screensaver_tasks", parts)


def old_results(session: Session, _: Element) -> str:
    entries = (
        leaves(
            project_url=old.project_url,
            result_name=old.result.name,
            app_name=old.app_name,
            exit_status=int(old.result.exit_status),
            elapsed_time=old.result.final_elapsed_time,
            cpu_time=old.result.final_cpu_time,
            completed_time=old.result.completed_time or 0.0,
            create_time=old.reported_at,
        )
        for old in session.controls.old_results
    )
    return bounded(block("old_results", [block("old_result", entry) for entry in entries]))


def status(session: Session, _: Element) -> str:
    controls, options = session.controls, session.context.options
    online = any(controls.calling(project) for project in session.context.state.projects.values()) or any(
        session.parts.transfers.progress(project, file) for project, file in _owed(session)
    )
    parts = [leaves(network_status=_ONLINE if online else _IDLE, ams_password_error=0)]
    for name, of, pause in (
        ("task", Activities.TASKS, controls.activity.tasks),
        ("gpu", Activities.GPU_TASKS, controls.activity.gpu_tasks),
        ("network", Activities.NETWORK, controls.activity.network),
    ):
        mode = controls.mode(of)
        values = {"suspend_reason": _reason(pause), "mode": int(mode.current), "mode_perm": int(mode.permanent)}
        parts += [leaf(f"{name}_{tag}", value) for tag, value in values.items()]
        parts.append(leaf(f"{name}_mode_delay", float(mode.left_s)))
    limits = leaves(
        disallow_attach=int(options.disallow_attach),
        simple_gui_only=int(options.simple_gui_only),
        max_event_log_lines=options.max_event_log_lines,
    )
    return block("cc_status", parts, limits)


def _reason(pause: Pause | None) -> int:
    return _SUSPEND_REASONS[pause.cause] if pause else 0


def file_transfers(session: Session, _: Element) -> str:
    return bounded(block("file_transfers", [_file_transfer(session, *owed) for owed in _owed(session)]))


def _owed(session: Session) -> Iterator[tuple[Project, File]]:
    for project in session.context.state.projects.values():
        yield from ((project, file) for file in project.files.values() if file.transfer)


def _file_transfer(session: Session, project: Project, file: File) -> str:
    assert file.transfer
    transfers = session.parts.transfers
    size = (file.download_gzipped and file.gzipped_nbytes) or file.nbytes
    parts = [
        leaves(project_url=project.url, project_name=project.name, name=file.name),
        leaves(nbytes=float(size), max_nbytes=float(file.max_nbytes), status=int(file.status)),
    ]
    if moving := transfers.progress(project, file):
        done = moving.bytes_done
        under_way = leaves(
            estimated_xfer_time_remaining=max(size - done, 0) / moving.speed if moving.speed else 0.0,
            bytes_xferred=done,
            file_offset=moving.offset,
            xfer_speed=moving.speed,
            url=moving.url,
        )
        # The stock tools take the progress from this record, which is otherwise updated only as an attempt ends.
        spent_s = file.transfer.time_so_far + ((done - moving.offset) / moving.speed if moving.speed else 0.0)
        so_far = replace(file.transfer, last_bytes_xferred=done, time_so_far=spent_s)
        parts.append(codec.write("persistent_file_xfer", so_far))
        parts.append(block("file_xfer", under_way))
    else:
        parts.append(codec.write("persistent_file_xfer", file.transfer))
    backoff_s = transfers.backoff_s(project, upload=bool(file.transfer.is_upload))
    return block("file_transfer", parts, leaf("project_backoff", backoff_s or None))


def daily_transfers(session: Session, _: Element) -> str:
    days = session.parts.transfers.history()
    return block("daily_xfers", [block("dx", leaves(when=day, up=up, down=down)) for day, up, down in days])


async def disk_usage(session: Session, _: Element) -> str:
    usage = await session.parts.disk.measure()
    by_project = [
        block("project", leaves(master_url=project.url, disk_usage=float(usage.by_project.get(project.key, 0))))
        for project in session.context.state.projects.values()
    ]
    totals = leaves(
        d_total=float(usage.total),
        d_free=float(usage.free),
        d_boinc=float(max(usage.ours - sum(usage.by_project.values()), 0)),
        d_allowed=float(usage.allowed),
    )
    return block("disk_usage_summary", by_project, totals)


def credit_statistics(session: Session, _: Element) -> str:
    context = session.context
    return block("statistics", [statistics.markup(context.folder, each) for each in context.state.projects.values()])


def messages(session: Session, request: Element) -> str:
    after = number(request, "seqno")
    entries = [
        block(
            "msg",
            bounded(leaves(project=message.project, pri=int(message.priority), seqno=message.seqno)),
            passage("body", message.text),
            leaf("time", int(message.time)),
        )
        for message in session.context.log.messages
        if message.seqno > after
    ]
    return block("msgs", entries)


def message_count(session: Session, _: Element) -> str:
    kept = session.context.log.messages
    return leaf("seqno", kept[-1].seqno if kept else 0)


def notice_list(session: Session, request: Element, private: bool) -> str:
    """Once a notice that this tool may have is gone, it is told to start afresh."""
    posted = [each for each in session.board.read() if private or not each.notice.is_private]
    known, session.notices_known = session.notices_known, frozenset(each.seqno for each in posted)
    afresh = not known <= session.notices_known
    after = 0 if afresh else number(request, "seqno")
    return block("notices", notices.CLEAR if afresh else "", [each.markup() for each in posted if each.seqno > after])
