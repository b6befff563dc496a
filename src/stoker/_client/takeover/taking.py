"""Imports the stock client's state, if that client has run here since stoker last did.

The stock client rewrites its state file whenever it runs. So the store remembers the digests of the files that stoker
has read or written, and any other file is news. The file then wins, as it is the one that matches the slots.
"""

import time
from pathlib import Path

from stoker._abi.markup import MarkupError
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.takeover import copies
from stoker._client.takeover.accounts import describe
from stoker._client.takeover.reading import StockProject, StockState, read_state
from stoker._client.talk.account_file import obey_preferences, read_account
from stoker._client.talk.jobs import give_up
from stoker._model.errors import StateError
from stoker._wire.records import Account, AppVersion, File, Result, ResultState, Status, needs_container
from stoker._wording.text import count, listing, printable

_MANAGER_FILES = ("acct_mgr_url.xml", "acct_mgr_login.xml")


def take_over(context: Context, *, abandon_unsupported: bool) -> None:
    """Raises StateError, and then has changed nothing."""
    state = context.state
    try:
        files = copies.state_files(context.folder)
        path = copies.in_force(files)
        if path and copies.digest(files[path]) not in state.handover.digests:
            _import(context, path, files[path], abandon_unsupported)
            state.handover.digests = tuple(map(copies.digest, files.values()))
    except OSError as error:
        raise StateError(f"Cannot take over {context.folder.root}: {error}. Nothing has been changed.") from None
    state.handover.handed_back = False
    state.save(state.handover)
    state.commit()


def _import(context: Context, path: Path, data: bytes, abandon_unsupported: bool) -> None:
    state, log = context.state, context.log
    stock = _read(path, data)
    accounts = {key: _account(context, key, project) for key, project in stock.projects.items()}
    if unsupported := [result.name for each in stock.projects.values() for result in _unsupported(each)]:
        _allow_abandoning(unsupported, abandon_unsupported)
    copy = copies.keep_state_file(context.folder, data)
    store = copies.keep_store(context.folder) if state.projects and not state.handover.handed_back else None
    before = dict(state.projects)
    for project in before.values():
        state.remove_project(project)
    stock.identity.host_cpid = stock.identity.host_cpid or state.identity.host_cpid
    state.save(stock.identity, *stock.host_records)
    for key, account in accounts.items():
        if account:
            _add(context, account, stock.projects[key], before.get(key))
    tasks = count(sum(1 for _ in state.results()), "task")
    log.say(f"Took over {count(len(state.projects), 'project')} and {tasks} from {path.name}, kept as {copy.name}")
    if store:
        log.alert(
            f"{path.name} has changed, but it was out of date: stoker had not stopped cleanly and written it. stoker"
            f" carries on from that file, so some tasks may be lost or done twice. Its own records are in {store.name}."
        )
    if any((context.folder.root / name).exists() for name in _MANAGER_FILES):
        log.alert(
            "This computer uses an account manager, which stoker does not support. Its projects stay attached,"
            " but changes that you make on the manager's site will not arrive."
        )


def _read(path: Path, data: bytes) -> StockState:
    try:
        return read_state(data)
    except MarkupError as error:
        mend = f"Mend it, or put {copies.PREVIOUS} in its place"
        raise StateError(printable(f"{describe(path, error)}. Nothing has been changed. {mend}.")) from None


def _account(context: Context, key: str, project: StockProject) -> Account | None:
    """None for a project that the user has left by removing its file, with no task to lose."""
    path = context.folder.about(project.facts.master_url, "account")
    try:
        account = read_account(path)
        if context.folder.about(account.master_url, "account") != path:
            raise MarkupError(1, f"it is for {account.master_url}, not {project.facts.master_url}")
    except (OSError, MarkupError) as error:
        if known := context.state.projects.get(key):
            return known.account
        if isinstance(error, FileNotFoundError) and not project.results:
            return None
        mend = "Restore it, or run the stock client once to drop the project and its tasks"
        raise StateError(printable(f"{describe(path, error)}. Nothing has been changed. {mend}.")) from None
    return account


def _unsupported(project: StockProject) -> list[Result]:
    unfinished = (r for r in project.results.values() if r.state <= ResultState.READY and not r.ready_to_report)
    return [result for result in unfinished if needs_container(AppVersion(app_name="", plan_class=result.plan_class))]


def _allow_abandoning(names: list[str], allowed: bool) -> None:
    if not allowed:
        raise StateError(
            f"stoker runs no VirtualBox or container apps, and {count(len(names), 'unfinished task')} here"
            f" would need one: {listing(names, 10)}. Nothing has been changed. Either let the stock client finish them"
            " (`boinccmd --project URL nomorework`), or add --abandon-unsupported to report them as aborted."
        )


def _add(context: Context, account: Account, stock: StockProject, before: Project | None) -> None:
    stock.facts.master_url = account.master_url
    project = context.state.add_project(account, stock.facts)
    facts = project.facts
    facts.anonymous_platform = (project.folder / "app_info.xml").exists()
    for result in _unsupported(stock):
        why = "stoker runs no VirtualBox or container apps"
        give_up(result, ResultState.ABORTED, Status.ABORTED_BY_CLIENT, why, time.time())
        stock.active.pop(result.name, None)
        context.log.say(f"Task {result.name} was aborted: {why}", project)
    project.save(stock.standing, *stock.records, *stock.results.values(), *stock.active.values())
    # The state file does not list the files of the user's own versions, which come from app_info.xml.
    project.save(*[each for each in stock.versions if all(ref.file_name in project.files for ref in each.files)])
    for file in (project.files[ref.file_name] for each in project.versions.values() for ref in each.files):
        file.signature_required |= bool(file.file_signature) or not context.options.unsigned_apps_ok
    if not facts.attached_via_acct_mgr:  # whose share is not in the account file
        obey_preferences(project)
    if before:
        project.save(*before.lessons.values(), *before.feeds.values(), *before.notices.values())
        for file in project.files.values():
            file.signing_key = _signing_key(file, before.files.get(file.name))


def _signing_key(file: File, before: File | None) -> str:
    return before.signing_key if before and before.file_signature == file.file_signature else ""
