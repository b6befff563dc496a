"""The life of a job.

A job is accepted when results from `quorum` different accounts agree with one of them. Until then it has just enough
copies out to get there, if all of them come back and agree. A copy that fails or passes its deadline is replaced,
though a late result is still taken. The job fails when it needs another copy but has failed more than `retries` times,
or has had that many more results than its quorum without agreement. Results that come after it is accepted are still
judged, so that their hosts get credit.
"""

from collections.abc import Sequence

from msgspec import Struct

from stoker._model.hosts import ORDINARY_CORE_FLOPS
from stoker._model.plans import Usage
from stoker._model.release import Policy
from stoker._model.tasks import Stage

TRUSTED_FROM = 10  # results in a row that others have confirmed

_RAREST_CHECK = 0.05
_CREDIT_PER_CORE_S = 200 / 86400 * ORDINARY_CORE_FLOPS / 1e9  # BOINC pays 200 a day for each GFLOPS
_CORES_IN_A_CARD = 20
_MOST_CORES = 256


class JobFacts(Struct, frozen=True, kw_only=True):
    quorum: int = 1
    retries: int = 3
    failures: int = 0
    accepted: int | None = None


class Copy(Struct, frozen=True):
    """An open task."""

    id: int
    account: int
    stage: Stage
    due_at: float | None = None
    agrees: tuple[int, ...] = ()  # with these, of the tasks that were checked before it


class Verdict(Struct, frozen=True, kw_only=True):
    stages: dict[int, Stage] = {}  # those that change
    failures: int = 0  # in all
    accept: int | None = None  # newly
    fail: bool = False
    disagreed: int = 0  # results, if that is why it fails
    wanted: int = 0  # copies to send
    idle: bool = False  # nobody has it, so it is as good as new


def advance(now: float, job: JobFacts, tasks: Sequence[Copy]) -> Verdict:
    overdue = [task for task in tasks if task.due_at is not None and task.due_at <= now]
    stages = {task.id: Stage.LATE if task.stage is Stage.OUT else Stage.DROPPED for task in overdue}
    checked = [task for task in tasks if task.stage is Stage.CHECKED]
    if job.accepted is not None:
        return Verdict(stages=_after(job, job.accepted, tasks, stages), failures=job.failures)
    failures = job.failures + sum(stage is Stage.LATE for stage in stages.values())
    support = {task.id: len({other.account for other in checked if _agree(task, other)}) for task in checked}
    best = max(support, key=support.__getitem__, default=None)
    if best is not None and support[best] >= job.quorum:
        return Verdict(stages=_after(job, best, tasks, stages), failures=failures, accept=best)
    coming = sum(stages.get(task.id, task.stage) in (Stage.OUT, Stage.RETURNED) for task in tasks)
    wanted = max(0, job.quorum - max(support.values(), default=0) - coming)
    disagreed = len(checked) if len(checked) >= job.quorum + max(job.retries, 1) else 0
    if wanted and (failures > job.retries or disagreed):
        dropped = {task.id: Stage.DROPPED for task in tasks}
        return Verdict(stages=dropped | _only_late(stages), failures=failures, fail=True, disagreed=disagreed)
    return Verdict(stages=stages, failures=failures, wanted=wanted, idle=not (coming or checked))


def _only_late(stages: dict[int, Stage]) -> dict[int, Stage]:
    """Missing a deadline is a failure, and no result is awaited after it when the job is over."""
    return {task: Stage.FAILED for task, stage in stages.items() if stage is Stage.LATE}


def _after(job: JobFacts, accepted: int, tasks: Sequence[Copy], stages: dict[int, Stage]) -> dict[int, Stage]:
    """With a quorum of one nothing is compared, as the outputs need not be the same each time."""
    winner = next((task for task in tasks if task.id == accepted), Copy(accepted, 0, Stage.VALID))
    after = {}
    for task in tasks:
        if task.stage is Stage.CHECKED:
            after[task.id] = Stage.VALID if job.quorum == 1 or _agree(task, winner) else Stage.INVALID
        elif task.stage is Stage.LATE or task.id in stages:
            after[task.id] = Stage.DROPPED
    return after | _only_late(stages)


def _agree(one: Copy, other: Copy) -> bool:
    return one.id == other.id or one.id in other.agrees or other.id in one.agrees


def first_quorum(policy: Policy, streak: int, chance: float) -> int:
    """For a job whose first copy goes to a host with this many confirmed results in a row. `chance` is from 0 to 1."""
    trusted = policy.adaptive and streak >= TRUSTED_FROM and chance >= max(1 / streak, _RAREST_CHECK)
    return 1 if trusted else policy.quorum


def claim(policy: Policy, elapsed_s: float, usage: Usage) -> float:
    """The credit that a result has earned. What a host says of its own speed has no part in it."""
    cores = min(usage.cpus + _CORES_IN_A_CARD * usage.gpus, _MOST_CORES)
    seconds = max(elapsed_s, 1.0)  # a stock client reports 0 for a task that ends within its first tick
    return (policy.estimate_s or seconds * cores) * _CREDIT_PER_CORE_S
