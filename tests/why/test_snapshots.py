"""A scheduler that is made from another's snapshot finds the same reason for each card, whatever has happened."""

import random

import msgspec
import pytest

from stoker._core import Host
from stoker._model.snapshot import Snapshot
from tests.core.test_histories import mishap, random_volunteer
from tests.core.world import World, gpu, tasks


def reasons(host, world):
    return {card: host.explain_card(card) for card in world.devices}


def restored(world):
    host = Host()
    host.restore(msgspec.json.decode(msgspec.json.encode(world.host.snapshot(world.now)), type=Snapshot))
    return host


@pytest.mark.parametrize("seed", range(12))
def test_through_any_mishap_of_a_volunteer(seed):
    rng = random.Random(seed)
    world, apps = random_volunteer(rng)
    for _ in range(40):
        mishap(rng, world, apps)
        if not world.stopping:
            assert reasons(restored(world), world) == reasons(world.host, world)


def test_while_a_batch_learns_that_a_card_is_bad():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(8, gpus=1))
    seen = set()
    while world.running:
        task, place = min(world.places.items(), key=lambda pair: pair[1])
        world.exit(task, status=int(place == "a"))
        assert reasons(restored(world), world) == reasons(world.host, world)
        seen.add(type(world.host.explain_card("a")).__name__)
    assert {"Slowed", "KeptOff"} & seen and len(world.done) == 8
