"""One attempt to download a file. It grows under another name, and takes its own once it has passed every check."""

import asyncio
import contextlib
import errno
import gzip
import hashlib
import os
import re
import shutil
import stat
import zlib
from pathlib import Path
from typing import BinaryIO

from stoker._client.context import Context
from stoker._client.net.checks import check, declared_size, place_of, signing_key
from stoker._client.net.errors import Refused, TooLong, WebError
from stoker._client.net.mirrors import in_turn
from stoker._client.net.traffic import Meter
from stoker._client.net.web import Web
from stoker._client.state import Project
from stoker._system.files import sync
from stoker._wire.records import File, Status

_SPARE_BYTES = 64 << 20  # of the disk, so that the client can still save its state
_PIECE_BYTES = 1 << 18
_GONE = (404, 410)
_BAD_RANGE = 416


def discard_partial(project: Project, file: File) -> None:
    for path in _partials(project, file):
        with contextlib.suppress(OSError):
            path.unlink()


def _partials(project: Project, file: File) -> tuple[Path, Path]:
    """For the content, and for the gzip file that gives it. No name from a project holds `..`, so none can clash."""
    stem = hashlib.sha256(file.name.encode()).hexdigest()[:32]
    return project.folder / f"{stem}..part", project.folder / f"{stem}..gz.part"


class Download:
    def __init__(self, context: Context, web: Web, project: Project, file: File, meter: Meter) -> None:
        self._context, self._web, self._project, self._file, self._meter = context, web, project, file, meter
        self._place = place_of(project, file)
        self._content, packed = _partials(project, file)
        self._partial = packed if file.download_gzipped else self._content

    async def run(self) -> None:
        """Raises Refused, WebError or OSError."""
        signing_key(self._context, self._project, self._file)
        self._project.folder.mkdir(parents=True, exist_ok=True)
        if not await self._is_here():
            self._adopt_stock_partial()
            await in_turn(self._file.download_urls, self._from)
            await self._make_lasting(self._content)
            self._content.replace(self._place)
        await asyncio.to_thread(sync, self._project.folder)

    async def _is_here(self) -> bool:
        file, size = self._file, _plain_size(self._place)
        if file.users_own and self._place.exists():
            return True
        provable = file.md5_cksum or signing_key(self._context, self._project, file) or 0 < file.nbytes == size
        if size is None or not provable:
            return False
        try:
            await check(self._context, self._project, file, self._place)
            await self._make_lasting(self._place)
        except (Refused, PermissionError):
            return False
        return True

    def _adopt_stock_partial(self) -> None:
        """The stock client lets a file grow under its own name, or with `.gzt` added."""
        path = Path(f"{self._place}.gzt") if self._file.download_gzipped else self._place
        begun = self._file.transfer is not None and self._file.transfer.last_bytes_xferred > 0
        if begun and 0 < (_plain_size(path) or 0) < self._file.nbytes and _plain_size(self._partial) is None:
            path.replace(self._partial)

    async def _make_lasting(self, path: Path) -> None:
        mode = stat.S_IMODE(path.stat().st_mode)
        if self._file.executable and not mode & stat.S_IXUSR:
            path.chmod(mode | (mode & 0o444) >> 2)
        await asyncio.to_thread(sync, path)

    async def _from(self, url: str) -> None:
        """Leaves the content whole and checked."""
        offset = _plain_size(self._partial) or 0
        try:
            await self._receive(url, offset)
            if self._file.download_gzipped:
                await self._unpack()
            await check(self._context, self._project, self._file, self._content)
        except WebError as error:
            if error.status in _GONE:
                raise Refused(str(error)) from None
            raise
        except Refused:
            discard_partial(self._project, self._file)
            if not offset:
                raise
            if _plain_size(self._partial):
                raise OSError(errno.EACCES, "its partial data cannot be removed") from None
            await self._from(url)  # the fault may have been in the part that was kept

    async def _receive(self, url: str, offset: int) -> None:
        file = self._file
        size = self._size_on_the_wire()
        self._meter.begin(url, offset)
        if offset and offset == size:
            return
        # Some servers label a file that is itself compressed with Content-Encoding, and it must not be unpacked.
        as_it_is = file.download_gzipped or file.name.endswith((".gz", ".tgz"))
        headers = {"Accept-Encoding": "identity"} if as_it_is or offset else {}
        headers |= {"Range": f"bytes={offset}-"} if offset else {}
        most = self._most_bytes(size, offset)
        if file.download_gzipped and size is None and (content := declared_size(self._context, file)):
            most = min(most, content + content // 100 + 4096)
        try:
            async with self._web.open(url, headers, public=bool(file.md5_cksum or file.file_signature)) as response:
                start = _start(response.headers.get("Content-Range", "")) if response.status == 206 else 0
                if start not in (0, offset):
                    raise WebError("the server sent another part of the file than was asked for", _BAD_RANGE)
                self._meter.begin(url, start)
                with _opened(self._partial, start) as target:
                    async for piece, cost in response.pieces(most - start, unpack=not (as_it_is or start)):
                        target.write(piece)
                        await self._meter.count(len(piece), cost)
                framed = "Content-Length" in response.headers or "Transfer-Encoding" in response.headers
        except TooLong:
            raise self._too_long(most) from None
        except WebError as error:
            if offset and error.status == _BAD_RANGE:
                raise Refused(str(error)) from None
            raise
        if size and start + self._meter.moved < size and (response.status == 206 or not framed):
            raise WebError("the answer was cut short")

    async def _unpack(self) -> None:
        most = self._most_bytes(declared_size(self._context, self._file), 0)
        try:
            with gzip.open(self._partial) as source, _opened(self._content, 0) as target:
                while piece := source.read(_PIECE_BYTES):
                    if target.tell() + len(piece) > most:
                        raise self._too_long(most)
                    target.write(piece)
                    await asyncio.sleep(0)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Refused("it is not a whole gzip file") from None
        self._partial.unlink()

    def _size_on_the_wire(self) -> int | None:
        if not self._file.download_gzipped:
            return declared_size(self._context, self._file)
        packed = int(self._file.gzipped_nbytes or 0)
        return packed if packed > 0 and not self._context.options.dont_check_file_sizes else None

    def _most_bytes(self, size: int | None, held: int) -> int:
        room = held + shutil.disk_usage(self._project.folder).free - _SPARE_BYTES
        if room < (size or 1):
            raise OSError(errno.ENOSPC, "the disk has no room for it")
        return size or room

    def _too_long(self, most: int) -> Exception:
        if self._size_on_the_wire() or declared_size(self._context, self._file):
            return Refused(f"the server sent more than the {most:,} bytes that it should have", Status.WRONG_SIZE)
        return Refused(f"it is longer than the {most:,} bytes that the disk has room for", Status.FILE_TOO_BIG)


def _start(content_range: str) -> int | None:
    match = re.match(r"bytes[ =](\d{1,19})-", content_range.strip())
    return int(match[1]) if match else None


def _plain_size(path: Path) -> int | None:
    try:
        facts = path.lstat()
    except OSError:
        return None
    return facts.st_size if stat.S_ISREG(facts.st_mode) else None


def _opened(path: Path, offset: int) -> BinaryIO:
    """For adding to what it holds, or else made anew, so that no link is written through."""
    if not offset:
        path.unlink(missing_ok=True)
    flags = os.O_APPEND if offset else os.O_CREAT | os.O_EXCL
    return open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o666), "wb")
