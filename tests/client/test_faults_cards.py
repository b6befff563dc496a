"""Cards that are shut, held, lost or late. No task is reported failed for it, and no good card idles."""

import os
import re
import shutil
import subprocess

from tests.support.command import eventually
from tests.support.driver import card


def test_prohibited_card_is_shown_as_such_and_used_once_it_is_not(volunteer, project, stoker):
    volunteer.driver.install(card(mode="prohibited"), card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(4, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(1)
    volunteer.wait_for_reason("prohibited")
    devices = stoker.json("devices", "--dir", volunteer.dir)["devices"]
    assert [device["state"] for device in devices] == ["prohibited", "busy"]
    volunteer.driver.change(0, mode="default")
    volunteer.probe.wait_until_busy(0, 1)
    volunteer.probe.release()
    project.wait_for_successes()
    assert not volunteer.probe.events("error")


def test_exclusive_card_that_another_process_holds_is_used_once_it_is_free(volunteer, project, stoker):
    volunteer.driver.install(card(mode="exclusive"), card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(4, "--until go")
    holder = stoker.gpu_job("--until", stoker.folder / "free", name="holder")
    with subprocess.Popen(holder, env=os.environ | volunteer.driver.env | {"CUDA_VISIBLE_DEVICES": "0"}):
        try:
            stoker.ready(1)
            volunteer.start(project)
            volunteer.probe.wait_until_busy(1)
            volunteer.wait_for_reason("held by another process")
        finally:
            stoker.write("free")
    volunteer.probe.wait_until_busy(0, 1)
    volunteer.probe.release()
    project.wait_for_successes()
    assert not volunteer.probe.events("error")


def test_exclusive_card_takes_one_task_at_a_time_though_each_asks_for_half(volunteer, project):
    volunteer.driver.install(card(mode="exclusive"), card())
    project.add_version(gpus=0.5, cpus=0.1)
    project.add_jobs(6, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(0, 1, 1)
    volunteer.probe.release()
    project.wait_for_successes()
    assert volunteer.probe.peak_per_card() == {0: 1, 1: 2}
    assert not volunteer.probe.events("error")


def test_task_that_asks_to_be_retried_after_a_card_refuses_it_goes_to_the_other(volunteer, project):
    volunteer.driver.install(card(free_mib=1024), card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(2, "--need-mib 2048 --retry 3 --until go")
    volunteer.start(project)
    refused = volunteer.probe.wait("error")[0].task
    volunteer.probe.release()
    project.wait_for_successes()
    assert len(volunteer.probe.events("start", refused)) == 2
    assert volunteer.probe.cards(refused) == [1]


def test_card_that_is_lost_in_mid_run_costs_no_task_raises_a_notice_and_returns_by_itself(volunteer, project):
    volunteer.driver.install(card(), card())
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(5, "--until go")
    volunteer.start(project)
    volunteer.probe.wait_until_busy(0, 1)
    before = set(volunteer.notices())
    volunteer.driver.change(0, health="lost")
    eventually(lambda: re.search(r"(?i)card 0|\blost\b", str(set(volunteer.notices()) - before)), "a notice")
    volunteer.probe.wait_until_busy(1)
    volunteer.driver.change(0, health="ok")
    volunteer.probe.wait_until_busy(0, 1)
    volunteer.probe.release()
    project.wait_for_successes()
    assert len(volunteer.probe.events("start")) == 6


def test_cards_keep_their_identity_when_the_first_is_lost_and_the_numbers_shift(volunteer, project):
    probe = volunteer.probe
    volunteer.driver.install(*[card()] * 4)
    volunteer.cc_config(ignore_nvidia_dev=2)
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(6, "--until go")
    client = volunteer.start(project)
    probe.wait_until_busy(0, 1, 3)
    first = [start.task for start in probe.running()]
    volunteer.driver.change(0, health="lost")
    probe.wait_until_busy(1, 3)
    for name in first:
        probe.release(name)
    eventually(lambda: len(project.reports) >= 2, "the tasks on the good cards")
    probe.wait_until_busy(1, 3)
    assert probe.peak_per_card() == {0: 1, 1: 1, 3: 1}

    volunteer.stop(client)
    probe.wait_until_busy()
    volunteer.start()
    probe.wait_until_busy(1, 3)
    probe.release()
    project.wait_for_successes()
    assert 2 not in probe.cards()


def test_driver_that_loads_after_the_start_is_picked_up_and_gets_work(volunteer, project):
    project.add_version(gpus=1, cpus=0.1)
    project.add_job()
    volunteer.start(project)
    assert not eventually(lambda: project.requests, "the first request")[0].coprocs
    volunteer.driver.install(card())
    project.wait_for_successes()
    assert volunteer.probe.cards() == [0]


def test_one_card_is_left_to_a_program_while_it_runs_and_work_is_not_asked_for_it(volunteer, project, stoker):
    volunteer.driver.install(card(), card())
    volunteer.cc_config(reserve_gpu={"device_num": 1, "program": "one_card_game"})
    project.add_version(gpus=1, cpus=0.1)
    project.add_jobs(2, "--until go")
    with subprocess.Popen([shutil.copy("/bin/cat", stoker.folder / "one_card_game")], stdin=subprocess.PIPE):
        client = volunteer.start(project)
        volunteer.probe.wait_until_busy(0)
        client.says("Card 1 is left to one_card_game")
        assert project.requests[0].wants("NVIDIA").instances == 1
    volunteer.probe.wait_until_busy(0, 1)
    with subprocess.Popen([stoker.folder / "one_card_game"], stdin=subprocess.PIPE):
        volunteer.probe.wait_until_busy(0)
    volunteer.probe.release()
    project.wait_for_successes()
