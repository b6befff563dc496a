"""`World` with projects: apps that run and checkpoint, servers that send what is asked for, and the user's settings."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.projects import CPU, Project
from stoker._model.work import WHOLE, Assignment, Progress, Task
from tests.core.world import World, variant

HOUR = 3600
DAY = 24 * HOUR
FLOPS = 1e9


@dataclass
class App:
    """`hours` is what its tasks take, and `said` what the project thinks that they take."""

    project: str
    name: str
    needs: dict
    hours: float = 1
    said: float | None = None
    days: float = 10
    checkpoint_s: float | None = 60
    slowness: dict = field(default_factory=dict)  # by model
    facts: dict = field(default_factory=dict)

    @property
    def variant(self):
        kind = {"kind": "nvidia"} if self.needs.get("gpus") else {}
        return variant(self.name, **kind | self.needs)

    @property
    def resource(self):
        return self.variant.demand.kind or CPU


class Volunteer(World):
    def __init__(self, *devices, cores=4, ram=64, **preferences):
        self.projects = {}
        self.apps = {}  # by task
        self.progress = {}
        self.servers = {}  # the apps of the projects that answer by themselves
        self.unreported = {}
        self.late = []
        super().__init__(*devices, cores=cores, ram=ram)
        self.prefer(**preferences)

    def prefer(self, **preferences):
        self.preferences = replace(self.preferences, **preferences)
        self.send(e.PreferencesChanged(self.preferences))

    def pause(self, **activity):
        self.send(e.ActivityChanged(e.Activity(**activity)))

    def project(self, name, standing=None, lessons=(), **settings):
        self.projects[name] = replace(self.projects.get(name, Project(id=name)), **settings)
        self.send(e.ProjectChanged(self.projects[name], standing, lessons))

    def app(self, name, project="p", hours=1, said=None, days=10, checkpoint_s=60, slowness=None, facts=None, **needs):
        """A project that is new here is not asked for work until `serve`."""
        if project not in self.projects:
            self.project(project, no_new_work=True)
        return App(project, name, needs, hours, said, days, checkpoint_s, slowness or {}, facts or {})

    def make(self, app, count=1, **more):
        flop = (app.said or app.hours) * HOUR * FLOPS
        facts = {"deadline": self.now + app.days * DAY, "flop_estimate": flop, "flop_bound": 1000 * flop} | app.facts
        assignment = Assignment(project=app.project, app=app.name, flops=FLOPS, **facts)
        first = sum(other.name == app.name for other in self.apps.values()) + 1
        made = [Task(f"{app.name}{first + n}", (app.variant,), assignment=assignment, **more) for n in range(count)]
        self.apps |= {task.id: app for task in made}
        self.progress |= {task.id: task.progress or Progress() for task in made}
        return made

    def give(self, app, count=1, **more):
        self.receive(self.make(app, count, **more))

    def update(self, name, **changes):
        self.tasks[name] = replace(self.tasks[name], **changes)
        self.send(e.TasksArrived((self.tasks[name],)))

    def withdraw(self, *names):
        for name in names:
            self.waiting.pop(name, None)
        self.send(e.TasksWithdrawn(names))

    def tell(self, name, **facts):
        self.progress[name] = replace(self.progress[name], **facts)
        self.send(e.TaskProgressed(name, self.progress[name]))

    def leave(self):
        """The tasks that were told to stop do so."""
        while self.stopping:
            for name in self.stopping:
                was = self.progress[name]
                self.progress[name] = replace(was, elapsed_s=was.saved_s, fraction=was.saved_fraction)
            self.exit(*self.stopping)

    def serve(self, *apps, **settings):
        """From now on their project is asked for work, and sends these in turn."""
        self.servers[apps[0].project] = list(apps)
        self.project(apps[0].project, no_new_work=False, **settings)

    def reply(self, project, *tasks, **more):
        del self.calls[project]
        self.tasks |= {task.id: task for task in tasks}
        self.waiting |= dict.fromkeys(task.id for task in tasks)
        reports = () if "problem" in more else tuple(self.unreported.pop(project, ()))
        self.late += [task for task in reports if self.now > self.tasks[task].assignment.deadline]
        more.setdefault("acknowledged", reports)
        self.send(*([e.TasksArrived(tasks)] if tasks else []), e.ReplyReceived(project, **more))

    def answer_calls(self, leaving=True):
        for _ in range(200):
            if leaving:
                self.leave()
            if not (project := next((name for name in self.calls if name in self.servers), None)):
                return
            self.reply(project, *self._dispatch(project, self.calls[project].asks))
        raise AssertionError("the calls never end")

    def _dispatch(self, project, asks):
        apps, sent = self.servers[project], []
        for resource, ask in asks.items():
            seconds, instances = ask.seconds, ask.instances
            while (seconds > 0 or instances > 1e-6) and (
                app := next((a for a in apps if a.resource == resource), None)
            ):
                apps.append(apps.pop(apps.index(app)))
                width = app.needs.get("gpus") or app.needs.get("cpus", 1)
                seconds, instances = seconds - (app.said or app.hours) * HOUR * width, instances - width
                sent += self.make(app)
        return sent

    def run(self, hours, step_s=600):
        """Let the apps work and the servers answer."""
        for _ in range(round(hours * HOUR / step_s)):
            self.answer_calls()
            active = self.active
            self.wait(step_s)
            events = [e.TaskProgressed(name, self._advance(name, step_s)) for name in active]
            self.send(*events or [e.Woke()])
            self.answer_calls(leaving=False)
            if finished := [name for name in active if self.progress[name].fraction >= 1 - 1e-9]:
                self.finish(*finished)
        self.answer_calls()

    def finish(self, *names):
        for name in names:
            self.stopping.pop(name, None)
        self.exit(*names)
        for name in names:
            self.report(name)

    def report(self, name, **more):
        assignment = self.tasks[name].assignment
        self.unreported.setdefault(assignment.project, []).append(name)
        self.send(e.ReportReady(assignment.project, name, assignment.deadline, **more))

    def _advance(self, name, seconds):
        app, was, cards = self.apps[name], self.progress[name], self.running[name].cards
        whole_s = app.hours * HOUR * (app.slowness.get(self.devices[cards[0]].model, 1) if cards else 1)
        elapsed_s = min(was.elapsed_s + seconds, whole_s)
        saved_s = elapsed_s // app.checkpoint_s * app.checkpoint_s if app.checkpoint_s else 0
        self.progress[name] = replace(
            was,
            fraction=elapsed_s / whole_s,
            elapsed_s=elapsed_s,
            cpu_s=elapsed_s * app.needs.get("cpus", 1),
            saved_s=saved_s,
            saved_fraction=saved_s / whole_s,
        )
        return self.progress[name]

    @property
    def active(self):
        return [name for name in self.running if name not in self.suspended and name not in self.stopping]

    def count(self, app):
        """How many of its tasks are running."""
        return sum(self.apps[name] is app for name in self.active)

    def held(self, app):
        return sum(self.apps[name] is app for name in {*self.running, *self.waiting})

    def sent(self, kind):
        return [news for news in (*self.commands, *self.changes) if isinstance(news, kind)]

    @property
    def disturbed(self):
        return [command.task for command in self.sent(c.StopTask | c.SuspendTask)]

    def why(self, task):
        (reason,) = self.host.explain(task).variants.values()
        return reason

    def why_not(self, project="p", resource=CPU):
        return self.host.explain_fetch(project)[resource]

    def _check_start(self, start):
        assert start.variant == self.tasks[start.task].variants[0]
        assert len(set(start.cards)) == start.variant.demand.cards
        assert not self.tasks[start.task].hold and not self.projects[self.apps[start.task].project].suspended
        for device in map(self.devices.get, start.cards):
            assert not device.fault and device.id not in self.preferences.ignored
        if start.afresh:
            self.progress[start.task] = Progress()

    def check_allocation(self):
        """Tasks that have been told to stop are left out, since they may be stopping for a limit that has shrunk."""
        demands = {name: self.tasks[name].variants[0].demand for name in self.active}
        busy = {name: demand for name, demand in demands.items() if not self.tasks[name].assignment.light}
        cpus = sum(demand.cpus for demand in busy.values())
        assert self.preferences.max_cpus is None or cpus <= self.preferences.max_cpus
        for device in self.devices.values():
            here = [
                name for name in self.running if device.id in self.running[name].cards and name not in self.stopping
            ]
            assert sum(self._share(name, device.id) for name in here) <= WHOLE
        for project in self.projects.values():
            own = [self.apps[name].name for name in busy if self.apps[name].project == project.id]
            assert len(own) <= (project.most_running or len(own))
            assert all(own.count(app) <= most for app, most in project.most_running_by_app.items())

    def _share(self, name, card):
        app = self.apps[name]
        rules = [rule for rule in self.projects[app.project].card_rules if rule.device == card and rule.share]
        shares = [rule.share for rule in rules if rule.app in (None, app.name)]
        return shares[-1] if shares else self.tasks[name].variants[0].demand.share
