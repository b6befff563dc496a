"""Numbers the notices of the client and of all projects, in the order in which they arrived."""

from collections.abc import Iterator
from typing import NamedTuple

from stoker._abi.markup import block, leaves
from stoker._client.context import Context
from stoker._client.rpc.text import FIELD_BYTES, fitted, passage
from stoker._client.state import Notice

_LONGEST = 30_000  # characters, which when escaped still fit the stock parser's longest string


class Posted(NamedTuple):
    seqno: int
    project_name: str
    notice: Notice

    def markup(self) -> str:
        notice = self.notice
        short = {"project_name": self.project_name, "category": notice.category, "link": notice.link}
        return block(
            "notice",
            f"<title>{fitted(notice.title, FIELD_BYTES)}</title>\n",
            passage("description", notice.description[:_LONGEST]),
            leaves(create_time=notice.create_time, arrival_time=notice.arrival_time, is_private=int(notice.is_private)),
            [f"<{tag}>{fitted(text, FIELD_BYTES)}</{tag}>\n" for tag, text in short.items()],
            leaves(seqno=self.seqno),
        )


CLEAR = Posted(-1, "", Notice(guid="")).markup()  # tells a tool to forget the notices that it has


class Board:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._seqnos: dict[tuple[str, ...], int] = {}
        self._count = 0

    def read(self) -> list[Posted]:
        """A notice whose text has changed is a new one."""
        earlier, self._seqnos, posted = self._seqnos, {}, []
        for owner, name, notice in sorted(self._notices(), key=lambda each: each[2].arrival_time):
            key = owner, notice.guid, notice.title, notice.description
            if key not in earlier:
                self._count += 1
            self._seqnos[key] = earlier.get(key, self._count)
            posted.append(Posted(self._seqnos[key], name, notice))
        return sorted(posted, key=lambda each: each.seqno)

    def _notices(self) -> Iterator[tuple[str, str, Notice]]:
        for name, notice in self._context.log.notices.values():
            yield "", name, notice
        for project in self._context.state.projects.values():
            for notice in project.notices.values():
                yield project.key, project.name, notice
