"""A batch's accepted outputs as one tar archive, laid out as `stoker results` lays out a folder.

It is made while it is sent, a page of jobs at a time, so it takes no disk, little memory and no long transaction.
"""

import tarfile
import time
from collections.abc import Iterable, Iterator

from stoker._model.batch import JobState
from stoker._model.errors import StateError
from stoker._server.desk import Desk, records

_JOBS_AT_ONCE = 100
_PIECE_BYTES = 1 << 18


def archive(desk: Desk, batch: str) -> Iterator[bytes]:
    held = bytearray()
    for piece in _members(desk, batch):
        held += piece
        if len(held) >= _PIECE_BYTES:
            yield bytes(held)
            held.clear()
    yield bytes(held) + bytes(2 * tarfile.BLOCKSIZE)


def _members(desk: Desk, batch: str) -> Iterator[bytes]:
    deleted = bytearray()
    for job in _done(desk, batch):
        if job.outputs is None:
            deleted += f"{job.name}\n".encode()
        for output in job.outputs or ():
            try:
                chunks = desk.output(job.id, output.name)
            except records.NotFoundError as error:  # it is too late for a refusal
                raise StateError(f"The archive of {batch} was cut short. {error}") from None
            yield from _member(f"{batch}/{job.name}/{output.name}", output.size, chunks)
    if deleted:
        yield from _member(f"{batch}-jobs-whose-outputs-were-deleted.txt", len(deleted), [bytes(deleted)])


def _member(name: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    head, sent = tarfile.TarInfo(name), 0
    head.size, head.mtime = size, int(time.time())
    yield head.tobuf()
    for chunk in chunks:
        if (sent := sent + len(chunk)) > size:  # what is over would be read as further members
            break
        yield chunk
    if sent != size:
        raise StateError(f"{name} changed while it was being put into an archive.")
    yield bytes(-size % tarfile.BLOCKSIZE)


def _done(desk: Desk, batch: str) -> Iterator[records.Job]:
    after: int | None = 0
    while after is not None:
        page = desk.jobs(batch, JobState.DONE, after, _JOBS_AT_ONCE)
        yield from page.jobs
        after = page.next
