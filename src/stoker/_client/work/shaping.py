"""A project's records and the user's settings, put in the core's terms."""

import math
from collections.abc import Iterator
from itertools import filterfalse

from msgspec.structs import replace

from stoker._client.context import Context
from stoker._client.host import HostFacts
from stoker._client.state import Project
from stoker._client.work import versions
from stoker._client.work.roll import variant_id
from stoker._model import projects as p
from stoker._model.work import SLIVER, WHOLE, Assignment, Demand, Hold, Progress, Task, TaskId, Variant
from stoker._wire.records import App, AppVersion, Result, ResultState, VersionKey, resource_of

_GPU_IN_CORES = 10  # what a server takes a card to be worth until it knows better


class Shaper:
    def __init__(self, context: Context, host: HostFacts) -> None:
        self.network_paused = False
        self.last_call = False  # the client is about to exit, and wants no more work
        self._context = context
        self._host = host
        self._versions: dict[str, dict[VersionKey, AppVersion]] = {}

    def project(self, project: Project) -> p.Project:
        """Call it whenever the project's versions or the user's settings may have changed."""
        facts, config = project.facts, project.config
        self._versions[project.key] = {
            key: self._with_speed(versions.with_settings(version, config))
            for key, version in project.versions.items()
            if versions.is_installed(project, version)
        }
        variants: dict[str, tuple[Variant, ...]] = {}
        for version in filterfalse(versions.only_moves_files, self.offered(project).values()):
            variants[version.app_name] = (*variants.get(version.app_name, ()), self._variant(project, version))
        return p.Project(
            id=project.key,
            share=facts.resource_share,
            variants=variants,
            own_apps=facts.anonymous_platform,
            suspended=facts.suspended_via_gui,
            no_new_work=facts.dont_request_more_work or facts.detach_when_done or facts.ended or self.last_call,
            barred={
                **dict.fromkeys(map(resource_of, () if facts.anonymous_platform else facts.no_rsc_apps), p.Bar.NO_APPS),
                **dict.fromkeys(map(resource_of, facts.no_rsc_pref), p.Bar.PREFERENCES),
            },
            most_running=config.project_max_concurrent or None,
            most_running_by_app={rule.name: rule.max_concurrent for rule in config.apps if rule.max_concurrent},
            card_rules=tuple(self._card_rules(project)),
        )

    def offered(self, project: Project) -> dict[VersionKey, AppVersion]:
        """The versions that the project is told of."""
        usable = self._versions[project.key]
        if not project.facts.anonymous_platform:
            return usable
        return {key: version for key, version in usable.items() if versions.is_users_own(project, version)}

    def version(self, project: Project, result: Result) -> AppVersion | None:
        key = versions.key_for(project, result)
        return self._versions[project.key].get(key) if key else None

    def task(self, task: TaskId, project: Project, result: Result) -> Task:
        workunit, version = project.workunits[result.wu_name], self.version(project, result)
        hold = self._hold(result, version)
        version = version or self._with_speed(AppVersion(app_name=workunit.app_name, plan_class=result.plan_class))
        app = project.apps.get(version.app_name) or App(name=version.app_name)
        variant = self._variant(project, version)
        variant = replace(variant, demand=replace(variant.demand, ram_bytes=_rounded_up(workunit.rsc_memory_bound)))
        assignment = Assignment(
            project=project.key,
            app=app.name,
            deadline=result.report_deadline - self._context.clock.skew_s,
            flop_estimate=workunit.rsc_fpops_est,
            flop_bound=workunit.rsc_fpops_bound,
            flops=version.flops,
            exact_progress=app.fraction_done_exact or versions.app_rule(project.config, app.name).fraction_done_exact,
            light=app.non_cpu_intensive or project.facts.non_cpu_intensive,
        )
        if (active := project.active.get(result.name)) is None:
            return Task(task, (variant,), assignment=assignment, hold=hold)
        done, seconds = active.checkpoint_fraction_done, active.checkpoint_elapsed_time
        progress = Progress(
            fraction=done, elapsed_s=seconds, cpu_s=active.checkpoint_cpu_time, saved_s=seconds, saved_fraction=done
        )
        return Task(task, (variant,), active.cards, active.model, assignment, progress, hold)

    def _hold(self, result: Result, version: AppVersion | None) -> Hold | None:
        if result.suspended_via_gui:
            return Hold.USER
        if version is None:
            return Hold.PROGRAM
        if result.state != ResultState.READY:
            return Hold.DOWNLOADING
        return Hold.NETWORK if version.needs_network and self.network_paused else None

    def _with_speed(self, version: AppVersion) -> AppVersion:
        if version.flops > 0:
            return version
        cores = version.avg_ncpus + (_GPU_IN_CORES * version.coproc.count if version.coproc else 0)
        return replace(version, flops=self._context.state.identity.p_fpops * (cores or 1))

    def _variant(self, project: Project, version: AppVersion) -> Variant:
        cpus = round(version.avg_ncpus * WHOLE)
        if not (version.coproc and version.coproc.count > 0):
            return Variant(variant_id(project, version), Demand(cpus=min(max(cpus, SLIVER), self._host.cores * WHOLE)))
        kind, count, plan = resource_of(version.coproc.type), version.coproc.count, version.plan_class.lower()
        demand = Demand(cpus=cpus, cards=math.ceil(count - 1e-6) or 1, share=_share(count), kind=kind)
        demand = replace(demand, only_cards=tuple(version.cards))
        if all(resource_of(declared.type) != kind for declared in self._context.options.declared):
            api = "opencl" if "opencl" in plan else "cuda" if "cuda" in plan and kind == "nvidia" else None
            demand = replace(demand, api=api, vram_bytes=int(version.gpu_ram))
        return Variant(variant_id(project, version), demand)

    def _card_rules(self, project: Project) -> Iterator[p.CardRule]:
        matching = self._context.numbers.matching
        for rule in project.config.apps:
            for use in rule.cards:
                share = _share(use.gpu_usage) if use.gpu_usage else None
                for card in matching(use.cards):
                    yield p.CardRule(device=card.id, app=rule.name, share=share, most_tasks=use.max_concurrent)
        for exclusion in self._context.options.exclusions:
            if self._context.state.find(exclusion.url) is project:
                for card in matching(exclusion.cards):
                    yield p.CardRule(device=card.id, app=exclusion.app, most_tasks=0)


def _share(count: float) -> int:
    """Rounded down, so that six tasks of 0.166667 fit on one card."""
    return min(WHOLE, max(SLIVER, int(count * WHOLE + 1e-6)))


def _rounded_up(size_bytes: float) -> int:
    """By at most a 32nd. Tasks with one demand share a lane in the core, and projects compute a bound for each job."""
    size = max(0, int(size_bytes))
    step = 1 << max(0, size.bit_length() - 6)
    return -(-size // step) * step
