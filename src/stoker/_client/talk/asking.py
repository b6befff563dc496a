"""Builds a request from the client's records."""

import itertools
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from stoker._abi.markup import leaf
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.talk.web_prefs import read_web_prefs
from stoker._model.projects import CPU, Ask, Resource
from stoker._settings import prefs_markup
from stoker._wire.records import CLIENT_VERSION, AppVersion, Result, VersionKey
from stoker._wire.reply import Named
from stoker._wire.request import FileReport, Head, Holdings, OtherResult, OtherResults, Report, Versions

_MOST_REPORTS = 1000
_MOST_PRINTED = 2 << 20  # characters of stderr in one request, so that neither a server nor a slow link turns it down


def due_reports(context: Context, project: Project) -> list[Result]:
    ready = sorted((each for each in project.results.values() if each.ready_to_report), key=lambda r: r.report_deadline)
    most = context.options.max_tasks_reported
    ready = ready[: most if most > 0 else _MOST_REPORTS]
    before = itertools.accumulate((len(each.stderr_out) for each in ready), initial=0)
    return [each for each, printed in zip(ready, before, strict=False) if printed < _MOST_PRINTED]


def head(context: Context, project: Project, platforms: Sequence[str], asks: Mapping[Resource, Ask]) -> Head:
    facts, state, cpu = project.facts, context.state, asks.get(CPU, Ask())
    main, *others = ["anonymous"] if facts.anonymous_platform else platforms
    web_prefs = read_web_prefs(context.folder)
    source = state.find(web_prefs.source_project) if web_prefs.source_project else None
    awake = [each for each in state.projects.values() if not each.facts.suspended_via_gui]
    return Head(
        authenticator=project.account.authenticator,
        hostid=facts.hostid,
        rpc_seqno=facts.rpc_seqno,
        resource_share_fraction=share_fraction(project, list(state.projects.values())),
        rrs_fraction=share_fraction(project, [each for each in awake if each.results]),
        prrs_fraction=share_fraction(project, [p for p in awake if p.results or not p.facts.dont_request_more_work]),
        allow_multiple_clients=context.options.allow_multiple_clients,
        dont_send_work=facts.dont_request_more_work,
        work_req_seconds=max((ask.seconds for ask in asks.values()), default=0.0),
        cpu_req_secs=cpu.seconds,
        cpu_req_instances=cpu.instances,
        estimated_delay=cpu.delay_s,
        platform_name=main,
        alt_platforms=[Named(name=name) for name in others],
        code_sign_key=facts.code_sign_key,
        working_global_preferences=prefs_markup(context.prefs),
        global_preferences=web_prefs.markup,
        global_prefs_source_email_hash=source.facts.email_hash if source else None,
        cross_project_id=_oldest_id(context, project) or None,
        time_stats=state.time_stats,
        net_stats=state.net_stats,
    )


def share_fraction(project: Project, rivals: Sequence[Project]) -> float:
    total = sum(each.facts.resource_share for each in {project, *rivals})
    return project.facts.resource_share / total if total > 0 else 1.0


def holdings(project: Project, reports: Sequence[Result], versions: Mapping[VersionKey, AppVersion]) -> Holdings:
    places = {key: place for place, key in enumerate(versions)}
    reported = {result.name for result in reports}
    others = [
        OtherResult(
            name=each.name, app_version=places.get(version_key(project, each)), plan_class=each.plan_class or None
        )
        for each in project.results.values()
        if each.name not in reported
    ]
    return Holdings(
        reports=[_report(project, result) for result in reports],
        sticky_files=[
            FileReport(name=file.name, nbytes=file.nbytes, status=file.status)
            for file in project.files.values()
            if file.sticky and file.status >= 0  # a server does not send a file that is listed
        ],
        app_versions=Versions(versions=[replace(version, files=[]) for version in versions.values()]),
        other_results=OtherResults(results=others),
    )


def version_key(project: Project, result: Result) -> VersionKey:
    workunit = project.workunits.get(result.wu_name)
    return VersionKey(workunit.app_name if workunit else "", result.platform, result.version_num, result.plan_class)


def _report(project: Project, result: Result) -> Report:
    outputs = filter(None, (project.files.get(each.file_name) for each in result.files))
    version = leaf("core_client_version", ".".join(map(str, CLIENT_VERSION)))
    return Report(
        name=result.name,
        final_cpu_time=result.final_cpu_time,
        final_elapsed_time=result.final_elapsed_time,
        exit_status=result.exit_status,
        state=result.state,
        platform=result.platform,
        version_num=result.version_num,
        plan_class=result.plan_class or None,
        final_peak_working_set_size=result.final_peak_working_set_size,
        final_peak_swap_size=result.final_peak_swap_size,
        final_peak_disk_usage=result.final_peak_disk_usage,
        app_version_num=result.version_num,
        stderr_out=("" if result.stderr_out.startswith("<core_client_version>") else version) + result.stderr_out,
        outputs=[
            FileReport(name=file.name, nbytes=file.nbytes, max_nbytes=file.max_nbytes, md5_cksum=file.md5_cksum)
            for file in outputs
            if file.uploaded
        ],
    )


def _oldest_id(context: Context, project: Project) -> str:
    """Accounts with one e-mail address converge on the cross-project id of the oldest."""
    facts = project.facts
    mine = (each.facts for each in context.state.projects.values() if each.facts.email_hash == facts.email_hash)
    known = [each for each in mine if each.email_hash and each.cross_project_id]
    return min(known, key=lambda each: each.cpid_time, default=facts).cross_project_id
