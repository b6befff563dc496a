"""Why a card idles, in one sentence that follows the causes to the last one that was recorded.

A card with no task that it could run idles because none is being fetched, so the sentence goes on to each project. A
card whose tasks all stand still idles for their reason.
"""

from stoker._model import reasons as r
from stoker._model.projects import Bar
from stoker._model.work import Hold
from stoker._wording import text
from stoker._wording.advice import Reader, advise_all
from stoker._wording.projects import Names
from stoker._wording.reasons import Numbers, explain

# These keep the waiting tasks off the card, and would not keep all others off.
_NOT_THESE_TASKS = (
    *(r.WrongKind, r.NotSuited, r.LacksApi, r.NeedsCapability, r.CardTooSmall, r.NeedsVram, r.KeptOff, r.Excluded),
    *(r.AlreadyFailed, r.Capped, r.KeepsFailing, r.ProjectSuspended, r.TooSlow, r.SavedElsewhere),
)
_OF_A_TASK = (r.Held, r.ProjectSuspended, r.AskedToWait)
_SATED = (r.BufferFull, r.Untested, r.DeadlinesFull, r.TooManyTasks)  # beside tasks that wait, these add nothing
_COMING = (r.Calling, r.Asking)
_MOST_CAUSES = 4


def tell(trace: r.Trace, reader: Reader, numbers: Numbers, names: Names = str) -> tuple[str, str]:
    """The clause, and the advice."""
    reason, causes = trace.reason, [trace.reason]
    words = explain(reason, numbers, names)
    if isinstance(reason, _OF_A_TASK):
        words = f"a task waits for it, but {words}"
    if isinstance(reason, r.InUse) and trace.tasks and not any(isinstance(x, r.Placed) for x in trace.tasks.values()):
        causes = list(trace.tasks.values())
        stand = "stands" if len(causes) == 1 else "stand"
        words += f", which {stand} still: {explain(causes[0], numbers, names)}"
    elif reader is Reader.VOLUNTEER and _other_work_would_do(reason):
        projects = {project: _for_card(why, trace) for project, why in trace.projects.items()}
        if isinstance(reason, r.NoWork):
            words = f"there is no task for it, and {_supply(projects, '', numbers, names)}"
        elif projects := {each: why for each, why in projects.items() if not isinstance(why, (type(reason), *_SATED))}:
            words += f", and {_supply(projects, 'other ', numbers, names)}"
        causes = _worth_mending(reason, list(projects.values()))
    return words, advise_all(causes, reader, numbers, trace.device)


def _other_work_would_do(reason: r.Reason) -> bool:
    if isinstance(reason, r.Held):
        return reason.hold is not Hold.DOWNLOADING
    return isinstance(reason, (r.NoWork, *_NOT_THESE_TASKS))


def _for_card(reason: r.Reason, trace: r.Trace) -> r.Reason:
    return reason.refusals.get(trace.device, reason) if isinstance(reason, r.NoDevice) else reason


def _supply(projects: dict[str, r.Reason], other: str, numbers: Numbers, names: Names) -> str:
    if not projects:
        return "no project is attached"
    if coming := [names(project) for project, why in projects.items() if isinstance(why, _COMING)]:
        return f"{text.listing(coming)} {'is' if len(coming) == 1 else 'are'} being called now"
    groups: dict[str, list[str]] = {}
    for project, why in projects.items():
        groups.setdefault(explain(why, numbers, names), []).append(names(project))
    clauses = [f"{text.listing(alike)}: {words}" for words, alike in groups.items()]
    if len(clauses) > _MOST_CAUSES:
        clauses[_MOST_CAUSES:] = ["`stoker why` lists the others"]
    return f"no {other}work is being fetched for it ({'; '.join(clauses)})"


def _worth_mending(first: r.Reason, projects: list[r.Reason]) -> list[r.Reason]:
    """A project that lacks an app matters only if all do."""
    if not projects:
        return [first]
    own = [] if isinstance(first, r.NoWork) else [first]
    if any(isinstance(why, _COMING) for why in projects):
        return own
    causes = [why for why in projects if not isinstance(why, (r.BufferFull, r.NotItsTurn, r.Backup))]
    return own + ([why for why in causes if why != r.Barred(Bar.NO_APPS)] or causes)
