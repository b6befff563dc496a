import pytest

from stoker._model import reasons as r
from stoker._model.commands import TaskStrayed
from stoker._model.devices import GpuProcess, Mode
from stoker._model.events import DevicesChanged
from tests.core.world import GIB, World, gpu, tasks


def holding(**gib_by_pid):
    return tuple(GpuProcess(int(pid[1:]), gib * GIB) for pid, gib in gib_by_pid.items())


def test_tasks_are_packed_by_memory_and_kept_off_small_cards():
    world = World(gpu("a", vram=8), gpu("b"))
    world.receive(tasks(3, vram=10))
    assert world.places == {"t1": "b", "t2": "b"}
    assert world.why("t3").refusals == {"a": r.CardTooSmall(10 * GIB, 8 * GIB), "b": r.NeedsVram(10 * GIB, 4 * GIB, 0)}


def test_whole_card_is_not_shared_with_a_task_packed_by_memory():
    world = World(gpu("a"))
    world.receive(tasks("small", vram=1), tasks("whole", gpus=1))
    assert world.places == {"small": "a"}


@pytest.mark.parametrize(
    ("processes", "owners"),
    [(holding(p1=10), {1: "t1"}), (None, {}), (holding(p77=10), {}), ((), {}), ((GpuProcess(1, None),), {1: "t1"})],
    ids=["listed", "no list", "pids of another namespace", "empty list", "no sizes"],
)
def test_our_own_memory_is_not_counted_twice(processes, owners):
    world = World(gpu("a", used=1))
    world.receive(tasks("t1", vram=10))
    world.owners = owners
    world.change("a", used=11, processes=processes)
    world.receive(tasks("t2 t3", vram=10))
    assert set(world.places) == {"t1", "t2"}
    assert world.why("t3").refusals["a"] == r.NeedsVram(10 * GIB, 3 * GIB, GIB)


@pytest.mark.parametrize("processes", [holding(p9=9), None])
def test_memory_that_another_program_held_first_is_not_taken_for_ours(processes):
    world = World(gpu("a", used=9, processes=processes))
    world.receive(tasks(2, vram=10))
    world.change("a", used=9)
    assert world.why("t2").refusals["a"] == r.NeedsVram(10 * GIB, 5 * GIB, 9 * GIB)


def test_memory_is_used_as_soon_as_another_program_frees_it():
    world = World(gpu("a", used=20))
    world.receive(tasks(1, vram=10))
    assert world.host.explain_card("a") == r.NeedsVram(10 * GIB, 4 * GIB, 20 * GIB)
    world.change("a", used=0)
    assert world.places == {"t1": "a"}


def test_memory_taken_for_a_task_is_read_again_before_it_is_handed_on():
    world = World(gpu("a"))
    world.receive(tasks(3, vram=10))
    world.change("a", used=18)  # another program's, though it looks like theirs
    world.answering = False
    stale = world.reading()
    world.exit("t1")
    world.send(DevicesChanged(stale.devices, stale.as_of))
    assert world.done == ["t1"] and set(world.places) == {"t2"}
    world.answer()
    assert world.why("t3").refusals["a"] == r.NeedsVram(10 * GIB, 6 * GIB, 8 * GIB)


def test_task_that_uses_more_than_it_declared_is_charged_what_it_uses():
    world = World(gpu("a"))
    world.receive(tasks("t1", vram=4))
    world.owners = {1: "t1"}
    world.change("a", used=21, processes=holding(p1=21))
    world.receive(tasks("t2", vram=4))
    assert world.why("t2").refusals["a"] == r.NeedsVram(4 * GIB, 3 * GIB, 0)


def test_task_that_declares_no_memory_avoids_a_full_card():
    world = World(gpu("a", used=23.9), gpu("b"))
    world.receive(tasks(2, gpus=1))
    assert world.places == {"t1": "b"}


@pytest.mark.parametrize("owners", [{9: None}, {}], ids=["visible", "in another namespace"])
def test_exclusive_card_is_left_alone_while_another_process_holds_it(owners):
    world = World(gpu("a", mode=Mode.EXCLUSIVE))
    world.owners = owners
    world.change("a", processes=holding(p9=1))
    world.receive(tasks(1, gpus=1))
    assert world.host.explain_card("a") == r.HeldByOther((9,))
    world.change("a", processes=())
    assert world.places == {"t1": "a"}


def test_task_on_a_card_that_it_was_not_given_is_reported_once_and_charged_there():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks("t1", gpus=1))
    world.owners = {1: "t1"}
    world.change("b", used=20, processes=holding(p1=20))
    world.change("b", used=20)
    world.receive(tasks("t2", vram=10))
    assert world.changes == [TaskStrayed("t1", "b")]
    assert world.why("t2").refusals["b"] == r.NeedsVram(10 * GIB, 4 * GIB, 20 * GIB)


def test_our_own_check_is_not_taken_for_a_holder():
    world = World(gpu("a", mode=Mode.EXCLUSIVE, fault="no answer"))
    world.receive(tasks(1, gpus=1))
    world.answering = False
    world.change("a", fault=None)
    world.change("a", processes=holding(p5=1))
    world.answer()
    assert world.places == {"t1": "a"}


def test_reading_from_before_an_exit_does_not_take_that_task_for_a_holder():
    world = World(gpu("a", mode=Mode.EXCLUSIVE))
    world.receive(tasks(1, gpus=1))
    world.change("a", processes=holding(p5=1))
    stale = world.reading()
    world.exit("t1")
    world.send(stale)
    assert world.host.explain_card("a") == r.NoWork()
