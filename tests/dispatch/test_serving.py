"""How many jobs a host gets, of which batches and versions, and with which figures."""

import random

import pytest
from msgspec.structs import replace

from stoker._abi.markup import block, leaves
from stoker._dispatch import Quota, Speed
from stoker._model import refusals as r
from tests.dispatch.scene import (
    CORE,
    CPU,
    DAY,
    GIB,
    GPU,
    LINUX,
    NOW,
    batch,
    by_batch,
    cards,
    counts,
    nvidia,
    offers,
    other,
    plan,
    request,
    timed,
    variant,
    words,
)

CARD = 82e12 * 0.2  # as it is rated
PROVEN = Quota(128)


def versions(*each):
    return block("app_versions", *(block("app_version", leaves(**fields), more) for fields, more in each))


def uses(kind, count):
    return block("coproc", leaves(type=kind, count=count))


def run_s(grant):
    return grant.fpops_est / grant.flops


def test_four_cores_and_eight_cards_get_work_for_all_twelve():
    assert counts(plan(request(nvidia(8)), batch(offers(CPU, GPU)))) == {"gpu": 8, "cpu": 4}


def test_cards_are_served_first():
    assert counts(plan(request(nvidia(8)), batch(offers(CPU, GPU), waiting=9))) == {"gpu": 8, "cpu": 1}


@pytest.mark.parametrize(
    ("seconds", "idle", "jobs"), [(1, 3, 3), (1, 10, 10), (1, 0, 1), (1000, 1, 10), (1001, 4, 11), (0, 4, None)]
)
def test_jobs_are_added_until_both_seconds_and_instances_are_used_up(seconds, idle, jobs):
    assert counts(plan(request(seconds=seconds, idle=idle), batch(offers(CPU, speed=timed(100))))).get("cpu") == jobs


def test_parts_of_a_card_and_threads_count_as_what_they_take():
    supply = batch(offers(variant("third", gpus="1/3", gpu_type="nvidia"), variant("wide", cpus=4)))
    assert counts(plan(request(nvidia(2, seconds=1), cores=8, seconds=1), supply)) == {"third": 6, "wide": 2}


def test_any_gpu_reaches_each_vendor_and_a_declared_accelerator_is_like_any_other():
    asked = request(
        other("coproc_ati", "Radeon"), other("coproc_intel_gpu", "Arc"), nvidia(), other("coproc", "", type="FPGA")
    )
    made = plan(asked, batch(offers(variant(gpus=1), variant("gates", gpu_type="fpga"))))
    assert {g.usage.resource: g.count for g in made.grants} == {"nvidia": 1, "amd": 1, "intel": 1, "FPGA": 1}
    assert not words(replace(made, refusals=[x for x in made.refusals if x.variant == "gates"]))


def test_a_host_with_no_card_is_told_so_once_for_all_vendors():
    assert words(plan(request(), batch(offers(variant(gpus=1))))) == [
        "needs one NVIDIA GPU or AMD GPU or Intel GPU, but this computer reports none"
    ]


def test_failures_counted_by_a_clock_that_was_ahead_are_forgotten():
    quota = Quota().after_failure(NOW)
    assert [quota.failures_at(NOW + s) for s in (-3600, -1, DAY - 1, DAY)] == [0, 1, 1, 0]


def test_the_main_platform_is_preferred_and_a_foreign_one_is_explained():
    asked = request(more="<alt_platform><name>i686</name></alt_platform>")
    [grant] = plan(asked, batch(offers(CPU, platform="i686"), offers(CPU))).grants
    assert grant.offer.version.platform == LINUX
    assert words(plan(asked, batch(offers(CPU, platform="arm")))) == [
        f"runs on arm, but this computer is {LINUX} and i686"
    ]


def test_no_work_is_said_only_when_no_job_waits():
    assert [each.reason for each in plan(request(), batch(offers(CPU), waiting=0)).refusals] == [r.NoJobs()]
    assert words(plan(request(nvidia(seconds=0)), batch(offers(GPU)))) == [
        "has NVIDIA GPU work, but this computer asked for none"
    ]


def test_a_fitting_job_is_found_behind_any_number_that_do_not_fit():
    unfit = [batch(offers(GPU), name=f"gpu{n}", policy={"priority": 5}) for n in range(50)]
    assert by_batch(plan(request(), *unfit, batch(offers(CPU), name="last", waiting=1))) == {"last": 1}


OLD_AND_NEW = variant("old", gpu_type="nvidia"), variant("new", min_capability=8.0, vram="12G", gpus=1)


def test_unlike_cards_each_get_the_variant_that_suits():
    each = cards(("a", (6, 1), 8, True), ("b", (8, 9), 24, True))
    made = plan(request(nvidia(2), more=each), batch(offers(*OLD_AND_NEW)))
    assert {g.offer.version.variant: (g.count, g.usage.cards) for g in made.grants} == {
        "old": (1, ("a", "b")),
        "new": (1, ("b",)),
    }


def test_only_the_card_that_is_short_is_served():
    asked = request(nvidia(2, idle=1), more=cards(("a", (6, 1), 8, True), ("b", (8, 9), 24, False)))
    assert counts(plan(asked, batch(offers(*OLD_AND_NEW)))) == {"old": 1}
    assert words(plan(asked, batch(offers(OLD_AND_NEW[1])))) == [
        "needs compute capability 8.0 or later, but the a has 6.1",
        "has work for the b, but this computer asked only for its other cards",
    ]


def test_a_version_that_only_weak_cards_have_timed_does_not_displace_the_one_made_for_this_card():
    old, new = OLD_AND_NEW
    supply = batch(offers(old, speed=timed(10, 1e12)), offers(new, speed=timed(10, CARD)))
    assert list(counts(plan(request(nvidia()), supply))) == ["new"]


def test_another_version_is_tried_on_each_device_and_the_faster_is_kept():
    first, second = variant("first"), variant("second")

    def given(seconds, samples):
        known = offers(first, speed=timed(100), host_speed=timed(100))
        tried = offers(second, speed=timed(seconds, samples=samples), host_speed=timed(seconds, samples=samples))
        return counts(plan(request(seconds=1000), batch(known, tried, size=timed(100))))

    assert (given(0, 0), given(50, 4), given(200, 4)) == ({"second": 4}, {"second": 20}, {"first": 10})


def test_higher_priority_goes_first_and_equals_take_turns():
    def batches(urgent):
        served = {"a": 5.0, "b": 1.0, "c": 3.0}
        yield from (batch(offers(CPU, speed=timed(10)), name=name, served_at=at) for name, at in served.items())
        yield batch(offers(CPU), name="urgent", waiting=urgent, policy={"priority": 1}, served_at=9.0)

    assert by_batch(plan(request(seconds=1), *batches(2))) == {"urgent": 2, "b": 1, "c": 1}
    assert by_batch(plan(request(seconds=90), *batches(0))) == {"a": 3, "b": 3, "c": 3}
    assert by_batch(plan(request(), *batches(100))) == {"urgent": 4}  # its queue is not filled with lesser work


def test_until_a_job_has_been_timed_a_host_gets_one_for_each_device():
    assert counts(plan(request(seconds=10 * DAY), batch(offers(CPU), waiting=20))) == {"cpu": 4}
    again = plan(request(idle=0), batch(offers(CPU, held=4), waiting=16))
    assert not again.grants and "not known yet; this computer has 4 tasks" in words(again)[0]


def test_near_the_end_a_host_leaves_what_others_could_start_however_often_it_asks():
    def take(waiting, other_hosts, seconds=3600):
        held = 0
        for _ in range(10):
            offered = offers(CPU, speed=timed(seconds), held=held, quota=PROVEN)
            supply = batch(offered, waiting=waiting - held, other_hosts=other_hosts)
            held += counts(made := plan(request(seconds=30 * DAY, idle=max(0, 4 - held)), supply)).get("cpu", 0)
        return held, made

    held, made = take(16, 3)
    assert held == 4 and words(made) == [
        "this computer has 4 tasks, and the 12 left are kept for whichever is free first"
    ]
    assert (take(100, 3)[0], take(100, 0)[0], take(100, 3, seconds=1)[0]) == (25, 50, 100)


def test_a_queue_ends_at_the_deadline():
    supply = batch(offers(CPU, speed=timed(1000)), policy={"deadline_s": 3600})
    assert counts(plan(request(cores=1), supply)) == {"cpu": 3}
    half_time = "<time_stats><on_frac>0.5</on_frac></time_stats>"
    assert counts(plan(request(cores=1, more=half_time), supply)) == {"cpu": 1}
    assert words(plan(request(idle=0, estimated_delay=3000), supply)) == [
        "a task must be back within 1 h, but this computer would need about 1 h 6 min"
    ]


def test_an_idle_device_is_refused_for_slowness_on_evidence_but_not_on_a_guess():
    policy = {"deadline_s": 60, "estimate_s": 1e6}
    assert counts(plan(request(nvidia()), batch(offers(CPU, GPU), policy=policy))) == {"gpu": 1}
    assert not plan(request(nvidia()), batch(offers(GPU, speed=timed(100, CARD)), policy=policy)).grants


def test_disk_is_needed_for_each_running_task_but_the_default_limit_is_no_need():
    small = {"d_free": 5 * GIB}
    assert counts(plan(request(info=small), batch(offers(CPU)))) == {"cpu": 4}
    assert counts(plan(request(info=small), batch(offers(CPU), policy={"disk_bytes": 2 * GIB}))) == {"cpu": 2}
    assert words(plan(request(info=small), batch(offers(CPU), input_bytes=6 * GIB))) == [
        "needs 6 GiB of free disk space, but BOINC may use 5 GiB on this computer"
    ]


def test_a_reply_and_a_hosts_holdings_are_bounded_and_no_resource_is_crowded_out():
    supply = batch(offers(CPU, GPU, speed=Speed(20, 1.0), quota=PROVEN))
    assert counts(plan(request(nvidia(8), cores=64), supply)) == {"gpu": 256, "cpu": 256}
    full = [batch(offers(CPU, speed=timed(1), quota=PROVEN, held=60), name=name) for name in "ab"]
    made = plan(request(cores=1), *full)
    assert by_batch(made) == {"a": 4, "b": 4} and "most tasks that are allowed for such devices, 128" in words(made)[0]


def work(rounds, fails, asked, version):
    """A host calls every 10 s, and has ended all its tasks each time. Returns how many it got at each call."""
    quota, got = Quota(), []
    for _ in range(rounds):
        got.append(sum(counts(plan(asked, batch(offers(version, speed=timed(1, CARD), quota=quota)))).values()))
        for _ in range(got[-1]):
            quota = quota.after_failure(NOW) if fails() else quota.after_success()
    return got, quota


def test_eight_cards_with_one_second_jobs_are_never_idled_by_the_quota_even_if_some_fail():
    rng = random.Random(1)
    got, _ = work(200, lambda: rng.random() < 0.1, request(nvidia(8, seconds=80), seconds=0), GPU)
    assert set(got) == {80}


def test_a_broken_host_soon_gets_nothing_and_recovers_the_next_day():
    asked = request(nvidia(2), seconds=0)
    got, quota = work(20, lambda: True, asked, GPU)
    assert sum(got) == 32
    assert words(plan(asked, batch(offers(GPU, quota=quota)))) == [
        "32 tasks failed on this computer within a day, which with the 0 that it holds fills its quota of 2. "
        "It gets more after a success, or in 24 h"
    ]
    tomorrow = replace(quota, until=NOW)
    assert counts(plan(asked, batch(offers(GPU, speed=timed(1), quota=tomorrow)))) == {"gpu": 2}
    assert counts(plan(asked, batch(offers(GPU, speed=timed(1), quota=tomorrow.after_success())))) == {"gpu": 4}


def test_a_version_that_fails_here_gives_way_to_another():
    old, new = OLD_AND_NEW
    assert counts(plan(request(nvidia()), batch(offers(old), offers(new, quota=Quota(1, 9, NOW + 1))))) == {"old": 1}


def test_a_new_card_is_rated_from_its_own_speed_and_then_from_results():
    asked = request(nvidia(), seconds=0)
    [first] = plan(asked, batch(offers(GPU), size=timed(CARD / CORE))).grants
    assert first.flops == pytest.approx(CARD) and run_s(first) == pytest.approx(1)
    speed = Speed().learn(50, first.usage.flops)
    [later] = plan(asked, batch(offers(GPU, speed=speed), size=timed(CARD / CORE))).grants
    assert later.flops == pytest.approx(CARD / 50) and run_s(later) == pytest.approx(50)
    [here] = plan(asked, batch(offers(GPU, speed=speed, host_speed=Speed().learn(70, CARD)))).grants
    [slower] = plan(request(nvidia(peak_flops=41e12), seconds=0), batch(offers(GPU, speed=speed))).grants
    assert (run_s(here), run_s(slower)) == pytest.approx((70, 100))


def test_one_wild_result_moves_an_average_little_and_a_lasting_change_is_followed():
    speed = timed(100)
    assert speed.learn(1e9, CORE).cost < 1.5 * speed.cost
    for _ in range(100):
        speed = speed.learn(10, CORE)
    assert speed.cost / CORE == pytest.approx(10, rel=0.1)


def test_no_estimate_can_make_a_client_kill_a_job_even_one_that_it_already_holds():
    supplies = [batch(offers(GPU, speed=timed(s, CARD)), size=timed(size)) for s in (1e-6, 1, 1e4) for size in (1, 1e9)]
    grants = [grant for supply in supplies for grant in plan(request(nvidia()), supply).grants]
    assert len(grants) == 6 and min(g.fpops_bound for g in grants) / max(g.flops for g in grants) > 300 * DAY


def test_a_time_limit_is_the_same_on_any_card_and_outlasts_what_is_learnt():
    limited = variant(gpu_type="nvidia", timeout="1h")
    [first] = plan(request(nvidia()), batch(offers(limited))).grants
    fields = {"app_name": "sweep", "version_num": 1, "platform": LINUX, "plan_class": "nvidia__gpu"}
    held = versions((fields | {"flops": first.flops}, uses("NVIDIA", 1)))
    asked = request(nvidia(peak_flops=164e12), more=held)
    [later] = plan(asked, batch(offers(limited, speed=timed(10, CARD)), size=timed(1e6))).grants
    assert first.fpops_bound / later.flops == later.fpops_bound / later.flops == pytest.approx(3600)
    assert run_s(later) == pytest.approx(5)


def test_a_short_time_limit_is_raised_to_the_least_that_stock_clients_heed():
    [grant] = plan(request(), batch(offers(variant("cpu", timeout="5s")))).grants
    assert (grant.fpops_bound / grant.flops, run_s(grant)) == (121, 5)


def test_a_host_with_its_own_apps_gets_only_those_and_by_its_own_figures():
    slow = {"app_name": "sweep", "plan_class": "slow", "flops": 1e9, "avg_ncpus": 0.2}
    own = versions((slow, uses("tpu", 0.5)), (slow | {"plan_class": "fast", "flops": 5e10}, uses("tpu", 0.5)))
    asked = request(other("coproc", "", type="tpu"), platform_name="anonymous", more=own)
    made = plan(asked, batch(offers(CPU, platform="arm"), policy={"estimate_s": 100}), batch(offers(CPU), name="other"))
    [grant] = made.grants
    assert (grant.own.plan_class, grant.count, grant.flops, run_s(grant)) == ("fast", 2, 5e10, 10)
    assert words(made) == ["needs an app named `other` in this computer's app_info.xml, which lists only sweep"]


def test_whatever_the_supply_no_more_is_granted_than_waits_and_an_empty_reply_has_its_reason():
    rng = random.Random(2)
    kinds = [CPU, GPU, variant("wide", cpus=4), variant("part", vram="6G"), variant("pair", gpus=2), OLD_AND_NEW[1]]
    for _ in range(200):
        each = [
            (f"c{n}", (rng.choice([6, 8]), 0), rng.choice([4, 24]), rng.random() < 0.8) for n in range(rng.randrange(4))
        ]
        gpus = nvidia(rng.randrange(4), idle=rng.randrange(3))
        asked = request(gpus, cores=rng.randint(1, 6), seconds=rng.choice([1, DAY]), more=cards(*each))
        supply = [
            batch(
                offers(
                    *rng.sample(kinds, 2), speed=timed(100, samples=rng.choice([0, 20])), held=rng.choice([0, 3, 99])
                ),
                name=name,
                waiting=rng.choice([1, 5, 1000]),
                policy={"priority": rng.randrange(2)},
            )
            for name in "abc"
        ]
        made = plan(asked, *supply)
        assert all(sum(g.count for g in made.grants if g.supply is one) <= one.waiting for one in supply)
        assert made.grants or {refusal.batch for refusal in made.refusals} == set("abc")
        assert all(words(made)) and r.NoJobs() not in [refusal.reason for refusal in made.refusals]
