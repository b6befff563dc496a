"""init_data.xml, from which an app learns about its task, its cards and the host."""

import os
from collections.abc import Sequence

from stoker._abi.markup import block, leaf, leaves, verbatim
from stoker._client.apps.launch import opencl_index, ordinals
from stoker._client.apps.task import Task
from stoker._client.host import HostFacts
from stoker._client.talk import project_preferences
from stoker._model.devices import Device
from stoker._settings.records import Proxy
from stoker._wire import codec
from stoker._wire.records import CLIENT_VERSION, ActiveTask, AppVersion, name_of

_MAPPED_FILE = -1  # in place of a System V key


def init_data(task: Task, active: ActiveTask, version: AppVersion, cards: Sequence[Device], host: HostFacts) -> str:
    context, preferences = task.context, project_preferences(task.project)
    major, minor, release = CLIENT_VERSION
    proxy = context.options.proxy or context.state.proxy
    return block(
        "app_init_data",
        leaves(major_version=major, minor_version=minor, release=release, app_version=version.version_num),
        leaves(app_name=version.app_name, plan_class=version.plan_class or None),
        _account(task),
        verbatim("project_preferences", preferences) if preferences else "",
        _job(task, active),
        _cards(task, version, cards),
        leaves(
            using_sandbox=0,
            vm_extensions_disabled=0,
            vbox_window=0,
            no_priority_change=int(context.options.no_priority_change),
            process_priority=context.options.process_priority,
            process_priority_special=context.options.process_priority_special,
        ),
        host.markup_for(cards),
        codec.write("proxy_info", proxy if proxy.use_http_proxy or proxy.use_socks_proxy else Proxy()),
        host.prefs_markup(),
        (leaf("app_file", ref.file_name) for ref in version.files),
    )


def _account(task: Task) -> str:
    facts = task.project.facts
    shares = sum(project.facts.resource_share for project in task.context.state.projects.values())
    return leaves(
        userid=facts.userid,
        teamid=facts.teamid,
        hostid=facts.hostid,
        symstore=facts.symstore or None,
        user_name=facts.user_name or None,
        team_name=facts.team_name or None,
        authenticator=task.project.account.authenticator,
        user_total_credit=facts.user_total_credit,
        user_expavg_credit=facts.user_expavg_credit,
        host_total_credit=facts.host_total_credit,
        host_expavg_credit=facts.host_expavg_credit,
        resource_share_fraction=facts.resource_share / shares if shares else 1.0,
    )


def _job(task: Task, active: ActiveTask) -> str:
    workunit, prefs = task.workunit, task.context.prefs
    return leaves(
        project_dir=str(task.project.folder),
        boinc_dir=str(task.context.folder.root),
        wu_name=workunit.name,
        result_name=task.result.name,
        shm_key=_MAPPED_FILE,
        slot=active.slot,
        client_pid=os.getpid(),
        wu_cpu_time=active.checkpoint_cpu_time,
        starting_elapsed_time=active.checkpoint_elapsed_time,
        checkpoint_period=prefs.disk_interval,
        fraction_done_start=0.0,
        fraction_done_end=1.0,
        rsc_fpops_est=workunit.rsc_fpops_est,
        rsc_fpops_bound=workunit.rsc_fpops_bound,
        rsc_memory_bound=workunit.rsc_memory_bound,
        rsc_disk_bound=workunit.rsc_disk_bound,
        computation_deadline=task.result.report_deadline - prefs.work_buf_min_days * 86400,
    )


def _cards(task: Task, version: AppVersion, cards: Sequence[Device]) -> str:
    numbers = ordinals(task.context, cards)
    coproc = version.coproc if cards else None
    return leaves(
        gpu_type=name_of(cards[0].kind) if cards else "",
        gpu_device_num=numbers[0] if cards else -1,
        gpu_opencl_dev_index=opencl_index(task.context, cards[0]) if cards else -1,
        gpu_usage=coproc.count if coproc else 0.0,
        ncpus=version.avg_ncpus,
    ) + "".join(leaf("gpu_device_nums", number) for number in numbers)
