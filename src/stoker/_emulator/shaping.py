"""A scenario put in the core's terms, by the code that does so for a real client."""

from pathlib import Path

from msgspec.structs import replace

from stoker._client.context import Context
from stoker._client.datadir import DataDir
from stoker._client.host import HostFacts
from stoker._client.limits import preferences
from stoker._client.log import Log
from stoker._client.state import Project as ClientProject
from stoker._client.state import State
from stoker._client.work.shaping import Shaper
from stoker._emulator.scenario import Project, Scenario
from stoker._model import projects as p
from stoker._model.devices import Device, Machine
from stoker._model.events import Preferences
from stoker._model.work import Task, TaskId
from stoker._settings.cards import CardNumbers
from stoker._settings.records import Declared
from stoker._wire.records import (
    Account,
    AppVersion,
    ProjectFacts,
    Result,
    ResultState,
    Workunit,
    name_of,
    resource_of,
)


class Shapes:
    def __init__(self, scenario: Scenario, scratch: Path) -> None:
        """The client's store is made in `scratch`, and stays empty."""
        self._scenario = scenario
        folder, devices = DataDir(scratch), [card.device for card in scenario.cards]
        declared = [Declared(type=device.kind, count=1) for device in devices if device.declared]
        options = replace(scenario.options, ncpus=scenario.cores, declared=[*declared, *scenario.options.declared])
        context = self._context = Context(
            folder, State(folder), Log(lambda message: None), options=options, prefs=scenario.prefs
        )
        context.state.close()
        context.state.identity.p_fpops = scenario.core_flops
        context.numbers = CardNumbers(scenario.numbers)
        context.numbers.update(devices, options.declared)
        self._shaper = Shaper(context, HostFacts(context))
        self._projects = {project.name: self._attach(project) for project in scenario.projects}

    def preferences(self) -> Preferences:
        """Pauses are a matter of the scenario's uptimes."""
        scenario = self._scenario
        machine = Machine(scenario.cores, scenario.ram_bytes)
        return idle_preferences(self._context, machine, [card.device for card in scenario.cards])

    def project(self, project: Project, *, answered: bool) -> p.Project:
        """A server's reply says which resources it has no app for."""
        own = self._projects[project.name]
        served = {resource(version) for version in own.versions.values()}
        here = dict.fromkeys([p.CPU, *(card.device.kind for card in self._scenario.cards)])
        own.facts.no_rsc_apps = [name_of(kind) for kind in here if answered and kind not in served]
        return self._shaper.project(own)

    def task(self, task: TaskId, project: Project, version: AppVersion, said_flop: float, deadline: float) -> Task:
        own = self._projects[project.name]
        app = next(app for app in project.apps if app.name == version.app_name)
        own.workunits[""] = Workunit(
            name="", app_name=app.name, rsc_fpops_est=said_flop, rsc_memory_bound=app.ram_bytes
        )
        result = Result(
            name=task,
            wu_name="",
            platform=version.platform,
            version_num=version.version_num,
            plan_class=version.plan_class,
            state=ResultState.READY,
            report_deadline=deadline,
        )
        return self._shaper.task(task, own, result)

    def _attach(self, project: Project) -> ClientProject:
        facts = ProjectFacts(master_url=project.url, project_name=project.name, resource_share=project.share)
        facts.dont_request_more_work, facts.no_rsc_pref = project.no_new_work, list(project.unwanted)
        own = self._context.state.add_project(Account(master_url=project.url, authenticator=""), facts)
        own.save(*(version for app in project.apps for version in app.versions))
        own.config = project.config
        return own


def idle_preferences(context: Context, machine: Machine, devices: list[Device]) -> Preferences:
    """Those for a machine that nobody is using."""
    options, prefs = context.options, context.prefs.when_idle()
    ignored = [card.id for name in options.ignored for card in context.numbers.matching(name)]
    ignored += [device.id for device in devices if options.no_gpus and not device.declared]
    return preferences(context, machine, prefs.max_ncpus_pct, prefs.ram_max_used_idle_pct / 100, frozenset(ignored))


def resource(version: AppVersion) -> p.Resource:
    return resource_of(version.coproc.type) if version.coproc else p.CPU
