"""The simulated world, against cases that can be worked out on paper."""

from math import inf, sqrt
from statistics import fmean

import pytest
from msgspec.structs import asdict, replace

from stoker._emulator import Scenario, harsher, simulate
from stoker._emulator.outages import ACTIVE, ON, Outages
from stoker._emulator.scenario import App, Card, Flip, Job, Project, Uptime
from stoker._emulator.server import Server
from stoker._model.devices import Device
from stoker._model.projects import CPU, Ask
from stoker._settings.records import AppConfig, AppRule, CardName, Exclusion, Options
from stoker._wire.records import AppVersion, CoprocUse

HOUR, DAY = 3600, 86400
FLOPS = 1e9
NEVER = Uptime(0.0)


def app(name="a", hours=1.0, cpus=1.0, gpus=0.0, days=10.0, **more):
    coproc = CoprocUse(type="NVIDIA", count=gpus) if gpus else None
    version = AppVersion(app_name=name, avg_ncpus=cpus, flops=FLOPS, coproc=coproc)
    flop = hours * HOUR * FLOPS
    return App(name=name, versions=(version,), latency_s=days * DAY, flop=flop, said_flop=flop, **more)


def project(name, *apps, **more):
    return Project(url=f"https://{name}.example.org/", name=name, apps=apps, **more)


def only(name, own, jobs=1, **more):
    """A project that has sent these jobs, and sends no more."""
    job = Job(version=own.versions[0], flop=own.flop, said_flop=own.flop, deadline=own.latency_s)
    return project(name, own, jobs=(job,) * jobs, stocked=NEVER, **more)


def host(*projects, cores=1, gpus=0, **more):
    devices = [Device(id=f"g{n}", number=n, kind="nvidia", model="m", peak_flops=10 * FLOPS) for n in range(gpus)]
    cards = tuple(map(Card, devices))
    return Scenario(name="t", cores=cores, core_flops=FLOPS, ram_bytes=1 << 34, projects=projects, cards=cards, **more)


def off(*hours, what="host"):
    return {1: tuple(Flip(hour * HOUR, what, bool(index % 2)) for index, hour in enumerate(hours))}


def spans(timeline):
    return sorted((span.start_s / HOUR, span.end_s / HOUR) for span in timeline.spans)


def test_three_jobs_on_two_cores():
    figures, timeline, _ = simulate(host(only("p", app(hours=6), 3), cores=2), 1, 1)
    assert spans(timeline) == [(0, 6), (0, 6), (6, 12)]
    assert figures.idle_frac == figures.cpu_idle == 1 - 18 / 48 and figures.gpu_idle is None
    assert (figures.deadlines_met, figures.task_starts, figures.preempt_cpu, figures.queue_max) == (3, 3, 0, 3)
    reported = [call.at_s / HOUR for call in timeline.calls for _ in range(call.reported)]
    assert figures.turnaround_h == pytest.approx(fmean(reported)) and figures.rpcs == len(timeline.calls)
    assert figures.queue_mean == pytest.approx(sum(reported) / 24)


def test_job_holds_its_core_to_the_end_of_a_step():
    timeline = simulate(host(only("p", app(hours=61 / HOUR), 2)), 0.1, 1).timeline
    assert [(span.start_s, span.end_s) for span in timeline.spans] == [(0, 120), (120, 240)]


def test_card_weighs_a_fifth_of_its_peak_times_the_number_of_cards():
    scenario = host(only("g", app(hours=24, gpus=0.5, cpus=0)), only("c", app(hours=12)), gpus=2)
    figures, _, used = simulate(scenario, 1, 1)
    assert used == pytest.approx({"g": 2 / 2.5, "c": 0.5 / 2.5})  # half a card of weight 4, and a core half the time
    assert (figures.idle_frac, figures.gpu_idle) == pytest.approx((1 - 2.5 / 9, 0.75), abs=1e-6)
    assert figures.share_violation == pytest.approx(0.6)


def test_cpu_jobs_share_what_gpu_jobs_leave_and_gpu_jobs_never_slow():
    scenario = host(only("g", app(hours=12, gpus=1, cpus=0.5)), only("c", app(hours=3), 2), cores=2, gpus=1)
    figures, timeline, _ = simulate(scenario, 1, 1)
    assert spans(timeline) == [(0, 4), (0, 4), (0, 12)]
    assert figures.cpu_overcommit == pytest.approx(0.5 * 4 / 24, abs=1e-6)


def test_gpu_jobs_are_charged_no_more_cpu_than_there_is():
    figures = simulate(host(only("g", app(hours=12, gpus=1), 2), gpus=2), 1, 1).figures
    assert (figures.idle_frac, figures.cpu_overcommit) == (0.5, 0.5)


def test_late_job_is_wasted_and_one_that_is_given_up_is_missed_too():
    figures, timeline, _ = simulate(host(only("p", app(hours=6, days=4 / 24), 2)), 1, 1)
    assert spans(timeline) == [(0, 6)] and len(timeline.missed) == 2
    assert (figures.deadlines_met, figures.deadlines_missed, figures.wasted_frac) == (0, 2, 0.25)


def test_job_that_cannot_be_reported_is_overdue_and_failed_calls_are_counted_apart():
    figures = simulate(host(only("p", app(days=0.5), reachable=NEVER)), 1, 1).figures
    assert (figures.deadlines_met, figures.deadlines_missed, figures.overdue_at_end, figures.rpcs) == (0, 0, 1, 0)
    assert figures.rpcs_failed > 3


def test_monotony_of_a_project_that_is_absent_for_half_a_day():
    x = sqrt(sum(60 * (60 * step) ** 2 for step in range(1, 721)) / DAY) / HOUR
    assert simulate(host(only("p", app(hours=12))), 1, 1).figures.monotony == pytest.approx(x / (1 + x), abs=1e-6)


def test_nothing_runs_or_counts_while_the_host_is_off_but_deadlines_run_on():
    figures, timeline, _ = simulate(host(only("p", app(hours=6, days=0.5)), histories=off(2, 14)), 1, 1)
    assert spans(timeline) == [(0, 2), (14, 18)] and timeline.off == [(2 * HOUR, 14 * HOUR)]
    assert (figures.active_frac, figures.cpu_idle, figures.late_mean_min) == (0.5, 0.5, 360)
    assert (figures.task_starts, figures.preempt_cpu) == (1, 0)
    assert not any(2 * HOUR <= call.at_s < 14 * HOUR for call in timeline.calls)


@pytest.mark.parametrize(("checkpoint_s", "end"), [(0, 7), (1.5 * HOUR, 7.5), (inf, 9)])
def test_work_since_the_last_checkpoint_is_lost(checkpoint_s, end):
    scenario = host(only("p", app(hours=6, checkpoint_s=checkpoint_s)), histories=off(2, 3))
    assert spans(simulate(scenario, 1, 1).timeline) == [(0, 2), (3, end)]


def test_preemption_is_counted_on_its_own_resource():
    tight = project("tight", app(days=3 / 24, gpus=1, cpus=0))
    scenario = host(only("long", app(hours=20, gpus=1, cpus=0)), tight, gpus=1, histories=off(0, 4, what="tight"))
    figures, timeline, _ = simulate(scenario, 1, 1)
    stops = [span for span in timeline.spans if span.ended_by]
    assert stops and (figures.preempt_gpu, figures.preempt_cpu) == (len(stops), 0)
    assert figures.task_starts == len(timeline.spans)


def test_one_call_is_answered_in_a_step_and_its_jobs_start_at_once():
    timeline = simulate(host(*(project(name, app()) for name in "pqr"), cores=3), 0.01, 1).timeline
    times = [call.at_s for call in timeline.calls]
    assert times[:3] == [0, 60, 120] and len(set(times)) == len(times) and spans(timeline)[0][0] == 0


def test_slow_project_answers_late():
    assert simulate(host(project("p", app(), answer_s=300)), 0.01, 1).timeline.calls[0].at_s == 300


def test_users_files_shape_the_run_and_usage_does_not_change_speed():
    config = AppConfig(apps=(AppRule(name="a", gpu_usage=0.5),))
    options = Options(exclusions=[Exclusion(url="https://p.example.org/", cards=CardName(device_num=0))])
    timeline = simulate(host(only("p", app(gpus=1), 3, config=config), gpus=2, options=options), 1, 1).timeline
    assert spans(timeline) == [(0, 1), (0, 1), (1, 2)]
    assert {(span.cards, span.share) for span in timeline.spans} == {(("g1",), 0.5)}


@pytest.mark.parametrize("trouble", [{"present": NEVER}, {"sound": NEVER}])
def test_slower_card_does_all_the_work_of_one_that_is_out_of_order(trouble):
    scenario = host(only("p", app(gpus=1), 2), gpus=2)
    cards = replace(scenario.cards[0], **trouble), replace(scenario.cards[1], speed=0.5)
    figures, timeline, _ = simulate(replace(scenario, cards=cards), 1, 1)
    assert [span.end_s - span.start_s for span in timeline.spans if span.cards == ("g1",)] == [2 * HOUR] * 2
    assert figures.deadlines_met == 2 and figures.gpu_idle == pytest.approx(20 / 24, abs=1e-6)


@pytest.mark.parametrize(
    ("own", "asks", "on", "jobs"),
    [
        (app(), {CPU: Ask(seconds=2.5 * HOUR)}, 1, 3),
        (app(), {CPU: Ask(seconds=2.5 * HOUR)}, 0.5, 2),
        (app(), {CPU: Ask(instances=4)}, 1, 4),
        (app(cpus=2), {CPU: Ask(seconds=2.5 * HOUR)}, 1, 2),
        (app(gpus=0.5), {"nvidia": Ask(instances=1)}, 1, 2),
        (app(gpus=1), {CPU: Ask(instances=1)}, 1, 0),
        (app(days=3 / 24), {CPU: Ask(seconds=DAY)}, 1, 5),  # each adds half an hour to the delay on two cores
        (app(days=3 / 24), {CPU: Ask(seconds=DAY, delay_s=2.1 * HOUR)}, 1, 0),
    ],
)
def test_server_sends_until_the_request_or_the_deadline_is_used_up(own, asks, on, jobs):
    server = Server(project("p", own), host(cores=2, gpus=1, on=Uptime(on)), 1)
    assert [job.deadline for job in server.send(100, asks)] == [100 + own.latency_s] * jobs


def test_server_draws_apps_by_weight_and_varies_only_the_estimate():
    rare, usual = app("rare", said_deviation=360 * FLOPS), app("usual", weight=9)
    jobs = list(Server(project("p", rare, usual), host(cores=99), 1).send(0, {CPU: Ask(instances=2000)}))
    said = {job.said_flop for job in jobs if job.version.app_name == "rare"}
    assert 160 < len(said) < 240 and fmean(said) == pytest.approx(rare.flop, rel=0.03)
    assert {job.flop for job in jobs} == {rare.flop}


def test_true_sizes_vary_about_their_mean_and_a_heavy_tail_reaches_far():
    def sizes(own):
        jobs = Server(project("p", own), host(cores=99), 1).send(0, {CPU: Ask(instances=2000)})
        return [job.flop / own.flop for job in jobs]

    varied = sizes(app(spread=0.3))
    assert fmean(varied) == pytest.approx(1, rel=0.03) and 2 < max(varied) < 4 < max(sizes(app(tail=0.1)))


def test_outages_have_their_fraction_and_length_and_the_user_is_still_while_the_host_is_off():
    steps, ups, spells = 100_000, 0, 0
    outages = Outages(host(on=Uptime(0.4, HOUR), active=Uptime(0.5, HOUR)), 1, steps)
    outages.move_to(0)
    for step in range(steps):
        before = set(outages.down)
        outages.move_to(step)
        ups, spells = ups + (ON not in outages.down), spells + (ON in before - outages.down)
        assert ON not in outages.down or (ACTIVE in before) == (ACTIVE in outages.down)
    assert (ups / steps, ups / spells) == pytest.approx((0.4, 60), rel=0.1)


def test_a_seed_fixes_the_run():
    def run(seed):
        scenario = host(project("p", app(), app("g", gpus=1)), cores=2, gpus=2, on=Uptime(0.7))
        figures, timeline, _ = simulate(harsher(scenario, seed), 0.5, seed)
        return {name: value for name, value in asdict(figures).items() if not name.endswith("cpu_s")}, timeline

    assert run(1) == run(1) != run(2)
