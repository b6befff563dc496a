"""Every operation by name. The open ones need no login from this machine."""

import inspect
from functools import partial

from stoker._abi.markup import Element, MarkupError, leaves
from stoker._client.controls import Activities, ProjectOrder, ResultOrder
from stoker._client.rpc import joining, orders, reports, settings
from stoker._client.rpc.session import Body, Operation, Session
from stoker._client.rpc.text import SUCCESS, error
from stoker._model.errors import InputError
from stoker._settings import prefs_markup


def _always(reply: str) -> Operation:
    return lambda session, request: reply


OPEN: dict[str, Operation] = {
    "exchange_versions": reports.versions,
    "get_all_projects_list": joining.all_projects,
    "get_cc_status": reports.status,
    "get_daily_xfer_history": reports.daily_transfers,
    "get_disk_usage": reports.disk_usage,
    "get_file_transfers": reports.file_transfers,
    "get_host_info": lambda session, _: session.parts.host.markup(),
    "get_message_count": reports.message_count,
    "get_messages": reports.messages,
    "get_newer_version": _always(leaves(newer_version="", download_url="")),
    "get_notices_public": partial(reports.notice_list, private=False),
    "get_old_results": reports.old_results,
    "get_project_status": reports.projects,
    "get_results": reports.results,
    "get_screensaver_tasks": reports.screensaver_tasks,
    "get_simple_gui_info": reports.simple_gui_info,
    "get_state": reports.state,
    "get_statistics": reports.credit_statistics,
}

_ALL: dict[str, Operation] = {
    **OPEN,
    "get_notices": partial(reports.notice_list, private=True),
    **{f"project_{order}": partial(orders.project, order=order) for order in ProjectOrder},
    **{f"{order}_result": partial(orders.result, order=order) for order in ResultOrder},
    **{f"set_{of}_mode": partial(orders.mode, of=of) for of in Activities},
    "retry_file_transfer": partial(orders.transfer, retry=True),
    "abort_file_transfer": partial(orders.transfer, retry=False),
    "get_proxy_settings": orders.get_proxy,
    "set_proxy_settings": orders.set_proxy,
    "read_cc_config": orders.read_config,
    "read_global_prefs_override": orders.read_prefs,
    "network_available": orders.network_available,
    "run_benchmarks": orders.run_benchmarks,
    "quit": orders.quit_client,
    "get_cc_config": settings.get_config,
    "set_cc_config": settings.set_config,
    "get_app_config": settings.get_app_config,
    "set_app_config": settings.set_app_config,
    "get_global_prefs_file": settings.get_web_prefs,
    "get_global_prefs_working": lambda session, _: prefs_markup(session.context.prefs),
    "get_global_prefs_override": settings.get_override,
    "set_global_prefs_override": settings.set_override,
    "get_project_config": joining.ask_config,
    "get_project_config_poll": partial(joining.poll, tag="project_config"),
    "lookup_account": partial(joining.ask_account, create=False),
    "lookup_account_poll": partial(joining.poll, tag="account_out"),
    "create_account": partial(joining.ask_account, create=True),
    "create_account_poll": partial(joining.poll, tag="account_out"),
    "project_attach": joining.attach,
    "project_attach_poll": joining.attach_poll,
    "get_project_init_status": joining.preset_status,
    "acct_mgr_info": _always(joining.MANAGER_INFO),
    "acct_mgr_rpc": _always(joining.MANAGER_REFUSAL),
    "acct_mgr_rpc_poll": _always(joining.MANAGER_POLL),
    "set_language": _always(SUCCESS),  # the Manager sends it unasked, and we have only one
    "set_host_info": orders.set_host_info,
    "reset_host_info": orders.reset_host_info,
    "run_graphics_app": _always(error("stoker does not run graphics apps")),
}


async def perform(session: Session, request: Element) -> Body:
    if (operation := _ALL.get(request.tag)) is None:
        return error(f"unrecognized op: {request.tag}")
    if not request.closed and request.tag not in OPEN:  # it would look empty, and an empty file is an order to delete
        return error(f"<{request.tag}> is never closed")
    try:
        reply = operation(session, request)
        return await reply if inspect.isawaitable(reply) else reply
    except InputError as problem:
        return error(str(problem))
    except MarkupError as problem:
        return error(problem.problem)
    except OSError as problem:
        return error(f"{problem.strerror}: {problem.filename}")
