"""The event log, and the client's own notices."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from stoker._abi.markup import escape, unescape
from stoker._client.state import Notice, Project
from stoker._wording.text import printable

_LONGEST = 4000
_MOST_NOTICES = 100


class Priority(IntEnum):
    INFO = 1
    ALERT = 2
    ERROR = 3

    @property
    def level(self) -> str:
        return "warning" if self is Priority.ALERT else self.name.lower()


class Message(NamedTuple):
    seqno: int
    time: float
    project: str  # its name, or empty
    priority: Priority
    text: str


class Log:
    def __init__(self, show: Callable[[Message], None], most: int = 2000) -> None:
        self.messages: deque[Message] = deque(maxlen=most)
        self.notices: dict[str, tuple[str, Notice]] = {}  # by topic, each with its project's name
        self._show = show
        self._count = 0

    def say(self, text: str, project: Project | None = None, priority: Priority = Priority.INFO) -> None:
        self._count += 1
        line = " ".join(printable(text[:_LONGEST]).split("\n"))
        name = " ".join(printable(project.name).split()) if project else ""
        self.messages.append(message := Message(self._count, time.time(), name, priority, line))
        with contextlib.suppress(OSError):  # a closed or full output must not stop the work
            self._show(message)

    def alert(self, text: str, project: Project | None = None, topic: str | None = None) -> None:
        """Something that the user should see. It is said once, and stays as a notice until its topic is settled."""
        topic = f"{project.key if project else ''}/{topic or text}"
        description = escape(printable(text[:_LONGEST]))
        if topic in self.notices and self.notices[topic][1].description == description:
            return
        self.say(text, project, Priority.ALERT)
        now = time.time()
        notice = Notice(
            guid=f"{self._count}", description=description, category="client", create_time=now, arrival_time=now
        )
        self.notices[topic] = (project.name if project else "", notice)
        if len(self.notices) > _MOST_NOTICES:
            del self.notices[next(iter(self.notices))]

    def keep(self, most: int) -> None:
        """How many messages the tools can read back. 0 is all."""
        self.messages = deque(self.messages, maxlen=most if most > 0 else None)

    def problems(self) -> list[str]:
        return [unescape(notice.description) for _, notice in self.notices.values()]

    def settle_all(self, project: Project) -> None:
        for topic in [topic for topic in self.notices if topic.startswith(f"{project.key}/")]:
            del self.notices[topic]

    def settle(self, topic: str, project: Project | None = None) -> None:
        self.notices.pop(f"{project.key if project else ''}/{topic}", None)
