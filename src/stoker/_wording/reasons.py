"""Each reason as a clause. One about a card reads well after the card's name and a colon."""

import re
import signal
from collections.abc import Iterable, Mapping

from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.work import WHOLE, Exit
from stoker._wording import projects, text
from stoker._wording.projects import Names

Numbers = Mapping[DeviceId, int]

_PLAIN: dict[type[r.Reason], str] = {
    r.Integrated: "integrated, so used only by jobs that name its gpu_type or an api",
    r.NotSuited: "its project says that this version does not suit it",
    r.MigRunsAlone: "a MIG instance, which cannot be combined with other cards",
    r.Prohibited: "its compute mode is prohibited",
    r.CardFull: "other programs hold all its memory",
    r.Paused: "paused at your request",
    r.Draining: "drained at your request",
    r.BeingChecked: "being checked",
    r.AlreadyFailed: "the job has already failed there",
    r.SoonerOnGpu: "a free card will finish it sooner",
    r.NoWork: "no waiting job needs a GPU",
    r.Restored: "back in use",
    r.ShuttingDown: "stoker was told to stop",
    r.FailedEverywhere: "it failed wherever it was tried",
    r.TooManyExcuses: "its cards keep going wrong while it runs",
    r.Unverified: "its state is not known yet",
    r.Withdrawn: "it is no longer wanted",
}
_BRIEF = {r.InUse: "in use", **dict.fromkeys((r.Faulty, r.ProbeFailed, r.FailsTasks), "quarantined")}


def code(reason: r.Reason) -> str:
    """A short name for programs: `needs_vram`."""
    return re.sub(r"(?<=.)([A-Z])", r"_\1", type(reason).__name__).lower()


def place(cards: Iterable[DeviceId], numbers: Numbers) -> str:
    names = [str(numbers.get(card, card)) for card in cards]
    return f"card{'s' if len(names) > 1 else ''} {text.listing(names, most=64)}" if names else "the CPU"


def explain(reason: r.Reason, numbers: Numbers, names: Names = str) -> str:
    """`names` turns the id of a task, project or variant into what users call it."""
    words = (
        _PLAIN.get(type(reason))
        or _about_card(reason, names)
        or _about_fit(reason, names)
        or _about_task(reason, numbers, names)
        or projects.explain(reason, names)
    )
    assert words, f"no wording for {reason!r}"
    return words


def is_others_doing(reason: r.NeedsVram) -> bool:
    """Whether the job would fit if other programs left the card. If not, our own jobs have reserved the room."""
    return reason.free_bytes + reason.others_bytes >= reason.need_bytes


def _about_card(reason: r.Reason, names: Names) -> str | None:
    match reason:
        case r.Hidden():
            return f"hidden by {reason.variable}"
        case r.Faulty():
            return f"quarantined, as {reason.detail}"
        case r.ProbeFailed():
            return f"quarantined until it passes its check: {reason.detail}"
        case r.FailsTasks():
            jobs, rest = text.count(reason.count, "job"), text.duration(reason.rest_s)
            return f"quarantined for {rest}, as {jobs} that failed on it succeeded elsewhere"
        case r.Slowed():
            return f"slowed, as its last {reason.failures} jobs failed and wait to be tried elsewhere"
        case r.HeldByOther():
            pids = f" (pid {', '.join(map(str, reason.pids))})" if reason.pids else ""
            return f"in exclusive mode and held by another process{pids}"
        case r.TooHot():
            return f"reached the limit of {reason.limit_c} °C, and rests until it is down to {reason.resume_c} °C"
        case r.InUse():
            tasks = text.listing([names(task) for task in reason.by])
            return f"in use by {tasks}{', in exclusive mode' if reason.exclusive else ''}"
    return None


def _about_fit(reason: r.Reason, names: Names) -> str | None:
    match reason:
        case r.WrongKind():
            return f"the job needs {reason.need or 'a GPU'}, and this is {reason.have}"
        case r.LacksApi():
            return f"the job needs {reason.api}, which does not list this card"
        case r.NeedsCapability():
            have = text.capability(reason.have) if reason.have else "none"
            return f"the job needs capability {text.capability(reason.need)}, and the card has {have}"
        case r.CardTooSmall():
            have = "an unknown amount" if reason.total_bytes is None else text.size(reason.total_bytes)
            return f"the job needs {text.size(reason.need_bytes)} of GPU memory, and the card has {have}"
        case r.NeedsVram():
            others = f" (other programs hold {text.size(reason.others_bytes)})" if reason.others_bytes >> 26 else ""
            need, free = text.size(reason.need_bytes), text.size(reason.free_bytes)
            left = f"{free} is free" if is_others_doing(reason) else f"the running jobs leave {free}"
            return f"the job needs {need} of GPU memory, and {left}{others}"
        case r.NeedsCpus():
            free = "" if reason.need > reason.total else f"{reason.free / WHOLE:g} free of "
            whole = "your CPU limit leaves" if reason.limited else "this machine has"
            return f"the job needs {text.cpus(reason.need)}, and {whole} {free}{reason.total / WHOLE:g}"
        case r.NeedsRam():
            need, total = text.size(reason.need_bytes), text.size(reason.total_bytes)
            free = "" if reason.need_bytes > reason.total_bytes else f"{text.size(reason.free_bytes)} free of "
            whole = "your RAM limit leaves" if reason.limited else "this machine has"
            return f"the job needs {need} of RAM, and {whole} {free}{total}"
        case r.HeldFor():
            return f"room is being kept for {names(reason.task)}, whose turn it is"
        case r.KeptOff():
            where, rest = reason.model or "the CPU", text.duration(reason.rest_s)
            return f"variant {names(reason.variant)} is kept off {where} for {rest}, as its jobs succeed only elsewhere"
    return None


def _about_task(reason: r.Reason, numbers: Numbers, names: Names) -> str | None:
    match reason:
        case r.NoDevice():
            return _no_device(reason, numbers, names)
        case r.Waiting() if len(reason.variants) == 1:
            return explain(next(iter(reason.variants.values())), numbers, names)
        case r.Waiting():
            whys = reason.variants.items()
            return ". ".join(f"Variant {names(variant)}: {explain(why, numbers, names)}" for variant, why in whys)
        case r.Placed():
            return f"running on {place(reason.cards, numbers)}"
        case r.CardTrouble():
            return f"{place([reason.device], numbers)}: {explain(reason.trouble, numbers, names)}"
        case r.Exited():
            return _exit(reason.exit)
        case r.MissedDeadline():
            if reason.no_card:
                return "its deadline passed with no card that could run it"
            return "it is far past its deadline" if reason.started else "it was not started by its deadline"
        case r.OverRam():
            return f"it uses {text.size(reason.used_bytes)} of RAM, and the limit is {text.size(reason.limit_bytes)}"
        case r.TimedOut():
            return f"timed out after {text.duration(reason.limit_s)}"
    return None


def _no_device(reason: r.NoDevice, numbers: Numbers, names: Names) -> str:
    groups: dict[str, list[DeviceId]] = {}
    for card, why in reason.refusals.items():
        brief = _BRIEF.get(type(why)) if len(reason.refusals) > 1 else None
        groups.setdefault(brief or explain(why, numbers, names), []).append(card)
    clauses, said = [], ""
    for words, cards in groups.items():
        needed, _, had = words.partition(", and ")
        clauses.append(f"{place(cards, numbers)}: {had if needed == said else words}")
        said = needed if needed.startswith("the job needs") else said
    if reason.need > 1 or not clauses:
        need = f"{reason.need} GPUs of one vendor" if reason.need > 1 else "a GPU"
        have = "" if clauses and len(numbers) >= reason.need else f", and this machine has {len(numbers) or 'none'}"
        clauses.insert(0, f"the job needs {need}{have}")
    return "; ".join(clauses)


def _exit(exit: Exit) -> str:
    if exit.problem:
        return exit.problem
    if exit.retry_after_s is not None:
        return f"it asked to be started again after {text.duration(exit.retry_after_s)}"
    if exit.status >= 0:
        return f"exit status {exit.status}"
    name = next((known.name for known in signal.Signals if known == -exit.status), f"signal {-exit.status}")
    return f"killed by {name}" + (", perhaps for lack of RAM" if name == "SIGKILL" else "")
