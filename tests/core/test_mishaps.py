"""Projects' tasks that fail, freeze, overrun, lose their card or ask to be started again; and estimates."""

import pytest

from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.devices import Health, Mode
from stoker._model.work import Progress
from tests.core.volunteer import DAY, FLOPS, HOUR, Volunteer
from tests.core.world import gpu

SAVED = Progress(fraction=0.5, elapsed_s=5 * HOUR, saved_s=5 * HOUR, saved_fraction=0.5)


def starts(world):
    return [(start.task, "".join(start.cards), start.afresh) for start in world.sent(c.StartTask)]


@pytest.mark.parametrize(
    ("facts", "health", "reason"),
    [
        ({"mode": Mode.PROHIBITED}, Health.OK, r.Prohibited),
        ({"mode": Mode.EXCLUSIVE}, Health.BUSY, r.HeldByOther),
        ({"used": 23}, Health.OK, r.NeedsVram),
        ({"lost": True, "fault": "gone"}, Health.OK, r.Faulty),
    ],
)
def test_card_that_cannot_be_used_costs_no_task_and_is_used_once_it_can(facts, health, reason):
    world = Volunteer(gpu("a"), gpu("b"))
    world.give(world.app("g", gpus=1, vram=8), 20)
    world.health["a"] = health
    world.change("a", **facts)
    world.fail("g1")
    world.wait(300)
    assert world.places == {"g2": "b"} and isinstance(world.host.explain_card("a"), reason)
    world.health.clear()
    world.change("a", mode=Mode.DEFAULT, used=0, lost=False, fault=None)
    world.wait(15)
    assert len(world.places) == 2 and not world.failed


def test_exclusive_card_takes_one_half_and_only_a_large_card_takes_a_large_task():
    world = Volunteer(gpu("a", vram=8, mode=Mode.EXCLUSIVE), gpu("b"))
    world.give(world.app("large", gpus=1, vram=12), 2)
    world.give(world.app("half", gpus=0.5), 2)
    assert world.places == {"large1": "b", "half1": "a"}


def test_task_gets_two_cards_together():
    world = Volunteer(*map(gpu, "abc"))
    world.give(world.app("pair", gpus=2), 2)
    assert world.places == {"pair1": "ab"}


def test_task_that_ignores_its_stop_delays_only_its_own_card():
    world = Volunteer(gpu("a"), gpu("b"))
    world.give(world.app("g", gpus=1), 4)
    world.withdraw("g1")
    world.finish("g2")
    assert world.places == {"g1": "a", "g3": "b"}


def test_app_that_fails_on_the_old_model_is_kept_off_it_and_no_task_fails():
    world = Volunteer(gpu("a", model="old"), gpu("b", model="new"), gpu("c", model="large"))
    world.give(world.app("g", gpus=1), 12)
    world.play(lambda task, start: start.cards == ("a",))
    assert len(world.done) == 12 and c.VariantKeptOff(r.KeptOff("g", "old", 30)) in world.changes


def test_task_that_asks_to_be_retried_tries_another_card_at_once():
    world = Volunteer(gpu("a"), gpu("b"))
    world.give(world.app("g", gpus=1))
    world.exit("g1", retry_after_s=600)
    assert world.places == {"g1": "b"} and [check.device for check in world.sent(c.CheckDevice)] == ["a"]
    world.exit("g1", retry_after_s=600)
    assert world.why("g1").refusals == dict.fromkeys("ab", r.AskedToWait(600))
    world.wait(601)
    assert world.active == ["g1"] and world.outcomes == {"g1": ["stopped"] * 2}


def test_cpu_task_that_asks_to_be_retried_waits_and_others_run():
    world = Volunteer(cores=1)
    world.give(world.app("t"), 2)
    world.exit("t1", retry_after_s=300)
    world.finish("t2")
    world.wait(299)
    assert world.why("t1") == r.AskedToWait(300)
    world.wait(2)
    assert world.active == ["t1"]


def test_card_that_keeps_turning_tasks_away_while_they_succeed_elsewhere_is_quarantined():
    world = Volunteer(gpu("a"), gpu("b"))
    world.give(world.app("g", gpus=1), 5)
    while world.running:
        name = min(world.places, key=world.places.get)
        world.exit(name, retry_after_s=600) if world.places[name] == "a" else world.finish(name)
    assert len(world.done) == 5 and isinstance(world.host.explain_card("a"), r.FailsTasks)


@pytest.mark.parametrize("needs", [{}, {"gpus": 1}], ids=["cpu", "gpu"])
def test_broken_app_burns_three_tasks_and_then_one_after_each_longer_rest(needs):
    world = Volunteer(gpu("a"), cores=1)
    app = world.app("t", **needs)
    world.give(app, 50)
    while world.active:
        world.fail(*world.active)
    world.serve(app)
    assert len(world.failed) == 3 and world.why("t9") == r.KeepsFailing("t", 3, 30) == world.why_not("p", app.resource)
    world.wait(30)
    world.fail(*world.active)
    world.wait(59)
    assert len(world.failed) == 4 and not world.active
    world.wait(1)
    world.finish(*world.active)
    for _ in range(2):
        world.fail(*world.active)
    assert world.active


def test_after_its_rest_a_failing_app_runs_one_task_until_that_succeeds():
    world = Volunteer(cores=3)
    world.give(world.app("t"), 9)
    world.fail(*world.active)
    world.wait(30)
    assert world.active == ["t4"]
    world.finish("t4")
    assert len(world.active) == 3


def test_losing_its_card_again_and_again_never_fails_a_task():
    world = Volunteer(gpu("a"))
    world.give(world.app("g", gpus=1))
    for _ in range(12):
        world.change("a", lost=True, fault="gone")
        world.leave()
        world.change("a", lost=False, fault=None)
    assert world.active == ["g1"]


@pytest.mark.parametrize(("model", "afresh"), [("x", False), ("y", True)])
def test_checkpoint_survives_only_on_the_same_model(model, afresh):
    world = Volunteer(gpu("a", model=model))
    world.give(world.app("g", hours=10, gpus=1), last_cards=("gone",), last_model="x", progress=SAVED)
    assert starts(world) == [("g1", "a", afresh)]


def test_task_with_much_saved_waits_for_its_busy_model():
    world = Volunteer(gpu("a", model="x"), gpu("b", model="y"))
    app = world.app("g", hours=10, gpus=1)
    world.give(app)
    world.give(app, last_cards=("a",), progress=SAVED)
    assert world.why("g2").refusals["b"] == r.SavedElsewhere("x", 5 * HOUR)
    world.give(app, last_cards=("a",), progress=Progress(elapsed_s=60, saved_s=60))
    world.finish("g1")
    assert starts(world)[1:] == [("g3", "b", True), ("g2", "a", False)]


def test_task_waits_for_a_paused_model_as_long_as_it_had_run():
    world = Volunteer(gpu("a", model="x"), gpu("b", model="y"))
    world.order("a", "pause")
    world.give(world.app("g", hours=10, gpus=1), last_cards=("a",), progress=SAVED)
    world.wait(5 * HOUR - 1)
    assert not world.running
    world.wait(2)
    assert starts(world) == [("g1", "b", True)]


def test_tasks_are_kept_for_a_missing_card_until_their_deadline():
    world = Volunteer()
    world.give(world.app("soon", days=1, gpus=1), progress=SAVED, last_model="big")
    world.give(world.app("later", days=3, gpus=1), progress=SAVED, last_model="big")
    world.wait(2 * DAY)
    assert world.failed == {"soon1": r.MissedDeadline(started=True, no_card=True)}
    world.plug(gpu("a"))
    assert starts(world) == [("later1", "a", False)]


def test_task_that_is_not_started_by_its_deadline_is_given_up_and_a_running_one_goes_on():
    world = Volunteer(cores=1)
    world.give(world.app("t", hours=30, days=1), 2)
    world.run(25, step_s=1800)
    assert world.failed == {"t2": r.MissedDeadline(started=False)} and world.active == ["t1"]


def test_silent_task_is_shown_and_restarted_but_not_for_ever():
    world = Volunteer(frozen_s=120)
    world.give(world.app("t"))
    world.tell("t1", silent_s=31)
    world.tell("t1", silent_s=40)
    assert world.sent(c.TaskStalled) == [c.TaskStalled("t1", r.Silent(31))] and world.host.explain("t1") == r.Silent(40)
    world.tell("t1", silent_s=0)
    assert isinstance(world.host.explain("t1"), r.Placed)
    for saved_s in (10, 20, 30, 30, 30):
        world.tell("t1", silent_s=121, elapsed_s=saved_s, saved_s=saved_s)
        assert world.stopping == {"t1": r.Silent(121)}
        world.leave()
    assert world.outcomes["t1"] == ["stopped"] * 4 + ["failed"] and world.failed == {"t1": r.Silent(121)}


def test_task_that_stands_still_for_an_hour_is_restarted_but_one_that_uses_cpu_is_not():
    world = Volunteer()
    world.give(world.app("t", hours=9), 2)
    for minutes in range(10, 71, 10):
        world.wait(600)
        world.tell("t1", elapsed_s=60 * minutes, cpu_s=5)
        world.tell("t2", elapsed_s=60 * minutes, cpu_s=minutes)
    assert list(world.stopping) == ["t1"] and isinstance(world.stopping["t1"], r.StandsStill)


def test_advancing_task_outlives_an_untested_speed_guess_and_then_the_limit_is_that_of_its_own_model():
    world = Volunteer(gpu("a", model="fast", peak_flops=1e17), gpu("b", model="slow", capability=(12, 0)))
    app = world.app("g", said=1e-4, slowness={"slow": 5}, facts={"flop_bound": 1e-3 * HOUR * FLOPS}, gpus=1)
    world.give(app, 7)
    world.run(6)
    assert len(world.done) == 7 and not world.disturbed
    world.give(app, 2)
    for name in world.active:
        world.tell(name, elapsed_s=11 * HOUR, fraction=0.5)
    ((name, reason),) = world.stopping.items()
    assert world.places[name] == "a" and reason.limit_s == pytest.approx(10 * HOUR, rel=0.01)


def test_time_limit_has_a_floor_and_running_out_of_time_fails_the_task():
    world = Volunteer()
    world.give(world.app("t", said=1 / HOUR, facts={"flop_bound": 2 * FLOPS}), 2)
    world.tell("t1", elapsed_s=1)
    world.finish("t1")
    world.tell("t2", elapsed_s=119, fraction=0.1)
    assert not world.stopping
    world.tell("t2", elapsed_s=121, fraction=0.2)
    world.leave()
    assert world.failed == {"t2": r.TimedOut(120)}


def test_one_result_corrects_its_own_app_and_no_other():
    world = Volunteer(cores=1)
    wrong, right = world.app("wrong", said=20), world.app("right", hours=2)
    world.receive(world.make(wrong, 3), world.make(right))
    assert world.host.remaining_s("wrong3") == pytest.approx(20 * HOUR)
    world.run(1)
    assert world.host.remaining_s("wrong3") == pytest.approx(HOUR, rel=0.01)
    assert world.host.remaining_s("right1") == pytest.approx(2 * HOUR)


def test_own_progress_outweighs_the_estimate_more_and_more():
    world = Volunteer()
    world.give(world.app("t", hours=96, said=1700, days=99))
    errors = []
    for fraction in (0.001, 0.03, 0.5):
        world.tell("t1", fraction=fraction, elapsed_s=fraction * 96 * HOUR)
        errors.append(world.host.remaining_s("t1") / ((1 - fraction) * 96 * HOUR))
    assert errors == sorted(errors, reverse=True) and errors[0] > 15 and errors[-1] < 1.02


def test_speed_is_learnt_for_each_model_and_share():
    world = Volunteer(gpu("a", model="fast"), gpu("b", model="slow"))
    world.give(world.app("g", slowness={"slow": 3}, gpus=0.5), 4)
    world.run(3)
    hours = {change.lesson.key: round(change.lesson.seconds_per_flop * FLOPS, 2) for change in world.sent(c.Learnt)}
    assert hours == {"g|fast|5000": 1, "g|slow|5000": 3}


def test_task_keeps_off_a_card_that_is_known_to_be_too_slow_for_its_deadline():
    world = Volunteer(gpu("a", model="fast"), gpu("b", model="slow"))
    app = world.app("g", slowness={"slow": 8}, gpus=1)
    world.give(app, 2)
    world.run(8)
    app.days = 0.25
    world.give(app, 2)
    assert world.places == {"g3": "a"} and world.why("g4").refusals["b"] == r.TooSlow()
