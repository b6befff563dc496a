"""Reads what a submitter sends. A batch's jobs stay in their file, which is read again each time they are needed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
from msgspec.structs import replace

from stoker._model.batch import NewJob
from stoker._model.errors import InputError
from stoker._server.desk.records import Submission

T = TypeVar("T")

_LONGEST_HEAD_BYTES = 256 << 20  # it lists the jobs' files
_LONGEST_JOB_BYTES = 1 << 20


def decoded(data: bytes, kind: type[T], what: str = "The body") -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{what} will not do: {str(error)[:300]}.") from None


def read_batch(path: Path) -> tuple[Submission, Iterable[NewJob]]:
    """Paths on the submitter's machine are dropped, so that nothing here can take them for its own."""
    with path.open("rb") as file:
        head = _record(_line(file, _LONGEST_HEAD_BYTES), Submission, 1)
        files = tuple(replace(each, source="") for each in head.batch.files)
        return replace(head, batch=replace(head.batch, files=files)), _Jobs(path, file.tell())


class _Jobs:
    def __init__(self, path: Path, start: int) -> None:
        self._path, self._start = path, start

    def __iter__(self) -> Iterator[NewJob]:
        with self._path.open("rb") as file:
            file.seek(self._start)
            for number, line in enumerate(iter(lambda: _line(file, _LONGEST_JOB_BYTES), b""), 2):
                job = _record(line, NewJob, number)
                own = job.work.file
                yield replace(job, work=replace(job.work, file=replace(own, source=""))) if own else job


def _record(line: bytes, kind: type[T], number: int) -> T:
    """Stored records pass over a field that they do not know, and the batch would not be served as it was meant."""
    record = decoded(line, kind, f"Line {number}")
    if msgspec.json.encode(record) != line.rstrip():
        fields = sorted(set(_unknown_fields(decoded(line, object, f"Line {number}"), record)))
        if fields:
            raise InputError(f"This server does not know `{fields[0][:200]}`. Upgrade it to the submitter's stoker.")
    return record


def _unknown_fields(sent: object, read: object) -> Iterator[str]:
    if isinstance(sent, dict) and isinstance(read, msgspec.Struct):
        for name in sent.keys() - {read.__struct_config__.tag_field}:
            if name in read.__struct_fields__:
                yield from (f"{name}.{inner}" for inner in _unknown_fields(sent[name], getattr(read, name)))
            else:
                yield name
    elif isinstance(sent, list) and isinstance(read, tuple):
        for pair in zip(sent, read, strict=True):
            yield from _unknown_fields(*pair)


def _line(file: BinaryIO, most_bytes: int) -> bytes:
    if len(line := file.readline(most_bytes + 1)) > most_bytes:
        raise InputError(f"A line of the batch is longer than {most_bytes:,} bytes.")
    return line
