"""`stoker logs`"""

from __future__ import annotations

import codecs
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import batch_option, dir_option, is_client, json_option, say
from stoker._cli.examples import Command
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._store import Job, Project

_PIECE = 1 << 20


@click.command(cls=Command, epilog="stoker logs lr=0.1,seed=2\nstoker logs 3 --follow")
@click.argument("name", metavar="JOB")
@click.option("--stdout", "only", flag_value="stdout", help="Only its standard output.")
@click.option("--stderr", "only", flag_value="stderr", help="Only its standard error.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the attempt ends.")
@click.option(
    "--attempt", "number", type=click.IntRange(min=1), metavar="N", help="[default: the accepted one, or the last]"
)
@batch_option
@dir_option
@json_option
def logs(
    name: str, only: str | None, follow: bool, number: int | None, batch: str | None, folder: Path, as_json: bool
) -> None:
    """Print what a job wrote to stdout, and then to stderr.

    JOB is its name, a part of its name, or its number. From a volunteer's host comes one text, when the task is
    reported.
    """
    from stoker._local import history
    from stoker._store import Layout, Project

    if follow and as_json:
        raise InputError("--follow prints as the job runs, so it cannot go with --json.")
    if is_client(folder):
        _say_app_log(folder, name, only == "stdout", follow, as_json)
        return
    with Project.open(Layout(folder)) as project:
        job = history.find_job(project, history.find_batch(project, batch), name)
        while not (attempts := project.attempts(job.id)) and follow and _is_worked_on(project):
            time.sleep(0.2)
        if attempts and number and number > len(attempts):
            raise InputError(f"{job.name} has no attempt {number}. Its last is {len(attempts)}.")
        if not attempts and as_json:
            _say_json(job.name, None)
        elif not attempts:
            say(f"{job.name} has not started yet.", err=True)
        else:
            number = number or attempts.index(history.telling(attempts)) + 1
            (_say_report if attempts[number - 1].host else _say_files)(project, job, number, only, follow, as_json)


def _is_worked_on(project: Project) -> bool:
    from stoker._local.remote import is_served
    from stoker._system.files import is_locked

    return is_locked(project.layout.lock) or is_served(project)


def _say_files(project: Project, job: Job, number: int, only: str | None, follow: bool, as_json: bool) -> None:
    from stoker._system.files import is_locked

    layout = project.layout
    paths = dict(zip(("stdout", "stderr"), layout.logs(project.attempts(job.id)[number - 1].id), strict=True))
    paths = {stream: path for stream, path in paths.items() if only in (None, stream)}
    if as_json:
        _say_json(job.name, number, **{stream: _text_of(path) for stream, path in paths.items()})
    else:
        _copy(
            list(paths.values()),
            lambda: follow and is_locked(layout.lock) and not project.attempts(job.id)[number - 1].outcome,
        )


def _say_report(project: Project, job: Job, number: int, only: str | None, follow: bool, as_json: bool) -> None:
    """A stranger's text, so not even a pipe gets its control sequences."""
    from stoker._store.served import task_stderr

    if only == "stdout":
        raise InputError("A host reports one text, with the end of a command's stdout in it. Leave out --stdout.")
    while not (attempt := project.attempts(job.id)[number - 1]).ended_at and follow and _is_worked_on(project):
        time.sleep(0.5)
    text = task_stderr(project.db, attempt.id) or ""
    if as_json:
        _say_json(job.name, number, stderr=[text])
    elif text:
        say(text)
    else:
        say(f"{job.name} has {'no' if attempt.ended_at else 'as yet no'} text from {attempt.place}.", err=True)


def _say_app_log(folder: Path, text: str, stdout_only: bool, follow: bool, as_json: bool) -> None:
    from stoker._client import inquiry

    if stdout_only:
        raise InputError("A BOINC app's standard output is not kept. Leave out --stdout.")
    name, path, report = inquiry.stderr(folder, text)
    if as_json:
        _say_json(name, None, stderr=_text_of(path) if path and path.exists() else [report])
    elif path:
        first = _inode(path)  # the slot goes to another task when this one ends
        _copy([path], lambda: follow and first is not None and _inode(path) == first)
    else:
        say(report or f"{name} has not started yet.", err=not report)


def _say_json(job: str, attempt: int | None, stdout: Iterable[str] = (), stderr: Iterable[str] = ()) -> None:
    """A piece at a time, since a log can be larger than the memory."""
    sys.stdout.write(f'{{\n  "job": {json.dumps(job)},\n  "attempt": {json.dumps(attempt)}')
    for name, pieces in (("stdout", stdout), ("stderr", stderr)):
        sys.stdout.write(f',\n  "{name}": "')
        sys.stdout.writelines(json.dumps(piece)[1:-1] for piece in pieces)
        sys.stdout.write('"')
    print("\n}", flush=True)


def _text_of(path: Path) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace", newline="") as file:
        while piece := file.read(_PIECE):
            yield piece


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _copy(paths: list[Path], is_running: Callable[[], bool]) -> None:
    """Into a pipe go the very bytes. A terminal gets them as text, without control sequences."""
    from stoker._wording.text import printable

    offsets = dict.fromkeys(paths, 0)
    decoders = {path: codecs.getincrementaldecoder("utf-8")("replace") for path in paths}
    while True:
        running = is_running()
        for path in paths:
            while chunk := _read(path, offsets[path]):
                offsets[path] += len(chunk)
                if sys.stdout.isatty():
                    chunk = "\r".join(map(printable, decoders[path].decode(chunk).split("\r"))).encode()
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        if not running:
            return
        time.sleep(0.2)


def _read(path: Path, offset: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(_PIECE)
    except FileNotFoundError:
        return b""
