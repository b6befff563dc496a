"""All that the client remembers. It is held in memory, and each commit writes only the records that have changed.

Whoever changes a record saves it. Saved records reach the disk together at the next commit, so a change to several is
whole as long as nothing is awaited in the middle of it.
"""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from stoker._client.datadir import DataDir, project_key
from stoker._model.errors import StateError
from stoker._model.lessons import Lesson
from stoker._model.projects import Standing
from stoker._settings.records import AppConfig, Proxy
from stoker._store.database import DamagedError
from stoker._store.journal import Journal
from stoker._wire.records import (
    Account,
    ActiveTask,
    App,
    AppVersion,
    File,
    Identity,
    Modes,
    NetStats,
    ProjectFacts,
    Record,
    Result,
    TimeStats,
    VersionKey,
    Workunit,
)

_REMEDY = (
    "Stop the client, move that file away, and start the client again. The accounts are kept,"
    " and the tasks are taken from client_state.xml, which is as of the last clean exit."
)


class Notice(Record, kw_only=True):
    """From a project's feed or scheduler, or from the client itself."""

    guid: str
    title: str = ""
    description: str = ""  # HTML, as the Manager shows it
    link: str = ""
    category: str = ""
    create_time: float = 0.0
    arrival_time: float = 0.0
    is_private: bool = False


class Numbering(Record, kw_only=True):
    """Each card's number within its vendor, by which the user's files name it."""

    numbers: dict[str, int] = field(default_factory=dict)


class Feed(Record, kw_only=True):
    url: str
    poll_interval: float = 86400.0
    next_poll_time: float = 0.0


class Handover(Record, kw_only=True):
    """How the store stands to the stock client's state file."""

    digests: tuple[str, ...] = ()  # of the files that hold nothing new to us
    handed_back: bool = False  # the file was written after our last change


# For each kind: the attribute that holds it, which is also its name in the store, and the field that is its key.
_KINDS: dict[type[Struct], tuple[str, str | None]] = {
    Identity: ("identity", None),
    TimeStats: ("time_stats", None),
    NetStats: ("net_stats", None),
    Modes: ("modes", None),
    Numbering: ("numbering", None),
    Proxy: ("proxy", None),
    Handover: ("handover", None),
    Account: ("account", None),
    ProjectFacts: ("facts", None),
    Standing: ("standing", None),
    App: ("apps", "name"),
    AppVersion: ("versions", "key"),
    File: ("files", "name"),
    Workunit: ("workunits", "name"),
    Result: ("results", "name"),
    ActiveTask: ("active", "result_name"),
    Lesson: ("lessons", "key"),
    Feed: ("feeds", "url"),
    Notice: ("notices", "guid"),
}


class _Holder:
    def __init__(self, journal: Journal, owner: str) -> None:
        self._journal = journal
        self._owner = owner
        self.attached = True  # False once a project is detached; what is saved after that goes nowhere

    def save(self, *records: Struct) -> None:
        """Add or replace records, or note that they have been changed in place."""
        for record in records if self.attached else ():
            self._journal.put(self._owner, *self._hold(record), record)

    def drop(self, *records: Struct) -> None:
        for record in records if self.attached else ():
            kind, key_field = _KINDS[type(record)]
            key = getattr(record, key_field or "")
            getattr(self, kind).pop(key, None)
            self._journal.remove(self._owner, kind, _text(key))

    def _hold(self, record: Struct) -> tuple[str, str]:
        kind, key_field = _KINDS[type(record)]
        if key_field is None:
            setattr(self, kind, record)
            return kind, ""
        key = getattr(record, key_field)
        getattr(self, kind)[key] = record
        return kind, _text(key)


class Project(_Holder):
    account: Account
    facts: ProjectFacts

    def __init__(self, journal: Journal, key: str, folder: Path) -> None:
        super().__init__(journal, key)
        self.key = key  # its id in the core, which stays the same if it moves from http to https
        self.folder = folder
        self.standing = Standing()
        self.apps: dict[str, App] = {}
        self.versions: dict[VersionKey, AppVersion] = {}
        self.files: dict[str, File] = {}
        self.workunits: dict[str, Workunit] = {}
        self.results: dict[str, Result] = {}
        self.active: dict[str, ActiveTask] = {}  # by result
        self.lessons: dict[str, Lesson] = {}
        self.feeds: dict[str, Feed] = {}
        self.notices: dict[str, Notice] = {}
        self.config = AppConfig()  # the user's layer, which is not stored

    @property
    def url(self) -> str:
        return self.facts.master_url

    @property
    def name(self) -> str:
        return self.facts.project_name or self.account.project_name or self.url


class State(_Holder):
    def __init__(self, folder: DataDir, *, create: bool = True) -> None:
        super().__init__(Journal(folder.database, create=create, remedy=_REMEDY), "")
        self._folder = folder
        self.commits = 0
        self.identity = Identity()
        self.time_stats = TimeStats()
        self.net_stats = NetStats()
        self.modes = Modes()
        self.handover = Handover()
        self.numbering = Numbering()
        self.proxy = Proxy()  # as set through the GUI RPC
        self.projects: dict[str, Project] = {}  # by key
        try:
            self._load()
        except StateError:
            self.close()
            raise

    def add_project(self, account: Account, facts: ProjectFacts | None = None) -> Project:
        project = self._project(project_key(account.master_url))
        project.save(account, facts or ProjectFacts(master_url=account.master_url))
        return project

    def remove_project(self, project: Project) -> None:
        del self.projects[project.key]
        project.attached = False
        self._journal.remove_owner(project.key)

    def find(self, url: str) -> Project | None:
        """Capitals count only between two projects that differ in nothing else."""
        key = project_key(url)
        alike = (project for project in self.projects.values() if project.key.lower() == key.lower())
        return self.projects.get(key) or next(alike, None)

    def results(self) -> Iterator[tuple[Project, Result]]:
        return ((project, result) for project in self.projects.values() for result in project.results.values())

    def commit(self) -> None:
        try:
            self._journal.commit()
        except DamagedError:
            raise
        except StateError as error:  # without its advice, which is for batches
            cause = str(error.__cause__ or error).replace("disk I/O error", "the disk is full, read-only or failing")
            raise StateError(f"Cannot write {self._folder.database}: {cause}.") from None
        self.commits += 1

    def close(self) -> None:
        self._journal.close()

    def _load(self) -> None:
        def hold(owner: str, record: Struct) -> str:
            return (self._project(owner) if owner else self)._hold(record)[1]

        self._journal.load({name: kind for kind, (name, _) in _KINDS.items()}, hold)
        for project in self.projects.values():
            if not (hasattr(project, "account") and hasattr(project, "facts")):
                lacking = f"it lacks the account of {project.key!r}"
                raise DamagedError(f"Cannot use {self._folder.database}: {lacking}. It is damaged. {_REMEDY}")

    def _project(self, key: str) -> Project:
        if key not in self.projects:
            self.projects[key] = Project(self._journal, key, self._folder.projects / key)
        return self.projects[key]


def _text(key: str | VersionKey) -> str:
    return key if isinstance(key, str) else "\n".join(map(str, key))
