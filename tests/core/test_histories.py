"""Random machines and projects. `Volunteer` checks limits and caps after each step, and that a step with no news does
nothing. This adds that devices stay busy, that deadlines are met, and that no mishap loses a task."""

import random

import pytest

from stoker._core.forecast import Forecaster
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.events import Cause, Pause
from stoker._model.projects import CardRule
from stoker._model.work import WHOLE, Hold
from stoker._wording.reasons import explain
from tests.core.volunteer import DAY, HOUR, Volunteer
from tests.core.world import GIB, gpu


def random_volunteer(rng):
    cards = [gpu(name, rng.choice([8, 24]), model=rng.choice("xy")) for name in "abc"[: rng.randint(0, 3)]]
    buffers = {"least_buffer_s": rng.choice([0, 0.1, 0.5]) * DAY, "extra_buffer_s": rng.choice([0, 0.5]) * DAY}
    world = Volunteer(*cards, cores=rng.choice([2, 4, 8]), ram=32, keep_in_memory=rng.random() < 0.3, **buffers)
    apps = []
    for project in "pqr"[: rng.randint(1, 3)]:
        own = [random_app(rng, world, project, f"{project}{number}-") for number in range(rng.randint(1, 2))]
        world.serve(*own, share=rng.choice([10, 100, 300]))
        apps += own
    return world, apps


def random_app(rng, world, project, name):
    on_gpu = {
        "gpus": min(len(world.devices) or 1, rng.choice([0.33, 0.5, 1, 1, 2])),
        "cpus": rng.choice([0.1, 0.5]),
        "vram": rng.choice([0, 2]),
    }
    needs = rng.choice([on_gpu, {"cpus": rng.choice([1, 1, 2])}])
    hours = rng.choice([1, 3, 8])
    said, days, checkpoint_s = hours * rng.choice([0.3, 1, 5]), rng.choice([1, 3, 7]), rng.choice([60, 60, None])
    return world.app(name, project, hours, said, days, checkpoint_s, {"y": 1.5}, ram=rng.choice([1, 2]), **needs)


def has_room_for(world, app):
    demand, running = app.variant.demand, [world.running[name] for name in world.active]
    if not demand.cards:
        return sum(start.variant.demand.cpus for start in running) + demand.cpus <= world.machine.cores * WHOLE
    loads = [sum(other.share for other in world.demands_on(card)) for card in world.devices]
    return sum(load + demand.share <= WHOLE for load in loads) >= demand.cards


@pytest.mark.parametrize("seed", range(12))
def test_devices_stay_busy_deadlines_are_met_and_less_than_one_task_an_hour_is_disturbed(seed):
    world, apps = random_volunteer(random.Random(seed))
    idle = 0
    for _ in range(72):
        world.run(0.5, step_s=1800)
        idle += any(has_room_for(world, app) for app in apps)
    assert idle <= 4 and not world.late and not world.failed
    assert len(world.disturbed) < world.now / HOUR


def mishap(rng, world, apps):
    app, card = rng.choice(apps), rng.choice([*world.devices, None])
    running, known = rng.choice([*world.active, None]), rng.choice([*world.waiting, *world.active, None])
    match rng.randrange(16):
        case 0 if running:
            world.exit(running, **rng.choice([{"status": 1}, {"retry_after_s": rng.choice([5, 900])}]))
        case 1 if running:
            world.tell(running, **rng.choice([{"silent_s": 500}, {"ram_bytes": rng.choice([3, 9]) * GIB}]))
            world.tell(running, silent_s=0)
        case 2 if known:
            world.update(known, hold=rng.choice([None, *Hold]))
        case 3 if card:
            lost = rng.random() < 0.5
            world.change(card, lost=lost, fault="gone" if lost else None)
        case 4 if card:
            rule = rng.choice([{"most_tasks": 0}, {"most_tasks": 1}, {"share": 5000}, {}])
            world.project(app.project, card_rules=(CardRule(device=card, **rule),))
        case 5:
            world.prefer(max_cpus=rng.choice([None, WHOLE, 3 * WHOLE]), max_ram_bytes=rng.choice([None, 5 * GIB]))
        case 6:
            pause = Pause(rng.choice(list(Cause)))
            world.pause(**rng.choice([{}, {}, {"tasks": pause}, {"gpu_tasks": pause}, {"network": pause}]))
        case 7:
            world.project(app.project, suspended=rng.random() < 0.3, most_running=rng.choice([None, 1, 2]))
        case 8:
            world.give(world.app(app.name, app.project, days=rng.choice([0.05, 0.2]), **app.needs), rng.randint(1, 3))
        case 9 if known:
            world.withdraw(known)
            return known
        case 10 if card:
            world.order(card, rng.choice(["pause", "drain", "resume", "resume"]))
        case 11:
            world.wait(rng.choice([5, 70]))
        case _:
            world.run(0.25, step_s=900)
    return None


def stormy_history(seed):
    rng = random.Random(seed)
    world, apps = random_volunteer(rng)
    withdrawn = set()
    for _ in range(80):
        withdrawn.add(mishap(rng, world, apps))
        reasons = [world.host.explain(task) for task in [*world.waiting, *world.running]]
        reasons += [reason for project in world.projects for reason in world.host.explain_fetch(project).values()]
        assert all(explain(reason, {}) for reason in reasons)
    return world, withdrawn - {None}


@pytest.mark.parametrize("seed", [*range(25), 34])  # in 34, an urgent task's claim lapses and is made again
def test_through_any_mishap_everything_has_a_reason_and_every_task_ends_exactly_once(seed):
    world, withdrawn = stormy_history(seed)
    world.pause()
    world.prefer(max_cpus=None, max_ram_bytes=None)
    for project in world.projects:
        world.project(project, no_new_work=True, suspended=False, card_rules=(), most_running=None)
    for card in world.devices:
        world.change(card, lost=False, fault=None)
        world.order(card, "resume")
    world.leave()
    for task in [task for task in [*world.waiting, *world.running] if world.tasks[task].hold]:
        world.update(task, hold=None)
    for _ in range(100):
        if world.running or world.waiting:
            world.run(2, step_s=2 * HOUR)
    assert sorted([*world.done, *world.failed, *withdrawn]) == sorted(world.tasks)
    world.run(2, step_s=HOUR)
    assert world.host.idle()


def test_same_events_give_the_same_decisions():
    first, second = (stormy_history(3)[0] for _ in range(2))
    assert first.commands == second.commands and first.sent(c.StartTask)


def test_progress_and_ordinary_exits_do_not_go_through_a_long_queue(monkeypatch):
    world = Volunteer()
    world.give(world.app("t", hours=0.001), 2000)
    world.exit("t1")
    world.wait(60)
    monkeypatch.delattr(Forecaster, "forecast")
    for number in range(2, 100):
        world.send(e.TaskProgressed(f"t{number}", world.progress[f"t{number}"]))
        world.exit(f"t{number}")
    assert len(world.done) == 99
