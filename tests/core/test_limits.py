"""The user's limits, caps, exclusions and pauses."""

import pytest

from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.devices import Machine
from stoker._model.events import Cause, Pause
from stoker._model.projects import CardRule
from stoker._model.work import WHOLE, Hold
from tests.core.volunteer import Volunteer
from tests.core.world import GIB, gpu

AWAY = Pause(Cause.USER_ACTIVE)


def test_cap_on_one_app_idles_no_card():
    world = Volunteer(*map(gpu, "abcd"), cores=8)
    capped, other = world.app("x", gpus=1), world.app("y", gpus=1)
    world.project("p", most_running_by_app={"x": 1})
    world.receive(world.make(capped, 5), world.make(other, 5))
    assert (world.count(capped), world.count(other)) == (1, 3) and world.why("x2") == r.Capped(1, "x")


def test_lowered_cap_of_a_project_applies_to_running_tasks():
    world = Volunteer()
    mine, other = world.app("x"), world.app("y", "q")
    world.give(mine, 4)
    world.give(other, 4)
    world.project("p", most_running=1)
    assert (world.count(mine), world.count(other)) == (1, 3) and world.host.explain("x4") == r.Capped(1, None)


def test_cpu_tasks_that_fill_a_projects_cap_make_way_for_each_idle_card_and_no_more():
    world = Volunteer(gpu("a"))
    on_cpu, on_gpu = world.app("x"), world.app("y", gpus=1)
    world.project("p", most_running=3)
    world.give(on_cpu, 3)
    world.give(on_gpu, 2)
    world.leave()
    assert (world.count(on_cpu), world.count(on_gpu)) == (2, 1)


def test_share_and_cap_can_differ_from_card_to_card():
    world = Volunteer(gpu("a"), gpu("b"), cores=8)
    first, filler = world.app("x", gpus=1), world.app("y", "q", gpus=0.5)
    world.project("p", card_rules=(CardRule(device="b", share=2500), CardRule(device="b", app="x", most_tasks=2)))
    world.give(first, 9)
    world.give(filler, 2)
    assert sorted(world.places.values()) == list("abbb") and world.places["y1"] == "b"
    assert world.why("x9").refusals["b"] == r.Capped(2, "x", per_card=True)


def test_exclusion_moves_a_running_task_and_leaves_other_apps_alone():
    world = Volunteer(gpu("a"), gpu("b"))
    world.give(world.app("x", gpus=1))
    world.project("p", card_rules=(CardRule(device="a", app="x", most_tasks=0),))
    assert world.stopping == {"x1": r.CardTrouble("a", r.Excluded())}
    world.leave()
    world.give(world.app("y", gpus=1))
    assert world.places == {"x1": "b", "y1": "a"}


def test_task_does_not_wait_for_a_second_opinion_from_an_excluded_card():
    world = Volunteer(gpu("a"), gpu("b"))
    app = world.app("x", gpus=1)
    world.project("p", card_rules=(CardRule(device="b", most_tasks=0),))
    world.give(app)
    world.fail("x1")
    assert world.failed == {"x1": r.FailedEverywhere()}


def test_ignored_card_is_left_and_keeps_its_identity_when_another_is_lost():
    world = Volunteer(*map(gpu, "abc"))
    world.give(world.app("g", gpus=1), 4)
    world.prefer(ignored=frozenset("b"))
    world.change("a", lost=True, fault="gone")
    world.leave()
    assert world.places == {"g3": "c"} and world.host.explain_card("b") == r.Ignored() and not world.failed


def test_each_card_has_its_own_temperature_limit():
    world = Volunteer(gpu("a"), gpu("b"), max_temperature_c=90, card_temperatures_c={"a": 70})
    world.give(world.app("g", gpus=1), 3)
    for card in "ab":
        world.change(card, temperature_c=75)
    assert world.suspended == {"g1"} and world.host.explain("g1") == r.CardTrouble("a", r.TooHot(70, 60))
    world.change("a", temperature_c=60)
    assert not world.suspended


def test_changed_share_and_cpu_count_apply_to_running_tasks():
    world = Volunteer(gpu("a"), cores=2)
    cuda, cpu = world.app("g", gpus=1, cpus=0.1), world.app("c")
    world.receive(world.make(cuda, 2), world.make(cpu, 2))
    for gpus, cpus, running in ((0.5, 0.5, (2, 1)), (1, 0.1, (1, 2))):
        cuda.needs = {"gpus": gpus, "cpus": cpus}
        for name in ("g1", "g2"):
            world.update(name, variants=(cuda.variant,))
        world.leave()
        assert (world.count(cuda), world.count(cpu)) == running


def test_cpu_limit_that_shrinks_takes_cpu_tasks_first():
    world = Volunteer(gpu("a"), cores=8)
    cuda, cpu = world.app("g", gpus=1), world.app("c")
    world.receive(world.make(cuda), world.make(cpu, 8))
    world.prefer(max_cpus=3 * WHOLE)
    assert (world.count(cuda), world.count(cpu)) == (1, 2) and world.host.explain("c7") == r.OverLimit("cpus")
    world.prefer(max_cpus=None)
    assert world.count(cpu) == 7


def test_under_a_cpu_limit_a_cpu_task_makes_way_for_a_card():
    world = Volunteer(gpu("a"), max_cpus=2 * WHOLE)
    world.give(world.app("c"), 2)
    world.give(world.app("g", gpus=1))
    assert world.active == ["c1", "g1"] and world.host.explain("c2") == r.ForGpuTasks()


def test_tasks_that_start_small_are_charged_their_bound_until_a_whole_one_has_been_seen():
    world = Volunteer(cores=8, ram=16)
    app = world.app("t", ram=7)
    world.give(app, 9)
    world.tell("t1", elapsed_s=60, ram_bytes=1 << 20)
    assert world.count(app) == 2
    world.tell("t1", ram_bytes=4 * GIB)
    world.tell("t1", ram_bytes=GIB)
    world.finish("t1")
    world.finish("t2")
    assert world.count(app) == 4

    again = Volunteer(cores=8, ram=16)
    again.project("p", lessons=(world.sent(c.Learnt)[-1].lesson,), no_new_work=True)
    again.give(app, 9)
    assert again.count(app) == 4


def test_each_job_is_charged_its_own_bound():
    world = Volunteer(ram=16)
    app = world.app("t", ram=10)
    world.give(app, 2)
    world.give(world.app("t", ram=2))
    assert world.active == ["t1", "t3"]


def test_task_that_does_not_fit_is_skipped_and_nothing_changes_while_it_waits():
    world = Volunteer(ram=2)
    world.project("q", share=1, no_new_work=True)
    world.receive(world.make(world.app("big", hours=9, ram=0.8), 3), world.make(world.app("s", "q", ram=0.1), 20))
    world.run(5)
    assert len(world.active) == 4 and not world.disturbed and isinstance(world.why("big3"), r.NeedsRam | r.NeedsCpus)


def test_task_that_grows_pushes_one_out_and_it_stays_out():
    world = Volunteer(max_ram_bytes=10 * GIB)
    world.give(world.app("t", ram=1), 2)
    world.tell("t1", ram_bytes=6 * GIB)
    world.tell("t2", ram_bytes=6 * GIB)
    assert world.stopping == {"t2": r.OverLimit("ram")}
    world.leave()
    assert world.why("t2") == r.NeedsRam(6 * GIB, 4 * GIB, 10 * GIB, limited=True)


def test_ram_limit_that_shrinks_stops_tasks_but_fails_none_that_fits_at_other_times():
    world = Volunteer(max_ram_bytes=10 * GIB, ram_ceiling_bytes=10 * GIB)
    world.give(world.app("t", ram=1))
    world.tell("t1", ram_bytes=6 * GIB)
    world.prefer(max_ram_bytes=5 * GIB)
    world.tell("t1")
    world.leave()
    assert not world.running and not world.failed
    world.prefer(max_ram_bytes=10 * GIB)
    assert world.active == ["t1"]


def test_task_whose_bound_is_above_the_limit_runs_alone_and_fails_only_if_it_uses_that_much():
    world = Volunteer(max_ram_bytes=8 * GIB)
    world.receive(world.make(world.app("huge", ram=20)), world.make(world.app("s", ram=1)))
    assert world.active == ["huge1"]
    world.tell("huge1", ram_bytes=9 * GIB)
    world.leave()
    assert world.failed == {"huge1": r.OverRam(9 * GIB, 8 * GIB)} and world.active == ["s1"]


def test_task_whose_bound_is_above_the_limit_is_not_starved_by_others():
    world = Volunteer(gpu("a"), max_ram_bytes=8 * GIB)
    world.receive(world.make(world.app("g", gpus=1, ram=1), 40), world.make(world.app("s", ram=1), 99))
    world.give(world.app("huge", ram=20, days=0.5))
    world.run(12)
    assert "huge1" in world.done


def test_short_pause_suspends_in_memory():
    world = Volunteer(gpu("a"))
    world.receive(world.make(world.app("g", gpus=1), 2), world.make(world.app("c")))
    world.pause(gpu_tasks=AWAY)
    assert world.suspended == {"g1"} and world.why("g2") == r.AllPaused(AWAY, gpus_only=True)
    world.wait(3)
    world.pause()
    world.wait(60)
    assert world.active == ["g1", "c1"] and not world.outcomes


def test_long_pause_frees_cards_and_then_the_ram_of_tasks_that_have_a_checkpoint():
    world = Volunteer(gpu("a"))
    apps = world.app("g", gpus=1), world.app("saves"), world.app("never", checkpoint_s=None)
    world.receive(*map(world.make, apps))
    world.run(0.5)
    world.pause(tasks=AWAY)
    world.wait(10)
    assert world.stopping == {"g1": r.AllPaused(AWAY)}
    world.wait(3600)
    assert list(world.stopping) == ["g1", "saves1"]
    world.leave()
    world.pause()
    assert len(world.active) == 3 and not world.failed


@pytest.mark.parametrize("cause", [Cause.CPU_BUSY, Cause.CPU_HOT, Cause.BENCHMARK])
def test_brief_causes_only_suspend(cause):
    world = Volunteer()
    world.give(world.app("t"))
    world.run(0.5)
    world.pause(tasks=Pause(cause))
    world.wait(3600)
    assert world.suspended == {"t1"} and not world.stopping


@pytest.mark.parametrize("what", ["task", "project"])
def test_suspended_task_gives_its_core_to_another_and_waits_its_turn(what):
    world = Volunteer(cores=1)
    world.give(world.app("a"))
    world.give(world.app("b", "q"))
    world.update("a1", hold=Hold.USER) if what == "task" else world.project("p", suspended=True)
    assert world.active == ["b1"]
    assert world.why("a1") == (r.Held(Hold.USER) if what == "task" else r.ProjectSuspended())
    world.update("a1", hold=None) if what == "task" else world.project("p", suspended=False)
    assert world.active == ["b1"] and isinstance(world.why("a1"), r.NeedsCpus)
    world.finish("b1")
    assert world.active == ["a1"] and not world.outcomes.get("a1")


def test_task_starts_when_its_files_have_come():
    world = Volunteer()
    world.give(world.app("t"), hold=Hold.DOWNLOADING)
    assert world.why("t1") == r.Held(Hold.DOWNLOADING)
    world.update("t1", hold=None)
    assert world.active == ["t1"]


def test_withdrawn_tasks_are_stopped_and_forgotten_and_may_come_again():
    world = Volunteer(cores=1)
    world.give(world.app("t"), 2)
    world.withdraw("t1", "t2", "unknown")
    assert world.stopping == {"t1": r.Withdrawn()} and world.host.explain("t2") is None
    world.receive([world.tasks["t1"]])
    world.leave()
    assert world.active == ["t1"] and not world.outcomes


def test_removed_project_takes_its_tasks_with_it():
    world = Volunteer(cores=1)
    world.give(world.app("t"), 2)
    world.send(e.ProjectRemoved("p"))
    world.leave()
    assert not world.running and world.host.idle()


def test_shutdown_stops_suspended_tasks_too_and_stores_the_usage():
    world = Volunteer(cores=1)
    world.give(world.app("t", checkpoint_s=None), 2)
    world.update("t1", hold=Hold.USER)
    world.wait(60)
    world.send(e.ShutdownAsked())
    assert world.stopping == dict.fromkeys(["t1", "t2"], r.ShuttingDown())
    world.leave()
    assert not world.failed and world.sent(c.StandingChanged)[-1].standing.usage > 0


@pytest.mark.parametrize(("threads", "feeder", "free"), [(4, 0, 3), (3, 1, 2)])
def test_task_that_the_cpu_limit_has_no_room_for_is_given_back_after_an_hour(threads, feeder, free):
    world = Volunteer(gpu("a"), max_cpus=3 * WHOLE)
    world.give(world.app("g", gpus=1, cpus=feeder))
    world.give(world.app("w", cpus=threads), 2)
    world.wait(3500)
    assert not world.failed
    world.wait(200)
    assert world.failed == dict.fromkeys(["w1", "w2"], r.NeedsCpus(threads * WHOLE, free * WHOLE, 3 * WHOLE, True))


def test_task_that_fits_the_cpu_limit_at_other_times_is_kept():
    world = Volunteer(max_cpus=2 * WHOLE, cpu_ceiling=4 * WHOLE)
    world.give(world.app("w", cpus=4))
    world.wait(8 * 3600)
    world.prefer(max_cpus=None)
    assert world.active == ["w1"]


def test_bound_above_what_other_programs_leave_is_tried_alone_but_a_known_peak_waits():
    world = Volunteer(ram=16)
    world.send(e.MachineChanged(Machine(4, 16 * GIB, ram_others_bytes=8 * GIB)))
    world.give(world.app("t", ram=12), 2)
    assert world.active == ["t1"]
    world.tell("t1", ram_bytes=10 * GIB)
    world.finish("t1")
    assert not world.active and world.why("t2") == r.NeedsRam(10 * GIB, 8 * GIB, 16 * GIB)
