"""What an app's exit means.

Work that is finished counts, even if we had asked the app to stop or something killed it afterwards. An app that
neither finished nor failed is started again. Trouble that is the machine's never fails a task.
"""

import errno
import shutil
import signal
from typing import NamedTuple

from stoker._client.apps.outputs import outputs
from stoker._client.apps.slot import FINISHED, TEMPORARY_EXIT, Slot
from stoker._client.apps.task import Task
from stoker._model.errors import StateError
from stoker._model.work import Exit
from stoker._wire.records import ActiveTask, Status

MOST_RESTARTS = 100  # without a checkpoint
SOON_S = 1.0
MACHINE_RETRY_S = 30.0
MACHINE_TOPIC = "running tasks"
_FULL_BYTES = 1 << 20
_USUAL_DELAY_S = 300
_LONGEST_DELAY_S = 86400
_OUTSIDE_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGTERM)
_TASKS_OWN = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP, errno.E2BIG, errno.ENOEXEC)


class Ending(NamedTuple):
    exit: Exit  # for the core
    status: int = 0  # to report, if this turns out to be the end
    message: str | None = None
    final: bool = False  # no other card would help


STOPPED = Ending(Exit(stopped=True), Status.ABORTED_BY_CLIENT)


def hopeless(status: int, problem: str) -> Ending:
    return Ending(Exit(problem=problem), status, problem, final=True)


def again(delay_s: float, problem: str) -> Ending:
    return Ending(Exit(problem=problem, retry_after_s=delay_s), Status.ABORTED_BY_CLIENT, problem)


def is_machines(error: OSError | StateError) -> bool:
    return isinstance(error, StateError) or error.errno not in _TASKS_OWN


def cause(error: OSError | StateError) -> str:
    return str(error).removesuffix(".") if isinstance(error, StateError) else error.strerror or str(error)


def of_error(task: Task, error: OSError | StateError, doing: str) -> Ending:
    if not is_machines(error):
        return hopeless(Status.COULD_NOT_START, f"could not {doing}: {cause(error)}")
    task.alert(f"Cannot {doing}: {cause(error)}. The task will wait, and be tried again.", MACHINE_TOPIC)
    return again(MACHINE_RETRY_S, f"could not {doing}: {cause(error)}")


def of_exit(task: Task, slot: Slot, active: ActiveTask, code: int, asked: Ending | None) -> Ending:
    """`code` is negative for a signal. `asked` is what it comes to if we ended it before it had finished."""
    ending = _of_exit(task, slot, active, code, asked)
    if ending is asked or ending.exit.ok or ending.exit.retry_after_s is not None or not _is_full(slot):
        return ending
    return _restart(active, of_error(task, OSError(errno.ENOSPC, "the disk is full"), "run a task"))


def _is_full(slot: Slot) -> bool:
    try:
        return shutil.disk_usage(slot.path).free < _FULL_BYTES
    except OSError:
        return False


def _of_exit(task: Task, slot: Slot, active: ActiveTask, code: int, asked: Ending | None) -> Ending:
    declared = finish_status(slot)
    killed = -code in _OUTSIDE_SIGNALS
    if declared == 0 and (code == 0 or killed):
        return of_finish(task, slot)
    if asked:
        return asked
    if killed:
        return again(SOON_S, f"it was ended from outside, by {signal.Signals(-code).name}")
    if code < 0:
        return Ending(Exit(code), -code, f"process got signal {-code}")
    if (request := slot.read(TEMPORARY_EXIT)) is not None:
        return _restart(active, _temporary(task, request))
    if status := code or declared:
        _relay_last_words(task, slot)
        return failure(status)
    return _restart(active, again(SOON_S, "it exited without finishing"))


def finish_status(slot: Slot) -> int | None:
    """Older apps leave the file empty."""
    text = slot.read(FINISHED)
    return None if text is None else _integer(text.partition("\n")[0], 0)


def of_finish(task: Task, slot: Slot) -> Ending:
    _relay_last_words(task, slot)
    for output in outputs(task, slot):
        if found := output.problem():
            status, problem = found
            return Ending(Exit(problem=problem), status, problem, final=status == Status.FILE_TOO_BIG)
    return Ending(Exit())


def failure(status: int) -> Ending:
    code = status & 0xFF
    # Projects sort their failures by this text, so it is the stock client's.
    return Ending(Exit(code or 1), status, f"process exited with code {code} ({code:#x}, {code - 256})")


def _restart(active: ActiveTask, ending: Ending) -> Ending:
    active.restarts += 1
    if active.restarts <= MOST_RESTARTS:
        return ending
    problem = f"it was started again {MOST_RESTARTS} times without a checkpoint; last, {ending.message}"
    return hopeless(Status.TOO_MANY_EXITS, problem)


def _temporary(task: Task, request: str) -> Ending:
    first, reason, notice = _three_lines(request)
    delay_s = _integer(first, _USUAL_DELAY_S)
    if notice == "notice":
        task.alert(f"A task has asked to wait: {reason}")
    problem = f"it asked to wait: {reason}" if reason else "it asked to wait"
    return again(float(delay_s if 0 <= delay_s <= _LONGEST_DELAY_S else _USUAL_DELAY_S), problem)


def _relay_last_words(task: Task, slot: Slot) -> None:
    _, message, notice = _three_lines(slot.read(FINISHED) or "")
    if notice == "notice":
        task.alert(f"A task says: {message}")
    elif message:
        task.say(f"says: {message}")


def _three_lines(text: str) -> list[str]:
    return [line.strip()[:256] for line in f"{text}\n\n".split("\n")[:3]]


def _integer(text: str, default: int) -> int:
    try:
        value = int(text)
    except ValueError:
        return default
    return value if abs(value) < 1 << 31 else default
