"""How fast each version runs on each card, when the number of tasks on a card is changed.

A speed that has been measured on that model with that many tasks is used. Otherwise the card is taken to do as much in
all as it does with the nearest number that has been measured, or with today's. The user's own figure beats both.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from stoker._emulator.scenario import Card, Project, Scenario, Speed
from stoker._emulator.shaping import Shapes
from stoker._model.devices import DeviceId
from stoker._model.lessons import Lesson
from stoker._model.work import WHOLE, Share, VariantId
from stoker._wording import text

Key = tuple[VariantId, DeviceId | None]


class _Use(NamedTuple):
    """Of one place by one version."""

    name: str
    flops: float  # the version's own
    card: Card | None
    tasks: int  # that fill the card
    lessons: list[Lesson]


def with_speeds(now: Scenario, scenario: Scenario, gain_pct: float | None) -> tuple[Scenario, list[str]]:
    """And what had to be assumed, in sentences. `now` has the settings with which the versions' speeds were found."""
    before, speeds, said = dict(_uses(now)), dict[Key, Speed](), dict[str, list[str]]()
    for key, use in _uses(scenario):
        usual = before[key].tasks if key in before else use.tasks
        known = _known(use, usual)
        output = _output(known, use.tasks)
        if use.tasks != usual:
            if gain_pct is not None:
                output = _output(known, usual) * (1 + gain_pct / 100)
            origin = "your figure" if gain_pct is not None else _origin(use, usual)
            more = round(100 * output / _output(known, usual) - 100)
            work = f"{abs(more)}% {'more' if more > 0 else 'less'}" if more else "the same"
            words = f"with {text.count(use.tasks, 'task')} in place of {usual}, a card does {work} work in all"
            said.setdefault(f"{words} ({origin})", []).append(use.name)
        crowded = output / use.tasks
        alone = max([crowded, *(speed for tasks, speed in known.items() if tasks < use.tasks)])
        speeds[key] = Speed(crowded / use.flops, alone / use.flops)
    notes = [f"For {text.listing(list(dict.fromkeys(names)), 6)}: {words}." for words, names in said.items()]
    return replace(scenario, speeds=speeds), notes


def _known(use: _Use, usual: int) -> dict[int, float]:
    """The speed of one task, by the number of tasks on the card."""
    if use.card is None:
        return {1: use.flops}
    if measured := _measured(use, use.card.device.model):
        return measured
    if not use.lessons:
        return {usual: use.flops * use.card.speed}
    most, peak = max(use.lessons, key=lambda lesson: lesson.successes), use.card.device.peak_flops
    scaling = peak / most.peak_flops if peak and most.peak_flops else 1.0
    return {tasks: speed * scaling for tasks, speed in _measured(use, most.model).items()}


def _measured(use: _Use, model: str | None) -> dict[int, float]:
    lessons = sorted(use.lessons, key=lambda lesson: lesson.successes)
    return {_tasks(x.share): 1 / x.seconds_per_flop for x in lessons if x.model == model and x.seconds_per_flop}


def _output(known: dict[int, float], tasks: int) -> float:
    nearest = min(known, key=lambda other: abs(other - tasks))
    return nearest * known[nearest]


def _origin(use: _Use, usual: int) -> str:
    measured = _measured(use, use.card.device.model) if use.card else {}
    if use.tasks in measured and usual in measured:
        return "measured"
    return "not measured; give your own figure with --gain"


def _uses(scenario: Scenario) -> Iterator[tuple[Key, _Use]]:
    with TemporaryDirectory() as scratch:
        shapes = Shapes(scenario, Path(scratch))
    for project in scenario.projects:
        yield from _uses_by(project, shapes, scenario.cards)


def _uses_by(project: Project, shapes: Shapes, cards: tuple[Card, ...]) -> Iterator[tuple[Key, _Use]]:
    rules = shapes.project(project, answered=False).card_rules
    for version in (version for app in project.apps for version in app.versions):
        (variant,) = shapes.task("", project, version, 1.0, 0.0).variants
        lessons = [lesson for lesson in project.lessons if lesson.variant == variant.id and lesson.seconds_per_flop]
        use = _Use(version.app_name, version.flops, None, 1, lessons)
        if not variant.demand.cards:
            yield (variant.id, None), use
        for card in (card for card in cards if card.device.kind == variant.demand.kind):
            own = [rule.share for rule in rules if rule.device == card.device.id and rule.app == version.app_name]
            share = next(filter(None, reversed(own)), variant.demand.share)
            yield (variant.id, card.device.id), use._replace(card=card, tasks=_tasks(share))


def _tasks(share: Share) -> int:
    return WHOLE // (share or WHOLE)
