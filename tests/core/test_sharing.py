"""Which project's tasks run: deadlines, shares, and who makes way."""

import pytest

from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.projects import Standing
from stoker._model.work import Progress
from tests.core.volunteer import DAY, HOUR, Volunteer
from tests.core.world import gpu


def test_cores_are_divided_by_share():
    world = Volunteer(cores=8)
    small, large = world.app("s", "small"), world.app("l", "large")
    world.project("large", share=300)
    world.receive(world.make(small, 9), world.make(large, 9))
    assert (world.count(small), world.count(large)) == (2, 6)


def test_project_that_has_used_less_goes_first_and_use_of_a_card_weighs_more():
    world = Volunteer(gpu("a", peak_flops=1e13), cores=1)
    world.receive(world.make(world.app("g", "fast", gpus=1, cpus=0)), world.make(world.app("c", "slow")))
    world.run(1)
    assert world.host.priority("slow") > -1 > world.host.priority("fast")
    world.receive(world.make(world.app("x", "fast")), world.make(world.app("y", "slow")))
    assert world.active == ["y1"]


def test_usage_is_remembered_and_halves_in_a_week():
    world = Volunteer()
    world.project("p", Standing(usage=8e9), no_new_work=True)
    world.wait(7 * DAY)
    world.prefer()
    assert world.host.standing("p").usage == pytest.approx(4e9, rel=0.01)


def test_started_task_goes_before_new_ones():
    world = Volunteer(cores=1)
    app = world.app("t")
    world.receive(world.make(app, 2), world.make(app, progress=Progress(elapsed_s=60, saved_s=60)))
    assert world.active == ["t3"]


def test_task_at_risk_goes_first_whatever_is_owed():
    world = Volunteer(cores=1)
    world.project("greedy", Standing(usage=1e12), no_new_work=True)
    world.receive(world.make(world.app("calm")), world.make(world.app("due", "greedy", hours=4, days=0.25)))
    assert world.active == ["due1"] and world.host.urgent("due1") and not world.host.urgent("calm1")


@pytest.mark.parametrize("needs", [{}, {"gpus": 1, "cpus": 0}], ids=["cpu", "gpu"])
def test_long_task_makes_way_for_a_deadline_at_its_next_checkpoint_and_returns(needs):
    world = Volunteer(gpu("a"), cores=1)
    world.give(world.app("long", hours=100, **needs))
    world.tell("long1", elapsed_s=400, saved_s=300)
    world.give(world.app("due", "q", days=0.5, **needs))
    assert not world.disturbed
    world.tell("long1", elapsed_s=600, saved_s=600)
    assert world.stopping == {"long1": r.ForDeadline("due1")}
    world.run(1)
    assert world.done == ["due1"] and world.active == ["long1"] and world.outcomes["long1"] == ["stopped"]


def test_deadline_that_cannot_wait_does_not_wait_for_a_checkpoint():
    world = Volunteer(gpu("a"))
    world.give(world.app("long", hours=100, gpus=1))
    world.tell("long1", elapsed_s=400, saved_s=300)
    world.give(world.app("due", "q", days=1.2 / 24, gpus=1))
    assert world.stopping == {"long1": r.ForDeadline("due1")}


def test_nothing_makes_way_if_room_comes_free_in_time():
    world = Volunteer(cores=2)
    world.receive(world.make(world.app("long", hours=100)), world.make(world.app("short")))
    world.give(world.app("due", "q", hours=5, days=0.33))
    world.run(7)
    assert world.done == ["short1", "due1"] and not world.disturbed


def test_only_as_many_make_way_as_the_deadlines_need():
    world = Volunteer(cores=8)
    world.give(world.app("long", hours=100), 8)
    world.project("q", Standing(usage=1e12), no_new_work=True)
    world.give(world.app("due", "q", hours=0.5, days=0.5), 10)
    world.run(12)
    assert len(world.done) == 10 and len(set(world.disturbed)) == 1


@pytest.mark.parametrize(("checkpoint_s", "keep", "parked"), [(None, False, 1), (60, True, 1), (60, False, 0)])
def test_cpu_task_stays_in_memory_if_it_has_no_checkpoint_or_the_user_says_so(checkpoint_s, keep, parked):
    world = Volunteer(cores=1, keep_in_memory=keep)
    world.give(world.app("long", hours=100, checkpoint_s=checkpoint_s))
    world.run(1)
    world.give(world.app("due", "q", days=0.25))
    assert len(world.suspended) == parked and world.host.explain("long1") == r.ForDeadline("due1")
    world.run(1)
    assert world.active == ["long1"] and len(world.sent(c.ResumeTask)) == parked


def test_task_that_is_suspended_keeps_its_ram():
    world = Volunteer(cores=2, ram=16, keep_in_memory=True)
    world.give(world.app("long", hours=100, ram=7), 2)
    world.give(world.app("due", "q", days=0.25, ram=1))
    world.finish("long1")
    world.give(world.app("big", "r", ram=10))
    world.finish("due1")
    assert world.active == ["long2"] and isinstance(world.why("big1"), r.NeedsRam)


def test_long_tasks_of_equal_projects_take_turns_seldom_and_evenly():
    world = Volunteer(cores=1)
    world.give(world.app("a", "p", hours=100, days=99))
    world.give(world.app("b", "q", hours=100, days=99))
    world.run(0.9)
    assert not world.disturbed
    world.run(23)
    assert 4 <= len(world.disturbed) <= 12
    assert {command.reason for command in world.sent(c.StopTask)} == {r.ForShare("p"), r.ForShare("q")}
    assert abs(world.progress["a1"].elapsed_s - world.progress["b1"].elapsed_s) <= 3 * HOUR


def test_short_tasks_are_never_preempted_for_a_share():
    world = Volunteer(cores=2)
    world.project("p", Standing(usage=1e12), no_new_work=True)
    world.give(world.app("a", hours=1.5), 4)
    world.give(world.app("b", "q", hours=1.5), 4)
    world.run(7)
    assert len(world.done) == 8 and not world.disturbed


def test_gpu_task_without_a_checkpoint_is_not_stopped_for_a_share():
    world = Volunteer(gpu("a"))
    world.give(world.app("a", hours=20, checkpoint_s=None, gpus=1))
    world.give(world.app("b", "q", gpus=1))
    world.run(21)
    assert world.done == ["a1", "b1"] and not world.disturbed


def test_overestimated_gpu_tasks_in_deadline_trouble_touch_no_cpu_task():
    world = Volunteer(gpu("a"), cores=4)
    world.give(world.app("c", "q", hours=50), 8)
    world.give(world.app("g", hours=0.25, said=20, days=0.5, gpus=1, cpus=0.1), 12)
    assert world.host.urgent("g12") and not world.host.urgent("c8")
    world.run(4, step_s=300)
    assert len(world.done) == 12 and not world.disturbed


def test_cpu_work_in_deadline_trouble_idles_no_card():
    world = Volunteer(gpu("a"), gpu("b"), cores=24)
    cpu, cuda = world.app("c", hours=100, days=5), world.app("g", "q", gpus=1)
    world.give(cpu, 100)
    world.give(cuda, 8)
    world.run(3)
    assert world.host.urgent("c1") and (world.count(cpu), world.count(cuda)) == (22, 2)
    assert [command.reason for command in world.sent(c.SuspendTask | c.StopTask)] == [r.ForGpuTasks()] * 2


@pytest.mark.parametrize(("cards", "cpu_tasks"), [("a", 3), ("abcdefgh", 0)])
def test_cpu_tasks_give_up_the_cores_that_feed_cards(cards, cpu_tasks):
    world = Volunteer(*map(gpu, cards), cores=4)
    cpu, cuda = world.app("c"), world.app("g", "q", gpus=1)
    world.give(cpu, 4)
    world.give(cuda, 9)
    assert (world.count(cpu), world.count(cuda)) == (cpu_tasks, len(cards))


def test_core_of_a_card_is_kept_for_a_moment_while_its_next_task_may_be_on_its_way():
    world = Volunteer(gpu("a"), cores=2)
    cpu, cuda = world.app("c", "q", hours=9), world.app("g", gpus=1)
    world.receive(world.make(cpu, 2), world.make(cuda))
    world.serve(cuda)
    world.finish("g1")
    world.wait(20)
    world.answer_calls()
    assert world.count(cuda) == 1 and not world.disturbed
    while world.count(cuda):
        world.finish(*(name for name in world.active if world.apps[name] is cuda))
    assert world.count(cpu) == 1
    world.wait(30)
    assert world.count(cpu) == 2


def test_gpu_task_that_uses_more_cpu_than_it_declared_gets_it_and_so_do_its_successors():
    world = Volunteer(gpu("a"), cores=4)
    cpu = world.app("c", hours=9)
    world.receive(world.make(cpu, 4), world.make(world.app("g", gpus=1, cpus=0.2), 2))
    world.tell("g1", elapsed_s=10, cpu_s=10)
    assert world.count(cpu) == 4
    world.tell("g1", elapsed_s=60, cpu_s=59)
    assert world.count(cpu) == 3
    world.finish("g1")
    assert world.count(cpu) == 3 and world.places["g2"] == "a"


def test_wide_task_starts_only_when_those_that_it_displaces_have_gone():
    world = Volunteer(cores=8, max_cpus=60_000)
    world.give(world.app("c", hours=50), 9)
    world.run(1)
    world.give(world.app("wide", "q", cpus=4, days=0.25))
    leaving = list(world.stopping)
    assert len(leaving) == 4
    world.exit(*leaving[:3])
    assert len(world.running) == 3 and world.why("c9") == r.HeldFor("wide1")
    world.exit(leaving[3])
    assert "wide1" in world.active and len(world.active) == 3


def test_wide_tasks_get_their_share_beside_a_stream_of_narrow_ones():
    world = Volunteer(cores=4)
    narrow, wide = world.app("n", hours=2), world.app("w", "q", hours=2, cpus=4)
    for _ in range(4):
        world.give(narrow)
        world.run(0.5)
    world.receive(world.make(narrow, 60), world.make(wide, 15))
    world.run(24)
    assert 4 <= sum(name.startswith("w") for name in world.done) <= 7


def test_equal_fractions_are_packed_together():
    world = Volunteer(gpu("a"), gpu("b"), cores=8)
    half, third = world.app("h", gpus=0.5, cpus=0.1), world.app("t", "q", hours=0.7, gpus=0.33, cpus=0.1)
    world.receive(world.make(half, 30), world.make(third, 60))
    for _ in range(8):
        for card in "ab":
            assert sum(demand.share for demand in world.demands_on(card)) >= 9900
        world.run(0.5)


def test_light_task_always_runs_and_takes_no_core():
    world = Volunteer(cores=2, max_cpus=20_000)
    cpu = world.app("c")
    world.give(cpu, 3)
    world.give(world.app("sensor", "q", facts={"light": True}))
    assert world.count(cpu) == 2 and "sensor1" in world.active and not world.disturbed


@pytest.mark.parametrize("first", ["g", "w"])
def test_task_wider_than_the_cores_that_a_card_leaves_takes_those_and_the_card_runs_on(first):
    world = Volunteer(gpu("a"))
    apps = {"g": world.app("g", gpus=1), "w": world.app("w", cpus=4)}
    for name in sorted(apps, key=lambda name: name != first):
        world.give(apps[name])
    world.give(world.app("n"))
    world.wait(600)
    assert sorted(world.active) == ["g1", "w1"] and not world.disturbed
    world.finish("g1")
    assert world.active == ["w1"]


def test_checkpoint_that_lets_a_task_make_way_is_acted_on_at_once():
    world = Volunteer(gpu("a"), ram=8)
    world.give(world.app("c", hours=9, ram=6))
    world.tell("c1", fraction=0.1, elapsed_s=HOUR)
    world.give(world.app("g", gpus=1, ram=4))
    assert not world.disturbed
    world.tell("c1", saved_s=HOUR, saved_fraction=0.1)
    assert world.stopping == {"c1": r.ForGpuTasks()}


def test_nonsense_peak_speed_does_not_count_against_a_project():
    def usage(peak_flops):
        world = Volunteer(gpu("a", peak_flops=peak_flops))
        world.give(world.app("g", hours=9, gpus=1))
        world.run(1)
        return world.host.standing("p").usage

    assert usage(1e17) == usage(None) < usage(1e13)
