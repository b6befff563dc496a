"""A result together with the things that every part of running it needs."""

from typing import NamedTuple, Protocol

from stoker._client.apps.slot import Slot
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._wire.records import ActiveTask, File, Result, Workunit


class Listener(Protocol):
    def trickled_up(self, project: Project) -> None: ...

    def upload_wanted(self, project: Project, result: Result, file: File) -> None:
        """An output is whole before its task is. Its size and MD5 are set."""

    def file_damaged(self, project: Project, file: File) -> None:
        """A program or an input has to be fetched again before its task can start."""


class Task(NamedTuple):
    context: Context
    project: Project
    result: Result

    @property
    def current(self) -> bool:
        """False once its project has been detached or reset. Its records must not be saved after that."""
        return self.project.attached and self.project.results.get(self.result.name) is self.result

    @property
    def workunit(self) -> Workunit:
        return self.project.workunits[self.result.wu_name]

    @property
    def active(self) -> ActiveTask | None:
        return self.project.active.get(self.result.name) if self.current else None

    @property
    def slot(self) -> Slot | None:
        return Slot(self.context.folder.slot(active.slot)) if (active := self.active) else None

    def save(self, *records: ActiveTask | File | Result) -> None:
        if self.current:
            self.project.save(*records)

    def say(self, text: str) -> None:
        self.context.log.say(f"Task {self.result.name} {text}", self.project)

    def alert(self, text: str, topic: str | None = None) -> None:
        self.context.log.alert(text, self.project, topic)
