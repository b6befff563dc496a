"""Fixtures that give a test a machine with make-believe GPUs, and keep the real ones out of its sight."""

import dataclasses
import hashlib
import os
import sys
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest

from tests.doubles import sysfs
from tests.doubles.build import SOURCES, build

GPU_JOB = (sys.executable, "-I", "-S", str(SOURCES / "gpu_job.py"))
_OPTIONS = {"opencl_reversed", "chatty", "no_nvml", "no_process_list", "foreign_pids", "hung_icd", "crashing_icd"}
_OPTIONS |= {"long_records", "no_old_list", "mps_full"}
_INHERITED = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "OCL_ICD_FILENAMES",
    "STOKER_PROBE_TIMEOUT",
)


@dataclasses.dataclass(frozen=True)
class Card:
    """tests/doubles/machine.h says what each mode and health does."""

    model: str = "Fake RTX 4090"
    capability: str = "8.9"
    total_mib: int = 24564
    free_mib: int | None = None  # before any allocation through the double; by default, all that is not reserved
    mode: str = "default"  # or "exclusive", "prohibited"
    health: str = "ok"  # or "failing", "silent", "lost", "hung", "crashing", "unlisted"
    temperature: int = 40
    vendor: str = "nvidia"  # or "amd", "intel"
    pci: str | None = None  # by default, rising with the card's position
    reserved_mib: int = 0
    context_mib: int = 0
    clock_mhz: int = 1800
    integrated: bool = False
    unique_id: bool = True  # whether the kernel has one for an AMD card
    mig: tuple[int, ...] = ()  # MiB of each instance

    @property
    def available_mib(self) -> int:
        return self.total_mib - self.reserved_mib if self.free_mib is None else self.free_mib


card = Card


class Context(NamedTuple):
    """An attempt to create a context. MIG instances are numbered after all the cards."""

    time: float
    pid: int
    gpu: int
    api: str
    rc: int


class Driver:
    """Until `install`, the libraries are there but no driver is loaded."""

    def __init__(self, libraries: Path, folder: Path) -> None:
        self.cards: list[Card] = []
        self.config = folder / "gpus.txt"
        self.root = folder / "root"
        self.vendors = folder / "vendors"
        self.vendors.mkdir()
        self._libraries = libraries
        self._options: dict[str, bool | str] = {}
        self.env = {
            "LD_LIBRARY_PATH": _library_path(libraries),
            "FAKE_CUDA_CONFIG": str(self.config),
            "FAKE_CUDA_LOG": str(folder / "contexts.log"),
            "OCL_ICD_VENDORS": str(self.vendors),
            "STOKER_DEVICE_ROOT": str(self.root),
        }

    def install(self, *cards: Card, opencl: bool = True, mirror: bool = False, **options: bool | str) -> None:
        """`mirror` adds a second OpenCL platform for the NVIDIA cards.

        tests/doubles/machine.h explains the options. `hung_icd` and `crashing_icd` take a vendor or "mirror".
        """
        assert options.keys() <= _OPTIONS
        self.cards, self._options = list(cards), options
        self._write()
        platforms = {each.vendor for each in cards} | ({"mirror"} if mirror else set())
        for platform in platforms if opencl else ():
            if (library := self._libraries / f"libfake_{platform}.so").exists():
                sysfs.write(self.vendors / f"{platform}.icd", library)
        sysfs.write(self.root / "dev/nvidiactl", "")

    def change(self, index: int, **fields) -> None:
        self.cards[index] = dataclasses.replace(self.cards[index], **fields)
        self._write()

    def uuid(self, index: int, instance: int | None = None) -> str:
        """The id that stoker gives the card, or one of its MIG instances."""
        raw = hashlib.sha256(f"{index} {instance}".encode()).digest()[:16]
        if instance is not None:
            return f"MIG-{UUID(bytes=raw)}"
        spellings = {"nvidia": f"GPU-{UUID(bytes=raw)}", "amd": f"GPU-{raw[:8].hex()}", "intel": str(UUID(bytes=raw))}
        return spellings[self.cards[index].vendor]

    def pci(self, index: int) -> str:
        return self.cards[index].pci or f"0000:{0x0A + index:02x}:00.0"

    def contexts(self) -> list[Context]:
        log = Path(self.env["FAKE_CUDA_LOG"])
        found = []
        for line in log.read_text().splitlines() if log.exists() else []:
            time, *pairs = line.split()
            fields = dict(pair.split("=") for pair in pairs)
            found.append(Context(float(time), int(fields["pid"]), int(fields["gpu"]), fields["api"], int(fields["rc"])))
        return found

    def _write(self) -> None:
        words = (name if value is True else f"{name}={value}" for name, value in self._options.items() if value)
        lines = [" ".join(("#!", *words))]
        lines += (self._line(each, index, self.uuid(index)) for index, each in enumerate(self.cards))
        for index, each in enumerate(self.cards):
            for instance, mib in enumerate(each.mig):
                model = f"{each.model} MIG {mib >> 10}gb"
                part = dataclasses.replace(each, model=model, total_mib=mib, free_mib=None, reserved_mib=0)
                lines.append(f"{self._line(part, index, self.uuid(index, instance))} parent={index}")
        sysfs.write(self.config, "\n".join(lines))
        for index, each in enumerate(self.cards):
            if each.vendor != "nvidia":
                sysfs.write_card(self.root, index, each, self.pci(index), self.uuid(index))

    def _line(self, card: Card, index: int, uuid: str) -> str:
        options = (
            f"vendor={card.vendor} temperature={card.temperature} clock={card.clock_mhz} "
            f"reserved={card.reserved_mib} context={card.context_mib} integrated={card.integrated:d}"
        )
        columns = (card.model, card.capability, card.total_mib, card.available_mib, self.pci(index), uuid)
        return " | ".join(map(str, (*columns, card.mode, card.health, options)))


def _library_path(first: Path) -> str:
    return ":".join(filter(None, (str(first), os.environ.get("LD_LIBRARY_PATH"))))


def _shared_folder(tmp_path_factory, name: str) -> Path:
    """One for the whole run, whichever xdist worker asks."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name


@pytest.fixture(scope="session")
def full_libraries(tmp_path_factory) -> Path:
    return build(_shared_folder(tmp_path_factory, "full-double"), basic=False)


@pytest.fixture(scope="session")
def basic_libraries(tmp_path_factory) -> Path:
    return build(_shared_folder(tmp_path_factory, "basic-double"), basic=True)


@pytest.fixture
def driver(full_libraries, tmp_path_factory) -> Driver:
    return Driver(full_libraries, tmp_path_factory.mktemp("driver"))


@pytest.fixture
def basic_driver(basic_libraries, tmp_path_factory) -> Driver:
    """Only the essential calls of CUDA and NVML: no OpenCL, process lists, temperature, MIG or accounting."""
    return Driver(basic_libraries, tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def _no_drivers(tmp_path_factory) -> Path:
    """Empty files, which stop the dynamic loader before it reaches the real libraries."""
    folder = tmp_path_factory.mktemp("no-drivers")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / name).touch()
    return folder


@pytest.fixture(autouse=True)
def _hide_real_gpus(_no_drivers, monkeypatch) -> None:
    for name in _INHERITED:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", _library_path(_no_drivers))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(_no_drivers))
    monkeypatch.setenv("STOKER_DEVICE_ROOT", str(_no_drivers))
