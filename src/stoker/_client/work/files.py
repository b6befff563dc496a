"""Which of a project's files are moved, and which are deleted. The user's own never are."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

from stoker._client.context import Context
from stoker._client.net.transfers import Transfers
from stoker._client.net.web import Web
from stoker._client.state import Project
from stoker._client.work import versions
from stoker._model.errors import StateError
from stoker._model.events import TransfersChanged
from stoker._station.inbox import Inbox
from stoker._wire.names import file_name_problem
from stoker._wire.records import ABSENT, PRESENT, AppVersion, File, FileRef, ProjectFiles, Result, Workunit
from stoker._wording.text import duration

FIRST_DISTRUST_S = 60.0
LONGEST_DISTRUST_S = 4 * 3600.0


class Files:
    def __init__(
        self, context: Context, web: Web, inbox: Inbox, moved: Callable[[Project, File, list[Result]], None]
    ) -> None:
        """`moved` hears of each transfer that has ended, and of the results that waited for it."""
        self.transfers = Transfers(context, web, self._ended, self._stalled)
        self._context = context
        self._inbox = inbox
        self._moved = moved
        self._waiting: dict[Project, dict[str, dict[str, Result]]] = {}  # by file, then by name
        self._stalls: set[Project] = set()
        self._distrust: dict[Project, tuple[float, asyncio.TimerHandle | None]] = {}

    def resume(self, project: Project) -> None:
        for file in list(project.files.values()):
            if file.transfer:
                (self.transfers.upload if file.transfer.is_upload else self.transfers.download)(project, file)

    def fetch(self, project: Project, result: Result, refs: Iterable[FileRef], *, again: bool) -> list[File]:
        """Returns the files that are not here yet. Those that were given up are tried `again` for a new result."""
        missing = [file for file in _files(project, refs) if file.status != PRESENT and not file.users_own]
        for file in missing:
            if again:
                self.reset(project, file)
            if file.status == ABSENT:
                self._wait(project, result, file)
                self.transfers.download(project, file)
        return missing

    def send(self, project: Project, result: Result) -> list[File]:
        """Returns the outputs that are not with the project yet. The upload finds out if one is really absent."""
        refs = [ref for ref in result.files if not is_left_out(project, ref)]
        owed = [file for file in _files(project, refs) if file.upload_urls and not file.uploaded]
        for file in owed:
            if file.status >= ABSENT:
                self._wait(project, result, file)
                self.transfers.upload(project, file)
        return owed

    def send_early(self, project: Project, result: Result, file: File) -> None:
        self._wait(project, result, file)
        self.transfers.upload(project, file)

    def stop_sending(self, project: Project, result: Result) -> None:
        for file in _files(project, result.files):
            if file.transfer:
                self.transfers.cancel(project, file)

    def reset(self, project: Project, file: File) -> None:
        if file.status != ABSENT:
            file.status, file.error_msg = ABSENT, None
            project.save(file)

    def fetch_extras(self, project: Project) -> None:
        """Sticky files ahead of their tasks, and the Manager's pictures, which it finds through links."""
        for sticky in [f for f in project.files.values() if f.status == ABSENT and f.download_urls and _is_kept(f)]:
            self.transfers.download(project, sticky)
        for ref in project.facts.project_files.files if project.facts.project_files else ():
            file = project.files.get(ref.file_name)
            if file and file.status == ABSENT:
                self.transfers.download(project, file)
            if _is_free_name(project, ref.open_name):
                with contextlib.suppress(OSError), (project.folder / ref.open_name).open("x") as link:
                    link.write(f"<soft_link>../../projects/{project.key}/{ref.file_name}</soft_link>\n")

    def sweep(self, project: Project) -> None:
        """Drop what no result needs: workunits, app versions that have a successor, and files."""
        jobs = {result.wu_name for result in project.results.values()}
        project.drop(*[workunit for workunit in project.workunits.values() if workunit.name not in jobs])
        _drop_old_versions(project)
        holders: list[Result | Workunit | AppVersion | ProjectFiles] = [project.facts.project_files or ProjectFiles()]
        holders += [*project.results.values(), *project.workunits.values(), *project.versions.values()]
        needed = {ref.file_name for holder in holders for ref in holder.files}
        unwanted = [file for file in project.files.values() if file.name not in needed and not _is_kept(file)]
        for file in unwanted:
            self.transfers.cancel(project, file)
            self._waiting.get(project, {}).pop(file.name, None)
            _delete(project, file)
            project.drop(file)
        if sent := [f for f in project.files.values() if f.uploaded and f.status == PRESENT and not _is_kept(f)]:
            inputs = {ref.file_name for workunit in project.workunits.values() for ref in workunit.files}
            with contextlib.suppress(StateError):
                self._context.state.commit()  # or after a crash they would be owed, and gone
                for file in (file for file in sent if file.name not in inputs):
                    _delete(project, file)
                    self.reset(project, file)

    def forget(self, project: Project) -> None:
        self.transfers.forget(project)
        self._waiting.pop(project, None)
        self._stalls.discard(project)
        self.trust(project)

    def trust(self, project: Project) -> None:
        _, timer = self._distrust.pop(project, (0, None))
        if timer:
            timer.cancel()
            self._tell_core(project)

    def _wait(self, project: Project, result: Result, file: File) -> None:
        self._waiting.setdefault(project, {}).setdefault(file.name, {})[result.name] = result

    def _ended(self, project: Project, file: File) -> None:
        waiting = self._waiting.get(project, {}).pop(file.name, {}).values()
        results = [result for result in waiting if project.results.get(result.name) is result]
        if file.status < 0 and results and not file.upload_urls:
            self._back_off(project, file)
        self._moved(project, file, results)

    def _back_off(self, project: Project, file: File) -> None:
        """Otherwise each report of a failed download would bring a task with the same bad file."""
        last_s, timer = self._distrust.get(project, (0.0, None))
        if timer:
            return
        rest_s = min(2 * last_s or FIRST_DISTRUST_S, LONGEST_DISTRUST_S)

        def relent() -> None:
            self._distrust[project] = rest_s, None
            self._tell_core(project)

        self._distrust[project] = rest_s, asyncio.get_running_loop().call_later(rest_s, relent)
        self._context.log.say(f"Backing off: no new tasks for {duration(rest_s)}, as {file.name} was refused", project)
        self._tell_core(project)

    def _stalled(self, project: Project, stalled: bool) -> None:
        (self._stalls.add if stalled else self._stalls.discard)(project)
        self._tell_core(project)

    def _tell_core(self, project: Project) -> None:
        if project.attached:
            distrusted = self._distrust.get(project, (0, None))[1] is not None
            self._inbox.post(TransfersChanged(project.key, distrusted or project in self._stalls))


def is_left_out(project: Project, output: FileRef) -> bool:
    """Whether a finished task has done without an optional output."""
    file = project.files.get(output.file_name)
    return output.optional and file is not None and file.status == ABSENT and not file.uploaded


def _files(project: Project, refs: Iterable[FileRef]) -> list[File]:
    return [project.files[ref.file_name] for ref in refs if ref.file_name in project.files]


def _delete(project: Project, file: File) -> None:
    with contextlib.suppress(OSError):
        (project.folder / file.name).unlink()


def _is_kept(file: File) -> bool:
    expired = file.sticky_expire_time and file.sticky_expire_time < time.time()
    return file.users_own or (file.sticky and file.status >= 0 and not expired)


def _is_free_name(project: Project, name: str) -> bool:
    return not (file_name_problem(name) or name in project.files or name.endswith(".xml"))


def _drop_old_versions(project: Project) -> None:
    newest: dict[tuple[str, str, str], int] = {}
    for key in project.versions:
        line = key.app_name, key.platform, key.plan_class
        newest[line] = max(key.version_num, newest.get(line, 0))
    old = [
        version
        for key, version in project.versions.items()
        if (
            not project.facts.anonymous_platform
            if versions.is_users_own(project, version)
            else key.version_num < newest[key.app_name, key.platform, key.plan_class]
        )
    ]
    if old:
        used = {versions.key_for(project, result) for result in project.results.values()}
        project.drop(*[version for version in old if version.key not in used])
