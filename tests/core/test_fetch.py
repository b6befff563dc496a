"""How much work is asked for, and of whom."""

import pytest

from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.devices import Device
from stoker._model.events import Cause, Pause
from stoker._model.projects import CPU, Bar, CardRule, Errand
from stoker._model.work import Hold, Progress
from tests.core.volunteer import DAY, HOUR, Volunteer
from tests.core.world import gpu

BUFFER = {"least_buffer_s": 4 * HOUR, "extra_buffer_s": 4 * HOUR}


def test_each_resource_is_asked_for_by_itself_and_cards_are_not_counted_in_cores():
    world = Volunteer(*map(gpu, "abcdefgh"), cores=4)
    cuda, cpu = world.app("g", gpus=1, cpus=0.2), world.app("c")
    world.serve(cuda, cpu)
    assert world.calls["p"].asks["nvidia"].instances == 8 and world.why_not("p", "nvidia") == r.Asking(8, 8)
    world.answer_calls()
    assert (world.count(cuda), world.count(cpu)) == (8, 3)


@pytest.mark.parametrize(("cards", "cpu_tasks"), [("a", 3), ("abcdefgh", 0)])
def test_no_work_is_fetched_for_cores_that_cards_will_take(cards, cpu_tasks):
    world = Volunteer(*map(gpu, cards), cores=4)
    cuda, cpu = world.app("g", gpus=1), world.app("c", hours=9)
    world.serve(cuda, cpu)
    world.run(3)
    assert world.held(cpu) == cpu_tasks and not world.disturbed
    assert world.why_not() == (r.BufferFull() if cpu_tasks else r.FeedsGpus())


def test_declared_accelerator_and_own_apps_get_work_like_any_other():
    world = Volunteer(Device(id="f", number=0, kind="fpga", model="fpga", declared=True), gpu("a"))
    app = world.app("mine", gpus=1, kind="fpga")
    world.serve(app, own_apps=True, variants={"mine": (app.variant,)})
    assert list(world.calls["p"].asks) == ["fpga"] and world.why_not("p", "nvidia") == r.Barred(Bar.NO_APPS)
    world.answer_calls()
    assert world.places == {"mine1": "f"}


def test_new_projects_share_the_idle_cores_and_do_not_each_fill_them():
    world = Volunteer(cores=8, **BUFFER)
    world.pause(network=Pause(Cause.USER))
    world.project("p", share=300)
    world.project("q")
    world.pause()
    assert [call.asks[CPU].instances for call in world.calls.values()] == [6, 2]


def test_buffer_is_filled_only_as_results_bear_the_estimate_out():
    world = Volunteer(cores=2, least_buffer_s=DAY)
    app = world.app("t", hours=4, said=0.1)
    world.serve(app)
    world.answer_calls()
    assert world.held(app) == 2 and world.why_not() == r.Untested()
    world.run(24)
    assert 12 <= world.held(app) <= 15


@pytest.mark.parametrize("said", [0.25, 1, 10])
def test_queue_follows_true_run_times_whatever_the_server_thinks(said):
    world = Volunteer(cores=2, **BUFFER)
    app = world.app("t", said=said)
    world.serve(app)
    world.run(10)
    sizes = []
    for _ in range(6):
        world.run(1)
        sizes.append(world.held(app))
    assert min(sizes) >= 8 and 14 <= max(sizes) <= 18


def test_no_more_is_fetched_than_deadlines_allow_beside_cards_that_take_half_the_cores():
    world = Volunteer(*map(gpu, "ab"), cores=4, least_buffer_s=DAY)
    cuda, cpu = world.app("g", "q", hours=8, gpus=1), world.app("c", days=0.5)
    world.serve(cuda)
    world.serve(cpu)
    world.run(30, step_s=1200)
    assert not (world.late or world.failed or world.disturbed) and world.count(cuda) == 2
    assert 8 <= world.held(cpu) <= 16 and world.why_not() == r.DeadlinesFull()


def test_project_with_short_deadlines_gets_its_share_beside_one_whose_long_task_fills_the_buffer():
    world = Volunteer(cores=1, **BUFFER)
    tight, long = world.app("t", hours=0.5, days=0.25), world.app("l", "q", hours=200, days=30)
    world.serve(long)
    world.serve(tight)
    world.run(72, step_s=1800)
    assert 50 <= len(world.done) <= 90 and len(world.disturbed) <= 6 and not world.late


def test_machine_that_is_often_off_holds_less():
    held = []
    for fraction in (1, 0.4):
        world = Volunteer(cores=1, least_buffer_s=2 * DAY)
        world.pause(cpu_fraction=fraction)
        app = world.app("t", days=2)
        world.serve(app)
        world.run(12, step_s=1800)
        held.append(world.held(app))
    assert held[0] > 20 and held[1] <= 0.25 * held[0]


def test_project_whose_tasks_cannot_be_finished_in_time_is_not_asked_again():
    world = Volunteer(cores=1)
    world.serve(world.app("t", hours=3, said=1, days=0.1))
    world.run(9)
    assert len(world.tasks) <= 2 and world.why_not() == r.TooSlow()


def test_work_comes_in_proportion_to_shares():
    world = Volunteer(cores=4, **BUFFER)
    apps = {share: world.app(f"s{share}-", f"p{share}", hours=hours) for share, hours in ((10, 2), (30, 1), (60, 3))}
    for share, app in apps.items():
        world.serve(app, share=share)
    world.run(72, step_s=1800)
    for share, app in apps.items():
        hours = sum(app.hours for name in world.done if world.apps[name] is app)
        assert hours / (4 * 72) == pytest.approx(share / 100, abs=0.04)


def test_capped_app_is_fetched_at_the_rate_at_which_it_runs():
    world = Volunteer(cores=24, extra_buffer_s=0.2 * DAY)
    app = world.app("x")
    world.serve(app, most_running_by_app={"x": 1})
    world.run(40, step_s=1800)
    assert world.count(app) == 1 and world.held(app) <= 7


def test_project_that_sends_only_its_capped_app_is_not_asked_for_the_idle_cores_for_ever():
    world = Volunteer(cores=24)
    capped, other = world.app("x"), world.app("y")
    world.serve(capped, most_running_by_app={"x": 1}, variants={"x": (capped.variant,), "y": (other.variant,)})
    world.run(3)
    assert len(world.tasks) < 50 and world.why_not() == r.Capped(1, "x")


def test_backup_with_a_lowered_cap_stops_fetching():
    world = Volunteer(gpu("a"), gpu("b"))
    app = world.app("g", hours=9, gpus=1, cpus=0.1)
    world.serve(app, share=0, most_running=2)
    world.run(1)
    world.project("p", most_running=1)
    world.run(3)
    assert len(world.tasks) == 2


def test_cap_is_filled_however_small_the_buffer():
    world = Volunteer(cores=16)
    app = world.app("t", cpus=2)
    world.serve(app, most_running=4, variants={"t": (app.variant,)})
    world.run(3)
    assert world.count(app) == 4


def test_shortfall_is_worked_out_for_each_card():
    world = Volunteer(*map(gpu, "abcde"), cores=8, **BUFFER)
    long, short = world.app("x", hours=90, gpus=1), world.app("y", "q", gpus=1)
    world.serve(long, card_rules=(CardRule(device="e", most_tasks=0),))
    world.serve(short, card_rules=tuple(CardRule(device=card, most_tasks=0) for card in "abcd"))
    world.run(14)
    assert world.held(long) == 4 and world.count(short) == 1 and 4 <= world.held(short) <= 9
    assert world.why_not("p", "nvidia") == r.BufferFull()


def test_project_that_is_excluded_from_every_card_says_so():
    world = Volunteer(gpu("a"))
    world.project("p", card_rules=(CardRule(device="a", most_tasks=0),))
    assert list(world.calls["p"].asks) == [CPU] and world.why_not("p", "nvidia") == r.NoDevice(1, {"a": r.Excluded()})


def test_free_half_of_a_card_is_idle():
    world = Volunteer(gpu("a"))
    app = world.app("g", hours=9, gpus=0.5)
    world.give(app)
    world.serve(app)
    assert world.calls["p"].asks["nvidia"].instances == 0.5


@pytest.mark.parametrize("needs", [{"cpus": 2}, {"ram": 7}], ids=["threads", "ram"])
def test_queued_tasks_that_do_not_fit_do_not_hide_an_idle_core(needs):
    world = Volunteer(cores=3, ram=16)
    big, small = world.app("big", hours=9, **needs), world.app("s", "q", ram=1)
    world.give(big, 9)
    world.serve(big)
    assert not world.calls
    world.serve(small)
    assert world.calls["q"].asks[CPU].instances == 1


@pytest.mark.parametrize("endless", [False, True])
def test_nothing_is_fetched_for_what_is_paused_without_end(endless):
    world = Volunteer(gpu("a"))
    pause = Pause(Cause.USER, endless)
    world.pause(gpu_tasks=pause)
    world.project("p")
    assert ("nvidia" in world.calls["p"].asks) != endless
    assert (world.why_not("p", "nvidia") == r.AllPaused(pause, gpus_only=True)) == endless


def test_fetch_follows_a_card_that_is_paused_ignored_or_new():
    world = Volunteer(*map(gpu, "abc"), ignored=frozenset("c"))
    world.order("b", "pause")
    app = world.app("g", hours=9, gpus=1)
    world.serve(app)
    world.answer_calls()
    assert world.held(app) == 1
    world.order("b", "resume")
    world.plug(gpu("d"))
    world.answer_calls()
    assert sorted(world.places.values()) == list("abd") and world.held(app) == 3


def test_unlike_cards_are_described_in_turn_until_one_gets_work_and_all_that_can_run_it_do():
    old, new = gpu("a", 11, model="old", capability=(6, 1)), gpu("b", 8, model="new", capability=(8, 9))
    world = Volunteer(old, new, gpu("c", 24, model="large", capability=(8, 6)))
    world.project("p", barred={CPU: Bar.NO_APPS})
    assert world.calls["p"].asks["nvidia"].card == "b"
    world.reply("p")
    assert world.calls["p"].asks["nvidia"].card == "c"
    world.reply("p", *world.make(world.app("g", gpus=1, vram=10), 1))
    ask = world.calls["p"].asks["nvidia"]
    assert world.places == {"g1": "a"} and (ask.card, ask.instances) == ("c", 1)


def test_model_that_an_app_is_kept_off_asks_for_nothing():
    world = Volunteer(gpu("a", model="old"), gpu("b"))
    app = world.app("g", gpus=1)
    world.give(app, 6)
    world.play(lambda task, start: start.cards == ("a",))
    world.wait(60)
    world.serve(app)
    ask = world.calls["p"].asks["nvidia"]
    assert (ask.card, ask.instances) == ("b", 1)


def test_backup_is_asked_only_for_devices_that_would_idle():
    world = Volunteer(cores=2, **BUFFER)
    main, spare = world.app("m"), world.app("b", "backup")
    world.serve(main)
    world.serve(spare, share=0)
    world.run(12)
    assert not world.held(spare) and world.why_not("backup") in (r.Backup(), r.BufferFull())
    world.servers["p"] = []
    world.run(12)
    assert world.count(spare) == world.held(spare) == 2


def test_tasks_that_are_downloading_count_as_work_unless_their_files_are_stuck():
    world = Volunteer(cores=1)
    world.give(world.app("t"), hold=Hold.DOWNLOADING)
    world.project("q")
    assert not world.calls
    world.project("p", no_new_work=False)
    world.send(e.TransfersChanged("p", stalled=True))
    assert list(world.calls) == ["q"] and world.why_not() == r.TransfersStalled()


@pytest.mark.parametrize(
    ("project", "preferences", "reason"),
    [
        ({"suspended": True}, {}, r.ProjectSuspended()),
        ({"no_new_work": True}, {}, r.NoNewWork()),
        ({"barred": {CPU: Bar.PREFERENCES}}, {}, r.Barred(Bar.PREFERENCES)),
        ({}, {"disk_full": True}, r.DiskFull()),
    ],
)
def test_every_refusal_to_fetch_has_its_reason(project, preferences, reason):
    world = Volunteer(**preferences)
    world.project("p", **project)
    assert not world.calls and world.why_not() == reason and world.host.idle()


def test_minimal_work_is_one_task_for_each_device():
    world = Volunteer(cores=2, minimal_work=True, **BUFFER)
    app = world.app("t")
    world.serve(app)
    world.run(10)
    assert world.held(app) == 2


def test_project_of_light_tasks_is_asked_for_one():
    world = Volunteer(cores=1, **BUFFER)
    app = world.app("sensor", hours=50, facts={"light": True})
    world.serve(app)
    world.run(3)
    assert world.held(app) == 1


def test_no_project_holds_much_more_than_a_thousand_tasks():
    world = Volunteer(least_buffer_s=DAY)
    app = world.app("t", hours=1 / HOUR)
    world.give(app, 9)
    while world.active:
        world.wait(1)
        world.exit(*world.active)
    world.serve(app)
    world.answer_calls()
    assert world.held(app) == 1000 and world.why_not() == r.TooManyTasks(1000)


@pytest.mark.parametrize("fetch_on_update", [False, True])
def test_users_update_can_fetch_out_of_turn(fetch_on_update):
    world = Volunteer(cores=1, fetch_on_update=fetch_on_update)
    world.project("owed")
    world.project("p", share=1)
    world.send(e.ContactAsked("p", Errand.USER))
    assert bool(world.calls["p"].asks) == fetch_on_update
    assert isinstance(world.why_not(), r.Asking if fetch_on_update else r.NotItsTurn)


def test_new_project_gets_a_task_though_the_buffer_is_full():
    world = Volunteer(cores=1)
    world.give(world.app("long", "old", hours=90))
    world.project("p")
    world.send(e.ContactAsked("p", Errand.ATTACH))
    assert list(world.calls["p"].asks) == [CPU] and len(world.sent(c.ContactProject)) == 1


def test_backup_waits_for_a_call_that_is_under_way_but_not_for_long():
    world = Volunteer(cores=1)
    world.project("main")
    world.reply("main")
    world.send(e.ContactAsked("main", Errand.TRICKLE))
    world.project("backup", share=0)
    assert list(world.calls) == ["main"] and world.why_not("backup") == r.Backup()
    world.wait(11)
    assert world.calls["backup"].asks[CPU].instances == 1


def test_backup_is_not_asked_on_the_strength_of_an_untested_estimate():
    world = Volunteer(cores=1)
    world.give(world.app("m", said=0.001))
    world.project("backup", share=0)
    world.wait(60)
    assert not world.calls
    world.finish("m1")
    assert world.calls["backup"].asks[CPU].instances == 1


def test_first_request_asks_for_cpu_work_though_there_are_as_many_cards_as_cores():
    world = Volunteer(gpu("a"), gpu("b"), cores=2)
    world.project("p")
    assert {resource: ask.instances for resource, ask in world.calls["p"].asks.items()} == {"nvidia": 2, CPU: 1}


@pytest.mark.parametrize("other_work", [False, True])
def test_tasks_wider_than_the_cores_that_cards_leave_are_fetched_only_if_nothing_else_fills_them(other_work):
    world = Volunteer(gpu("a"), **BUFFER)
    cuda, wide, narrow = world.app("g", "gpu", gpus=1), world.app("w", cpus=4), world.app("n", "narrow")
    for app in (cuda, wide, narrow) if other_work else (cuda, wide):
        world.serve(app)
    world.run(24)
    assert (world.count(cuda), world.count(wide), world.count(narrow)) == ((1, 0, 3) if other_work else (1, 1, 0))
    assert world.held(wide) == (not other_work) and "w1" in world.done


@pytest.mark.parametrize("endless", [False, True])
def test_cores_that_paused_cards_leave_get_work(endless):
    world = Volunteer(gpu("a"), gpu("b"))
    cuda, cpu = world.app("g", "gpu", hours=99, gpus=1), world.app("c")
    world.give(cuda, 2)
    world.serve(cpu)
    world.run(2)
    assert world.count(cpu) == 2
    world.pause(gpu_tasks=Pause(Cause.USER, endless))
    world.run(3)
    assert world.count(cpu) == 4


def test_backup_that_shares_a_card_lets_it_go_when_other_work_waits():
    world = Volunteer(gpu("a"))
    spare = world.app("b", "backup", gpus=0.5, cpus=0.1, checkpoint_s=None)
    world.serve(spare, share=0)
    world.answer_calls()
    world.give(world.app("m", hours=9, gpus=1))
    world.finish("b1")
    world.run(2)
    assert world.active == ["m1"] and sorted(world.tasks) == ["b1", "b2", "m1"]


def test_time_left_to_a_task_from_before_a_restart_is_not_taken_for_the_projects_deadline():
    world = Volunteer(cores=1)
    app = world.app("t", hours=2)
    world.give(world.app("t", hours=2, days=0.01), progress=Progress(fraction=0.9, elapsed_s=6480, saved_s=6480))
    world.run(1)
    world.serve(app)
    world.answer_calls()
    assert world.active == ["t2"]


def test_wide_tasks_are_fetched_though_narrow_ones_would_fill_every_gap_first():
    world = Volunteer(cores=8, **BUFFER)
    narrow, wide = world.app("n", "narrow", hours=5), world.app("w", cpus=8)
    for _ in range(8):
        world.give(narrow)
        world.run(2 / 3)
    world.serve(narrow)
    world.serve(wide)
    world.run(48)
    assert 16 <= sum(name.startswith("w") for name in world.done) <= 28


def test_buffer_that_is_longer_than_the_deadlines_is_not_filled_by_the_first_project_to_be_trusted():
    world = Volunteer(cores=2, least_buffer_s=3 * DAY)
    quick, slow = world.app("q", "quick", hours=0.5, days=2), world.app("s", "slow", hours=6, days=3)
    world.serve(quick)
    world.serve(slow)
    world.run(48, step_s=1800)
    hours = [sum(world.apps[name].hours for name in world.done if name[0] == letter) for letter in "qs"]
    assert max(hours) <= 54 and world.held(quick) <= 80 and not world.late


def test_capped_tasks_that_would_be_late_are_not_fetched_for_cores_that_another_app_could_use():
    world = Volunteer(cores=24)
    capped, other = world.app("x", hours=6, days=1), world.app("y")
    world.project("p", most_running_by_app={"x": 1})
    world.receive(world.make(capped, 4), world.make(other, 1))
    world.project("p", no_new_work=False)
    assert not world.calls and len(world.active) == 2
