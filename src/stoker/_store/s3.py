"""Files in an S3-compatible store, through boto3.

An object cannot grow, so an unfinished upload is a set of objects that are named by their first and last byte. Any
process can list them and add one. Finishing joins them, and writes the result on condition that the key is still free.
"""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from stoker._model.errors import InputError, StateError
from stoker._model.release import Blob
from stoker._store import urls
from stoker._store.blobs import CHUNK_BYTES, Blobs, MissingBlobError, UploadError, check_offset, checked, describe

PART_BYTES = 64 << 20
_LONGEST_FOLDER_BYTES = 700  # a key may have 1,024, and that of a piece has up to 280 of its own
_PIECES = "_partial/"  # no key starts like this


class _Piece(NamedTuple):
    start: int
    end: int
    name: str


class S3Blobs(Blobs):
    def __init__(self, url: str) -> None:
        parts = urls.split(url, urls.FILES_EXAMPLE)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        self.name = urls.shown(parts)
        if not parts.hostname or options.keys() - {"endpoint", "region"} or not all(options.values()):
            raise InputError(f"The address must look like {urls.FILES_EXAMPLE}. Its options are endpoint and region.")
        self._bucket = parts.hostname
        self._prefix = f"{unquote(parts.path).strip('/')}/".lstrip("/")
        if len(self._prefix.encode()) > _LONGEST_FOLDER_BYTES:
            raise InputError(f"The folder in {self._bucket} has too long a name: over {_LONGEST_FOLDER_BYTES} bytes.")
        config = Config(
            connect_timeout=10,
            max_pool_connections=32,
            retries={"mode": "standard"},
            request_checksum_calculation="when_required",  # many stores lack Amazon's newer checksums
            response_checksum_validation="when_required",
        )
        try:
            self._s3 = boto3.Session(
                unquote(parts.username or "") or None, unquote(parts.password or "") or None
            ).client("s3", options.get("region"), endpoint_url=options.get("endpoint"), config=config)
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot use {self.name}: {error}.") from None

    def put(self, key: str, path: Path) -> None:
        with path.open("rb") as file, self._clear_errors():
            self._write(checked(key), file)

    def size(self, key: str) -> int | None:
        with self._clear_errors(), _unless("404", "NoSuchKey"):
            return int(self._s3.head_object(**self._at(checked(key)))["ContentLength"])
        return None

    def read(self, key: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        return self._read(checked(key), start, end)

    def delete(self, key: str) -> None:
        with self._clear_errors():
            self._s3.delete_object(**self._at(checked(key)))

    def listing(self) -> Iterator[str]:
        return (name for name in self._names("") if not name.startswith(_PIECES) and name.rpartition("/")[2])

    def partial_size(self, key: str) -> int:
        pieces = self._unbroken_pieces(key)
        return pieces[-1].end if pieces else 0

    def append(self, key: str, offset: int, path: Path) -> None:
        arrived = self.partial_size(key)
        check_offset(key, offset, arrived)
        with path.open("rb") as file, self._clear_errors():
            end = offset + os.fstat(file.fileno()).st_size
            if end > arrived or not arrived:
                file.seek(arrived - offset)
                self._write(f"{_pieces_of(key)}{arrived}-{end}", file)

    def finish(self, key: str, md5: str | None = None) -> Blob:
        pieces = self._unbroken_pieces(key)
        try:
            blob = self._join(key, pieces, md5) if pieces and self.size(key) is None else None
            blob = blob or describe(key, self.read(key), md5)
        except MissingBlobError:
            raise UploadError(f"Nothing of {key} has arrived.") from None
        except UploadError:
            self.discard(key)
            raise
        self.discard(key)
        return blob

    def deposit(self, key: str, data: bytes) -> Blob:
        blob = describe(key, [data], None)
        self.discard(key)
        with self._clear_errors():
            if self.size(key) is None and self._write_if_free(key, io.BytesIO(data)):
                return blob
        return describe(key, self.read(key), blob.md5)

    def discard(self, key: str) -> None:
        with self._clear_errors():
            for name in list(self._names(_pieces_of(key))):
                self._s3.delete_object(**self._at(name))

    def _join(self, key: str, pieces: list[_Piece], md5: str | None) -> Blob | None:
        """None if another process finished or discarded the upload meanwhile."""
        with self._clear_errors(), tempfile.TemporaryFile() as file:
            try:
                for piece in pieces:
                    file.writelines(self._read(piece.name, file.tell() - piece.start, None))
            except MissingBlobError:
                return None
            file.seek(0)
            blob = describe(key, iter(lambda: file.read(CHUNK_BYTES), b""), md5)
            return blob if self._write_if_free(key, file) else None

    def _write_if_free(self, key: str, file: IO[bytes]) -> bool:
        with _unless("PreconditionFailed"):  # a conflict says only that another write was under way, and may fail
            with _unless("NotImplemented"):
                file.seek(0)
                self._write(key, file, IfNoneMatch="*")
                return True
            file.seek(0)
            self._write(key, file)
            return True
        return False

    def _unbroken_pieces(self, key: str) -> list[_Piece]:
        """Those that cover the upload from its start. Writers that raced leave some that overlap."""
        found = []
        for name in self._names(_pieces_of(key)):
            start, end = name.rpartition("/")[2].split("-")
            found.append(_Piece(int(start), int(end), name))
        chain: list[_Piece] = []
        for piece in sorted(found, key=lambda piece: (piece.start, -piece.end)):
            if (piece.start <= chain[-1].end < piece.end) if chain else piece.start == 0:
                chain.append(piece)
        return chain

    def _read(self, name: str, start: int, end: int | None) -> Iterator[bytes]:
        if end is not None and end <= start:
            if self.size(name) is None:
                raise MissingBlobError(name, self.name)
            return
        span = {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if start or end else {}
        with self._clear_errors(), _unless("InvalidRange"):
            try:
                body = self._s3.get_object(**self._at(name), **span)["Body"]
            except self._s3.exceptions.NoSuchKey:
                raise MissingBlobError(name, self.name) from None
            with contextlib.closing(body):
                yield from body.iter_chunks(CHUNK_BYTES)

    def _write(self, name: str, file: IO[bytes], **condition: str) -> None:
        """The rest of the file."""
        place, start = self._at(name), file.tell()
        size = file.seek(0, os.SEEK_END) - start
        file.seek(start)
        if size <= PART_BYTES:
            self._s3.put_object(**place, Body=file.read(), **condition)
            return
        place["UploadId"] = self._s3.create_multipart_upload(**place)["UploadId"]
        try:
            chunks = iter(lambda: file.read(max(PART_BYTES, size // 9999)), b"")  # S3 takes 10,000 parts
            parts = [
                {"PartNumber": number, "ETag": self._s3.upload_part(**place, PartNumber=number, Body=chunk)["ETag"]}
                for number, chunk in enumerate(chunks, 1)
            ]
            self._s3.complete_multipart_upload(**place, MultipartUpload={"Parts": parts}, **condition)
        except BaseException:
            with contextlib.suppress(BotoCoreError, ClientError):
                self._s3.abort_multipart_upload(**place)
            raise

    def _names(self, start: str) -> Iterator[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix + start)
        with self._clear_errors():
            for page in pages:
                yield from (entry["Key"].removeprefix(self._prefix) for entry in page.get("Contents", ()))

    def _at(self, name: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, OSError) as error:
            raise StateError(f"Cannot use the files in {self.name}: {str(error).rstrip('.')}.") from None


def _pieces_of(key: str) -> str:
    return f"{_PIECES}{quote(checked(key), safe='')}/"


@contextlib.contextmanager
def _unless(*codes: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response.get("Error", {}).get("Code") not in codes:
            raise
