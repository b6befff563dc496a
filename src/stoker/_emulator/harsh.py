"""A harsher world, with what BOINC's emulator leaves out.

True run times vary, and some have a heavy tail. Apps save their work now and then, or never. Cards differ in speed and
memory, and some are lost or fail their tasks for a while. Some projects are slow to answer, and some run out of work.
"""

from math import inf
from random import Random

from msgspec.structs import replace

from stoker._emulator.scenario import App, Card, Project, Scenario, Uptime
from stoker._model.units import DAY_S

GIB = 1 << 30
LARGE_GIB, SMALL_GIB = 24, 8
LONGEST_UNSAVED_S = 2 * 3600  # projects give longer jobs checkpoints


def harsher(scenario: Scenario, seed: int) -> Scenario:
    """The first card of each kind stays as it was, and can run all that its kind is sent."""
    rng = Random(f"{seed} harsh")
    firsts = {card.device.kind: card for card in reversed(scenario.cards)}
    cards = tuple(_card(rng, card, first=firsts[card.device.kind] is card) for card in scenario.cards)
    projects = tuple(_project(rng, project) for project in scenario.projects)
    return replace(scenario, cards=cards, projects=projects, world="harsh")


def _card(rng: Random, card: Card, *, first: bool) -> Card:
    device, older = card.device, not first and rng.random() < 0.5
    vram_bytes = (SMALL_GIB if older else LARGE_GIB) * GIB
    device = replace(device, vram_bytes=vram_bytes, free_bytes=vram_bytes)
    if older:
        device = replace(device, model=f"older {device.model}", peak_flops=(device.peak_flops or 0) / 2)
    present, sound = (Uptime(0.95, 2 * DAY_S) if not first and rng.random() < 0.3 else Uptime() for _ in range(2))
    return Card(device, card.speed / 2 if older else card.speed, present, sound)


def _project(rng: Random, project: Project) -> Project:
    return replace(
        project,
        apps=tuple(_app(rng, app) for app in project.apps),
        stocked=Uptime(0.8, DAY_S / 2) if rng.random() < 0.3 else project.stocked,
        answer_s=rng.choice([0, 0, 60, 300]),
    )


def _app(rng: Random, app: App) -> App:
    short = all(app.flop / version.flops <= LONGEST_UNSAVED_S for version in app.versions)
    gpu_ram = rng.choice([1, 2, 6, 10]) * GIB
    versions = [
        replace(version, gpu_ram=min(gpu_ram, LARGE_GIB * GIB * version.coproc.count)) if version.coproc else version
        for version in app.versions
    ]
    return replace(
        app,
        versions=tuple(versions),
        spread=rng.choice([0.1, 0.3, 0.5]),
        tail=rng.choice([0, 0, 0.05]),
        checkpoint_s=rng.choice([120, 600, 1800, inf if short else 3600]),
    )
