"""The figures of merit, as BOINC's emulator defines them.

Use is weighed by nominal speed: a core by its own, and a card by a fifth of its peak times the number of cards of its
kind. Nothing is counted while computing is not allowed, nor is a card that is out of order counted as idle.
"""

from collections import Counter
from collections.abc import Collection
from math import sqrt

from msgspec import Struct

from stoker._emulator.jobs import Work
from stoker._emulator.scenario import STEP_S, Card, Scenario
from stoker._model.units import DAY_S

CARD_YIELD = 0.2


class Figures(Struct, frozen=True, kw_only=True):
    """One run. The fields that are always None are for a table of many runs, such as the baseline."""

    scenario: str
    world: str
    days: float
    seeds: int = 1
    idle_frac: float | None
    idle_frac_sd: None = None
    wasted_frac: float | None
    wasted_frac_sd: None = None
    share_violation: float | None
    share_violation_sd: None = None
    monotony: float | None
    rpcs: int
    rpcs_failed: int
    jobs_fetched: int
    deadlines_met: int
    deadlines_missed: int
    deadlines_missed_sd: None = None
    overdue_at_end: int
    cpu_idle: float | None
    gpu_idle: float | None
    gpu_idle_sd: None = None
    cpu_overcommit: float | None
    preempt_cpu: int
    preempt_gpu: int
    task_starts: int
    queue_mean: float
    queue_max: int
    turnaround_h: float | None
    active_frac: float
    sched_cpu_s: float
    run_cpu_s: float
    late_mean_min: float | None
    share_violation_floor: None = None
    boinc_commit: None = None


class Meter:
    def __init__(self, scenario: Scenario) -> None:
        self.counts: Counter[str] = Counter()  # of the figures that are plain counts
        self.used = {project.name: 0.0 for project in scenario.projects}
        self.sched_cpu_s = 0.0
        kinds = Counter(card.device.kind for card in scenario.cards)
        devices = [card.device for card in scenario.cards]
        self.weights = {each.id: CARD_YIELD * (each.peak_flops or 0) * kinds[each.kind] for each in devices}
        self._scenario = scenario
        self._active_s = self._card_s = self._busy_card_s = self._busy_core_s = self._overcommit_s = 0.0
        self._capacity = self._wasted = self._held_s = 0.0
        self._most_held = 0
        self._turnarounds: list[float] = []
        self._lateness: list[float] = []
        self._absent = dict.fromkeys(self.used, 0)  # steps since each project last ran
        self._monotony = dict.fromkeys(self.used, 0.0)

    def paces(self, running: Collection[Work]) -> tuple[float, float]:
        """The part of the CPU that they want which CPU jobs get, and GPU jobs."""
        cores = self._scenario.cores
        by_gpu = sum(work.cpus for work in running if work.cards)
        by_cpu = sum(work.cpus for work in running) - by_gpu
        if by_gpu + by_cpu <= cores + 1e-9:
            return 1.0, 1.0
        return (0.0, cores / by_gpu) if by_gpu >= cores else ((cores - by_gpu) / by_cpu, 1.0)

    def hold(self, steps: int, jobs: int) -> None:
        self._held_s += jobs * steps * STEP_S
        self._most_held = max(self._most_held, jobs)

    def compute(self, steps: int, running: Collection[Work], cards: list[Card], paces: tuple[float, float]) -> None:
        """Count steps in which computing is allowed, and those cards are."""
        seconds, cores, core_flops = steps * STEP_S, self._scenario.cores, self._scenario.core_flops
        cpus, used = 0.0, self.used
        for work in running:
            charge = seconds * (work.cpus * paces[bool(work.cards)] * core_flops + work.card_weight)
            work.charged += charge
            used[work.project] += charge
            cpus += work.cpus
        self._active_s += seconds
        self._card_s += seconds * len(cards)
        self._capacity += seconds * (cores * core_flops + sum(self.weights[card.device.id] for card in cards))
        self._busy_card_s += seconds * sum(work.share * len(work.cards) for work in running)
        self._busy_core_s += seconds * min(cpus, cores)
        self._overcommit_s += seconds * max(0.0, cpus - cores)
        present = {work.project for work in running}
        for project, before in self._absent.items():
            after = self._absent[project] = 0 if project in present else before + steps
            if after:
                self._monotony[project] += STEP_S**3 * (_squares(after) - _squares(before))

    def report(self, now: float, work: Work) -> bool:
        """Returns whether it missed its deadline."""
        late_s = now - work.assignment.deadline
        self._turnarounds.append(now - work.received_at)
        if late_s > 0:
            self._lateness.append(late_s)
        if late_s > 0 and not work.given_up:
            self.miss(work)
        elif not work.given_up:
            self.counts["deadlines_met"] += 1
        return late_s > 0 or work.given_up

    def miss(self, work: Work) -> None:
        self.counts["deadlines_missed"] += 1
        self._wasted += work.charged

    def figures(self, duration_s: float, run_cpu_s: float) -> Figures:
        scenario, counts, core_s = self._scenario, self.counts, self._scenario.cores * self._active_s
        return Figures(
            scenario=scenario.name,
            world=scenario.world,
            days=duration_s / DAY_S,
            idle_frac=_ratio(self._capacity - sum(self.used.values()), self._capacity),
            wasted_frac=_ratio(self._wasted, self._capacity),
            share_violation=self._share_violation(),
            monotony=self._monotony_of_all(),
            rpcs=counts["rpcs"],
            rpcs_failed=counts["rpcs_failed"],
            jobs_fetched=counts["jobs_fetched"],
            deadlines_met=counts["deadlines_met"],
            deadlines_missed=counts["deadlines_missed"],
            overdue_at_end=counts["overdue_at_end"],
            cpu_idle=_ratio(core_s - self._busy_core_s, core_s),
            gpu_idle=_ratio(self._card_s - self._busy_card_s, self._card_s),
            cpu_overcommit=_ratio(self._overcommit_s, self._active_s),
            preempt_cpu=counts["preempt_cpu"],
            preempt_gpu=counts["preempt_gpu"],
            task_starts=counts["task_starts"],
            queue_mean=round(self._held_s / duration_s, 6),
            queue_max=self._most_held,
            turnaround_h=_ratio(sum(self._turnarounds) / 3600, len(self._turnarounds)),
            active_frac=round(self._active_s / duration_s, 6),
            sched_cpu_s=round(self.sched_cpu_s, 2),
            run_cpu_s=round(run_cpu_s, 2),
            late_mean_min=_ratio(sum(self._lateness) / 60, len(self._lateness)),
        )

    def _share_violation(self) -> float | None:
        projects, total = self._scenario.projects, sum(self.used.values())
        if not (shares := sum(project.share for project in projects)):
            return None
        return _ratio(sum(abs(self.used[each.name] - total * each.share / shares) for each in projects), total)

    def _monotony_of_all(self) -> float | None:
        if not self._active_s:
            return None
        waits_s = sum(sqrt(squares / self._active_s) for squares in self._monotony.values())
        slice_s = self._scenario.prefs.cpu_scheduling_period_minutes * 60
        return _ratio(waits_s, waits_s + len(self._monotony) ** 2 * slice_s)


def _ratio(part: float, whole: float) -> float | None:
    return round(max(0.0, part) / whole, 6) if whole else None


def _squares(last: int) -> int:
    """1 + 4 + 9 + ..."""
    return last * (last + 1) * (2 * last + 1) // 6
