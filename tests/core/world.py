"""A make-believe shell around the core. It checks the invariants after every step, so every scenario gets them free."""

from msgspec.structs import replace

from stoker._core import Host
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.devices import Checkup, Device, Health, Machine, Mode
from stoker._model.work import SLIVER, WHOLE, Demand, Exit, Task, Variant

GIB = 1 << 30


def gpu(name, vram=24, used=0, **facts):
    defaults = {"kind": "nvidia", "model": "big", "capability": (8, 9), "apis": {"cuda": 0}, "number": ord(name[0])}
    return Device(id=name, vram_bytes=int(vram * GIB), free_bytes=int((vram - used) * GIB), **defaults | facts)


def variant(name=None, gpus=0, cpus=1, vram=0, ram=0, limit=None, **more):
    share = SLIVER if vram and not gpus else int(min(gpus, 1) * WHOLE)
    cards = max(1, int(gpus)) if share else 0
    sizes = {"vram_bytes": int(vram * GIB), "ram_bytes": int(ram * GIB)}
    demand = Demand(cpus=int(cpus * WHOLE), cards=cards, share=share, **sizes, **more)
    return Variant(name or ("gpu" if cards else "cpu"), demand, limit)


def tasks(names, *variants, **needs):
    names = [f"t{number}" for number in range(1, names + 1)] if isinstance(names, int) else names.split()
    return [Task(name, variants or (variant(**needs),)) for name in names]


class World:
    def __init__(self, *devices, cores=4, ram=64, max_cpus=None, max_temperature=None):
        self.host = Host()
        self.now = 0.0
        self.devices = {device.id: device for device in devices}
        self.machine = Machine(cores, ram * GIB)
        self.preferences = e.Preferences(max_cpus and max_cpus * WHOLE, max_temperature)
        self.health = {}  # what a check of each card finds
        self.owners = {}
        self.answering = True  # whether checks and readings are answered at once
        self.unanswered = []
        self.running = {}
        self.suspended = set()
        self.stopping = {}
        self.waiting = {}
        self.tasks = {}
        self.outcomes = {}
        self.done = []
        self.failed = {}
        self.changes = []
        self.commands = []
        self.calls = {}  # under way, by project
        self.wake_at = None
        self.send(e.MachineChanged(self.machine), e.PreferencesChanged(self.preferences), self.reading())

    @property
    def places(self):
        """Each running task's cards as one string, which is empty on the CPU."""
        return {task: "".join(start.cards) for task, start in self.running.items()}

    def reading(self):
        return e.DevicesChanged(tuple(self.devices.values()), self.now, dict(self.owners))

    def receive(self, *groups):
        arrivals = [task for group in groups for task in group]
        self.tasks |= {task.id: task for task in arrivals}
        self.waiting |= dict.fromkeys(task.id for task in arrivals)
        self.send(e.TasksArrived(tuple(arrivals)))

    def exit(self, *names, status=0, **more):
        events = [e.TaskExited(name, Exit(status, stopped=name in self.stopping, **more)) for name in names]
        for name in names:
            del self.running[name]
            self.stopping.pop(name, None)
            self.suspended.discard(name)
        self.send(*events)

    def fail(self, *names):
        self.exit(*names, status=1)

    def change(self, name, used=None, **facts):
        device = self.devices[name]
        if used is not None:
            facts["free_bytes"] = device.vram_bytes - int(used * GIB)
        self.devices[name] = replace(device, **facts)
        self.send(self.reading())

    def plug(self, device):
        self.devices[device.id] = device
        self.send(self.reading())

    def order(self, name, order, keep_s=10):
        self.send(e.UserAsked(name, e.Order(order), keep_s))

    def wait(self, seconds):
        """Let time pass, waking the core only when it asked to be."""
        end = self.now + seconds
        while self.wake_at is not None and self.wake_at <= end:
            self.now = self.wake_at
            self.send(e.Woke())
        self.now = end

    def play(self, fails=lambda task, start: False):
        """Run to the end: a failure takes no time, and a success takes a second."""
        for _ in range(10_000):
            if failing := [task for task, start in self.running.items() if fails(task, start) or task in self.stopping]:
                self.fail(failing[0])
            elif self.running:
                self.wait(1)
                self.exit(next(iter(self.running)))
            elif self.waiting and self.wake_at is not None and self.now < 100_000:
                self.wait(self.wake_at - self.now)
            else:
                return
        raise AssertionError("it never ends")

    def answer(self):
        commands, self.unanswered = self.unanswered, []
        self.send(*map(self._answer_to, commands))

    def send(self, *events):
        self.now += 0.001
        step = self.host.handle(self.now, events)
        self._apply(step)
        self.check_allocation()
        repeat = self.host.handle(self.now, [e.Woke()])
        assert repeat == c.Step((), (), step.wake_at), "a step with no news did something"
        assert step.wake_at is None or step.wake_at > self.now
        if self.unanswered and self.answering:
            self.answer()

    def _answer_to(self, command):
        if isinstance(command, c.ReadDevices):
            return e.DevicesChanged(tuple(self.devices.values()), self.now, dict(self.owners))
        health = Health.FAILED if self.devices[command.device].fault else self.health.get(command.device, Health.OK)
        return e.DeviceChecked(command.device, Checkup(health, "error 999"))

    def _apply(self, step):
        self.wake_at = step.wake_at
        self.changes += step.changes
        self.commands += step.commands
        for change in step.changes:
            if isinstance(change, c.AttemptEnded):
                self.outcomes.setdefault(change.task, []).append(str(change.outcome))
                if change.outcome == "succeeded":
                    assert change.task not in self.done
                    self.done.append(change.task)
                else:
                    self.waiting[change.task] = None
            elif isinstance(change, c.TaskFailed):
                del self.waiting[change.task]
                self.failed[change.task] = change.reason
        for command in step.commands:
            match command:
                case c.StartTask():
                    del self.waiting[command.task]
                    self._check_start(command)
                    self.running[command.task] = command
                case c.StopTask():
                    assert command.task in self.running and command.task not in self.stopping
                    self.stopping[command.task] = command.reason
                case c.SuspendTask():
                    assert command.task in self.running.keys() - self.suspended
                    self.suspended.add(command.task)
                case c.ResumeTask():
                    self.suspended.remove(command.task)
                case c.ContactProject():
                    assert command.project not in self.calls, "two calls to one project at once"
                    self.calls[command.project] = command
                case _:
                    self.unanswered.append(command)

    def demands_on(self, card):
        return [start.variant.demand for start in self.running.values() if card in start.cards]

    def _check_start(self, start):
        demand = start.variant.demand
        assert start.variant in self.tasks[start.task].variants
        assert len(set(start.cards)) == demand.cards
        for device in map(self.devices.get, start.cards):
            assert not device.fault and not device.hidden_by and device.mode != Mode.PROHIBITED
            assert device.mode != Mode.EXCLUSIVE or not self.demands_on(device.id)
            assert not demand.min_capability or device.capability >= demand.min_capability
        if not start.cards:
            cpus = sum(other.variant.demand.cpus for other in self.running.values())
            assert cpus < self.machine.cores * WHOLE, "a CPU task started with no core free"
            assert cpus + demand.cpus < (self.machine.cores + 1) * WHOLE

    def check_allocation(self):
        demands = [start.variant.demand for start in self.running.values()]
        assert sum(demand.ram_bytes for demand in demands) <= self.machine.ram_bytes
        if self.preferences.max_cpus:
            assert sum(demand.cpus for demand in demands) <= self.preferences.max_cpus
        for device in self.devices.values():
            assert sum(demand.share for demand in self.demands_on(device.id)) <= WHOLE
            assert sum(demand.vram_bytes for demand in self.demands_on(device.id)) <= (device.vram_bytes or 0)

    def why(self, task, name="gpu"):
        return self.host.explain(task).variants[name]
