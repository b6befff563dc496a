import pytest

from stoker._model import reasons as r
from stoker._model.commands import CardChanged, VariantKeptOff
from stoker._model.devices import Health, Mode
from tests.core.world import World, gpu, tasks, variant


def on(*cards):
    return lambda task, start: bool(set(start.cards) & set(cards))


def troubles(world):
    return [(change.device, type(change.reason)) for change in world.changes if isinstance(change, CardChanged)]


def test_failed_task_waits_for_another_card_and_lets_others_use_the_first():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(3, gpus=1))
    world.fail("t1")
    assert world.places == {"t2": "b", "t3": "a"}
    assert world.why("t1").refusals == {"a": r.AlreadyFailed(), "b": r.InUse(("t2",))}
    world.exit("t2")
    assert world.places["t1"] == "b"


def test_nothing_starts_on_a_card_between_a_failure_and_its_check():
    world = World(gpu("a"), cores=2)
    world.receive(tasks(9, variant(gpus=0.5), variant()))
    world.answering = False
    world.fail("t1")
    assert world.places == {"t2": "a"}
    assert world.host.explain_card("a") == r.BeingChecked()


def test_check_that_began_before_a_failure_does_not_speak_for_it():
    world = World(gpu("a"))
    world.receive(tasks(2, gpus=0.5))
    world.answering = False
    world.fail("t1")
    world.fail("t2")
    world.answer()
    world.health["a"] = Health.FAILED
    world.answer()
    assert world.outcomes["t2"] == ["excused"] and "t2" not in world.failed


@pytest.mark.parametrize(
    ("health", "trouble"), [(Health.FAILED, r.ProbeFailed), (Health.BUSY, r.HeldByOther), (Health.FULL, r.CardFull)]
)
def test_only_card_that_fails_its_check_costs_no_job_and_returns_by_itself(health, trouble):
    world = World(gpu("a"))
    world.receive(tasks(3, gpus=1))
    world.health["a"] = health
    world.fail("t1")
    world.wait(600)
    assert not world.places and not world.failed
    del world.health["a"]
    world.wait(15)
    assert world.places == {"t1": "a"}
    assert troubles(world) == [("a", trouble), ("a", r.Restored)]


def test_lost_card_has_its_tasks_stopped_and_is_checked_when_it_returns():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(3, gpus=1))
    world.change("a", lost=True, fault="gone")
    assert world.stopping == {"t1": r.CardTrouble("a", r.Faulty("gone"))}
    world.fail("t1")
    world.answering = False
    world.change("a", lost=False, fault=None)
    assert world.places == {"t2": "b"}
    world.answer()
    assert world.places == {"t2": "b", "t1": "a"}


def test_driver_that_does_not_answer_stops_no_task_that_has_nowhere_else_to_go():
    world = World(gpu("a"))
    world.receive(tasks(2, gpus=0.5))
    world.change("a", fault="the driver did not answer")
    world.wait(3600)
    assert not world.stopping and len(world.places) == 2


@pytest.mark.parametrize("bad", ["a", "ab", "abcdefg"])
def test_cards_that_fail_in_silence_cost_no_job_and_are_quarantined(bad):
    world = World(*map(gpu, "abcdefgh"))
    world.receive(tasks("warm1 warm2 warm3 warm4 warm5 warm6 warm7 warm8", gpus=1))
    world.play()
    world.receive(tasks(25, gpus=1))
    world.play(on(*bad))
    assert len(world.done) == 33 and not world.failed
    assert sorted(troubles(world)) == [(card, r.FailsTasks) for card in bad]


def test_bad_card_does_not_race_through_the_queue_while_the_good_one_is_busy():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(5000, gpus=1))
    while world.now < 3600:
        if on_a := [task for task, place in world.places.items() if place == "a"]:
            world.fail(*on_a)
        else:
            assert world.host.explain_card("a") == r.Slowed(len(world.outcomes))
            world.wait(world.wake_at - world.now)
    assert 100 < len(world.outcomes) < 300 and not world.failed


def test_broken_jobs_that_fail_everywhere_do_not_slow_the_cards():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(100, gpus=1))
    while world.places:
        world.fail(next(iter(world.places)))
    assert len(world.failed) == 100


def test_quarantine_ends_by_itself_and_doubles_if_the_card_is_still_bad():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(4, gpus=1))
    world.play(on("a"))
    assert world.host.explain_card("a") == r.FailsTasks(3, 30)
    world.wait(30)
    assert world.host.explain_card("a") == r.NoWork()
    world.receive(tasks("again", gpus=1))
    world.play(on("a"))
    assert world.host.explain_card("a") == r.FailsTasks(4, 60)
    world.order("a", "resume")
    assert world.host.explain_card("a") == r.NoWork()


@pytest.mark.parametrize("cards", ["a", "ab", "abcd"])
def test_a_dozen_broken_jobs_harm_no_card(cards):
    world = World(*map(gpu, cards))
    broken = [f"broken{number}" for number in range(12)]
    world.receive(tasks(" ".join(broken), gpus=1), tasks(8, gpus=1))
    world.play(lambda task, start: task in broken)
    assert sorted(world.failed) == sorted(broken) and len(world.done) == 8
    assert not troubles(world)
    assert all(len(world.outcomes[task]) >= min(2, len(cards)) for task in broken)


def test_job_that_takes_long_to_fail_is_tried_twice_and_on_each_model():
    world = World(*map(gpu, "abcd"), gpu("e", model="other"))
    world.receive(tasks(1, gpus=1))
    tried = ""
    while world.places:
        tried += world.places["t1"]
        world.wait(3600)
        world.fail("t1")
    assert tried == "abe"
    assert world.failed == {"t1": r.FailedEverywhere()}


def test_two_failures_settle_it_once_one_of_the_cards_has_worked_since():
    world = World(*map(gpu, "abc"))
    world.receive(tasks("broken quick slow next", gpus=1))
    world.fail("broken")
    world.exit("quick")
    world.fail("broken")
    assert not world.failed
    world.exit("next")
    assert world.failed == {"broken": r.FailedEverywhere()}


def test_failure_is_final_if_no_other_card_is_worth_waiting_for():
    world = World(gpu("a"), gpu("b", mode=Mode.PROHIBITED), gpu("c", vram=4), gpu("d", used=23))
    world.receive(tasks(1, vram=8))
    world.fail("t1")
    assert world.failed == {"t1": r.FailedEverywhere()}


@pytest.mark.parametrize("absence", [{"lost": True, "fault": "gone"}, {"mode": Mode.PROHIBITED}, {"used": 23}])
@pytest.mark.parametrize(("away_s", "failed"), [(20, 0), (31, 1)])
def test_card_that_was_working_is_given_time_to_return_for_a_second_opinion(absence, away_s, failed):
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(2, gpus=1, vram=8))
    world.exit("t2")
    world.change("b", **absence)
    world.wait(600)
    world.fail("t1")
    world.wait(away_s)
    world.change("b", lost=False, fault=None, mode=Mode.DEFAULT, used=0)
    assert len(world.failed) == failed
    assert world.places == ({} if failed else {"t1": "b"})


@pytest.mark.parametrize("small", [{"vram": 8}, {"used": 18}], ids=["smaller", "fuller"])
def test_card_of_the_same_model_with_more_memory_gets_a_try(small):
    world = World(gpu("a", **small), gpu("b", **small), gpu("c"))
    world.receive(tasks("large", gpus=1))
    for _ in range(2):
        world.wait(100)
        world.fail("large")
    assert world.places == {"large": "c"}


def test_job_that_times_out_on_two_bad_cards_is_tried_on_one_that_works_and_then_no_more():
    world = World(*map(gpu, "abcd"))
    world.receive(tasks("job", gpus=1, limit=5))
    world.wait(5)
    world.fail("job")
    world.receive(tasks(3, gpus=1))
    world.exit("t2", "t3")
    world.wait(5)
    world.fail("job")
    assert world.places == {"t1": "a", "job": "c"}
    world.wait(5)
    world.fail("job")
    assert world.failed == {"job": r.FailedEverywhere()}


def test_job_whose_memory_another_program_took_is_not_to_blame():
    world = World(gpu("a"))
    world.receive(tasks(1, vram=10))
    world.change("a", used=21)
    world.fail("t1")
    assert world.outcomes == {"t1": ["excused"]} and not world.places
    world.change("a", used=0)
    assert world.places == {"t1": "a"}


def test_variant_that_fails_on_one_model_is_kept_off_that_model_only():
    world = World(gpu("a", model="old"), gpu("b", model="old"), gpu("c"))
    world.receive(tasks(12, gpus=1))
    world.play(on("a", "b"))
    assert len(world.done) == 12 and not troubles(world)
    world.receive(tasks("x y", gpus=1), tasks("other", name="other", gpus=1))
    assert world.places == {"x": "c", "other": "a"}
    assert world.host.explain_card("b") == r.KeptOff("gpu", "old", 30)


def test_broken_gpu_variant_falls_back_to_the_cpu_variant():
    world = World(gpu("a"), cores=2)
    world.receive(tasks(10, variant(gpus=1), variant()))
    world.play(on("a"))
    assert len(world.done) == 10 and not troubles(world)
    assert VariantKeptOff(r.KeptOff("gpu", "big", 30)) in world.changes


@pytest.mark.parametrize("bad", "abc")
def test_wide_tasks_find_their_way_around_one_bad_card(bad):
    world = World(*map(gpu, "abc"))
    world.receive(tasks(6, gpus=2))
    world.play(on(bad))
    assert len(world.done) == 6


def test_job_that_keeps_upsetting_its_card_fails_in_the_end():
    world = World(gpu("a"))
    world.receive(tasks(1, gpus=1))
    while world.places:
        world.health["a"] = Health.FAILED
        world.fail("t1")
        world.health.clear()
        world.wait(15)
    assert world.failed == {"t1": r.TooManyExcuses()}


def test_job_that_keeps_knocking_its_card_out_fails_in_the_end():
    world = World(gpu("a"))
    world.receive(tasks(1, gpus=1))
    for _ in range(10):
        world.change("a", lost=True, fault="gone")
        world.fail("t1")
        world.change("a", lost=False, fault=None)
    assert world.failed == {"t1": r.TooManyExcuses()}


def test_retry_that_has_waited_long_survives_a_short_pause_of_the_good_card():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(2, gpus=1))
    world.fail("t1")
    world.wait(3600)
    world.order("b", "pause")
    world.wait(5)
    world.order("b", "resume")
    world.exit("t2")
    assert world.places == {"t1": "b"}


def test_good_card_that_our_own_unseen_job_has_filled_is_still_waited_for():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(2, gpus=1))
    world.change("b", used=23.9)
    world.fail("t1")
    world.wait(3600)
    assert not world.failed


def test_two_cards_that_fail_slowly_do_not_confirm_each_other():
    world = World(*map(gpu, "abcd"))
    world.receive(tasks(30, gpus=1))
    for _ in range(20):
        world.wait(61)
        world.fail(*(task for task, place in world.places.items() if place in "ab"))
    world.play(on("a", "b"))
    assert len(world.done) == 30


def test_strikes_count_only_while_the_card_does_no_good_work():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks("x slow y z good", gpus=1))
    for task in "xyz":
        world.fail(task)
    world.exit("good")
    world.play()  # the three succeed elsewhere, but the card has worked since
    for round_ in range(2):  # two strikes, and then a success
        world.receive(tasks(f"p{round_} long{round_} q{round_}", gpus=1))
        world.play(on("a"))
        world.receive(tasks(f"good{round_}", gpus=1))
        world.play()
    assert len(world.done) == 13 and not troubles(world)


def test_card_that_our_own_jobs_have_filled_is_not_in_trouble():
    world = World(gpu("a"))
    world.receive(tasks(2, gpus=0.5))
    world.health["a"] = Health.FULL
    world.fail("t1")
    assert list(world.failed) == ["t1"] and not troubles(world)


def test_card_must_pass_a_check_after_its_rest():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(4, gpus=1))
    world.play(on("a"))
    world.health["a"] = Health.FAILED
    world.wait(30)
    assert world.host.explain_card("a") == r.ProbeFailed("error 999")


@pytest.mark.parametrize("needs", [{"ram": 30}, {"cpus": 4}])
def test_retry_that_waits_for_a_busy_card_does_not_idle_the_other(needs):
    world = World(gpu("a"), gpu("b"), ram=64, cores=8, max_cpus=8)
    world.receive(tasks("broken long", gpus=1, **needs), tasks(10, gpus=1, **needs))
    world.fail("broken")
    for number in range(1, 11):
        world.exit(f"t{number}")
    world.exit("long")
    assert world.places == {"broken": "b"}
