import json
import os
import subprocess

import pytest

from stoker._devices import visibility
from stoker._devices.inherited import Bounds
from stoker._devices.merge import Card
from stoker._model.devices import Device
from tests.support.driver import GPU_JOB, card


def device(name, kind, uuid=None, **apis):
    return Device(id=name, number=0, kind=kind, model=name, uuid=uuid, apis=apis)


MACHINE = {
    "n0": device("n0", "nvidia", "GPU-aa11", cuda=0),
    "n1": device("n1", "nvidia", "GPU-aa22", cuda=1),
    "n2": device("n2", "nvidia", "GPU-bb33", cuda=2),
    "a0": device("a0", "amd", "GPU-00ff", rocm=0),
    "a1": device("a1", "amd", rocm=1),
    "i0": device("i0", "intel", level_zero=0),
    "i1": device("i1", "intel", level_zero=1),
}


@pytest.mark.parametrize(
    ("environ", "allowed"),
    [
        ({}, "n0 n1 n2 a0 a1 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "2, 0"}, "n0 n2 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "n1 a1 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "2,-1,1"}, "n2 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "2,7,1"}, "n2 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-b,GPU-aa2"}, "n1 n2 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-b,GPU-aa,0"}, "n2 i0 i1"),
        ({"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "1"}, "a1 i0 i1"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-00FF"}, "n0 n1 n2 a0 i0 i1"),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "0"}, "n0 n1 n2 a1 i0 i1"),
        ({"ROCR_VISIBLE_DEVICES": "1", "GPU_DEVICE_ORDINAL": "1"}, "n0 n1 n2 i0 i1"),
        ({"GPU_DEVICE_ORDINAL": "", "ZE_AFFINITY_MASK": ""}, "n0 n1 n2 a0 a1 i0 i1"),
        ({"ZE_AFFINITY_MASK": "5,1.0"}, "n0 n1 n2 a0 a1 i1"),
    ],
)
def test_inherited_masks(environ, allowed):
    bounds = Bounds(environ)
    bounds.update([Card(each, cuda_ordinal=each.apis.get("cuda")) for each in MACHINE.values()], 3)
    assert [name for name, each in MACHINE.items() if not bounds.hidden_by(each)] == allowed.split()


def test_an_inherited_choice_does_not_slide_when_a_card_is_lost(any_driver, watch):
    any_driver.install(card(), card(), card())
    machine = watch(any_driver, env={"CUDA_VISIBLE_DEVICES": "1"})
    expected = ["CUDA_VISIBLE_DEVICES", None, "CUDA_VISIBLE_DEVICES"]
    assert [device.hidden_by for device in machine.read()] == expected
    any_driver.change(0, health="lost")
    assert [device.hidden_by for device in machine.until(lambda devices: devices[2].apis["cuda"] == 1)] == expected


def test_an_inherited_number_counts_in_the_inherited_order(driver, watch):
    driver.install(card(capability="6.1"), card(capability="9.0"))
    machine = watch(driver, env={"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"})
    assert [bool(device.hidden_by) for device in machine.read()] == [True, False]


def test_an_inherited_choice_holds_beside_a_crashing_card_and_for_a_late_driver(driver, watch):
    machine = watch(driver, env={"CUDA_VISIBLE_DEVICES": "0,2"})
    machine.read()
    driver.install(card(health="crashing"), card(), card())
    devices = machine.until(lambda devices: len(devices) == 3 and "cuda" in devices[2].apis)
    assert [bool(device.hidden_by) for device in devices] == [False, True, False]


def test_the_variables_for_each_vendor():
    def changes(*names, environ=None):
        return visibility([MACHINE[name] for name in names], list(MACHINE.values()), environ or {})

    nothing = {
        "CUDA_VISIBLE_DEVICES": "",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "-1",
        "GPU_DEVICE_ORDINAL": "-1",
        "ZE_AFFINITY_MASK": "9999",
    }
    amd = {"ROCR_VISIBLE_DEVICES": "1,GPU-00ff", "HIP_VISIBLE_DEVICES": "0,1", "GPU_DEVICE_ORDINAL": "0,1"}
    assert changes() == nothing
    assert changes("n2", "n0") == nothing | {"CUDA_VISIBLE_DEVICES": "GPU-bb33,GPU-aa11"}
    assert changes("a1", "a0") == nothing | amd
    assert changes("i1")["ZE_AFFINITY_MASK"] == "1"
    assert changes("i1", environ={"ZE_AFFINITY_MASK": "0,1.1"})["ZE_AFFINITY_MASK"] == "1.1"


def test_a_machine_with_one_vendor_gets_no_other_variables():
    nvidia, amd = MACHINE["n0"], MACHINE["a0"]
    assert visibility([nvidia], [nvidia], {}) == {"CUDA_VISIBLE_DEVICES": "GPU-aa11"}
    assert visibility([amd], [amd], {"CUDA_VISIBLE_DEVICES": "0"})["CUDA_VISIBLE_DEVICES"] is None


def test_a_job_sees_exactly_its_cards(driver, watch, tmp_path):
    def seen(api, *indices):
        merged = environ | visibility([devices[index] for index in indices], devices, environ)
        env = {name: value for name, value in merged.items() if value is not None}
        subprocess.run([*GPU_JOB, "--api", api, "--log", tmp_path / "log"], env=env, capture_output=True)
        return set(json.loads((tmp_path / "log").read_text().splitlines()[-1])["uuids"])

    driver.install(
        *(card(), card(), card(vendor="amd"), card(vendor="amd", unique_id=False)),
        *(card(vendor="intel", integrated=True), card(vendor="intel")),
        opencl_reversed=True,
    )
    environ = os.environ | driver.env | {"ROCR_VISIBLE_DEVICES": "1,0", "GPU_DEVICE_ORDINAL": "1,0"}
    devices = watch(env=environ).read()
    assert [seen("opencl", index) for index in range(6)] == [{driver.uuid(index)} for index in range(6)]
    assert seen("opencl", 1, 2, 3) == {driver.uuid(1), driver.uuid(2), driver.uuid(3)}
    assert seen("cuda", 1) == {driver.uuid(1)}
    assert seen("cuda", 2) == seen("cuda") == seen("opencl") == set()
