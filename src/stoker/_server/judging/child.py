"""The process that opens what hosts have sent, and runs the submitter's code. It answers one line with one line."""

import contextlib
import errno
import inspect
import os
import signal
import sys
import traceback
from pathlib import Path

import msgspec
from msgspec import Struct

from stoker._model.release import Release, Tolerance
from stoker._release.sheets import BadUpload, unpack
from stoker._server.judging.code import load
from stoker._server.judging.comparing import same_outputs
from stoker._system.files import digest_of

_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EACCES, errno.ENOENT, errno.ENFILE, errno.ENOMEM}


class Order(Struct, frozen=True, kw_only=True, tag=True):
    limit_s: float


class Unpack(Order, frozen=True, kw_only=True):
    release: Release
    uploads: dict[str, tuple[str, str]]  # by logical name, the path and the SHA-256 with which it arrived
    folder: str


class Compare(Order, frozen=True, kw_only=True):
    folders: tuple[str, str]
    tolerance: Tolerance | None


class Run(Order, frozen=True, kw_only=True):
    function: str
    source: str  # a path
    folders: tuple[str, ...]
    job: str
    parameters: dict[str, str]
    decides: bool


class Answer(Struct, frozen=True):
    yes: bool = False
    why: str = ""  # not, or what went wrong
    failed: bool = False  # there is no answer
    passing: bool = False  # and the fault is the server's own


def main() -> None:
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the submitter's code prints goes to the server's log
    decoder: msgspec.json.Decoder[Unpack | Compare | Run] = msgspec.json.Decoder(Unpack | Compare | Run)
    for line in orders:
        order = decoder.decode(line)
        signal.setitimer(signal.ITIMER_REAL, order.limit_s + 5)  # in case the server has been killed meanwhile
        answer = _obey(order)
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):  # the server has gone
            answers.write(msgspec.json.encode(answer) + b"\n")


def _obey(order: Unpack | Compare | Run) -> Answer:
    try:
        if isinstance(order, Run):
            return _run(order)
        if isinstance(order, Compare):
            return Answer(same_outputs(Path(order.folders[0]), Path(order.folders[1]), order.tolerance))
        return _unpack(order)
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not os.path.isabs(frame.filename)]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        passing = isinstance(error, OSError) and error.errno in _PASSING and not isinstance(order, Run)
        return Answer(why=_short(f"raised {type(error).__name__}: {error}") + place, failed=True, passing=passing)


def _unpack(order: Unpack) -> Answer:
    for name, (path, sha256) in order.uploads.items():
        if digest_of(Path(path)) != sha256:
            return Answer(why=f"found that {name} has changed in the project's store", failed=True)
    try:
        unpack(order.release, {name: Path(path) for name, (path, _) in order.uploads.items()}, Path(order.folder))
    except BadUpload as error:
        return Answer(why=_short(str(error)))
    return Answer(yes=True)


def _run(order: Run) -> Answer:
    """A function is told of the job if it has a parameter of either name."""
    function = load(order.function, Path(order.source).read_bytes())
    wanted = inspect.signature(function).parameters
    facts = {name: value for name, value in (("job", order.job), ("parameters", order.parameters)) if name in wanted}
    places = [name for name in wanted if name not in facts]
    folders = map(Path, order.folders)
    result = function(**dict(zip(places, folders, strict=False)), **facts) if facts else function(*folders)
    if order.decides and (result is None or isinstance(result, str)):
        return Answer(why=_short(f"returned {result!r}, not True or False"), failed=True)
    return Answer(yes=not order.decides or bool(result))


def _short(words: str) -> str:
    return " ".join(words.encode(errors="replace").decode().split())[:300].rstrip(".")
