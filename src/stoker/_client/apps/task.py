"""What a task's attempts have in common."""

from typing import Protocol

from stoker._client.state import Project
from stoker._wire.records import File, Result


class Listener(Protocol):
    def trickled_up(self, project: Project) -> None: ...

    def upload_wanted(self, project: Project, result: Result, file: File) -> None: ...

    def file_damaged(self, project: Project, file: File) -> None: ...
