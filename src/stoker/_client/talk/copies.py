"""Copies of the last request and reply, for the user to look at. Nothing reads them back."""

import contextlib
from pathlib import Path

from stoker._client.datadir import DataDir
from stoker._client.state import Project
from stoker._system.files import write_whole

_LONGEST_QUEUE_BYTES = 16 << 10
_START, _END = b"<other_results>", b"</other_results>"
_LEFT_OUT = b"<!-- This copy leaves out other_results, which is long. -->"


def keep_request(folder: DataDir, project: Project, body: bytes) -> None:
    """Without a long queue, or else each call would write the name of every task that waits."""
    start, end = body.rfind(_START), body.rfind(_END)
    if end - start > _LONGEST_QUEUE_BYTES:
        body = body[:start] + _LEFT_OUT + body[end + len(_END) :]
    _keep(folder.about(project.url, "sched_request"), body)


def keep_reply(folder: DataDir, project: Project, body: bytes) -> None:
    _keep(folder.about(project.url, "sched_reply"), body)


def _keep(path: Path, body: bytes) -> None:
    with contextlib.suppress(OSError):
        write_whole(path, body, 0o600, durable=False)
