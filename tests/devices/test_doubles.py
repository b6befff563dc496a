"""What other tests rely on the doubles to do."""

import os
import subprocess

from stoker._model.devices import Health
from tests.support.driver import GPU_JOB, card


def job(driver, *arguments):
    done = subprocess.run([*GPU_JOB, *arguments], env=os.environ | driver.env, capture_output=True, text=True)
    return done.returncode, done.stderr.strip()


def test_allocations_add_up_across_processes_and_apis(driver, holder):
    driver.install(card(total_mib=24000))
    holder(driver, 0, "--mib", "10000")
    holder(driver, 0, "--mib", "10000", "--api", "opencl")
    assert job(driver, "--mib", "4000") == (0, "")
    assert job(driver, "--mib", "4001") == (1, "gpu_job: cuMemAlloc_v2 failed with error 2")


def test_the_basic_build_does_not_account(basic_driver, holder):
    basic_driver.install(card(total_mib=24000))
    holder(basic_driver, 0, "--mib", "20000")
    assert job(basic_driver, "--mib", "20000") == (0, "")


def test_a_silent_card_passes_a_check_and_fails_work(any_driver, watch):
    any_driver.install(card(health="silent"))
    machine = watch(any_driver)
    assert machine.check(machine.read()[0].id).health is Health.OK
    assert job(any_driver)[0] == 1


def test_a_job_refuses_an_old_card(driver):
    driver.install(card(capability="7.0"))
    assert job(driver, "--min-capability", "7.5") == (1, "gpu_job: no kernel image for capability 7.0")
    assert job(driver, "--min-capability", "6.1", "--api", "opencl") == (0, "")
