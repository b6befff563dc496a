from stoker._model import reasons as r
from stoker._model.events import Activity, ActivityChanged, Cause, Pause, ShutdownAsked
from tests.core.world import World, gpu, tasks, variant


def test_stopped_task_keeps_its_card_until_it_exits_and_delays_no_other():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks("stuck", gpus=1, limit=10), tasks(3, gpus=1))
    world.wait(9)
    assert not world.stopping
    world.wait(60)
    assert world.stopping == {"stuck": r.TimedOut(10)}
    world.exit("t1")
    assert world.places == {"stuck": "a", "t2": "b"}


def test_a_paused_batch_stays_in_memory_and_its_time_limits_stand_still():
    world = World(gpu("a"))
    world.receive(tasks(2, gpus=1, limit=10))
    world.send(ActivityChanged(Activity(tasks=Pause(Cause.USER, endless=True))))
    world.wait(3600)
    assert world.suspended == {"t1"} and not world.stopping
    world.send(ActivityChanged(Activity(tasks=Pause(Cause.USER, endless=False))))
    assert not world.suspended and not world.stopping
    world.exit("t1")
    assert not world.running


def test_time_out_is_a_failure_and_is_tried_on_only_one_more_card():
    world = World(*map(gpu, "abcd"))
    world.receive(tasks(1, gpus=1, limit=5))
    for _ in range(2):
        world.wait(5)
        world.fail("t1")
    assert world.failed == {"t1": r.FailedEverywhere()}


def test_drained_card_finishes_its_task_and_takes_no_more():
    world = World(gpu("a"))
    world.receive(tasks(2, gpus=1))
    world.order("a", "drain")
    world.wait(3600)
    assert not world.stopping and not world.suspended
    world.exit("t1")
    assert world.why("t2").refusals == {"a": r.Draining()}
    world.order("a", "resume")
    assert world.places == {"t2": "a"}


def test_short_pause_loses_no_work_and_no_time():
    world = World(gpu("a"))
    world.receive(tasks(1, gpus=1, limit=5))
    world.wait(4)
    world.order("a", "pause")
    world.wait(3)
    assert world.suspended == {"t1"}
    world.order("a", "resume")
    world.wait(0.9)
    assert not world.suspended and not world.stopping
    world.wait(0.2)
    assert world.stopping == {"t1": r.TimedOut(5)}


def test_long_pause_frees_the_card_and_moves_its_task():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(1, gpus=1))
    world.order("a", "pause", keep_s=10)
    world.wait(10)
    assert world.stopping == {"t1": r.CardTrouble("a", r.Paused())}
    world.fail("t1")
    assert world.places == {"t1": "b"} and world.outcomes == {"t1": ["stopped"]}


def test_hot_card_rests_until_it_is_ten_degrees_cooler():
    world = World(gpu("a", temperature_c=84), max_temperature=85)
    world.receive(tasks(1, gpus=0.5))
    world.change("a", temperature_c=85)
    world.change("a", temperature_c=76)
    world.receive(tasks("t2", gpus=0.5))
    assert world.suspended == {"t1"} and world.why("t2").refusals == {"a": r.TooHot(85, 75)}
    world.change("a", temperature_c=75)
    assert not world.suspended and len(world.places) == 2


def test_shutdown_stops_everything_blames_nothing_and_keeps_a_late_success():
    world = World(gpu("a"), cores=2)
    world.receive(tasks(9, variant(gpus=1), variant()))
    world.send(ShutdownAsked())
    assert world.stopping == dict.fromkeys(["t1", "t2"], r.ShuttingDown())
    del world.stopping["t2"]  # it ended before the signal reached it
    world.exit("t1", "t2")
    assert world.outcomes == {"t1": ["stopped"], "t2": ["succeeded"]} and not world.places


def test_slow_cpu_run_moves_to_a_card_that_has_nothing_left_to_do():
    world = World(gpu("a"), cores=2)
    world.receive(tasks(2, variant(gpus=1), variant()))
    world.wait(60)
    world.exit("t1")
    world.wait(85)
    assert not world.stopping
    world.wait(10)
    assert world.stopping == {"t2": r.SoonerOnGpu()}
    world.fail("t2")
    assert world.places == {"t2": "a"}


def test_cpu_run_that_is_nearly_done_stays():
    world = World(gpu("a"), cores=2)
    world.receive(tasks(5, variant(gpus=1), variant()))
    for seconds, task in ((100, "t1"), (20, "t2"), (80, "t3")):
        world.wait(seconds)
        world.exit(task)
    world.wait(30)
    world.exit("t5")
    world.wait(3600)
    assert world.places == {"t4": ""} and not world.stopping


def test_tasks_on_a_hung_card_move_once_another_card_is_free():
    world = World(gpu("a"), gpu("b"))
    world.receive(tasks(4, gpus=0.5))
    world.change("a", fault="no answer")
    trouble = r.CardTrouble("a", r.Faulty("no answer"))
    assert world.host.explain("t1") == trouble
    world.exit("t2", "t4")
    world.wait(29)
    assert not world.stopping
    world.wait(1)
    assert world.stopping == {"t1": trouble, "t3": trouble}
    world.fail("t1")
    assert world.places == {"t3": "a", "t1": "b"}


def test_task_on_a_hot_card_moves_when_it_has_waited_as_long_as_it_ran():
    world = World(gpu("a", temperature_c=60), gpu("b"), max_temperature=85)
    world.receive(tasks(1, gpus=1))
    world.wait(500)
    world.change("a", temperature_c=95)
    world.wait(499)
    assert not world.stopping
    world.wait(2)
    world.fail("t1")
    assert world.places == {"t1": "b"} and world.outcomes == {"t1": ["stopped"]}
