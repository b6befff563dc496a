"""What the commands report of a machine. `--json` prints these records as they are, so their fields are public."""

from msgspec import Struct


class Why(Struct, frozen=True):
    reason: str  # a short name for programs
    text: str
    advice: str = ""  # what the user can do about it


class CardView(Struct, frozen=True, kw_only=True):
    number: int
    id: str
    uuid: str | None
    pci: str | None
    type: str
    model: str
    apis: dict[str, int]
    capability: str | None
    memory_bytes: int | None
    free_bytes: int | None
    mode: str
    temperature_c: int | None
    mig_parent: str | None
    health: str  # ok, quarantined or lost
    usable: bool
    state: str
    jobs: tuple[str, ...]
    why: Why


class Devices(Struct, frozen=True):
    cores: int
    ram_bytes: int
    devices: tuple[CardView, ...]
    notes: tuple[str, ...]


class RunningJob(Struct, frozen=True):
    job: str
    variant: str
    cards: tuple[int, ...]
    elapsed_s: float
    why: Why


class WaitingJob(Struct, frozen=True):
    job: str
    why: Why
