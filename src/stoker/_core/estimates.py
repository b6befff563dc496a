"""How long a variant's tasks take, and how much RAM and CPU they use.

Speed is learnt for each card model and share, as seconds for each operation of the project's estimate. Where there is
no result yet, it comes from the progress of running tasks there, else from a result elsewhere, scaled by peak speed and
share, else from the project. A task's own progress soon outweighs all of these.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from stoker._model.lessons import Lesson
from stoker._model.work import Assignment, Progress, Share

LEAST_WEIGHT = 0.15  # of the latest result
SURPRISE = 2.0  # a result that is out by this factor counts for half
MOST_SCALING = 20.0
OVERRUN = 0.25  # a task that has outlasted its estimate is expected to go on for this part of its time again
PEAK_KEPT = 0.9  # of a peak in RAM, when a later task stays below it


class Place(NamedTuple):
    model: str | None  # None is the CPU
    share: Share = 0
    peak_flops: float | None = None


@dataclass(slots=True, eq=False)
class Estimates:
    lessons: dict[tuple[str | None, Share], Lesson] = field(default_factory=dict)
    glimpses: dict[tuple[str | None, Share], float] = field(default_factory=dict)  # speeds of unfinished tasks

    @property
    def successes(self) -> int:
        return sum(lesson.successes for lesson in self.lessons.values())

    @property
    def spread(self) -> float:
        return max((lesson.spread for lesson in self.lessons.values()), default=0.0)

    @property
    def cpus(self) -> Share:
        most = 0
        for lesson in self.lessons.values():
            if lesson.cpus and lesson.cpus > most:
                most = lesson.cpus
        return most

    def tested(self, place: Place) -> bool:
        return place[:2] in self.lessons

    def seconds_per_flop(self, assignment: Assignment, place: Place | None) -> float:
        """With no place given, where the variant has run most."""
        if place and (lesson := self.lessons.get(place[:2])) and lesson.seconds_per_flop:
            return lesson.seconds_per_flop
        if place and place[:2] in self.glimpses:
            return self.glimpses[place[:2]]
        model = place.model if place else None
        lesson = max(self.lessons.values(), key=lambda known: (known.model == model, known.successes), default=None)
        if lesson is None or not lesson.seconds_per_flop:
            return max(self.glimpses.values(), default=1 / max(assignment.flops, 1.0))
        if not (place and place.share and place.peak_flops and lesson.peak_flops):
            return lesson.seconds_per_flop
        scaling = lesson.peak_flops * lesson.share / (place.peak_flops * place.share)
        return lesson.seconds_per_flop * min(max(scaling, 1 / MOST_SCALING), MOST_SCALING)

    def whole_s(self, assignment: Assignment, place: Place | None) -> float:
        return max(assignment.flop_estimate, 1.0) * self.seconds_per_flop(assignment, place)

    def remaining_s(self, assignment: Assignment, place: Place | None, progress: Progress) -> float:
        whole_s, fraction, elapsed_s = self.whole_s(assignment, place), progress.fraction, progress.elapsed_s
        if not (0 < fraction <= 1 and elapsed_s > 0):
            return max(whole_s - elapsed_s, OVERRUN * elapsed_s)
        trust = trust_in(assignment, progress)
        blend_s: float = (elapsed_s / fraction) ** trust * whole_s ** (1 - trust)
        return blend_s * (1 - fraction)

    def glimpse(self, assignment: Assignment, place: Place, progress: Progress) -> None:
        """Take a first idea of the speed from a task that is well under way, or has outlasted its estimate."""
        if self.tested(place) or progress.elapsed_s <= 0:
            return
        if progress.fraction > 0 and trust_in(assignment, progress) >= 0.5:
            self.glimpses[place[:2]] = progress.elapsed_s / progress.fraction / max(assignment.flop_estimate, 1.0)
        elif progress.elapsed_s > self.whole_s(assignment, place):
            self.glimpses[place[:2]] = progress.elapsed_s / max(assignment.flop_estimate, 1.0)

    def ram_bytes(self, bound_bytes: int) -> int:
        """The bound until a peak is known. A job with a higher bound is taken to need that much more."""
        most = 0
        for lesson in self.lessons.values():
            if lesson.peak_ram_bytes:
                scale = max(1.0, bound_bytes / (lesson.ram_bound_bytes or bound_bytes or 1))
                most = max(most, int(lesson.peak_ram_bytes * scale))
        return most or bound_bytes

    def learn(self, result: Lesson) -> Lesson:
        """Add the lesson of one task to those before."""
        key = result.model, result.share
        self.glimpses.pop(key, None)
        old = self.lessons.get(key)
        if old and old.seconds_per_flop and result.seconds_per_flop:
            ratio = result.seconds_per_flop / old.seconds_per_flop
            weight = max(LEAST_WEIGHT, 1 / (old.successes + 1))
            pull = weight if 1 / SURPRISE < ratio < SURPRISE else max(weight, 0.5)
            peak, old_peak = result.peak_ram_bytes or 0, old.peak_ram_bytes or 0
            result = replace(
                result,
                successes=old.successes + 1,
                seconds_per_flop=old.seconds_per_flop * (1 + pull * (ratio - 1)),
                spread=old.spread + weight * (min(abs(ratio - 1), SURPRISE) - old.spread),
                peak_ram_bytes=max(peak, int(PEAK_KEPT * old_peak + (1 - PEAK_KEPT) * (peak or old_peak))) or None,
                ram_bound_bytes=result.ram_bound_bytes if peak >= old_peak else old.ram_bound_bytes,
                cpus=old.cpus if result.cpus is None else result.cpus,
            )
        self.lessons[key] = result
        return result


def trust_in(assignment: Assignment, progress: Progress) -> float:
    """The weight of a task's own progress: over a half at a tenth of the way, and all but whole at half way."""
    return 1.0 if assignment.exact_progress else 1 - (1 - min(progress.fraction, 1.0)) ** 8
