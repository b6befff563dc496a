"""Real processes on the driver double. Where a job ran is taken from the job and the driver, not from stoker."""

import os
import subprocess

import pytest

from tests.support.command import eventually
from tests.support.driver import card


def test_eight_cards_are_busy_on_two_cores(stoker, any_gpus):
    any_gpus.install(*[card()] * 8)
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..12", "--", *stoker.gpu_job("--until", "go"))
    assert sorted(job["uuids"] for job in stoker.ready(8)) == sorted([any_gpus.uuid(index)] for index in range(8))
    assert stoker.json("devices")["cores"] == 2
    assert [device["state"] for device in stoker.json("status")["devices"]] == ["busy"] * 8
    stoker.write("go")
    assert "12 succeeded" in run.ends()
    assert set(stoker.peak_per_card().values()) == {1}


def test_nothing_runs_on_a_prohibited_card_and_one_job_on_an_exclusive_one(stoker, any_gpus):
    any_gpus.install(card(mode="prohibited"), card(mode="exclusive"), card())
    run = stoker.start("run", "--gpus", 0.5, "--each", "n=1..12", "--", *stoker.gpu_job("--until", "go"))
    stoker.ready(3)
    assert "prohibited" in stoker("why", "card", 0)
    stoker.write("go")
    run.ends()
    assert stoker.peak_per_card() == {any_gpus.uuid(1): 1, any_gpus.uuid(2): 2}
    assert len(stoker.gpu_events("start")) == 12
    assert {(context.gpu, context.rc) for context in any_gpus.contexts()} == {(1, 0), (2, 0)}


def test_prohibited_card_is_waited_for_and_used_once_it_is_not(stoker, any_gpus):
    any_gpus.install(card(mode="prohibited"))
    run = stoker.start("run", "--gpus", 1, "--each", "n=1", "--", *stoker.gpu_job())
    run.says("n=1 waits. Card 0: its compute mode is prohibited")
    any_gpus.change(0, mode="default")
    assert "back in use" in run.ends()


def test_exclusive_card_that_another_process_holds_is_used_once_it_is_free(stoker, any_gpus):
    any_gpus.install(card(mode="exclusive"))
    holder = stoker.gpu_job("--until", stoker.folder / "go", name="holder")
    with subprocess.Popen(holder, env=os.environ | any_gpus.env):
        try:
            stoker.ready(1)
            run = stoker.start("run", "--gpus", 1, "--each", "n=1..3", "--", *stoker.gpu_job())
            run.says("held by another process")
        finally:
            stoker.write("go")
    run.ends()
    assert not stoker.gpu_events("error")


@pytest.mark.parametrize("listing", [{}, {"no_process_list": True}, {"foreign_pids": True}], ids=str)
def test_ten_gigabyte_jobs_run_two_at_a_time_on_the_large_card(stoker, gpus, listing):
    gpus.install(card(total_mib=8192), card(total_mib=24564), **listing)
    job = stoker.gpu_job("--mib", 10240, "--until", "go{n}")
    run = stoker.start("run", "--vram", "10G", "--each", "n=1..5", "--", *job)
    for number in range(1, 5):
        assert len(stoker.ready(number + 1)) == number + 1
        # stoker has now seen both allocations, and must still start the next job as soon as one ends.
        eventually(lambda: stoker.json("devices")["devices"][1]["free_bytes"] < 5 << 30)
        stoker.write(f"go{number}")
    stoker.write("go5")
    run.ends()
    assert stoker.peak_per_card() == {gpus.uuid(1): 2}
    assert not stoker.gpu_events("error")


def test_job_waits_for_memory_that_another_program_holds(stoker, any_gpus):
    any_gpus.install(card(total_mib=24576, free_mib=8192))
    run = stoker.start("run", "--vram", "10G", "--each", "n=1", "--", *stoker.gpu_job("--mib", 10240))
    run.says("needs 10 GiB of GPU memory, and 8 GiB is free (other programs hold 16 GiB)")
    assert "other programs hold 16 GiB" in stoker("why", "n=1")
    any_gpus.change(0, free_mib=None)
    run.ends()


def test_cuda_and_opencl_jobs_never_collide_on_cards_listed_in_opposite_orders(stoker, gpus):
    gpus.install(card(), card(), opencl_reversed=True)
    assert [(device["apis"]["cuda"], device["apis"]["opencl"]) for device in stoker.json("devices")["devices"]] == [
        (0, 1),
        (1, 0),
    ]
    job = stoker.gpu_job("--api", "{api}", "--until", "go", "--seconds", 60, name="{api}")
    run = stoker.start("run", "--gpus", 1, "--each", "n=1..4", "--each", "api=cuda,opencl", "--", *job)
    assert {job["name"]: job["uuids"] for job in stoker.ready(2)} == {"cuda": [gpus.uuid(0)], "opencl": [gpus.uuid(1)]}
    stoker.write("go")
    run.ends()
    assert stoker.peak_per_card() == {gpus.uuid(0): 1, gpus.uuid(1): 1}


def test_future_capabilities_pass_a_minimum(stoker, any_gpus):
    any_gpus.install(card(capability="7.5"), card(capability="10.0"), card(capability="14.1"))
    stoker("run", "--gpus", 1, "--min-capability", 8.6, "--each", "n=1..6", "--", *stoker.gpu_job())
    assert set(stoker.peak_per_card()) == {any_gpus.uuid(1), any_gpus.uuid(2)}


def test_job_that_needs_two_cards_sees_exactly_its_two_within_an_inherited_mask(stoker, any_gpus):
    any_gpus.install(*[card()] * 4)
    stoker.env["CUDA_VISIBLE_DEVICES"] = "3,1,2"
    stoker("run", "--gpus", 2, "--each", "n=1..3", "--", *stoker.gpu_job())
    assert [job["uuids"] for job in stoker.gpu_events("done")] == [[any_gpus.uuid(1), any_gpus.uuid(2)]] * 3
    assert "card 0: hidden by CUDA_VISIBLE_DEVICES" in stoker("devices")


def test_cards_of_three_vendors_and_mig_instances_each_get_their_own_job(stoker, gpus):
    gpus.install(card(), card(vendor="amd"), card(vendor="intel"))
    stoker("run", "--gpus", 1, "--each", "n=1..3", "--", *stoker.gpu_job("--api", "opencl"))
    assert sorted(job["uuids"] for job in stoker.gpu_events("done")) == sorted([gpus.uuid(i)] for i in range(3))
    gpus.install(card(mig=(10240, 5120)))
    stoker("run", "--vram", "8G", "--api", "cuda", "--each", "n=mig", "--", *stoker.gpu_job())
    assert stoker.gpu_events("done")[-1]["uuids"] == [gpus.uuid(0, 0)]


def test_cpu_job_sees_no_card_of_any_vendor(stoker, gpus):
    gpus.install(card(), card(vendor="amd"), card(vendor="intel"))
    assert "no GPU is in sight" in stoker("run", "--each", "n=1", "--", *stoker.gpu_job("--api", "opencl"), status=1)


def test_declared_accelerators_are_handed_out_by_number(stoker):
    lines = stoker.commands(*["echo $STOKER_ACCELERATORS $STOKER_DEVICES >> seen"] * 3)
    stoker("run", *lines, "--declare", "fpga=3", "--gpu-type", "fpga")
    assert sorted(stoker.lines("seen")) == ["0 fpga:0", "1 fpga:1", "2 fpga:2"]


def test_job_that_could_never_run_fails_at_once_with_need_and_have(stoker, gpus):
    gpus.install(card(total_mib=8192), card(capability="7.5", total_mib=49152))
    output = stoker("run", "--vram", "30G", "--min-capability", 8.0, *stoker.commands("touch ran"), status=1)
    assert "needs 30 GiB of GPU memory, and the card has 8 GiB" in output
    assert "needs capability 8.0, and the card has 7.5" in output
    assert "needs 3 GPUs" in stoker("run", "--gpus", 3, *stoker.commands("touch ran"), status=1)
    assert "needs 3 CPUs, and this machine has 2" in stoker("run", "--cpus", 3, "--from", "jobs.txt", status=1)
    assert "GiB of RAM, and this machine has" in stoker("run", "--mem", "900T", "--from", "jobs.txt", status=1)
    assert not (stoker.folder / "ran").exists()


def test_job_that_picks_another_card_for_itself_is_reported(stoker, gpus):
    gpus.install(card(), card())
    line = f"CUDA_VISIBLE_DEVICES=1 {stoker.gpu_line('stray', '--until', 'go')}"
    run = stoker.start("run", "--gpus", 1, *stoker.commands(line))
    run.says("line-1 was given card 0, but uses card 1")
    stoker.write("go")
    run.ends()
    assert "it also used card 1" in stoker("why", "line-1")


def test_cards_with_odd_uuids_are_each_one_device(stoker, any_gpus, monkeypatch):
    uuids = ["GPU-" + "-".join(digit * length for length in (8, 4, 4, 4, 12)) for digit in "01f"]
    monkeypatch.setattr(any_gpus, "uuid", lambda index: uuids[index])
    any_gpus.install(card(), card(), card())
    assert [(device["id"], device["usable"]) for device in stoker.json("devices")["devices"]] == [
        (uuid, True) for uuid in uuids
    ]
    stoker("run", "--gpus", 1, *stoker.commands(*["echo $CUDA_VISIBLE_DEVICES >> seen"] * 3))
    assert sorted(stoker.lines("seen")) == uuids
