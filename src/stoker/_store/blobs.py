"""A project's files, by key. Every call blocks, so a server makes it in a thread.

A file appears whole or not at all. An upload grows beside its key until `finish`. Bytes that have arrived are never
replaced, nor is a finished upload, so writers that race or repeat themselves cannot spoil one.
"""

import abc
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from stoker._model.errors import StateError
from stoker._model.release import Blob

CHUNK_BYTES = 1 << 20
_KEY = re.compile(r"[a-z]+(/(?!\.\.?(/|\Z))[^/\\\x00-\x1f\x7f\ud800-\udfff]+)+")
_LONGEST_KEY = 230  # so that, quoted, it is a file's name


class MissingBlobError(StateError):
    def __init__(self, key: str, place: str) -> None:
        super().__init__(f"{place} has no file {key}.")


class UploadError(StateError):
    """What was sent does not fit what has arrived, or what was promised. The sender should ask and start again."""


class Blobs(abc.ABC):
    """Every error is a StateError, but for an OSError from a `path` that the caller gave."""

    name: str  # for messages, so without a password

    @abc.abstractmethod
    def put(self, key: str, path: Path) -> None:
        """Store a copy of the file, in place of any that has this key."""

    @abc.abstractmethod
    def size(self, key: str) -> int | None: ...

    @abc.abstractmethod
    def read(self, key: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """From byte `start` up to, and without, byte `end`. A missing key is a MissingBlobError."""

    @abc.abstractmethod
    def delete(self, key: str) -> None:
        """A missing key is no error."""

    @abc.abstractmethod
    def listing(self) -> Iterator[str]:
        """The keys of all whole files, in no order."""

    def path(self, key: str) -> Path | None:
        """Where the file would be, if files are on this machine. Only for reading."""
        return None

    def remove_drafts(self) -> None:  # noqa: B027
        """What a `put` has left that was killed long ago. On S3 that is for the bucket's lifecycle rule."""

    def fetch(self, key: str, path: Path) -> None:
        try:
            with path.open("wb") as file:
                file.writelines(self.read(key))
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    @abc.abstractmethod
    def partial_size(self, key: str) -> int:
        """How much of an unfinished upload has arrived."""

    @abc.abstractmethod
    def append(self, key: str, offset: int, path: Path) -> None:
        """The file holds the upload's bytes from `offset` on. A gap is an UploadError."""

    @abc.abstractmethod
    def finish(self, key: str, md5: str | None = None) -> Blob:
        """Make the upload the key's file, unless it has one, and describe that file.

        If it does not have this MD5, the upload is discarded with an UploadError.
        """

    @abc.abstractmethod
    def deposit(self, key: str, data: bytes) -> Blob:
        """A whole upload at once, in place of an unfinished one. If the key has another file, it is an UploadError."""

    @abc.abstractmethod
    def discard(self, key: str) -> None:
        """Forget an unfinished upload."""


def checked(key: str) -> str:
    if not _KEY.fullmatch(key) or len(quote(key, safe="")) > _LONGEST_KEY:
        raise StateError(f"{key[:_LONGEST_KEY]!a} cannot be the key of a stored file.")
    return key


def check_offset(key: str, offset: int, arrived: int) -> None:
    if not 0 <= offset <= arrived:
        raise UploadError(f"The upload of {key} cannot go on from byte {offset}: {arrived} bytes have arrived.")


def describe(key: str, chunks: Iterable[bytes], promised_md5: str | None) -> Blob:
    sha256, md5, size = hashlib.sha256(), hashlib.md5(usedforsecurity=False), 0
    for chunk in chunks:
        sha256.update(chunk)
        md5.update(chunk)
        size += len(chunk)
    if promised_md5 is not None and md5.hexdigest() != promised_md5:
        raise UploadError(f"The upload of {key} does not have the MD5 that was promised.")
    return Blob(sha256.hexdigest(), md5.hexdigest(), size)
