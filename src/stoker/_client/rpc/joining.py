"""Joining a project: asking about it, finding or making an account, and attaching.

boinccmd and boinctui read only the reply to `project_attach`, and the Manager only the reply to its poll. So the reply
waits a while for the project's first answer, and both tell the outcome. An address that is surely not a project's is
refused. Any other failure may pass, so it is reported but the project stays attached.
"""

import asyncio
import contextlib

from stoker._abi.markup import Element, block, leaf, leaves, parse
from stoker._client.datadir import canonical
from stoker._client.log import Priority
from stoker._client.net.web import WebError
from stoker._client.rpc.session import Session, flag
from stoker._client.rpc.text import SUCCESS, bounded, error, rewritten
from stoker._client.state import Project
from stoker._client.talk import accounts
from stoker._model.errors import InputError
from stoker._wire.urls import LARGEST_MASTER_PAGE, scheduler_urls, url_problem

_PATIENCE_S = 8.0  # for the master page, and again for the first call
_IN_PROGRESS, _NOT_FOUND, _NOT_IMPLEMENTED, _BAD_URL, _ATTACH_FAILED = -204, -161, -150, -189, -209
_NO_MANAGERS = "stoker does not support account managers. Attach to each project directly"


def all_projects(session: Session, _: Element) -> str:
    """Those in the list that a stock client has left, if any. Manager 7.20 crashes if it has no account manager."""
    listed = _file(session, "all_projects_list.xml", "projects").all("project")
    stand_in = block("account_manager", leaves(name="Not supported", url="", description=_NO_MANAGERS))
    return block("projects", map(rewritten, listed), stand_in)


def ask_config(session: Session, request: Element) -> str:
    session.start(request.tag, accounts.project_config(session.parts.web, request.get("url")))
    return SUCCESS


def ask_account(session: Session, request: Element, create: bool) -> str:
    session.start(request.tag, _account(session, request, create))
    return SUCCESS


async def _account(session: Session, request: Element, create: bool) -> str:
    url, address, secret = request.get("url"), request.get("email_addr"), request.get("passwd_hash")
    fields = {"email_addr": address, "passwd_hash": secret}
    if create:
        fields |= {"user_name": request.get("user_name"), "team_name": request.get("team_name")}
        if flag(request, "consented_to_terms"):
            fields |= {"consent_flag": "1", "source": session.tool}
    elif flag(request, "ldap_auth") and "@" not in address:
        if not canonical(url).startswith("https:"):
            return block("account_out", leaves(error_num=_BAD_URL, error_msg="An LDAP password needs an https URL"))
        fields = {"ldap_auth": "1", "ldap_uid": address, "passwd": secret}
    return await accounts.account(session.parts.web, url, create, fields)


def poll(session: Session, request: Element, tag: str) -> str:
    errand = session.errands.get(request.tag.removesuffix("_poll"))
    if errand and errand.done():
        return errand.result()
    return block(tag, leaf("error_num", _IN_PROGRESS if errand else _NOT_FOUND))


async def attach(session: Session, request: Element) -> str:
    try:
        await _attach(session, request)
    except InputError as problem:
        session.attach_outcome = bounded(leaves(message=str(problem), error_num=_ATTACH_FAILED))
        raise
    session.attach_outcome = leaf("error_num", 0)
    return SUCCESS


def attach_poll(session: Session, _: Element) -> str:
    return block("project_attach_reply", session.attach_outcome or leaf("error_num", _NOT_FOUND))


async def _attach(session: Session, request: Element) -> None:
    url, key, name = request.get("project_url"), request.get("authenticator"), request.get("project_name")
    if flag(request, "use_config_file"):
        preset = _preset(session)
        url, key, name = preset.get("url"), preset.get("account_key"), preset.get("name")
    # The stock tools tell these three errors by their first words.
    if not url:
        raise InputError("Missing URL")
    if not key:
        raise InputError("Missing authenticator: give the account's key")
    if session.context.state.find(url):
        raise InputError(f"Already attached to project {url}")
    if problem := url_problem(url := canonical(url)):
        raise InputError(f"The project's URL {problem}: {url}")
    online = session.controls.activity.network is None
    if online and not session.context.options.disallow_attach:
        await _check_master_page(session, url)
    project = session.controls.attach(url, key, name)
    await session.controls.settled()
    if online and await _first_call_fails(session, project):
        said = reversed(session.context.log.messages)
        cause = next(
            (each.text for each in said if (each.project, each.priority) == (project.name, Priority.ERROR)), ""
        )
        raise InputError(f"Not joined yet. It is tried again until you detach it. {cause}")


async def _check_master_page(session: Session, url: str) -> None:
    try:
        async with asyncio.timeout(_PATIENCE_S):
            page = await session.parts.web.get(url, limit=LARGEST_MASTER_PAGE)
    except TimeoutError:
        return
    except WebError as problem:
        if problem.status in (404, 410):
            raise InputError(f"Not attached: there is no page at {url} (HTTP {problem.status})") from None
        return
    if not scheduler_urls(page.body):
        raise InputError(f"Not attached: the page at {url} names no scheduler, so it is not a project's main page")


async def _first_call_fails(session: Session, project: Project) -> bool:
    """False also if it cannot be told in time."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while project.attached and not project.facts.last_rpc_time:
                if session.controls.standing(project)[0].failures:
                    return True
                await asyncio.sleep(0.05)
    return False


def _preset(session: Session) -> Element:
    """project_init.xml, by which an installer names the project to join."""
    return _file(session, "project_init.xml", "project_init")


def _file(session: Session, name: str, tag: str) -> Element:
    try:
        return parse((session.context.folder.root / name).read_bytes()).find(tag) or parse("")
    except FileNotFoundError:
        return parse("")


def preset_status(session: Session, _: Element) -> str:
    preset = _preset(session)
    if session.context.state.find(preset.get("url")):
        preset = parse("")
    fields = leaves(url=preset.get("url"), name=preset.get("name"), has_account_key=bool(preset.get("account_key")))
    return block("get_project_init_status", fields)


MANAGER_INFO = block("acct_mgr_info", leaves(acct_mgr_url="", acct_mgr_name=""))
MANAGER_REFUSAL = error(_NO_MANAGERS)
MANAGER_POLL = block("acct_mgr_rpc_reply", leaves(message=_NO_MANAGERS, error_num=_NOT_IMPLEMENTED))
