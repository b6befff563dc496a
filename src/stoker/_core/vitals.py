"""What a running task's progress says about it. Each word from a task costs the same, however many there are.

A task that is silent, or whose fraction, CPU time and checkpoint all stand still, is shown as stalled after a quarter
of the time allowed, and is then stopped. Its time limit is its bound at the speed of its own card model, and never less
than the project's speed gives. Until a result has tested that speed, a task that advances runs on to its deadline.
"""

from stoker._core.ledger import Ledger, Run
from stoker._core.outbox import Outbox
from stoker._core.supervision import Supervisor
from stoker._model import reasons as r
from stoker._model.commands import TaskStalled
from stoker._model.work import WHOLE, Progress

STILL_S = 3600.0
LEAST_LIMIT_S = 120.0
MEASURED_S = 30.0  # before this, a task's use of the CPU is mostly that of starting up
CPU_STEP = WHOLE // 10


class Vitals:
    def __init__(self, ledger: Ledger, supervisor: Supervisor, outbox: Outbox) -> None:
        self._ledger = ledger
        self._supervisor = supervisor
        self._outbox = outbox

    def progressed(self, now: float, run: Run, progress: Progress) -> bool:
        """Returns whether the schedule may have to change."""
        entry, pools = run.entry, self._ledger.pools
        before, entry.progress = entry.progress, progress
        run.heard_s = run.elapsed_s(now)
        if progress.fraction != before.fraction or progress.saved_s != before.saved_s:
            run.moved_s = run.stirred_s = run.heard_s
        elif progress.cpu_s != before.cpu_s:
            run.stirred_s = run.heard_s
        if progress.ram_bytes > entry.peak_ram_bytes:
            entry.peak_ram_bytes = progress.ram_bytes
        if run.stop:
            return False
        if verdict := self._verdict(now, run, progress):
            self._supervisor.stop(run, verdict)
            return True
        measured = bool(run.epochs) and self._measure_cpus(run, progress)
        if measured or progress.ram_bytes > run.demand.ram_bytes:
            self._ledger.recharge(now, run)
            return measured or pools.ram.taken > pools.ram.limit
        return run.suspension is not None and progress.saved_s != before.saved_s

    def _measure_cpus(self, run: Run, progress: Progress) -> bool:
        if progress.elapsed_s < MEASURED_S:
            return False
        cpus, seen = WHOLE * progress.cpu_s / progress.elapsed_s, run.entry.cpus_seen
        if seen is not None and abs(cpus - seen) < CPU_STEP:
            return False
        run.entry.cpus_seen = round(cpus / CPU_STEP) * CPU_STEP
        return True

    def _verdict(self, now: float, run: Run, progress: Progress) -> r.Reason | None:
        ledger = self._ledger
        if progress.ram_bytes > ledger.pools.ram.limit and progress.ram_bytes > ledger.ram_ceiling_bytes:
            return r.OverRam(progress.ram_bytes, ledger.ram_ceiling_bytes)
        if run.suspension:
            return None
        light, frozen_s = run.entry.owner.light, ledger.preferences.frozen_s
        still_s = 0.0 if light else run.heard_s - run.stirred_s
        stall: r.Reason | None = None
        if progress.silent_s > frozen_s / 4:
            stall = r.Silent(progress.silent_s)
        elif still_s > STILL_S / 4:
            stall = r.StandsStill(still_s)
        if stall and not run.stall:
            self._outbox.changes.append(TaskStalled(run.task, stall))
        run.stall = stall
        if progress.silent_s > frozen_s or still_s >= STILL_S:
            return stall
        return None if light else _overrun(now, run, progress)


def _overrun(now: float, run: Run, progress: Progress) -> r.Reason | None:
    entry, assignment = run.entry, run.entry.assignment
    limit_s = max(LEAST_LIMIT_S, assignment.flop_bound / max(assignment.flops, 1.0))
    if progress.elapsed_s < limit_s or assignment.flop_bound <= 0:
        return None
    estimates = entry.owner.estimates
    if entry.place and estimates.tested(entry.place):
        limit_s = max(limit_s, assignment.flop_bound * estimates.seconds_per_flop(assignment, entry.place))
    elif run.heard_s - run.moved_s < STILL_S and now < entry.deadline:
        return None
    return r.TimedOut(limit_s) if progress.elapsed_s >= limit_s else None
