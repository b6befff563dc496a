"""What is made of a request, from any client and with any figures."""

import random
import re
import tracemalloc

import pytest

from stoker._abi.markup import leaves
from stoker._model.hosts import ORDINARY_CORE_FLOPS, ORDINARY_GPU_FLOPS, HeldVersion, Want
from stoker._wire.cards import CardReport, write_cards
from tests.dispatch.scene import (
    CPU,
    GIB,
    GPU,
    LINUX,
    batch,
    cards,
    counts,
    nvidia,
    offers,
    opencl,
    other,
    plan,
    read,
    request,
    variant,
    words,
)
from tests.support.net import captured

STOCK = captured("21-sched-gpu-work-with-other_results.request").decode()


def test_a_stock_request_with_cards():
    asked = read(STOCK)
    host, [gpu] = asked.host, asked.host.gpus
    assert (host.client, host.platforms) == ((7, 20, 5), (LINUX, "i686-pc-linux-gnu"))
    assert (host.os, host.libc, host.cores, host.cpu_opencl) == ((6, 1, 0), (2, 36), 2, (3, 0))
    assert host.ram_bytes == int(25273536512 * 0.9) and asked.disk_bytes == 80556040192 - GIB
    assert (gpu.kind, gpu.count, gpu.capability, gpu.cuda, gpu.driver) == ("nvidia", 2, (8, 9), (12, 4), (550, 54))
    assert (gpu.apis, gpu.vram_bytes, gpu.peak_flops) == (("cuda",), 25393692672, 82575360000000)
    assert asked.wants == dict.fromkeys(("nvidia", "cpu"), Want(seconds=103680, instances=2))


def test_a_stock_request_with_its_own_apps():
    asked = read(captured("30-sched-anonymous-first-contact.request"))
    own = {"app": "upper", "number": 100, "platform": LINUX, "plan_class": "mine", "resource": "nvidia"}
    assert asked.host.anonymous and asked.versions == (HeldVersion(**own, cpus=0.2, gpus=0.5, flops=5.2e9),)


@pytest.mark.parametrize(
    ("name", "client", "kernel", "jobs"),
    [
        ("seti-6.10", (6, 10, 58), (2, 6, 18), {"cpu": 2}),
        ("seti-7.2", (7, 2, 42), (3, 13, 0), {"cpu": 2}),
        ("cas-7.2", (7, 2, 42), (3, 13, 0), {"cpu": 2}),
        ("milkyway-7.2", (7, 2, 42), (3, 13, 0), {"cpu": 2}),
    ],
)
def test_old_clients_get_work(their_files, name, client, kernel, jobs):
    asked = read((their_files / "sched_request" / f"{name}.xml").read_bytes())
    assert (asked.host.client, asked.host.os) == (client, kernel) and "sse2" in asked.host.cpu_features
    assert counts(plan(asked, batch(offers(CPU)))) == jobs


def test_a_client_that_only_reports_wants_nothing():
    made = plan(request(dont_send_work=1), batch(offers(CPU)))
    assert not made.grants and not made.refusals


def test_the_least_request_gets_a_job_unless_it_needs_what_the_host_has_not_told():
    asked = read(
        f"<scheduler_request><platform_name>{LINUX}</platform_name><work_req_seconds>1</work_req_seconds></scheduler_request>"
    )
    assert counts(plan(asked, batch(offers(CPU)))) == {"cpu": 1} and asked.availability == 1
    assert words(plan(asked, batch(offers(variant("cpu", mem="1G"))))) == [
        "needs 1 GiB of memory, but this computer does not report how much it has"
    ]


def test_the_working_preferences_limit_cores_memory_and_disk():
    limits = leaves(max_ncpus_pct=50, ram_max_used_idle_pct=25, disk_max_used_gb=3)
    more = f"<working_global_preferences><global_preferences>{limits}</global_preferences></working_global_preferences>"
    asked = request(cores=9, more=f"{more}<disk_usage><d_boinc_used_total>{GIB}</d_boinc_used_total></disk_usage>")
    assert (asked.host.cores, asked.host.ram_bytes, asked.disk_bytes) == (4, 4 * GIB, 2 * GIB)


def test_memory_that_an_old_client_caps_at_4_gib_is_taken_from_opencl():
    asked = request(nvidia(totalGlobalMem=4294967295, more=opencl(global_mem_size=6 * GIB)))
    assert counts(plan(asked, batch(offers(variant(vram="5G"))))) == {"gpu": 1}


@pytest.mark.parametrize("flops", [0, -5, 3e17, "nan", "fast"])
def test_a_nonsense_speed_is_replaced_by_an_ordinary_one(flops):
    host = request(nvidia(peak_flops=flops), info={"p_fpops": flops}).host
    assert (host.core_flops, host.gpus[0].peak_flops) == (ORDINARY_CORE_FLOPS, ORDINARY_GPU_FLOPS)


@pytest.mark.parametrize(
    ("name", "version", "os", "android"),
    [
        ("Microsoft Windows 11", "Core x64 Edition, (10.00.22631.00)", (10, 0, 22631, 0), ()),
        ("Darwin", "23.4.0", (23, 4, 0), ()),
        ("Android", "4.14.117-perf (Android 10)", (4, 14, 117), (10,)),
    ],
)
def test_the_versions_of_other_systems(name, version, os, android):
    host = request(info={"os_name": name, "os_version": version}).host
    assert (host.os, host.android) == (os, android)


def test_other_vendors_and_a_client_from_before_opencl():
    apple = other("coproc_apple_gpu", "", model="M2", have_metal=1, metal_support=3)
    old = "<coproc_ati><count>1</count><localRAM>1024</localRAM><CALVersion>1.4.1848</CALVersion></coproc_ati>"
    m2, radeon = request(apple, old).host.gpus
    assert (m2.kind, m2.model, m2.apis, m2.metal) == ("apple_gpu", "M2", ("opencl", "metal"), (3,))
    assert (radeon.kind, radeon.apis, radeon.driver, radeon.vram_bytes) == ("amd", ("cal",), (1, 4, 1848), GIB)


def test_a_card_that_cannot_be_read_is_skipped_and_with_none_the_stock_element_stands():
    bad = '<stoker_card>{"id":"x","kind":"nvidia","vram_bytes":"much"}</stoker_card><stoker_card>[[</stoker_card>'
    assert [gpu.ids for gpu in request(nvidia(2), more=bad + cards(("a", (6, 1), 8, True))).host.gpus] == [("a",)]
    assert [(gpu.model, gpu.count) for gpu in request(nvidia(2), more=bad).host.gpus] == [("RTX", 2)]


def test_no_figure_in_a_request_breaks_a_call_or_its_bounds():
    rng = random.Random(4)
    odd = ["", "-1", "0", "0.00001", "1e-320", "1e308", "inf", "nan", "9" * 5000, "x", "<", "٣", "2.5", "1e9"]
    supply = batch(offers(CPU, GPU, variant("part", vram="1G", timeout="1h")), name="upper", policy={"estimate_s": 1})
    sources = STOCK, captured("30-sched-anonymous-first-contact.request").decode()
    served = 0
    for _ in range(150):
        text = re.sub(
            r"(?<=>)[-0-9.]+(?=<)", lambda m: rng.choice(odd) if rng.random() < 0.3 else m[0], rng.choice(sources)
        )
        made = plan(read(text), supply)
        served += bool(made.grants)
        assert sum(grant.count for grant in made.grants) <= 512 and all(words(made))
        assert all(0 < grant.fpops_est < grant.fpops_bound < 1e30 and grant.flops >= 1 for grant in made.grants)
    assert served > 50


def test_no_long_text_of_a_request_is_kept_after_it():
    long = "1.2 " * 250_000
    card = CardReport(id="a", kind="nvidia", opencl_version=long, opencl_driver=long)
    tracemalloc.start()
    try:
        [gpu] = request(nvidia(), more=write_cards([card])).host.gpus
        kept_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (gpu.opencl, gpu.opencl_driver) == ((1, 2), (1, 2)) and kept_bytes < len(long)
