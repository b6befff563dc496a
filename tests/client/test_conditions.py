"""When work may run, on a make-believe machine whose clock the tests move."""

import os
import shutil
import subprocess
import time

import pytest

from stoker._client import conditions as module
from stoker._client.conditions import Conditions
from stoker._client.context import Context
from stoker._client.controls import Activities, ModeView
from stoker._client.datadir import DataDir
from stoker._client.log import Log
from stoker._client.state import State
from stoker._model.events import Activity, Cause, Pause
from stoker._settings.records import Day, Options, Prefs
from stoker._wire.records import RunMode

TASKS, GPU, NETWORK = Activities
ALWAYS, AUTO, NEVER = RunMode
DAY_S = 86400
CORES = 4


class Machine:
    """It stands in for the module `time` too. Its day begins as a Sunday noon."""

    def __init__(self, root):
        self.root = root
        self.now = time.mktime((2030, 1, 6, 12, 0, 0, 0, 0, -1))
        self.tick = self.busy_s = self.tasks_s = self.own_s = 0.0
        self.time, self.monotonic, self.process_time = lambda: self.now, lambda: self.tick, lambda: self.own_s

    def start(self):
        folder = DataDir(self.root)
        self.context = Context(folder, State(folder), Log(lambda message: None))
        self.conditions = Conditions(self.context)

    def stop(self):
        self.conditions.close()
        self.context.state.commit()
        self.context.state.close()

    def prefer(self, **prefs):
        self.context.prefs = Prefs(**prefs)

    def configure(self, **options):
        self.context.options = Options(**options)

    def put(self, folder, **files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (self.root / folder / name).write_text(f"{value}\n")

    def type_on(self, terminal):
        folder, name = os.path.split(terminal)
        self.put(folder, **{name: ""})
        os.utime(self.root / terminal, (self.now, self.now))

    def after(self, seconds, others=0.0, tasks=0.0, own=0.0):
        """What is allowed after that long, in which others, our tasks and the client used so many cores."""
        self.now += seconds
        self.tick += seconds
        self.busy_s += seconds * (others + tasks + own)
        self.tasks_s += seconds * tasks
        self.own_s += seconds * own
        busy, idle = (round(each * os.sysconf("SC_CLK_TCK")) for each in (self.busy_s, CORES * self.tick - self.busy_s))
        self.put("proc", stat=f"cpu  {busy} 0 0 {idle} 0 0 0 0 0 0")
        return self.conditions.read(self.tasks_s)

    def causes(self, seconds=0, **load):
        activity = self.after(seconds, **load).activity
        return tuple(pause and pause.cause for pause in (activity.tasks, activity.gpu_tasks, activity.network))

    def stopped_during(self, seconds, **load):
        return [self.causes(1, **load)[0] is not None for _ in range(seconds)]

    def said(self):
        return [message.text for message in self.context.log.messages]


FREE = (None, None, None)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_DEVICE_ROOT", str(tmp_path))
    monkeypatch.setattr(module, "time", machine := Machine(tmp_path))
    machine.start()
    yield machine
    machine.stop()


def test_a_machine_that_nobody_uses_is_free(machine):
    machine.prefer(run_if_user_active=False, suspend_if_no_recent_input=1)
    assert machine.after(1) == (Activity(), 100, 100, 0.9)


@pytest.mark.parametrize(("of", "field"), [(TASKS, "tasks"), (GPU, "gpu_tasks"), (NETWORK, "network")])
def test_never_is_endless_and_outlasts_a_restart(machine, of, field):
    machine.conditions.set_mode(of, NEVER, 0)
    machine.stop()
    machine.start()
    assert machine.after(1).activity == Activity(**{field: Pause(Cause.USER, endless=True)})


def test_a_mode_for_a_while_ends_by_itself_whatever_the_calendar_does(machine):
    machine.conditions.set_mode(TASKS, ALWAYS, 0)
    machine.conditions.set_mode(TASKS, NEVER, 60)
    machine.now += DAY_S
    assert machine.after(45).activity.tasks == Pause(Cause.USER)
    assert machine.conditions.mode(TASKS) == ModeView(NEVER, ALWAYS, 15)
    assert machine.causes(15) == FREE
    assert machine.conditions.mode(TASKS) == ModeView(ALWAYS, ALWAYS, 0)


@pytest.mark.parametrize("duration_s", [0, 60])
def test_restore_undoes_the_last_change(machine, duration_s):
    machine.conditions.set_mode(GPU, ALWAYS, 0)
    machine.conditions.set_mode(GPU, NEVER, duration_s)
    for _ in range(2):
        machine.conditions.set_mode(GPU, None, 0)
        assert machine.conditions.mode(GPU) == ModeView(ALWAYS, ALWAYS, 0)


def test_always_sets_the_preferences_aside(machine):
    machine.prefer(run_if_user_active=False)
    machine.type_on("dev/tty1")
    assert machine.causes() == (Cause.USER_ACTIVE,) * 3
    for of in Activities:
        machine.conditions.set_mode(of, ALWAYS, 0)
    assert machine.causes() == FREE


def test_always_does_not_set_aside_the_delay_the_benchmarks_or_the_guard_on_unsigned_apps(machine):
    for of in Activities:
        machine.conditions.set_mode(of, ALWAYS, 0)
    machine.configure(start_delay=30)
    assert machine.causes(29) == (Cause.START_DELAY, None, None)
    assert machine.causes(1) == FREE
    machine.conditions.benchmarking = True
    machine.configure(unsigned_apps_ok=True)
    assert machine.causes() == (Cause.BENCHMARK, None, Cause.USER)


@pytest.mark.parametrize(
    ("start", "end", "hours"),
    [(0, 0, range(24)), (0, 24, range(24)), (24, 0, []), (8.5, 11, [9, 10]), (22, 2, [0, 1, 22, 23])],
)
def test_tasks_run_only_in_their_hours(machine, start, end, hours):
    machine.prefer(start_hour=start, end_hour=end)
    machine.now -= 13 * 3600
    causes = [machine.causes(3600) for _ in range(24)]
    assert causes == [FREE if hour in hours else (Cause.TIME_OF_DAY, None, None) for hour in range(24)]


def test_a_days_own_hours_go_before_the_usual_ones(machine):
    days = [Day(day_of_week=0, end_hour=24), Day(day_of_week=2, net_end_hour=6)]
    machine.prefer(start_hour=20, end_hour=6, days=days)
    assert machine.causes() == FREE
    assert machine.causes(DAY_S) == (Cause.TIME_OF_DAY, None, None)
    assert machine.causes(DAY_S) == (Cause.TIME_OF_DAY, None, Cause.TIME_OF_DAY)


def test_the_quota_stops_only_the_network(machine):
    machine.conditions.over_quota = True
    assert machine.causes() == (None, None, Cause.QUOTA)


def test_tasks_wait_while_the_machine_runs_on_its_own_battery(machine):
    machine.put("sys/class/power_supply/mouse", type="Battery", scope="Device", status="Discharging")
    assert machine.causes() == FREE
    machine.put("sys/class/power_supply/BAT0", type="Battery", status="Discharging")
    machine.put("sys/class/power_supply/AC", type="Mains", online=1)
    assert machine.causes(5) == FREE
    machine.put("sys/class/power_supply/AC", online=0)
    assert machine.causes(5) == (Cause.BATTERY, None, None)
    machine.prefer(run_on_batteries=True)
    assert machine.causes() == FREE


def test_typing_stops_gpu_tasks_and_lowers_the_limits_for_a_while(machine):
    machine.prefer(max_ncpus_pct=50, niu_max_ncpus_pct=75, cpu_usage_limit=80)
    machine.type_on("dev/pts/3")
    gpu_waits = Activity(gpu_tasks=Pause(Cause.USER_ACTIVE), cpu_fraction=0.8)
    assert machine.after(179) == (gpu_waits, 50, 80, 0.5)
    assert machine.after(1) == (Activity(cpu_fraction=0.8), 75, 80, 0.9)


def test_serial_lines_ignored_terminals_and_times_in_the_future_are_not_the_user(machine):
    machine.configure(ignored_ttys=["/dev/pts"])
    machine.now += DAY_S
    machine.type_on("dev/tty2")
    machine.now -= DAY_S
    for terminal in ("dev/ttyUSB0", "dev/tty", "dev/pts/0"):
        machine.type_on(terminal)
    assert machine.causes() == FREE


def test_a_mouse_that_we_may_open_counts(machine):
    machine.put("dev/input/by-path")
    os.mkfifo(mouse := machine.root / "dev/input/by-path/usb-event-mouse")
    assert machine.causes() == FREE
    mouse.write_bytes(b"moved")
    assert machine.causes(1) == (None, Cause.USER_ACTIVE, None)
    assert machine.causes(180) == FREE
    assert machine.said() == []


def test_a_keyboard_that_we_cannot_open_is_mentioned_once(machine):
    machine.put("dev/input/by-path")
    os.mknod(machine.root / "dev/input/by-path/usb-event-kbd", 0o140600)  # a socket, which not even root can open
    assert machine.causes() == machine.causes(60) == FREE
    (said,) = machine.said()
    assert "Only typing in terminals counts" in said


def test_tasks_wait_when_there_has_been_no_input_for_too_long(machine):
    machine.prefer(suspend_if_no_recent_input=10)
    machine.type_on("dev/tty1")
    assert machine.causes(599) == FREE
    assert machine.causes(2) == (Cause.NO_RECENT_INPUT, None, None)


def test_our_own_load_and_a_short_burst_stop_nothing(machine):
    assert not any(machine.stopped_during(30, tasks=2, own=1, others=0.9))
    assert not any(machine.stopped_during(20) + machine.stopped_during(2, others=4) + machine.stopped_during(20))


def test_a_load_that_wavers_about_the_limit_gives_one_pause(machine):
    machine.stopped_during(15)
    assert machine.causes(10, others=2) == (Cause.CPU_BUSY, None, None)
    for _ in range(5):
        assert all(machine.stopped_during(12, others=0.8) + machine.stopped_during(12, others=1.2))
    calming = machine.stopped_during(40, others=0.9)
    assert calming == sorted(calming, reverse=True)
    assert not calming[-1]


def test_the_limit_on_load_may_be_lifted_while_the_machine_is_not_in_use(machine):
    machine.prefer(niu_suspend_cpu_usage=0)
    assert not any(machine.stopped_during(15, others=4))
    machine.type_on("dev/tty1")
    assert machine.stopped_during(25, others=4)[-1]


@pytest.mark.parametrize(
    ("option", "causes"),
    [
        ("exclusive_apps", (Cause.EXCLUSIVE_APP, None, Cause.EXCLUSIVE_APP)),
        ("exclusive_gpu_apps", (None, Cause.EXCLUSIVE_APP, None)),
    ],
)
def test_work_waits_while_an_exclusive_app_runs(machine, option, causes):
    program = shutil.copy(shutil.which("sh"), machine.root / f"A-game-with-a-long-name-{os.getpid()}")
    machine.configure(**{option: [program.name.upper()]})
    assert machine.causes() == FREE
    with subprocess.Popen([program, "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as game:
        game.stdout.readline()
        assert machine.causes(5) == causes
    assert machine.causes(5) == FREE


def test_programs_are_not_listed_unless_one_is_exclusive(machine, monkeypatch):
    monkeypatch.setattr("psutil.process_iter", lambda *_: pytest.fail("listed"))
    assert machine.causes(60) == FREE


@pytest.mark.parametrize(
    ("folder", "label", "file"),
    [("hwmon/hwmon1", {"name": "k10temp"}, "temp2_input"), ("thermal/thermal_zone0", {"type": "cpu-thermal"}, "temp")],
)
def test_a_hot_processor_rests_until_it_is_ten_degrees_cooler(machine, folder, label, file):
    machine.configure(max_cpu_temperature=90)
    machine.conditions.set_mode(TASKS, ALWAYS, 0)
    machine.put("sys/class/hwmon/hwmon0", name="amdgpu", temp1_input=99000)
    seen = []
    for degrees in (89, 90, 81, 80, 89):
        machine.put(f"sys/class/{folder}", **label, **{file: degrees * 1000})
        seen.append(machine.causes(2)[0])
    assert seen == [None, Cause.CPU_HOT, Cause.CPU_HOT, None, None]


def test_a_temperature_limit_without_a_sensor_is_reported_once(machine):
    machine.configure(max_cpu_temperature=90)
    assert machine.causes(2) == machine.causes(2) == FREE
    (said,) = machine.said()
    assert said.startswith("<max_cpu_temperature> has no effect, since no sensor")


def test_days_off_lower_the_fractions_and_a_long_absence_does_not(machine):
    machine.after(0)
    machine.after(20)
    for days in (2, 400, -30):
        machine.stop()
        machine.now += days * DAY_S
        machine.start()
        assert machine.after(0).activity == Activity(cpu_fraction=0.82, gpu_fraction=0.82)
    assert machine.context.state.time_stats.total_duration == 20


def test_a_pause_lowers_only_its_own_fraction_and_seldom(machine):
    machine.conditions.set_mode(GPU, NEVER, DAY_S)
    seen = {machine.after(30).activity for _ in range(DAY_S // 30 // 4)}
    assert sorted((each.cpu_fraction, each.gpu_fraction) for each in seen) == [(1, 0.98), (1, 0.99), (1, 1)]
    stats = machine.context.state.time_stats
    assert (stats.total_active_duration, stats.total_gpu_active_duration) == (stats.total_duration, 0)


def test_time_stats_are_saved_each_minute_for_a_client_that_is_killed(machine):
    machine.stopped_during(60)
    machine.context.state.commit()
    machine.context.state.close()
    machine.start()
    assert machine.context.state.time_stats.previous_uptime == 60
