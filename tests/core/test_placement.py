import pytest

from stoker._model import reasons as r
from stoker._model.devices import Device, Machine, Mode
from stoker._model.events import MachineChanged
from stoker._model.work import WHOLE, Task
from tests.core.world import GIB, World, gpu, tasks, variant


def test_prohibited_card_does_not_idle_its_neighbour_and_is_used_once_allowed():
    world = World(gpu("a", mode=Mode.PROHIBITED), gpu("b"))
    world.receive(tasks(2, gpus=1))
    assert world.places == {"t1": "b"}
    assert world.why("t2") == r.NoDevice(1, {"a": r.Prohibited(), "b": r.InUse(("t1",))})
    assert world.host.explain_card("a") == r.Prohibited()
    world.change("a", mode=Mode.DEFAULT)
    assert world.places == {"t1": "b", "t2": "a"}


def test_exclusive_card_takes_one_half():
    world = World(gpu("a", mode=Mode.EXCLUSIVE))
    world.receive(tasks(2, gpus=0.5))
    assert world.places == {"t1": "a"}
    assert world.why("t2").refusals == {"a": r.InUse(("t1",), exclusive=True)}


def test_fractions_spread_over_cards_before_they_share_one():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(7, gpus=1 / 3))
    assert "".join(world.places.values()) == "ababab"


def test_faster_card_is_taken_first():
    world = World(gpu("a", peak_flops=1e12), gpu("b", peak_flops=9e12))
    world.receive(tasks(1, gpus=1))
    assert world.places == {"t1": "b"}


def test_eight_cards_are_fed_by_four_cores_and_no_cpu_task_runs():
    world = World(*map(gpu, "abcdefgh"), cores=4)
    world.receive(tasks("cpu"), tasks(9, gpus=1))
    assert sorted(world.places.values()) == list("abcdefgh")
    assert world.why("cpu", "cpu") == r.NeedsCpus(WHOLE, 0, 4 * WHOLE, limited=False)


@pytest.mark.parametrize(("feeder", "cpu_tasks"), [(1, 3), (0.2, 4), (1.5, 3)])
def test_cores_left_by_the_feeder_are_filled_and_a_part_counts(feeder, cpu_tasks):
    world = World(gpu("a"), cores=4)
    world.receive(tasks(9), tasks("g", gpus=1, cpus=feeder))
    assert list(world.places.values()) == ["a"] + [""] * cpu_tasks


def test_users_cpu_limit_binds_gpu_tasks_too():
    world = World(*map(gpu, "abcd"), cores=8, max_cpus=2)
    world.receive(tasks(4, gpus=1, cpus=0.8))
    assert world.places == {"t1": "a", "t2": "b"}
    assert world.why("t3") == r.NeedsCpus(8000, 4000, 2 * WHOLE, limited=True)
    assert world.host.explain_card("c") == world.why("t3")


def test_under_a_cpu_limit_a_free_card_gets_the_next_cores():
    world = World(gpu("a"), max_cpus=2)
    world.receive(tasks(5))
    world.receive(tasks("g", gpus=1, cpus=2))
    world.exit("t1")
    assert world.why("t3", "cpu") == r.HeldFor("g")
    world.exit("t2")
    assert world.places == {"g": "a"}


@pytest.mark.parametrize(("have", "runs"), [((10, 0), True), ((14, 1), True), ((8, 6), True), ((7, 9), False)])
def test_capability_is_an_ordered_pair(have, runs):
    world = World(gpu("a", capability=have))
    world.receive(tasks(1, gpus=1, min_capability=(8, 6)))
    assert bool(world.places) == runs


def test_wide_task_gets_cards_of_one_model_and_never_mixes_vendors():
    world = World(gpu("a", model="x"), gpu("b", model="y"), gpu("c", model="y"), gpu("d", kind="amd"))
    world.receive(tasks(2, gpus=2))
    assert world.places == {"t1": "bc"}
    assert world.why("t2") == r.NoDevice(2, dict.fromkeys("bc", r.InUse(("t1",))))


def test_mig_instances_are_not_combined():
    world = World(gpu("a", mig_parent="p"), gpu("b", mig_parent="p"))
    assert world.host.could_never_run([variant(gpus=2)]).variants["gpu"].refusals["a"] == r.MigRunsAlone()
    assert world.host.could_never_run([variant(gpus=1)]) is None


def test_gpu_variant_comes_first_whatever_the_order_and_the_cpu_variant_fills_the_rest():
    world = World(gpu("a"), cores=6)
    world.receive(tasks(5, variant(cpus=2), variant(gpus=0.5)))
    assert world.places == {"t1": "a", "t2": "a", "t3": "", "t4": ""}


def test_each_card_runs_the_first_variant_that_it_can():
    world = World(gpu("a", vram=8), gpu("b"))
    world.receive(tasks(2, variant("large", gpus=1, vram=20), variant("small", gpus=1, vram=4)))
    assert {start.cards: start.variant.id for start in world.running.values()} == {("b",): "large", ("a",): "small"}


def test_task_that_does_not_fit_in_ram_is_skipped_and_the_gap_is_filled():
    world = World(ram=16)
    world.receive(tasks(3, ram=6), tasks("small", ram=1))
    assert set(world.places) == {"t1", "t2", "small"}
    assert world.why("t3", "cpu") == r.NeedsRam(6 * GIB, 3 * GIB, 16 * GIB)


def test_ram_that_other_programs_hold_is_waited_for():
    world = World(ram=16)
    world.send(MachineChanged(Machine(4, 16 * GIB, 12 * GIB)))
    world.receive(tasks(1, ram=6))
    assert world.why("t1", "cpu") == r.NeedsRam(6 * GIB, 4 * GIB, 16 * GIB)
    world.send(MachineChanged(Machine(4, 16 * GIB, GIB)))
    assert world.places == {"t1": ""}


@pytest.mark.parametrize(("narrow", "wide"), [({"gpus": 1}, {"gpus": 2}), ({"cpus": 1}, {"cpus": 2})])
def test_wide_task_is_not_overtaken_for_ever(narrow, wide):
    world = World(gpu("a"), gpu("b"), cores=2)
    world.receive(tasks("first", **narrow), tasks("wide", **wide), tasks(20, **narrow))
    assert set(world.places) == {"first", "t1"}
    while "wide" not in world.places:
        world.exit(next(iter(world.running)))
    assert len(world.done) == 4


def test_what_cannot_run_holds_nothing():
    world = World(gpu("a"), gpu("b", mode=Mode.PROHIBITED), cores=2)
    world.receive(tasks("pair", gpus=2), tasks("threads", cpus=2), tasks("g", gpus=1), tasks(20))
    for number in range(1, 11):
        assert set(world.places) == {"g", f"t{number}"}
        world.exit(f"t{number}")


def test_integrated_gpu_is_used_only_when_asked_for_or_alone():
    built_in = gpu("i", kind="intel", integrated=True, apis={"opencl": 0})
    world = World(gpu("a"), built_in)
    world.receive(tasks(2, gpus=1))
    assert world.host.explain_card("i") == r.Integrated()
    world.receive(tasks("cl", gpus=1, api="opencl"))
    assert world.places == {"t1": "a", "cl": "i"}
    assert World(built_in).host.could_never_run([variant(gpus=1)]) is None


def test_declared_accelerator_serves_only_tasks_that_name_it():
    world = World(gpu("a"), Device(id="f", number=1, kind="fpga", model="fpga", declared=True))
    world.receive(tasks(2, gpus=1), tasks("x y", gpus=1, kind="fpga"))
    assert world.places == {"t1": "a", "x": "f"}
    assert world.why("y").refusals["a"] == r.WrongKind("fpga", "nvidia")


def test_interrupted_task_returns_to_its_card_or_its_model():
    world = World(gpu("a", model="x"), gpu("b", model="y"), gpu("c", model="y"))
    world.receive([Task(name, (variant(gpus=1),), ("c",)) for name in ("t1", "t2", "t3")])
    assert world.places == {"t1": "c", "t2": "b", "t3": "a"}


def test_card_that_appears_later_is_used():
    world = World()
    world.receive(tasks(1, gpus=1))
    assert world.why("t1") == r.NoDevice(1, {})
    world.plug(gpu("a"))
    assert world.places == {"t1": "a"}


def test_could_never_run_tells_impossible_from_merely_blocked():
    world = World(gpu("a", vram=8), gpu("b", mode=Mode.PROHIBITED, used=20), gpu("c", 80, hidden_by="V"), cores=2)
    assert world.host.could_never_run([variant(vram=20)]) is None
    assert world.host.could_never_run([variant(gpus=1, cpus=4)]) is None
    too_small = {"a": r.CardTooSmall(30 * GIB, 8 * GIB), "b": r.CardTooSmall(30 * GIB, 24 * GIB), "c": r.Hidden("V")}
    assert world.host.could_never_run([variant(vram=30), variant(cpus=3)]) == r.Waiting(
        {"gpu": r.NoDevice(1, too_small), "cpu": r.NeedsCpus(3 * WHOLE, 2 * WHOLE, 2 * WHOLE, limited=False)}
    )


def test_hold_ends_in_the_step_in_which_its_task_starts_another_way():
    world = World(gpu("a"), gpu("b"), cores=2)
    world.receive(tasks("cpu1 cpu2"), tasks("first", gpus=1, cpus=0))
    world.receive(tasks("wide", variant(gpus=2, cpus=0), variant()), tasks(9, gpus=1, cpus=0))
    for task in ("t1", "t2", "t3"):
        world.exit(task)
    assert world.host.explain_card("b") == r.HeldFor("wide")
    world.exit("cpu1")
    assert world.places == {"cpu2": "", "first": "a", "wide": "", "t4": "b"}
