"""Random machines, tasks and mishaps. `World` checks after each step that nothing is over-allocated and that a step
with no news does nothing; this adds that nothing idles. Both judge from outside the core, with their own sums."""

import random
from collections import Counter

import pytest

from stoker._model import reasons as r
from stoker._model.devices import GpuProcess, Health, Mode
from stoker._model.work import WHOLE
from stoker._wording.reasons import explain
from tests.core.world import GIB, World, gpu, tasks, variant

SEEDS = range(100)


def random_world(rng):
    cards = [
        gpu(name, rng.choice([8, 24, 48]), model=rng.choice("xy"), capability=rng.choice([(7, 5), (8, 6), (12, 0)]))
        for name in "abcdef"[: rng.randint(0, 6)]
    ]
    return World(*cards, cores=rng.choice([1, 2, 4, 16]), ram=32, max_cpus=rng.choice([None, None, 3]))


def random_variants(rng, name):
    on_gpu = variant(
        f"{name}-gpu",
        gpus=rng.choice([0, 0.25, 1 / 3, 0.5, 1, 1, 2]),
        vram=rng.choice([1, 6, 10, 20]),
        cpus=rng.choice([0.1, 1, 2]),
        ram=rng.choice([0, 0, 12]),
        min_capability=rng.choice([None, (8, 0)]),
        limit=rng.choice([None, None, 50]),
    )
    on_cpu = variant(f"{name}-cpu", cpus=rng.choice([0.5, 1, 1, 2, 4]), ram=rng.choice([0, 4, 20]))
    return rng.choice([(on_gpu,), (on_gpu,), (on_cpu,), (on_gpu, on_cpu)])


class Calm:
    """No failures, so that whether a task fits can be worked out from first principles."""

    def __init__(self, rng):
        self.rng = rng
        self.world = random_world(rng)
        self.kinds = [random_variants(rng, f"k{number}") for number in range(rng.randint(1, 4))]
        self.others = Counter()
        self.closed = set()

    def act(self):
        rng, world = self.rng, self.world
        card = rng.choice([*world.devices, None])
        action = rng.choices(["receive", "exit", "wait", "mode", "memory", "order"], [3, 8, 1, 1, 1, 1])[0]
        if action == "receive":
            names = " ".join(f"t{len(world.tasks) + number}" for number in range(rng.randint(1, 6)))
            world.receive(tasks(names, *rng.choice(self.kinds)))
        elif action == "exit" and world.running:
            self.exit(rng.choice(list(world.running)))
        elif action == "wait":
            world.wait(rng.choice([1, 5]))
        elif action == "mode" and card:
            world.change(card, mode=rng.choice(list(Mode)))
        elif action == "memory" and card:
            self.others[card] = gib = rng.choice([0, 0, 5, 7])
            world.owners = {1: None}
            world.change(card, used=gib, processes=(GpuProcess(1, gib * GIB),) if gib else ())
        elif action == "order" and card:
            order = rng.choice(["drain", "resume", "resume"])
            self.closed = self.closed - {card} | ({card} if order == "drain" else set())
            world.order(card, order)

    def exit(self, task):
        if task not in self.world.stopping:
            self.world.exit(task)

    def fits(self, demand):
        world = self.world
        running = [start.variant.demand for start in world.running.values()]
        cpus = sum(other.cpus for other in running)
        if sum(other.ram_bytes for other in running) + demand.ram_bytes > world.machine.ram_bytes:
            return False
        if world.preferences.max_cpus and cpus + demand.cpus > world.preferences.max_cpus:
            return False
        if not demand.cards:
            return demand.cpus <= (world.machine.cores - cpus // WHOLE) * WHOLE
        return sum(self.fits_card(demand, device) for device in world.devices.values()) >= demand.cards

    def fits_card(self, demand, device):
        here = self.world.demands_on(device.id)
        free = device.vram_bytes - self.others[device.id] * GIB - sum(other.vram_bytes for other in here)
        return (
            device.id not in self.closed
            and device.mode != Mode.PROHIBITED
            and not (device.mode == Mode.EXCLUSIVE and (here or self.others[device.id]))
            and device.capability >= (demand.min_capability or (0, 0))
            and sum(other.share for other in here) + demand.share <= WHOLE
            and demand.vram_bytes <= free
        )


class Stormy(Calm):
    def act(self):
        rng, world = self.rng, self.world
        card = rng.choice([*world.devices, None])
        action = rng.choices(["calm", "health", "loss", "pause", "wait", "delay"], [20, 1, 1, 1, 1, 2])[0]
        if action == "health" and card:
            world.health[card] = rng.choice([Health.OK, *Health])
        elif action == "loss" and card:
            lost = rng.random() < 0.4
            world.change(card, lost=lost, fault="gone" if lost else None)
        elif action == "pause" and card:
            world.order(card, "pause", keep_s=rng.choice([0, 10]))
        elif action == "wait":
            world.wait(rng.choice([20, 100]))
        elif action == "delay":
            world.answering = not world.answering
            world.answer()
        else:
            super().act()

    def exit(self, task):
        self.world.exit(task, status=int(self.rng.random() < 0.4))

    def clear_up(self):
        world = self.world
        world.answering = True
        world.health.clear()
        world.answer()
        for card in world.devices:
            world.change(card, lost=False, fault=None, mode=Mode.DEFAULT, used=0, processes=())
            world.order(card, "resume")
        world.play()


def holders(reason):
    inner = reason.refusals.values() if isinstance(reason, r.NoDevice) else [reason]
    return {why.task for why in inner if isinstance(why, r.HeldFor)}


@pytest.mark.parametrize("seed", [*SEEDS, 1068])
def test_no_device_idles_while_a_task_fits_unless_it_is_held_for_one_that_does_not(seed):
    calm = Calm(random.Random(seed))
    world = calm.world
    for _ in range(120):
        before = set(world.running)
        calm.act()
        for task in set(world.running) - before:
            for card in world.running[task].cards:
                taken = sum(demand.vram_bytes for demand in world.demands_on(card)) + calm.others[card] * GIB
                assert taken <= world.devices[card].vram_bytes
        for task in world.waiting:
            for option in world.tasks[task].variants:
                reason = world.why(task, option.id)
                if calm.fits(option.demand):
                    assert holders(reason), f"{task} fits, but waits: {reason}"
                for holder in holders(reason):
                    assert holder in world.waiting
                    held = [why for why in getattr(reason, "refusals", {}).values() if why == r.HeldFor(holder)]
                    assert len(held) <= max(wide.demand.cards for wide in world.tasks[holder].variants)
                    assert not all(calm.fits(wide.demand) for wide in world.tasks[holder].variants)


@pytest.mark.parametrize("seed", SEEDS)
def test_through_any_mishap_every_task_has_a_reason_and_ends_exactly_once(seed):
    storm = Stormy(random.Random(seed))
    world = storm.world
    for _ in range(150):
        storm.act()
        reasons = [
            *map(world.host.explain, [*world.waiting, *world.running]),
            *map(world.host.explain_card, world.devices),
        ]
        assert all(explain(reason, {}) for reason in reasons)
    storm.clear_up()
    impossible = [task for task in world.tasks.values() if world.host.could_never_run(task.variants)]
    assert sorted([*world.done, *world.failed, *(task.id for task in impossible)]) == sorted(world.tasks)
    assert all("failed" in world.outcomes[task] or len(world.outcomes[task]) >= 10 for task in world.failed)


@pytest.mark.parametrize("seed", [*SEEDS[:40], 83, 436, 917, 1116])
def test_good_jobs_never_fail_while_one_card_is_good_and_is_only_briefly_away(seed):
    rng = random.Random(seed)
    names = "abcdef"[: rng.randint(2, 6)]
    bad = rng.sample(names, rng.randint(1, len(names) - 1))
    job_s, failure_s = rng.choice([5, 100, 1000]), rng.choice([1, 1, 70])
    world = World(*(gpu(name, model=rng.choice("xy")) for name in names))
    world.receive(tasks(20, gpus=rng.choice([0.5, 1])))
    ends = {}
    while len(world.done) < 20:
        for task, start in world.running.items():
            ends.setdefault(task, world.now + (failure_s if start.cards[0] in bad else job_s * rng.uniform(0.5, 1.5)))
        world.wait(max(0, min(*ends.values(), world.wake_at or 1e9, 1e9) - world.now))
        for task in [task for task, at in ends.items() if at <= world.now + 1e-6]:
            del ends[task]
            world.exit(task, status=int(world.places[task] in bad))
        if rng.random() < 0.1:
            card = rng.choice(names)
            world.order(card, "drain")
            world.wait(3)
            world.order(card, "resume")
        assert not world.failed


def test_same_events_give_the_same_decisions():
    def history():
        storm = Stormy(random.Random(7))
        for _ in range(300):
            storm.act()
        return storm.world.changes, storm.world.running

    assert history() == history() != ([], {})
