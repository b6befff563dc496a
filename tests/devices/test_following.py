import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stoker._devices import Limits
from stoker._devices.limits import limits_from
from stoker._model.devices import GpuProcess, Mode
from tests.devices.conftest import PATIENCE_S
from tests.support.driver import card

MIB = 1 << 20


def test_the_very_next_reading_has_the_change_from_the_same_probe(any_driver, watch):
    any_driver.install(card(), card())
    machine = watch(any_driver)
    machine.read()
    probes = machine.probes()
    any_driver.change(1, mode="prohibited", free_mib=100)
    assert [(d.mode, d.free_bytes // MIB) for d in machine.read()] == [(Mode.DEFAULT, 24564), (Mode.PROHIBITED, 100)]
    assert set(machine.probes()) <= set(probes)


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_memory_and_processes_follow_another_program(driver, watch, holder, api):
    driver.install(card(total_mib=24000), card(total_mib=24000), opencl_reversed=True)
    machine = watch(driver)
    machine.read()
    other = holder(driver, 1, "--mib", "9000", "--api", api)
    idle, used = machine.read()
    assert (idle.processes, idle.free_bytes) == ((), 24000 * MIB)
    assert (used.processes, used.free_bytes) == ((GpuProcess(other.pid, 9000 * MIB),), 15000 * MIB)
    other.kill()
    other.wait()
    assert (machine.read()[1].processes, machine.read()[1].free_bytes) == ((), 24000 * MIB)


@pytest.mark.parametrize("vendor", ["nvidia", "amd", "intel"])
def test_a_lost_card_keeps_its_place_and_facts_and_returns(driver, watch, vendor):
    api = {"nvidia": "cuda", "amd": "rocm", "intel": "level_zero"}[vendor]
    driver.install(card("First", vendor=vendor), card("Second", vendor=vendor))
    machine = watch(driver)
    before = machine.read()
    driver.change(0, health="lost")
    assert [device.lost for device in machine.read()] == [True, False]
    gone, kept = machine.until(lambda devices: devices[1].apis[api] == 0)
    assert gone.lost and gone.fault
    assert (gone.id, gone.model, gone.vram_bytes) == (before[0].id, "First", before[0].vram_bytes)
    assert (kept.id, kept.number, kept.fault) == (before[1].id, 1, None)
    driver.change(0, health="ok")
    machine.until(lambda devices: devices == before)


def test_a_card_that_is_lost_at_the_start_gets_the_next_number(any_driver, watch):
    any_driver.install(card(health="lost"), card())
    machine = watch(any_driver)
    assert [device.id for device in machine.read()] == [any_driver.uuid(1)]
    assert any("device 0 cannot be identified" in note for note in machine.notes)
    any_driver.change(0, health="ok")
    devices = machine.until(lambda devices: len(devices) == 2)
    assert [(d.number, d.id) for d in devices] == [(0, any_driver.uuid(1)), (1, any_driver.uuid(0))]


def test_a_driver_that_loads_late_is_found_with_no_sign_on_disk(any_driver, watch, tmp_path):
    machine = watch(any_driver, env={"STOKER_DEVICE_ROOT": str(tmp_path)})
    assert machine.read() == ()
    any_driver.install(card(), opencl=False)
    machine.until(lambda devices: [device.fault for device in devices] == [None])


def test_a_library_that_is_installed_late_is_found(basic_driver, basic_libraries, watch, tmp_path):
    basic_driver.install(card())
    machine = watch(basic_driver, env={"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}"})
    assert machine.read() == ()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (tmp_path / name).symlink_to(basic_libraries / name)
    machine.until(lambda devices: len(devices) == 1)


def test_an_added_card_is_found(any_driver, watch):
    any_driver.install(card())
    machine = watch(any_driver)
    machine.read()
    any_driver.cards.append(card())
    any_driver.change(1)
    machine.until(lambda devices: len(devices) == 2)


def test_without_nvml_the_mode_is_still_followed(driver, watch):
    driver.install(card(), no_nvml=True)
    machine = watch(driver)
    [device] = machine.read()
    assert (device.id, device.fault, device.free_bytes) == (driver.uuid(0), None, None)
    driver.change(0, mode="prohibited")
    machine.until(lambda devices: devices[0].mode is Mode.PROHIBITED)


def test_a_card_that_is_put_into_mig_mode_gives_way_to_its_instances(driver, watch):
    driver.install(card())
    machine = watch(driver)
    machine.read()
    driver.change(0, mig=(5120, 5120))
    assert "MIG mode" in machine.read()[0].fault
    whole, *parts = machine.until(lambda devices: len(devices) == 3)
    assert whole.lost
    assert [part.fault for part in parts] == [None, None]


@pytest.mark.parametrize("health", ["hung", "crashing"])
def test_a_card_that_falls_sick_is_set_aside_until_it_answers(driver, watch, health):
    driver.install(card(), card(), card())
    machine = watch(driver, read_s=1)
    machine.read()
    driver.change(1, health=health)
    assert [bool(device.fault) for device in machine.read()] == [False, True, False]
    machine.read()
    driver.change(2, temperature=77)
    machine.monitor._followers["nvml"]._limits = Limits(read_s=3600)  # to wait for the card again would never end
    first, sick, last = machine.run(asyncio.wait_for(machine.monitor.read(), PATIENCE_S)).devices
    assert (first.fault, bool(sick.fault), sick.lost, last.temperature_c) == (None, True, False, 77)
    driver.change(1, health="ok")
    machine.until(lambda devices: not any(device.fault for device in devices))


def test_a_probe_that_is_killed_is_replaced_and_blames_no_card(driver, watch):
    driver.install(card(), card())
    machine = watch(driver)
    before = machine.read()
    for pid in machine.probes():
        os.kill(pid, signal.SIGKILL)
    assert machine.read() == machine.read() == before


def test_a_cancelled_reading_leaves_no_stale_answer(driver, watch):
    async def abandon():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(machine.monitor.read(), 0.1)

    driver.install(card(temperature=41), card(temperature=42))
    machine = watch(driver)
    machine.read()
    driver.change(1, health="hung")
    machine.run(abandon())
    driver.change(1, health="ok", temperature=52)
    assert [device.temperature_c for device in machine.read()] == [41, 52]


def test_probes_have_their_own_groups_and_end_on_close(driver, watch):
    driver.install(card(), card(vendor="amd"))
    machine = watch(driver)
    machine.read()
    probes = machine.probes()
    assert len(probes) >= 2
    assert all(os.getpgid(pid) == pid and os.getsid(pid) == os.getsid(0) for pid in probes)
    machine.run(machine.monitor.close())
    assert not any(os.path.exists(f"/proc/{pid}") for pid in probes)


def test_a_stuck_probe_ends_when_its_parent_is_killed(driver):
    def command(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return b""

    driver.install(card(), hung_icd="nvidia")
    script = "import asyncio, stoker._devices as d; asyncio.run(d.Monitor(limits=d.Limits(probe_s=600)).read())"
    deadline, stuck = time.monotonic() + PATIENCE_S, []
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | driver.env) as parent:
        while not stuck and time.monotonic() < deadline:
            time.sleep(0.05)
            pids = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
            probes = [pid for pid in pids if b"\0opencl\0" in command(pid)]
            stuck = [pid for pid in probes if "libfake_nvidia" in Path(f"/proc/{pid}/maps").read_text()]
        parent.kill()
    assert stuck
    while any(map(command, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("text", "probe_s"), [("30", 30), ("", 10), ("soon", 10), ("-1", 10), ("nan", 10)])
def test_the_time_limit_can_be_set(text, probe_s):
    assert limits_from({"STOKER_PROBE_TIMEOUT": text}).probe_s == probe_s


@pytest.mark.parametrize(
    ("options", "known"),
    [
        ({"long_records": True}, True),
        ({"no_old_list": True}, True),
        ({"long_records": True, "no_old_list": True}, False),
    ],
)
def test_processes_are_listed_rightly_or_not_at_all(driver, watch, holder, options, known):
    driver.install(card(), **options)
    expected = {GpuProcess(holder(driver, 0, "--mib", str(mib)).pid, mib * MIB) for mib in (100, 200)}
    [device] = watch(driver).read()
    assert set(device.processes) == expected if known else device.processes is None
