"""A real project as a simulated one: its queue as it stands, and future tasks like those that it has sent.

The versions of an app that have one plan class count as one, the newest. A version of which no task has been seen is
left out, as is an app whose size is unknown.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from stoker._client.state import Project
from stoker._client.work.roll import variant_id, version_name
from stoker._client.work.shaping import Shaper
from stoker._emulator import scenario as s
from stoker._emulator.reading import can_run
from stoker._model.projects import Standing
from stoker._model.units import DAY_S
from stoker._wire.records import AppVersion, Result, ResultState, Workunit, needs_container
from stoker._wording import text

USUAL_LATENCY_S = 7.0 * DAY_S
LOG_BYTES = 1 << 16  # of the job log's end: some 500 tasks
LOG_DAYS = 30
ALIKE = 1.25  # a server's figure for a version's speed drifts by up to this factor
UNDER_WAY = 0.1  # from here a task's progress says something of its speed

Family = tuple[str, str]  # an app and a plan class


class _Seen(NamedTuple):
    flop: float  # the project's estimate
    run_s: float | None  # for the whole of it


class ProjectReader:
    def __init__(self, project: Project, shaper: Shaper, job_log: Path, cards: tuple[s.Card, ...]) -> None:
        self._own = project
        self._job_log = job_log
        self._cards = cards
        shaper.project(project)
        self._versions = {
            (key.app_name, key.plan_class): replace(project.versions[key], flops=shaped.flops, files=[])
            for key, shaped in sorted(shaper.offered(project).items(), key=lambda pair: pair[0].version_num)
        }
        self._results = [
            (result, workunit)
            for result in project.results.values()
            if (workunit := project.workunits.get(result.wu_name))
        ]
        self._seen: dict[Family, list[_Seen]] = defaultdict(list)

    def read(self, start: float, assumed: list[str], left_out: list[str]) -> s.Project | None:
        own = self._own
        if own.facts.suspended_via_gui:
            left_out.append(f"{own.name}: you have suspended it.")
            return None
        self._look_at_tasks(start)
        had_versions = bool(self._versions)
        for family, version in list(self._versions.items()):
            if why := self._why_not(version):
                left_out.append(f"{own.name}, {version_name(version)}: {why}.")
                del self._versions[family]
            else:
                self._versions[family] = replace(version, flops=self._speed(family)[0])
        if not self._versions:
            left_out += [] if had_versions else [f"{own.name}: none of its apps is here yet."]
            return None
        apps = tuple(self._app(name, assumed) for name in dict.fromkeys(name for name, _ in self._versions))
        ids = {variant_id(own, version) for version in self._versions.values()}
        if no_new_work := own.facts.dont_request_more_work or own.facts.detach_when_done or own.facts.ended:
            assumed.append(f"{own.name} is still asked for no new tasks.")
        return s.Project(
            url=own.url,
            name=own.name,
            apps=apps,
            share=max(own.facts.resource_share, 0.0),
            config=own.config,
            jobs=tuple(self._jobs(start, left_out)),
            standing=Standing(usage=own.standing.usage, usage_at=min(0.0, own.standing.usage_at - start)),
            lessons=tuple(lesson for lesson in own.lessons.values() if lesson.variant in ids),
            no_new_work=no_new_work,
            unwanted=tuple(own.facts.no_rsc_pref),
        )

    def _look_at_tasks(self, start: float) -> None:
        for result, workunit in self._results:
            active, run_s = self._own.active.get(result.name), None
            if result.state in (ResultState.UPLOADING, ResultState.UPLOADED):
                run_s = result.final_elapsed_time
            elif active and active.checkpoint_fraction_done >= UNDER_WAY:
                run_s = active.checkpoint_elapsed_time / min(active.checkpoint_fraction_done, 1.0)
            if workunit.rsc_fpops_est > 0:
                self._seen[workunit.app_name, result.plan_class].append(_Seen(workunit.rsc_fpops_est, run_s))
        sizes = {(workunit.app_name, workunit.rsc_fpops_est // 1) for _, workunit in self._results}
        for name, flops, seen in _logged(self._job_log, start - LOG_DAYS * DAY_S):
            if name not in self._own.results and (family := self._whose(name, flops, seen.flop, sizes)):
                self._seen[family].append(seen)

    def _whose(self, task: str, flops: float, flop: float, sizes: set[tuple[str, float]]) -> Family | None:
        """The log names no app. It gives away the speed of the version, and a task's size or name may tell more."""
        gaps = {family: abs(math.log(version.flops / flops)) for family, version in self._versions.items()}
        near = [family for family, gap in gaps.items() if gap < math.log(ALIKE)]
        for suited in (
            near,
            [family for family in near if (family[0], flop // 1) in sizes],
            [family for family in near if family[0] in task],
            [family for family in near if gaps[family] < 1e-4],
        ):
            if len({app for app, _ in suited}) == 1:
                return min(suited, key=gaps.__getitem__)
        return None

    def _why_not(self, version: AppVersion) -> str | None:
        own, app = self._own, self._own.apps.get(version.app_name)
        if own.facts.non_cpu_intensive or (app and app.non_cpu_intensive):
            return "it mostly sleeps, and takes no core"
        if needs_container(version):
            return "stoker runs no VirtualBox or container apps"
        if not can_run(version, self._cards):
            return "no card here can run it"
        tried = self._seen[version.app_name, version.plan_class] or self._learnt(version)
        return None if tried and self._sizes(version.app_name) else "no task of it is in the queue or the job log"

    def _sizes(self, app: str) -> list[float]:
        return [each.flop for (name, _), seen in self._seen.items() if name == app for each in seen]

    def _learnt(self, version: AppVersion) -> list[tuple[int, float]]:
        variant, lessons = variant_id(self._own, version), self._own.lessons.values()
        return [(x.successes, x.seconds_per_flop) for x in lessons if x.variant == variant and x.seconds_per_flop]

    def _speed(self, family: Family) -> tuple[float, str]:
        """And where it comes from."""
        version = self._versions[family]
        if learnt := self._learnt(version):
            return 1 / max(learnt)[1], f"measured on {text.count(sum(count for count, _ in learnt), 'task')}"
        if speeds := [each.flop / each.run_s for each in self._seen[family] if each.run_s and each.run_s > 0]:
            return median(speeds), f"from {text.count(len(speeds), 'past or running task')}"
        return version.flops, "the project's estimate"

    def _app(self, name: str, assumed: list[str]) -> s.App:
        families, sizes = [family for family in self._versions if family[0] == name], self._sizes(name)
        mine = [(result, workunit) for result, workunit in self._results if workunit.app_name == name]
        allowed = _allowed(mine)
        app = s.App(
            name=name,
            versions=tuple(self._versions[family] for family in families),
            latency_s=median(allowed or _allowed(self._results) or [USUAL_LATENCY_S]),
            flop=fmean(sizes),
            said_flop=fmean(sizes),
            weight=len(sizes),
            ram_bytes=self._ram_bytes(families, mine),
        )
        due = f"due after {app.latency_s / DAY_S:.3g} days{'' if allowed else ' (a guess)'}"
        for family in families:
            flops, origin = self._speed(family)
            run_s = app.flop / flops
            takes = text.duration(round(run_s / 60) * 60 if run_s > 600 else run_s)
            assumed.append(f"{self._own.name}, {version_name(self._versions[family])}: {takes} ({origin}), {due}.")
        return app

    def _ram_bytes(self, families: list[Family], results: list[tuple[Result, Workunit]]) -> int:
        own = self._own
        ids = {variant_id(own, self._versions[family]) for family in families}
        peaks: list[float] = [lesson.peak_ram_bytes or 0 for lesson in own.lessons.values() if lesson.variant in ids]
        peaks += [own.active[result.name].peak_working_set_size for result, _ in results if result.name in own.active]
        return int(max([0, *peaks]) or max([0, *(workunit.rsc_memory_bound for _, workunit in results)]))

    def _jobs(self, start: float, left_out: list[str]) -> Iterator[s.Job]:
        skipped: Counter[str] = Counter()
        for result, workunit in self._results:
            if result.state > ResultState.READY or result.ready_to_report:
                continue
            version = self._versions.get((workunit.app_name, result.plan_class))
            if version is None or result.suspended_via_gui:
                skipped["that you have suspended" if version else "whose app is left out or missing"] += 1
                continue
            active, flop = self._own.active.get(result.name), max(workunit.rsc_fpops_est, 1.0)
            yield s.Job(
                version=version,
                flop=flop,
                said_flop=flop,
                deadline=result.report_deadline - start,
                fraction_done=min(max(active.checkpoint_fraction_done, 0.0), 1.0) if active else 0.0,
                elapsed_s=max(active.checkpoint_elapsed_time, 0.0) if active else 0.0,
            )
        left_out += [f"{self._own.name}: {text.count(count, 'task')} {why}." for why, count in skipped.items()]


def _allowed(results: list[tuple[Result, Workunit]]) -> list[float]:
    """The seconds that each was given."""
    return [x.report_deadline - x.received_time for x, _ in results if 0 < x.received_time < x.report_deadline]


def _logged(path: Path, since: float) -> Iterator[tuple[str, float, _Seen]]:
    """Each task's name, the speed that was expected of its version, and how it went. Bad lines are skipped."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - LOG_BYTES))
            lines = file.read().decode(errors="replace").splitlines()
    except FileNotFoundError:
        return
    for line in lines:
        try:
            at, *words = line.split()
            fields = dict(zip(words[::2], words[1::2], strict=True))
            name, (expected_s, flop, run_s) = fields["nm"], (float(fields[key]) for key in ("ue", "fe", "et"))
            sound = all(1e-9 < number < 1e30 for number in (expected_s, flop, run_s))
            if sound and float(at) >= since and fields.get("es", "0") == "0":
                yield name, flop / expected_s, _Seen(flop, run_s)
        except (ValueError, KeyError):
            continue
