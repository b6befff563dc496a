"""Makes records fit to publish. Numbers pass; text passes only if it is on an allow-list.

A text field is blanked unless it is listed here, so a field that is added later leaks nothing. Ids are replaced by
aliases, the same wherever they occur. In sentences a word is kept only if it is a small number, a name that was let
through, or a word of stoker's own source.
"""

import functools
import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

import stoker
from stoker._model.devices import APIS, VENDORS, Device

T = TypeVar("T")

GAP = "…"

# Names that projects and users give to apps and programs. They pass if they are plain words.
_NAMES = frozenset(
    """
    Assignment.app CardRule.app Demand.kind Project.variants Project.most_running_by_app Project.barred Project.name
    Project.unwanted Standing.backoffs CallState.asks Preferences.reserved App.name AppRule.name VersionRule.app_name
    VersionRule.plan_class AppVersion.app_name AppVersion.platform AppVersion.plan_class AppVersion.api_version
    CoprocUse.type CardName.type CardName.uuid Declared.type Exclusion.app Reservation.program Options.alt_platforms
    Options.exclusive_apps Options.exclusive_gpu_apps Scenario.world Lesson.model Task.last_model ModelState.model
    Why.reason
    """.split()  # noqa: SIM905
)
_SENTENCES = frozenset(
    """
    Finding.check Finding.text Finding.mend Why.text Why.advice Device.fault ProbeFailed.detail
    Inventory.notes ProjectState.problem ProjectState.said Moment.names Moment.log Bundle.assumed Bundle.left_out
    """.split()  # noqa: SIM905
)
# These are blanked even if they are spelt like an id, as the password `nvidia` is.
_NEVER = ("Proxy.", "Settings.", "Options.device_name", "Options.others")
_FROM_DRIVERS = ("id", "kind", "model", "uuid", "pci", "mig_parent", "hidden_by")

_TOKEN = re.compile(r"""([(\[<`"'°-]*+)(.*?)([)\]>`"'.,:;!?%]{0,8})""")
_WORD = re.compile(r"[A-Za-z][\w'-]*(?:\.(?:xml|db|json|cfg|txt)\b)?", re.ASCII)
_PLAIN = re.compile(r"[A-Za-z][\w+-]{0,39}(@home)?", re.ASCII | re.IGNORECASE)
_HARMLESS = re.compile(
    r"\d{1,5}(,\d{3})*(\.\d{1,3}){0,2}|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d"
    r"|/dev/(nvidia(ctl|-uvm|\d+)|kfd|shm|dri/renderD\d+)|renderD\d+|nvidia\d+|/etc/OpenCL/vendors|Driver/library"
    r"|lib(cuda|nvidia-ml|OpenCL)\.so(\.\d+){0,3}|(CUDA_ERROR|CL)_[A-Z_]+|task-\d+|\d\d?(,\d\d?)+|"
)
_LONGEST_TOKEN = 300
_NOBODYS = frozenset(("root", "stoker", "boinc", "core", "client", "localhost", "postgres"))  # as users or hosts


class Sieve:
    def __init__(self, private: Iterable[str]) -> None:
        """`private` are names of people and machines, which are held back even if they are ordinary words."""
        self._private = {word.lower() for name in private for word in _WORD.findall(name) if len(word) > 2} - _NOBODYS
        self._aliases: dict[str, str] = {word: word for word in ("", "cpu", "nvml", "level_zero", *VENDORS, *APIS)}
        self._words: set[str] = set()
        self._held_back: dict[str, str] = {}

    def alias(self, text: str, stand_in: str) -> str:
        return self._aliases.setdefault(text, stand_in)

    def allow_card(self, device: Device) -> None:
        """What a driver says of a card holds no secret."""
        facts = [getattr(device, name) for name in _FROM_DRIVERS]
        facts += [getattr(device.opencl, name) for name in device.opencl.__struct_fields__] if device.opencl else []
        for fact in (fact for fact in facts if isinstance(fact, str)):
            self.alias(fact, fact)
            self._words.update(_core(token) for token in fact.split())

    def name(self, text: str) -> str:
        """Words that are held back are numbered, so that two apps or projects do not become one."""
        self._words.update(core for core in map(_core, text.split()) if self._is_plain(core))
        return " ".join(self._numbered(token) for token in text.split())

    def sentence(self, text: str) -> str:
        return " ".join(map(self._token, text.split()))

    def sift(self, value: T) -> T:
        return cast("T", self._sift(value, ""))

    def _sift(self, value: Any, field: str) -> object:  # noqa: ANN401
        match value:
            case None | int() | float() | Enum():
                return value
            case str() if field.startswith(_NEVER):
                return value and GAP
            case str() if field in _SENTENCES:
                return self.sentence(value)
            case str() if value in self._aliases:
                return self._aliases[value]
            case str():
                return self.name(value) if field in _NAMES else GAP
            case Struct():
                kind, fields = type(value).__name__, value.__struct_fields__
                return replace(value, **{name: self._sift(getattr(value, name), f"{kind}.{name}") for name in fields})
            case dict():
                keys = field if field in _NAMES else ""
                return {self._sift(key, keys): self._sift(each, field) for key, each in value.items()}
            case list() | tuple() | frozenset():
                return type(value)(self._sift(each, field) for each in value)
        raise TypeError(f"{field} is a {type(value).__name__}, which cannot be sifted")

    def _token(self, token: str) -> str:
        if not (parts := _TOKEN.fullmatch(token[:_LONGEST_TOKEN])):
            return GAP
        before, core, after = parts.groups()
        if not self._passes(core):
            file = core.rpartition("/")[2]
            core = f"{GAP}/{file}" if "/" in core and "." in file and self._passes(file) else GAP
        return f"{before}{core}{after}"

    def _numbered(self, token: str) -> str:
        if GAP not in (sifted := self._token(token)):
            return sifted
        return sifted.replace(GAP, self._held_back.setdefault(_core(token), f"name-{len(self._held_back) + 1}"))

    def _passes(self, core: str) -> bool:
        if core in self._words or _HARMLESS.fullmatch(core):
            return True
        word = re.sub(r"(?<=\.xml):\d{1,5}$", "", core).lower()
        return word in _vocabulary() and word not in self._private

    def _is_plain(self, core: str) -> bool:
        parts = {core.lower(), *re.split(r"[_+@-]", core.lower())}
        return bool(_PLAIN.fullmatch(core)) and not (parts & self._private or re.search(r"[0-9a-f]{20}", core))


def _core(token: str) -> str:
    return parts[2] if (parts := _TOKEN.fullmatch(token[:_LONGEST_TOKEN])) else ""


@functools.cache
def _vocabulary() -> frozenset[str]:
    sources = (path.read_text("utf-8", "replace") for path in Path(stoker.__file__).parent.rglob("*.py"))
    return frozenset(word.rstrip("'") for source in sources for word in _WORD.findall(source.lower()))
