import pytest
from msgspec.structs import replace

from stoker._model.devices import Device
from stoker._settings.cards import CardNumbers
from stoker._settings.records import CardName, Declared


def card(name, number, kind="nvidia", **facts):
    return Device(id=name, number=number, kind=kind, model="model", **facts)


SLOW = card("slow", 0, apis={"cuda": 1, "nvml": 0}, uuid="GPU-12ab34cd-0001", pci="0000:01:00.0")
FAST = card("fast", 1, apis={"cuda": 0, "nvml": 1}, uuid="GPU-12ab99ef-0002", pci="0000:0a:00.0")
RADEON = card("radeon", 2, "amd", apis={"opencl": 1})


@pytest.fixture
def numbers():
    numbers = CardNumbers()
    numbers.update([SLOW, FAST, RADEON])
    return numbers


def test_cards_are_counted_within_their_vendor_in_the_drivers_order(numbers):
    assert [numbers.of(each) for each in (SLOW, FAST, RADEON)] == [1, 0, 0]


def test_numbers_do_not_shift_when_a_card_is_lost_and_another_comes(numbers):
    new = card("new", 3, apis={"cuda": 0})
    numbers.update([replace(SLOW, apis={"cuda": 1}), replace(FAST, lost=True, apis={}), RADEON, new])
    assert [numbers.of(each) for each in (FAST, SLOW, new)] == [0, 1, 2]
    assert numbers.matching(CardName(type="NVIDIA", device_num=0))[0].lost


def test_a_number_is_fixed_only_once_the_card_can_compute():
    numbers = CardNumbers()
    numbers.update([replace(SLOW, apis={"nvml": 0}), replace(FAST, apis={"nvml": 1})])
    numbers.update([SLOW, FAST])
    assert (numbers.of(FAST), numbers.of(SLOW)) == (0, 1)


def test_a_card_that_the_environment_hides_is_counted_last():
    numbers = CardNumbers()
    numbers.update([SLOW, replace(FAST, hidden_by="CUDA_VISIBLE_DEVICES")])
    assert numbers.of(SLOW) == 0


def test_declared_devices_have_the_numbers_that_they_were_given(numbers):
    miners = [card(f"Miner:{index}", 3 + index, "Miner", declared=True, apis={"Miner": index}) for index in range(2)]
    numbers.update(miners, [Declared(type="Miner", count=2, device_nums=(4, 7))])
    assert [numbers.of(each) for each in miners] == [4, 7]
    assert numbers.matching(CardName(type="miner", device_num=7)) == [miners[1]]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        (CardName(), [SLOW, FAST, RADEON]),
        (CardName(type="ATI"), [RADEON]),
        (CardName(device_num=0), [FAST, RADEON]),
        (CardName(type="NVIDIA", device_num=1), [SLOW]),
        (CardName(uuid="GPU-12ab34cd-0001"), [SLOW]),
        (CardName(uuid="12AB99"), [FAST]),
        (CardName(uuid="00000000:0A:00.0"), [FAST]),
        (CardName(uuid="01:00"), [SLOW]),
        (CardName(uuid="0001:01:00.0"), []),
        (CardName(uuid="34cd"), []),
        (CardName(uuid="12ab99", device_num=1), []),
    ],
)
def test_a_name_matches_the_cards_that_fit_all_of_it(numbers, name, found):
    assert numbers.matching(name) == found


def test_a_cards_uuid_names_its_mig_instances(numbers):
    numbers.update([part := card("part", 3, uuid="MIG-5555", mig_parent="GPU-7777")])
    assert numbers.matching(CardName(uuid="GPU-7777")) == numbers.matching(CardName(uuid="MIG-5555")) == [part]
