"""Brings the account files and the store into step. A user attaches a project by putting its file there."""

from pathlib import Path

from stoker._abi.markup import MarkupError
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.talk.account_file import obey_preferences, read_account, write_account
from stoker._model.projects import Errand, Standing
from stoker._wire.records import Account


def adopt_accounts(context: Context) -> None:
    folder = context.folder
    ours = {folder.about(project.url, "account"): project for project in context.state.projects.values()}
    for path in sorted({*folder.root.glob("account_*.xml"), *ours}):
        try:
            account = read_account(path)
            if (proper := folder.about(account.master_url, "account")) != path:
                raise MarkupError(1, f"it is for {account.master_url}, so its name should be {proper.name}")
        except (OSError, MarkupError) as error:
            trouble = describe(path, error)
            if path in ours:
                _write_again(context, ours[path], path, trouble)
            else:
                context.log.alert(f"{trouble}. No project is attached from it.")
        else:
            _adopt(context, ours.get(path), account)
    context.state.commit()


def describe(path: Path, error: OSError | MarkupError) -> str:
    if isinstance(error, MarkupError):
        return f"{path}:{error.line}: {error.problem}"
    return f"{path} is missing" if isinstance(error, FileNotFoundError) else f"Cannot read {path}: {error.strerror}"


def _adopt(context: Context, project: Project | None, account: Account) -> None:
    if project is None:
        project = context.state.add_project(account)
        project.save(Standing(errand=Errand.ATTACH))
        context.log.say(f"Attached to {project.url}, as its account file is here", project)
    elif account == project.account:
        return
    project.facts.master_url = account.master_url
    project.save(account)
    obey_preferences(project)


def _write_again(context: Context, project: Project, path: Path, trouble: str) -> None:
    kept = path.with_name(f"{path.name}.damaged")
    try:
        note = f" The old one is now {path.replace(kept).name}." if path.exists() else ""
        write_account(context.folder, project)
    except OSError as error:
        context.log.alert(f"{trouble}, and it cannot be written again: {error.strerror}.", project)
    else:
        advice = "To leave a project, use `boinccmd --project URL detach`."
        context.log.alert(f"{trouble}, so it has been written again.{note} {advice}", project)
