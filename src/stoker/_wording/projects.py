"""The reasons that only projects give rise to: why a task waits or leaves, and why work is or is not asked for."""

from collections.abc import Callable

from stoker._model import reasons as r
from stoker._model.events import Cause
from stoker._model.projects import Bar, Errand
from stoker._model.work import Hold
from stoker._wording import text

Names = Callable[[str], str]

_PLAIN: dict[type[r.Reason], str] = {
    r.Ignored: "ignored, by your settings",
    r.Excluded: "excluded for this app, by your settings",
    r.ProjectSuspended: "you suspended the project",
    r.TooSlow: "too slow to finish the job by its deadline",
    r.ForGpuTasks: "it made way for tasks that come first: those on GPUs, and those that mostly sleep",
    r.NoNewWork: "you asked for no new tasks from it",
    r.TransfersStalled: "its downloads or uploads are stalled",
    r.DiskFull: "your disk limit is reached",
    r.Backup: "it is a backup project, asked only for devices that would otherwise idle",
    r.BufferFull: "enough work is queued",
    r.NotItsTurn: "other projects are owed more",
    r.DeadlinesFull: "more tasks could not be finished safely before their deadlines",
    r.Untested: "little is fetched until results bear out its estimates",
    r.FeedsGpus: "the CPUs are needed to feed GPU tasks",
}
_CAUSES = {
    Cause.USER: "at your request",
    Cause.BATTERY: "while on battery",
    Cause.USER_ACTIVE: "while the computer is in use",
    Cause.NO_RECENT_INPUT: "as there has been no recent input",
    Cause.TIME_OF_DAY: "at this time of day",
    Cause.EXCLUSIVE_APP: "while an exclusive program runs",
    Cause.CPU_BUSY: "while other programs keep the CPU busy",
    Cause.CPU_HOT: "while the CPU is too hot",
    Cause.START_DELAY: "for the delay at start-up",
    Cause.BENCHMARK: "while the CPU is measured",
    Cause.DISK: "for lack of disk space",
    Cause.QUOTA: "as the transfer quota is used up",
}
_HOLDS = {
    Hold.DOWNLOADING: "its files are being downloaded",
    Hold.USER: "you suspended it",
    Hold.NETWORK: "it needs the network",
    Hold.PROGRAM: "your own program for it is missing",
}
_ERRANDS = {
    Errand.USER: "at your request",
    Errand.ATTACH: "to attach",
    Errand.TRICKLE: "to pass on a task's message",
    Errand.PROJECT: "at its own request",
    Errand.REPORT: "to report tasks",
    Errand.WORK: "to fetch work",
}
_BARS = {Bar.NO_APPS: "it has no app for this resource", Bar.PREFERENCES: "your preferences rule out this resource"}
_LONGEST_ASIDE = 400
_LIMITS = {"cpus": "the CPUs allowed", "ram": "the RAM allowed", "card": "its card"}


def explain(reason: r.Reason, names: Names) -> str | None:
    return _PLAIN.get(type(reason)) or _about_task(reason, names) or _about_fetch(reason)


def _about_task(reason: r.Reason, names: Names) -> str | None:
    match reason:
        case r.Capped():
            whose, where = reason.app or "this project", " on this card" if reason.per_card else ""
            return f"your settings allow {text.count(reason.most, 'task')} of {whose} at a time{where}"
        case r.Reserved():
            return f"reserved for {reason.program}, which is running"
        case r.Held():
            return _HOLDS[reason.hold]
        case r.AllPaused():
            return f"{'GPU computing' if reason.gpus_only else 'computing'} is paused {_CAUSES[reason.pause.cause]}"
        case r.KeepsFailing():
            failed = f"the last {reason.failures} tasks of {names(reason.variant)} failed"
            return f"{failed}, so it rests for {text.duration(reason.rest_s)} and then tries one at a time"
        case r.AskedToWait():
            return f"the app asked to be started again after {text.duration(reason.wait_s)}"
        case r.SavedElsewhere():
            return f"the job would lose the {text.duration(reason.saved_s)} that it has saved on {reason.model}"
        case r.ForDeadline():
            return f"it made way for {names(reason.task)}, which would miss its deadline"
        case r.ForShare():
            return f"it made way for {names(reason.project)}, which is owed its share"
        case r.OverLimit():
            return f"it made way, as the running tasks need more than {_LIMITS[reason.of]}"
        case r.Silent():
            return f"it is not responding, and has shown no sign of life for {text.duration(reason.seconds)}"
        case r.StandsStill():
            return f"it has made no progress and used no CPU for {text.duration(reason.seconds)}"
    return None


def _about_fetch(reason: r.Reason) -> str | None:
    match reason:
        case r.Calling():
            return f"calling the project {_ERRANDS[reason.errand]}"
        case r.Asking():
            idle = f", with {reason.idle:g} idle" if reason.idle else ""
            return f"asking for about {text.count(reason.tasks, 'task')}{idle}"
        case r.Deferred() if reason.failures:
            failed = f"{text.count(reason.failures, 'call')} failed{_aside(reason.problem)}"
            return f"{failed}, so the next waits {text.duration(reason.wait_s)}"
        case r.Deferred():
            return f"the next call must wait {text.duration(reason.wait_s)}"
        case r.BackedOff():
            said = _aside(reason.said and f"it said: {reason.said}")
            return f"it sent no such work{said}, and is not asked again for {text.duration(reason.wait_s)}"
        case r.NetworkPaused():
            return f"the network is paused {_CAUSES[reason.pause.cause]}"
        case r.Barred():
            return _BARS[reason.bar]
        case r.TooManyTasks():
            return f"it already has about {reason.most:,} tasks here"
    return None


def _aside(words: str) -> str:
    """A server's words, in brackets."""
    line = text.one_line(words).removesuffix(".")
    return line and f" ({line if len(line) <= _LONGEST_ASIDE else line[:_LONGEST_ASIDE] + '...'})"
