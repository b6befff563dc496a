"""account_<key>.xml, whose presence attaches a project, and the preferences that it holds."""

from pathlib import Path

from stoker._abi.markup import VERBATIM, MarkupError, parse
from stoker._client.datadir import DataDir, canonical, project_key
from stoker._client.state import Project
from stoker._system.files import write_whole
from stoker._wire import codec
from stoker._wire.names import file_name_problem
from stoker._wire.preferences import read_project_preferences
from stoker._wire.records import Account
from stoker._wire.urls import url_problem


def read_account(path: Path) -> Account:
    """Raises OSError or MarkupError."""
    root = parse(path.read_bytes(), VERBATIM | {"project_preferences", "gui_urls"}).root("account")
    account = codec.read(root, Account)
    as_written = path.name == f"account_{project_key(account.master_url)}.xml"
    account.master_url = canonical(account.master_url, keep_case=as_written)
    if problem := url_problem(account.master_url) or file_name_problem(project_key(account.master_url)):
        raise MarkupError((root.find("master_url") or root).line, f"the master URL {problem}")
    return account


def write_account(folder: DataDir, project: Project) -> None:
    write_whole(folder.about(project.url, "account"), codec.write("account", project.account).encode(), 0o600)


def project_preferences(project: Project) -> str:
    """The contents of `project_preferences` in init_data.xml: what the user has chosen for the project's apps."""
    return read_project_preferences(project.account.project_preferences, project.facts.host_venue).for_apps


def obey_preferences(project: Project) -> None:
    """After a change to the account's preferences or the host's venue."""
    facts = project.facts
    chosen = read_project_preferences(project.account.project_preferences, facts.host_venue)
    facts.no_rsc_pref = chosen.barred
    if chosen.resource_share is not None:
        facts.resource_share = chosen.resource_share
    project.save(facts)
