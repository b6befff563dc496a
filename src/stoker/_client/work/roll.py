"""The core's names for results and app versions, and the user's for them.

A task's id is never used again, since a project may resend a result while the app that had it is still quitting.
"""

import itertools

from stoker._client.state import Project, State
from stoker._model.work import TaskId, VariantId
from stoker._wire.records import AppVersion, Result


class Roll:
    def __init__(self, state: State) -> None:
        self._state = state
        self._ids: dict[tuple[Project, str], TaskId] = {}
        self._results: dict[TaskId, tuple[Project, Result]] = {}
        self._serial = itertools.count(1)

    def id(self, project: Project, result: Result) -> TaskId:
        if (task := self._ids.get((project, result.name))) is None:
            task = self._ids[project, result.name] = f"{next(self._serial)}/{result.name}"
            self._results[task] = project, result
        return task

    def find(self, task: TaskId) -> tuple[Project, Result] | None:
        return self._results.get(task)

    def forget(self, project: Project, result: Result) -> None:
        self._results.pop(self._ids.pop((project, result.name), ""), None)

    def name(self, id: str) -> str:
        """Of a task, a variant or a project."""
        if project := self._state.projects.get(id):
            return project.name
        return id.partition("/")[2] or id


def variant_id(project: Project, version: AppVersion) -> VariantId:
    """Lessons are stored under it."""
    return f"{project.key} {version.platform.replace('/', '_')}/{version_name(version)}"


def version_name(version: AppVersion) -> str:
    plan = f" ({version.plan_class})" if version.plan_class else ""
    return f"{version.app_name} {version.version_num / 100:.2f}{plan}"
