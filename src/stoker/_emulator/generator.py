"""Random machines and projects, on which a policy can be held to account without having been fitted to them.

Each is fair: every resource has an app that can fill it, and a job that runs at once is done well before its deadline.
"""

from math import exp, log
from random import Random

from stoker._emulator.scenario import App, Card, Project, Scenario, Uptime
from stoker._model.devices import Device
from stoker._model.projects import CPU, Resource
from stoker._model.units import DAY_S
from stoker._settings.records import AppConfig, CardName, Exclusion, Options, Prefs
from stoker._wire.records import AppVersion, CoprocUse, name_of

HOUR_S = 3600
CORE_FLOPS = 5e9
CARD_FLOPS = 1e13


def random_scenario(seed: int) -> Scenario:
    rng = Random(f"{seed} scenario")
    cores = rng.choice([2, 4, 4, 8, 8, 16, 32])
    kinds = rng.choice([[], ["nvidia"], ["nvidia"], ["amd"] * 2, ["nvidia"] * 2, ["nvidia"] * 4, ["nvidia", "amd"]])
    on = Uptime(rng.choice([1, 1, 1, 0.8, 0.5]), rng.choice([3, 8]) * HOUR_S)
    resources = [CPU, *dict.fromkeys(kinds)]
    projects = [_sure_project(rng, f"sure-{kind}", _app(rng, "a", kind, 1, on)) for kind in resources]
    projects += [_other_project(rng, f"other-{number}", resources, cores, on) for number in range(rng.randint(0, 4))]
    barred = [project for project in projects[len(resources) :] if len(kinds) > 1 and rng.random() < 0.3]
    return Scenario(
        name=f"random {seed}",
        cores=cores,
        core_flops=CORE_FLOPS,
        ram_bytes=cores << 32,
        projects=tuple(projects),
        cards=tuple(_card(number, kind) for number, kind in enumerate(kinds)),
        on=on,
        gpu_active=Uptime(rng.choice([1, 1, 1, 0.8]), 4 * HOUR_S),
        connected=Uptime(rng.choice([1, 1, 1, 0.9]), 4 * HOUR_S),
        prefs=Prefs(
            work_buf_min_days=rng.choice([0.1, 0.1, 0.25, 1, 2]),
            work_buf_additional_days=rng.choice([0, 0.25, 0.5, 0.5]),
            cpu_scheduling_period_minutes=rng.choice([60, 60, 120]),
        ),
        options=Options(exclusions=[Exclusion(url=each.url, cards=CardName(device_num=0)) for each in barred]),
    )


def _card(number: int, kind: str) -> Card:
    return Card(
        Device(id=f"card{number}", number=number, kind=kind, model=kind, apis={"opencl": number}, peak_flops=CARD_FLOPS)
    )


def _sure_project(rng: Random, name: str, app: App) -> Project:
    return Project(url=f"https://{name}.example.org/", name=name, apps=(app,), share=rng.choice([25, 100, 300]))


def _other_project(rng: Random, name: str, resources: list[Resource], cores: int, on: Uptime) -> Project:
    """It may be wide, capped, often out of reach, or a backup."""
    threads = rng.choice([1, 1, 2, max(1, cores // 2), cores])
    apps = [_app(rng, app, rng.choice(resources), threads, on) for app in "ab"[: rng.randint(1, 2)]]
    return Project(
        url=f"https://{name}.example.org/",
        name=name,
        apps=tuple(apps),
        share=rng.choice([0, 10, 100, 100, 300]),
        config=AppConfig(project_max_concurrent=rng.choice([None, None, None, 1, 3])),
        reachable=Uptime(rng.choice([1, 1, 1, 0.9]), 12 * HOUR_S),
    )


def _app(rng: Random, name: str, resource: Resource, threads: int, on: Uptime) -> App:
    if resource == CPU:
        version = AppVersion(app_name=name, avg_ncpus=threads, flops=threads * CORE_FLOPS)
        run_s = _between(rng, 1, 24) * HOUR_S
    else:
        coproc = CoprocUse(type=name_of(resource), count=rng.choice([1, 1, 1, 0.5, 0.33]))
        version = AppVersion(app_name=name, avg_ncpus=rng.choice([0.1, 0.5, 1]), flops=CARD_FLOPS / 10, coproc=coproc)
        run_s = _between(rng, 0.3, 10) * HOUR_S
    wrong = rng.choice([1, 1, 1, 0.25, 0.5, 3, 10])
    away_s = DAY_S if on.fraction < 1 else 0
    latency_s = max(_between(rng, 0.25, 14) * DAY_S, (max(4, 2 * wrong) * run_s + away_s) / on.fraction)
    flop = run_s * version.flops
    return App(
        name=name,
        versions=(version,),
        latency_s=latency_s,
        flop=flop,
        said_flop=flop * wrong,
        said_deviation=flop * wrong * rng.choice([0, 0.1, 0.2]),
    )


def _between(rng: Random, least: float, most: float) -> float:
    return exp(rng.uniform(log(least), log(most)))
