import os
from pathlib import Path

import pytest

from stoker._model.devices import Mode
from tests.doubles.build import require_opencl_loader
from tests.support.driver import card

MIB = 1 << 20


def test_unlike_cards_are_described_without_a_context(any_driver, watch):
    any_driver.install(
        card(free_mib=20000), card("Fake Future", "14.1", 8192, mode="prohibited"), card(mode="exclusive"), chatty=True
    )
    first, second, third = watch(any_driver).read()
    assert (first.id, first.pci, first.kind, first.fault) == (any_driver.uuid(0), "0000:0a:00.0", "nvidia", None)
    assert (first.vram_bytes, first.free_bytes) == (24564 * MIB, 20000 * MIB)
    assert (second.number, second.model, second.capability) == (1, "Fake Future", (14, 1))
    assert [first.mode, second.mode, third.mode] == [Mode.DEFAULT, Mode.PROHIBITED, Mode.EXCLUSIVE]
    assert any_driver.contexts() == []


def test_missing_calls_lose_only_their_facts(basic_driver, watch):
    basic_driver.install(card())
    [device] = watch(basic_driver).read()
    assert (device.temperature_c, device.processes, device.fault) == (None, None, None)
    assert device.apis == {"cuda": 0, "nvml": 0}


def test_opposite_orders_and_a_second_platform_give_one_record_a_card(driver, watch):
    driver.install(card(), card(), opencl_reversed=True, mirror=True)
    assert [(device.id, device.apis) for device in watch(driver).read()] == [
        (driver.uuid(0), {"nvml": 0, "cuda": 0, "opencl": 1}),
        (driver.uuid(1), {"nvml": 1, "cuda": 1, "opencl": 0}),
    ]


def test_numbers_follow_pci_order(any_driver, watch):
    any_driver.install(card(pci="0001:01:00.0"), card(pci="0000:c1:00.0"))
    assert [(d.number, d.pci) for d in watch(any_driver).read()] == [(0, "0000:c1:00.0"), (1, "0001:01:00.0")]


def test_memory_that_the_driver_reserves_is_neither_offered_nor_in_use(any_driver, watch):
    any_driver.install(card(total_mib=24000, reserved_mib=500))
    [device] = watch(any_driver).read()
    assert device.vram_bytes == device.free_bytes == 23500 * MIB


def test_three_vendors(driver, watch):
    driver.install(
        card("Fake Iris", vendor="intel", integrated=True),
        card("Fake Radeon", vendor="amd", free_mib=1000, temperature=61, pci="0002:03:00.0"),
        card("Fake Old Radeon", vendor="amd", unique_id=False, pci="0002:04:00.0"),
        card("Fake Arc", vendor="intel"),
        card(),
    )
    iris, arc, nvidia, radeon, old = watch(driver).read()
    assert (iris.id, iris.integrated, iris.apis["level_zero"], arc.apis["level_zero"]) == (driver.uuid(0), True, 1, 0)
    assert (radeon.id, radeon.model, radeon.apis) == (driver.uuid(1), "Fake Radeon", {"rocm": 0, "opencl": 0})
    assert (radeon.free_bytes, radeon.temperature_c, radeon.capability) == (1000 * MIB, 61, None)
    assert (old.id, old.uuid) == ("0002:04:00.0", None)
    assert nvidia.apis == {"nvml": 0, "cuda": 0, "opencl": 0}


def test_without_opencl_rocm_is_enough_and_a_display_card_is_a_note(driver, watch):
    driver.install(card(vendor="amd"), card(vendor="intel"), opencl=False)
    machine = watch(driver)
    assert [(device.apis, device.vram_bytes) for device in machine.read()] == [({"rocm": 0}, 24564 * MIB)]
    assert any("0000:0b:00.0 has no compute driver" in note for note in machine.notes)


def test_mig_instances_stand_in_for_their_card(driver, watch):
    driver.install(card("Fake A100", "8.0", 40960, mig=(20480, 10240), temperature=55), card())
    big, small, whole = watch(driver).read()
    assert [big.id, small.id, whole.id] == [driver.uuid(0, 0), driver.uuid(0, 1), driver.uuid(1)]
    assert (big.vram_bytes, small.vram_bytes, small.free_bytes) == (20480 * MIB, 10240 * MIB, 10240 * MIB)
    assert (small.mig_parent, small.capability, small.temperature_c) == (driver.uuid(0), (8, 0), 55)
    assert all("cuda" in device.apis and not device.fault for device in (big, small, whole))


def test_a_card_that_only_nvml_lists_has_a_fault(any_driver, watch):
    any_driver.install(card(), card(health="unlisted"))
    good, odd = watch(any_driver).read()
    assert odd.fault.startswith("CUDA does not list it: cuInit failed with error 100")
    assert (odd.lost, good.fault) == (False, None)


@pytest.mark.parametrize(("health", "fault"), [("hung", "did not answer"), ("crashing", "crashed")])
def test_a_card_that_cannot_be_probed_costs_only_itself(driver, watch, health, fault):
    driver.install(card(), card(health=health), card())
    machine = watch(driver, read_s=1)
    first, sick, last = machine.read()
    assert fault in sick.fault
    assert not sick.lost
    assert [(d.fault, d.apis["cuda"], "opencl" in d.apis) for d in (first, last)] == [(None, 0, True), (None, 2, True)]
    driver.change(1, health="ok")
    machine.until(lambda devices: not devices[1].fault and devices[1].apis.get("cuda") == 1)


@pytest.mark.parametrize(("trouble", "note"), [("hung_icd", "did not answer"), ("crashing_icd", "crashed")])
def test_a_bad_opencl_driver_costs_only_itself(driver, watch, trouble, note):
    cards = card(), card(vendor="intel")
    driver.install(*cards, **{trouble: "intel"})
    machine = watch(driver, probe_s=3)
    assert [(device.fault, set(device.apis)) for device in machine.read()] == [(None, {"nvml", "cuda", "opencl"})]
    assert any("libfake_intel" in line and note in line for line in machine.notes)
    driver.install(*cards)
    machine.until(lambda devices: len(devices) == 2)


def test_nonsense_figures_are_dropped(driver, watch):
    driver.install(card("Odd\x1b[2J card", "0.0", total_mib=1 << 30, temperature=4000, clock_mhz=2_000_000))
    [device] = watch(driver).read()
    assert (device.capability, device.vram_bytes, device.free_bytes) == (None, None, None)
    assert (device.temperature_c, device.peak_flops, device.model) == (None, None, "Odd [2J card")


def test_declared_accelerators_come_after_the_cards(driver, watch):
    driver.install(card())
    _, *declared = watch(driver, declared={"fpga": 2}).read()
    assert [(d.id, d.number, d.kind, d.declared, d.apis) for d in declared] == [
        ("fpga:0", 1, "fpga", True, {"fpga": 0}),
        ("fpga:1", 2, "fpga", True, {"fpga": 1}),
    ]


def test_a_machine_without_drivers_has_notes_and_keeps_no_probe(watch):
    machine = watch(first_retry_s=0)
    assert machine.read() == machine.read() == ()
    assert [note.partition(":")[0] for note in machine.notes] == ["NVML", "CUDA", "OpenCL"]
    machine.until(lambda _: not machine.probes())


def test_pocl_is_a_note_and_not_a_device(watch):
    require_opencl_loader()
    if not os.path.exists(icd := "/etc/OpenCL/vendors/pocl.icd"):
        pytest.skip("needs a real OpenCL driver (Debian: pocl-opencl-icd)")
    machine = watch(env={"OCL_ICD_VENDORS": icd})
    assert machine.read() == ()
    assert any("Portable Computing Language is a CPU" in note for note in machine.notes)


def test_files_in_the_current_directory_do_not_fool_a_probe(driver, watch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("json", "random", "ctypes", "pynvml", "_probe"):
        Path(f"{name}.py").write_text("raise SystemExit(3)")
    driver.install(card())
    [device] = watch(driver, env={"PYTHONPATH": "."}).read()
    assert set(device.apis) == {"nvml", "cuda", "opencl"}
