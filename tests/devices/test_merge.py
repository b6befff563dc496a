import pytest

from stoker._devices.host import opencl_libraries
from stoker._devices.merge import merge
from stoker._devices.reports import Sighting, normal_pci


def opencl(platform, vendor="amd", index=0, **facts):
    return Sighting(vendor=vendor, source="opencl", platform=platform, apis={"opencl": index}, model="GPU", **facts)


def ids(*sightings):
    return [card.device.id for card in merge(sightings, None)[0]]


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("00000000:0A:00.0", "0000:0a:00.0"),
        ("10000:e1:00.1", "10000:e1:00.1"),
        ("0000:0A:00", "0000:0a:00.0"),
        ("a:0.0", "0a:00.0"),
        ("0000:00:00.0", None),
        ("N/A", None),
    ],
)
def test_pci_addresses(text, normal):
    assert normal_pci(text) == normal


def test_platforms_that_invent_their_own_uuids_are_joined_by_address():
    own = opencl("AMD", native=True, pci="03:00.0", uuid="12" * 16)
    assert ids(opencl("Mesa", pci="0000:03:00.0", uuid="34" * 16), own) == ["0000:03:00.0"]


def test_a_nameless_listing_is_not_counted_beside_a_known_card():
    cards, notes = merge([opencl("Mesa"), opencl("AMD", native=True, pci="03:00.0")], None)
    assert [card.device.id for card in cards] == ["0000:03:00.0"]
    assert "left out" in notes[0]


def test_nameless_cards_of_one_platform_are_all_counted():
    assert ids(opencl("Mali", "other"), opencl("Mali", "other", 1)) == ["Mali:0", "Mali:1"]


def test_cards_that_share_a_uuid_are_known_by_address():
    twins = [opencl("Intel", "intel", n, native=True, uuid="12" * 16, pci=f"0000:0{n + 3}:00.0") for n in range(2)]
    assert ids(*twins) == ["0000:03:00.0", "0000:04:00.0"]


def test_addresses_that_differ_only_in_domain_stay_apart():
    kernel = [Sighting(vendor="amd", source="sysfs", pci=f"000{n}:01:00.0") for n in (1, 2)]
    cards, _ = merge([*kernel, *(opencl("AMD", index=n, native=True, pci="01:00.0") for n in range(2))], None)
    assert [(card.device.id, card.device.apis["opencl"]) for card in cards] == [
        ("0001:01:00.0", 0),
        ("0002:01:00.0", 1),
    ]


def test_opencl_drivers_are_found_as_the_loaders_find_them(tmp_path):
    for name, text in {"a.icd": "liba.so\n", "again.icd": "liba.so", "b.icd": "libb.so", "c.off": "libc.so"}.items():
        (tmp_path / name).write_text(text)
    folder = {"OPENCL_VENDOR_PATH": str(tmp_path)}
    assert opencl_libraries(folder) == ["liba.so", "libb.so"]
    assert opencl_libraries(folder | {"OCL_ICD_VENDORS": "b.icd"}) == ["libb.so"]
    assert opencl_libraries({"OCL_ICD_VENDORS": "libx.so", "OCL_ICD_FILENAMES": "liby.so"}) == ["liby.so", "libx.so"]
    assert opencl_libraries({"OPENCL_VENDOR_PATH": str(tmp_path / "absent")}) == []
