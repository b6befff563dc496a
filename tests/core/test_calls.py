"""When projects are called: reports, back-offs and delays."""

import pytest

from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.events import Cause, Pause
from stoker._model.projects import CPU, Errand, Standing
from tests.core.volunteer import DAY, HOUR, Volunteer
from tests.core.world import gpu


def wait_for_call(world, project="p"):
    began = world.now
    while project not in world.calls:
        assert world.now < began + 2 * DAY
        world.wait(world.wake_at - world.now)
    return world.now - began


def waits(world, count, **reply):
    found = []
    for _ in range(count):
        world.reply("p", **reply)
        found.append(wait_for_call(world))
    return found


def doubles(found, first_s, longest_s):
    return all(0.74 <= wait_s / min(first_s * 2**number, longest_s) <= 1 for number, wait_s in enumerate(found))


def test_failed_calls_back_off_to_hours_and_differently_for_each_project():
    world = Volunteer(cores=2)
    world.project("p")
    assert doubles(waits(world, 10, problem="down"), 60, 4 * HOUR)
    world.project("q")
    for project in "pq":
        world.reply(project, problem="down")
    assert world.why_not().failures == 11 and world.why_not("q").failures == 1
    assert (world.why_not("q").wait_s / 60) != pytest.approx(world.why_not().wait_s / (4 * HOUR), abs=1e-3)


def test_empty_replies_back_off_briefly_for_a_resource_that_was_served_and_a_finished_task_ends_that():
    world = Volunteer(cores=2)
    app = world.app("t", hours=90)
    world.give(app)
    world.serve(app)
    assert doubles(waits(world, 9), 30, HOUR)
    world.reply("p")
    assert isinstance(world.why_not(), r.BackedOff)
    world.exit("t1")
    assert world.calls["p"].asks[CPU].instances == 2


def test_back_off_for_one_resource_leaves_the_other_alone():
    world = Volunteer(gpu("a"), cores=2)
    world.serve(world.app("t"))
    world.run(24, step_s=1800)
    calls = world.sent(c.ContactProject)
    assert len(world.done) == 48 and sum("nvidia" in call.asks for call in calls) <= 11


def test_users_update_clears_back_offs_but_not_the_servers_delay():
    world = Volunteer()
    world.project("p")
    waits(world, 6, problem="down")
    world.reply("p", problem="down", delay_s=20)
    world.send(e.ContactAsked("p", Errand.USER))
    assert wait_for_call(world) == pytest.approx(20, abs=0.01) and world.calls["p"].errand is Errand.USER


def test_being_too_early_is_no_empty_reply():
    world = Volunteer()
    world.project("p")
    assert waits(world, 3, too_recent=True, delay_s=7) == pytest.approx([7] * 3)


def test_project_is_called_back_when_it_asks():
    world = Volunteer()
    world.project("p", no_new_work=True)
    world.send(e.ContactAsked("p", Errand.TRICKLE))
    assert waits(world, 1, call_back_s=900) == pytest.approx([900]) and world.calls["p"].errand is Errand.PROJECT
    world.reply("p")
    world.wait(DAY)
    assert not world.calls


def test_call_that_is_asked_for_during_another_follows_it():
    world = Volunteer()
    world.project("p")
    world.send(e.ContactAsked("p", Errand.TRICKLE))
    world.reply("p")
    assert world.calls["p"].errand is Errand.TRICKLE


def test_slow_project_leaves_no_device_idle():
    world = Volunteer()
    world.project("slow")
    app = world.app("t")
    world.serve(app)
    world.wait(11)
    world.answer_calls()
    assert world.count(app) == 4 and world.why_not("slow") in (r.Calling(Errand.WORK), r.BufferFull())


def test_only_the_user_can_have_a_project_called_while_the_network_is_paused():
    world = Volunteer()
    pause = Pause(Cause.TIME_OF_DAY)
    world.pause(network=pause)
    world.project("p")
    world.send(e.ContactAsked("p", Errand.TRICKLE))
    assert not world.calls and world.why_not() == r.NetworkPaused(pause)
    world.send(e.ContactAsked("p", Errand.USER))
    world.reply("p", problem="down")
    world.wait(DAY)
    assert not world.calls
    world.pause()
    assert world.calls


@pytest.mark.parametrize(
    ("tasks", "finished", "days", "urgent", "wait_s"),
    [(2, 1, 9, False, HOUR), (2, 1, 9, True, 0), (2, 1, 0.04, False, 0), (1, 1, 9, False, 0), (65, 64, 9, False, 0)],
    ids=["usual", "urgent", "due", "last", "many"],
)
def test_when_finished_tasks_are_reported(tasks, finished, days, urgent, wait_s):
    world = Volunteer(cores=1)
    world.give(world.app("t", hours=0.01, days=days), tasks)
    for name in list(world.tasks)[:finished]:
        assert not world.calls
        world.exit(name)
        world.report(name, urgent=urgent)
    assert wait_for_call(world) == pytest.approx(wait_s) and world.calls["p"].errand is Errand.REPORT


def test_report_is_repeated_until_it_is_acknowledged():
    world = Volunteer()
    world.give(world.app("t"))
    world.finish("t1")
    assert waits(world, 2, acknowledged=()) == pytest.approx([60, 60]) and not world.host.idle()
    world.reply("p", acknowledged=("t1",))
    world.wait(DAY)
    assert not world.calls and world.host.idle()


def test_standing_is_stored_when_it_changes_and_holds_after_a_restart():
    world = Volunteer()
    world.project("p")
    world.reply("p", delay_s=500)
    standing = world.sent(c.StandingChanged)[-1].standing
    again = Volunteer()
    again.project("p", standing)
    assert wait_for_call(again) == pytest.approx(500, abs=0.1) and CPU in standing.backoffs


def test_usage_is_stored_about_once_an_hour():
    world = Volunteer()
    world.give(world.app("t", hours=0.5), 99)
    world.run(6)
    assert 4 <= len(world.sent(c.StandingChanged)) <= 7


def test_idle_only_when_every_project_has_been_asked_since_its_last_task():
    world = Volunteer(cores=1)
    world.project("p")
    world.project("q")
    world.reply("p", *world.make(world.app("t")), delay_s=7)
    world.exit("t1")
    world.reply("q", problem="down")
    assert not world.host.idle()
    wait_for_call(world)
    assert not world.host.idle()
    world.reply("p")
    assert world.host.idle()


def test_project_that_the_core_has_not_heard_of_yet_can_be_asked_about():
    host = Volunteer().host
    assert (host.explain_fetch("p"), host.standing("p"), host.priority("p")) == ({}, Standing(), 0)
