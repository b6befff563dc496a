"""Files in a local folder: written, synced, then renamed. A hash of the key spreads them over 4,096 subfolders."""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

from stoker._model.errors import StateError
from stoker._model.release import Blob
from stoker._store.blobs import CHUNK_BYTES, Blobs, MissingBlobError, UploadError, check_offset, checked, describe
from stoker._system.files import DRAFT, replacing, sync

_ABANDONED_S = 3600


class FolderBlobs(Blobs):
    def __init__(self, root: Path) -> None:
        self.name = str(root)
        self._root = root

    def path(self, key: str) -> Path:
        return _place(self._root, key)

    def put(self, key: str, path: Path) -> None:
        with path.open("rb") as source, self.writing(key) as file:
            shutil.copyfileobj(source, file, CHUNK_BYTES)

    @contextlib.contextmanager
    def writing(self, key: str) -> Iterator[BinaryIO]:
        path = self.path(key)
        with self._clear_errors():
            self._make_folder(path.parent)
            with replacing(path) as file:
                yield file

    def remove_drafts(self) -> None:
        with self._clear_errors():
            for draft in self._root.glob(f"*/{DRAFT}*"):
                with contextlib.suppress(FileNotFoundError):
                    if draft.stat().st_mtime < time.time() - _ABANDONED_S:
                        draft.unlink()

    def size(self, key: str) -> int | None:
        return self._size(self.path(key))

    def read(self, key: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        with self._clear_errors():
            try:
                file = self.path(key).open("rb")
            except FileNotFoundError:
                raise MissingBlobError(key, self.name) from None
            with file:
                yield from _chunks(file, start, end)

    def delete(self, key: str) -> None:
        with self._clear_errors():
            self.path(key).unlink(missing_ok=True)

    def listing(self) -> Iterator[str]:
        with self._clear_errors():
            for folder in self._root.iterdir() if self._root.exists() else ():
                if folder.is_dir():
                    yield from (unquote(name) for name in os.listdir(folder) if not name.startswith("."))

    def partial_size(self, key: str) -> int:
        return self._size(self._partial(key)) or 0

    def append(self, key: str, offset: int, path: Path) -> None:
        check_offset(key, offset, self.partial_size(key))
        with path.open("rb") as source, self._holding(key) as file:
            arrived = file.seek(0, os.SEEK_END)
            check_offset(key, offset, arrived)
            file.writelines(_chunks(source, arrived - offset))
            file.flush()

    def finish(self, key: str, md5: str | None = None) -> Blob:
        begun = self._size(self._partial(key)) is not None
        with self._holding(key) as file:
            try:
                if self.size(key) is not None:
                    return describe(key, self.read(key), md5)
                if not begun:
                    raise UploadError(f"Nothing of {key} has arrived.")
                blob = describe(key, _chunks(file), md5)
                self._publish(self._partial(key), key)
                return blob
            finally:
                if _is_at(file, self._partial(key)):
                    self._partial(key).unlink()

    def deposit(self, key: str, data: bytes) -> Blob:
        blob, partial = describe(key, [data], None), self._partial(key)
        with self._holding(key) as file:
            if self.size(key) is not None:
                partial.unlink()
                return describe(key, self.read(key), blob.md5)
            if file.seek(0, os.SEEK_END):
                file.truncate(0)
            file.write(data)
            file.flush()
            self._publish(partial, key)
            return blob

    def discard(self, key: str) -> None:
        if self._size(self._partial(key)) is not None:
            with self._holding(key):
                self._partial(key).unlink()

    def _partial(self, key: str) -> Path:
        path = self.path(key)
        return path.with_name(f".part-{path.name}")

    @contextlib.contextmanager
    def _holding(self, key: str) -> Iterator[BinaryIO]:
        """The upload's file, which no other thread or process has meanwhile."""
        partial = self._partial(key)
        with self._clear_errors():
            self._make_folder(partial.parent)
            while True:
                with partial.open("a+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if _is_at(file, partial):  # else it was finished or discarded while we waited
                        yield file
                        return

    def _publish(self, draft: Path, key: str) -> None:
        sync(draft)
        draft.rename(self.path(key))
        sync(draft.parent)

    def _make_folder(self, folder: Path) -> None:
        for path in (self._root, folder):
            if not path.is_dir():
                path.mkdir(exist_ok=True)
                sync(path.parent)

    def _size(self, path: Path) -> int | None:
        with self._clear_errors(), contextlib.suppress(FileNotFoundError):
            return path.stat().st_size
        return None

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(f"Cannot use the files in {self.name}: {error.strerror or error}.") from error


@functools.lru_cache(maxsize=256)  # an upload asks a dozen times
def _place(root: Path, key: str) -> Path:
    name = quote(checked(key), safe="")
    return root / hashlib.sha256(name.encode()).hexdigest()[:3] / name


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _chunks(file: BinaryIO, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    file.seek(start)
    while chunk := file.read(CHUNK_BYTES if end is None else max(0, min(CHUNK_BYTES, end - file.tell()))):
        yield chunk
