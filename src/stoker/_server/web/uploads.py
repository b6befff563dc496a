"""The upload handler. No byte is stored before its token is checked, and no file counts before its MD5 is.

A host is told to give up only if sending the same again could not help. What has arrived is kept, so that it can go
on from there.
"""

import asyncio
import contextlib
import hashlib
import logging
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from aiohttp import StreamReader, web

from stoker._abi.markup import MarkupError
from stoker._model.errors import StateError
from stoker._model.release import Blob
from stoker._server.engine import Refusal, UploadSlot
from stoker._server.web.front import Front, markup
from stoker._store import UploadError
from stoker._wire import uploads
from stoker._wire.uploads import DATA_MARK, UploadHead, UploadStatus

PIECE_BYTES = 32 << 20  # handed to the file store at once, and so the most that a crash costs
_LONGEST_HEAD_BYTES = 1 << 14
_READS_AHEAD = 4
_BUFFER_BYTES = 1 << 14

log = logging.getLogger("stoker.server")


class _Failed(Exception):
    def __init__(self, message: str, status: UploadStatus = UploadStatus.GIVE_UP) -> None:
        super().__init__(message)
        self.status = status


class _Body:
    """A request's body, which just ends where the connection is cut.

    Once the peer has gone, aiohttp gives out nothing of what it holds. So the data is taken from it as it comes.
    """

    def __init__(self, stream: StreamReader) -> None:
        self._stream = stream
        self._ahead = b""
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue(_READS_AHEAD)
        self.taken_bytes = 0

    async def head(self) -> tuple[bytes, bool]:
        """All up to the data, and whether data follows."""
        while not 0 <= self._ahead.find(DATA_MARK) <= len(self._ahead) - len(DATA_MARK) - 2:
            if len(self._ahead) > _LONGEST_HEAD_BYTES or not (more := await self._more()):
                break
            self._ahead += more
        head, mark, rest = self._ahead.partition(DATA_MARK)
        if len(head) > _LONGEST_HEAD_BYTES:
            raise _Failed("The request is too long before its data.")
        data = rest.removeprefix(b"\r\n" if head.endswith(b"\r\n") else b"\n")
        self.taken_bytes, self._ahead = len(self._ahead) - len(data), data
        return head, bool(mark)

    async def exactly(self, count: int) -> bytes | None:
        """The data, if it is just so long. Either way it is still there to be read."""
        while len(self._ahead) <= count and (more := await self._more()):
            self._ahead += more
        return self._ahead if len(self._ahead) == count else None

    async def read(self) -> bytes:
        data, self._ahead = self._ahead, b""
        return data or await self._pieces.get()

    @contextlib.asynccontextmanager
    async def reading_ahead(self) -> AsyncIterator[None]:
        async def pump() -> None:
            while data := await self._more():
                await self._pieces.put(data)
            await self._pieces.put(b"")

        task = asyncio.create_task(pump())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])  # aiohttp reads the rest, and allows only one reader

    async def _more(self) -> bytes:
        try:
            return await self._stream.readany()
        except Exception:  # a reset, a time-out, a failure of TLS or a broken chunk: each has its own kind
            return b""


class Uploads:
    def __init__(self, front: Front) -> None:
        self._engine, self._blobs, self._folder = front.engine, front.site.blobs, front.site.layout.root

    async def answer(self, request: web.Request) -> web.Response:
        try:
            return markup(uploads.write_reply(UploadStatus.DONE, file_size=await self._serve(request)))
        except _Failed as failed:
            return markup(uploads.write_reply(failed.status, str(failed)))
        except UploadError:
            message = "What arrived does not fit what had arrived before, or its MD5 is wrong. Send it again."
        except (StateError, OSError) as error:
            log.error("Cannot take an upload: %s", error)
            message = "The project cannot store files now."
        return markup(uploads.write_reply(UploadStatus.RETRY, message))

    async def _serve(self, request: web.Request) -> int | None:
        body = _Body(request.content)
        text, has_data = await body.head()
        try:
            if not has_data:
                return await self._stored_bytes(uploads.read_size_query(text).name)
            head = uploads.read_upload_head(text)
        except MarkupError as error:
            status = UploadStatus.GIVE_UP if has_data else UploadStatus.RETRY  # it may have been cut on its way
            raise _Failed(f"The request cannot be read: {error.problem}.", status) from None
        is_small = not head.offset and head.nbytes < uploads.SIZE_QUERY_FROM_BYTES
        data = await body.exactly(head.nbytes) if is_small else None
        if data is not None and hashlib.md5(data, usedforsecurity=False).hexdigest() != head.md5:
            data = None
        async with body.reading_ahead() if data is None else contextlib.nullcontext():
            await self._upload(head, body, request.content_length, data)
        return None

    async def _upload(self, head: UploadHead, body: _Body, length: int | None, data: bytes | None) -> None:
        """`data` is all of a small and sound file, which needs no pieces."""
        slot = await self._engine.upload_slot(head.name, head.token)
        if isinstance(slot, Refusal):
            raise _Failed(slot.message)
        _check(head, slot, None if length is None else length - body.taken_bytes)
        if slot.complete is None:
            try:
                if data is None:
                    blob = await self._take(head, slot, body)
                else:
                    blob = await asyncio.to_thread(self._blobs.deposit, slot.key, data)
            except Exception:
                await self._clear_if_over(head, slot)
                raise
            if refusal := await self._engine.uploaded(slot, blob):
                raise _Failed(refusal.message)

    async def _clear_if_over(self, head: UploadHead, slot: UploadSlot) -> None:
        """The task's files may have been removed while this part was arriving, and nothing else would remove it."""
        if isinstance(await self._engine.upload_slot(head.name, head.token), Refusal):
            await asyncio.to_thread(self._blobs.discard, slot.key)

    async def _stored_bytes(self, name: str) -> int:
        """A host that is told the whole size sends nothing more. So an unchecked file must seem one byte short."""
        slot = await self._engine.upload_slot(name, None)
        if isinstance(slot, Refusal):
            return 0  # the upload that follows is told the cause
        if slot.complete:
            return slot.complete.size
        size = self._blobs.partial_size
        return await asyncio.to_thread(lambda: max(0, size(slot.key) - size(_ending(slot))))

    async def _take(self, head: UploadHead, slot: UploadSlot, body: _Body) -> Blob:
        await asyncio.to_thread(self._begin, head, slot)
        md5, start, end = hashlib.md5(usedforsecurity=False), head.offset, head.offset
        with tempfile.TemporaryFile(buffering=_BUFFER_BYTES, dir=self._folder) as piece:
            while data := await body.read():
                if end + len(data) > head.nbytes:
                    raise _Failed(f"More than the {head.nbytes} bytes of <nbytes> were sent.")
                if end - start >= PIECE_BYTES:
                    await asyncio.to_thread(self._append, slot.key, start, piece)
                    start = end
                if head.nbytes < _BUFFER_BYTES:
                    piece.write(data)
                else:
                    await asyncio.to_thread(piece.write, data)
                md5.update(data)
                end += len(data)
            if end < head.nbytes:
                await asyncio.to_thread(self._append, slot.key, start, piece)
                raise _Failed(f"Only {end} of the {head.nbytes} bytes of <nbytes> have arrived.", UploadStatus.RETRY)
            if not head.offset and md5.hexdigest() != head.md5:
                await asyncio.to_thread(self._blobs.discard, slot.key)
                raise _Failed(f"The data has the MD5 {md5.hexdigest()}, not {head.md5}. It was discarded.")
            return await asyncio.to_thread(self._finish, head, slot, start, piece)

    def _begin(self, head: UploadHead, slot: UploadSlot) -> None:
        if not head.offset:
            self._blobs.discard(slot.key)
        elif head.offset > (stored := self._blobs.partial_size(slot.key)):
            raise _Failed(f"The offset is {head.offset}, but only {stored} bytes have arrived.", UploadStatus.RETRY)

    def _finish(self, head: UploadHead, slot: UploadSlot, start: int, piece: IO[bytes]) -> Blob:
        resumable = head.nbytes >= uploads.SIZE_QUERY_FROM_BYTES
        if resumable:
            with tempfile.TemporaryFile(dir=self._folder) as mark:
                mark.write(b".")
                self._append(_ending(slot), 0, mark)
        self._append(slot.key, start, piece)
        blob = None
        with contextlib.suppress(UploadError):
            blob = self._blobs.finish(slot.key, head.md5)
        if resumable:
            self._blobs.discard(_ending(slot))
        if blob is None:
            raise _Failed("The whole file has a wrong MD5. It was discarded: send it again.", UploadStatus.RETRY)
        return blob

    def _append(self, key: str, offset: int, piece: IO[bytes]) -> None:
        piece.flush()
        self._blobs.append(key, offset, Path(f"/proc/self/fd/{piece.fileno()}"))  # nameless, so a crash leaves none
        piece.seek(0)
        piece.truncate()


def _ending(slot: UploadSlot) -> str:
    """This key has one byte while the upload may have all of its own, and has not been checked."""
    return f"{slot.key}.ending"


def _check(head: UploadHead, slot: UploadSlot, sent_bytes: int | None) -> None:
    if head.nbytes > slot.max_bytes:
        raise _Failed(f"The file has {head.nbytes} bytes, and its size may be at most {slot.max_bytes}.")
    if head.offset > head.nbytes:
        raise _Failed(f"The offset is {head.offset}, beyond the file's size of {head.nbytes} bytes.")
    if sent_bytes is not None and head.offset + sent_bytes > head.nbytes:
        raise _Failed(f"The size is wrong: {head.offset + sent_bytes} bytes were sent, and <nbytes> is {head.nbytes}.")
    if slot.complete and (slot.complete.size, slot.complete.md5) != (head.nbytes, head.md5):
        raise _Failed("This file has already arrived, with another size or MD5, and cannot be changed.")
