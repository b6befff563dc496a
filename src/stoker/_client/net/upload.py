"""One attempt to upload a file, from where the server's copy ends. Only the handler's own word gives a result up."""

import errno
import stat
from collections.abc import AsyncGenerator

from stoker._abi.markup import MarkupError
from stoker._client.net.checks import place_of
from stoker._client.net.errors import Refused, WebError
from stoker._client.net.mirrors import in_turn
from stoker._client.net.traffic import Meter
from stoker._client.net.web import Body, Web
from stoker._client.state import Project
from stoker._wire import uploads
from stoker._wire.records import File, Status
from stoker._wire.uploads import UploadReply, UploadStatus

_LONGEST_REPLY_BYTES = 1 << 16


class Upload:
    def __init__(self, web: Web, project: Project, file: File, meter: Meter) -> None:
        self._web, self._file, self._meter = web, file, meter
        self._place = place_of(project, file)
        self._size = int(file.nbytes)

    async def run(self) -> None:
        """Raises Refused, WebError or OSError."""
        try:
            facts = self._place.stat()
        except FileNotFoundError:
            raise Refused("it is missing", Status.OUTPUT_MISSING) from None
        if not stat.S_ISREG(facts.st_mode):
            raise Refused("it is not a plain file", Status.OUTPUT_MISSING)
        if facts.st_size != self._size:
            raise Refused(f"it has {facts.st_size:,} bytes now, not {self._size:,}", Status.WRONG_SIZE)
        self._place.open("rb").close()
        await in_turn(self._file.upload_urls, self._to)

    async def _to(self, url: str) -> None:
        offset = 0
        self._meter.begin(url, offset)
        if self._size >= uploads.SIZE_QUERY_FROM_BYTES:
            answer = await self._web.post(url, uploads.size_query(self._file.name), limit=_LONGEST_REPLY_BYTES)
            stored = _accepted(answer.body).file_size
            if stored == self._size:
                return
            offset = stored if 0 < stored < self._size else 0
        head = uploads.upload_head(self._file, offset)
        body = Body(len(head) + self._size - offset, lambda: self._pieces(url, head, offset))
        async with self._web.open(url, {}, body) as response:
            _accepted(await response.whole(_LONGEST_REPLY_BYTES))

    async def _pieces(self, url: str, head: bytes, offset: int) -> AsyncGenerator[bytes]:
        self._meter.begin(url, offset)
        yield head
        with self._place.open("rb") as source:
            source.seek(offset)
            while left := self._size - source.tell():
                if not (piece := source.read(min(left, self._meter.piece_bytes))):
                    raise OSError(errno.EIO, "the file has shrunk")
                await self._meter.count(len(piece), len(piece))
                yield piece


def _accepted(body: bytes) -> UploadReply:
    try:
        reply = uploads.read_reply(body)
    except MarkupError as error:
        raise WebError(f"the upload handler's answer cannot be read: {error.problem}") from None
    said = " ".join(reply.message.split())[:300] or f"status {reply.status}"
    if reply.status == UploadStatus.GIVE_UP:
        raise Refused(f"the server refused it: {said}")
    if reply.status != UploadStatus.DONE:
        raise WebError(f"the server cannot take it now: {said}")
    return reply
