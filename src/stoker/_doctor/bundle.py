"""The one file that goes with a bug report. It is JSON, so that its owner can read it before sending it."""

from pathlib import Path

import msgspec
from msgspec import Struct

from stoker._doctor.findings import Finding
from stoker._emulator.scenario import Scenario
from stoker._model.devices import Inventory
from stoker._model.errors import InputError
from stoker._server.settings import Settings
from stoker._settings.records import AppConfig, Options, Prefs
from stoker._station.moment import Moment
from stoker._store import Counts
from stoker._system.files import write_whole

FORMAT = 1
_MOST_BYTES = 64 << 20


class ClientSettings(Struct, frozen=True):
    options: Options
    prefs: Prefs
    app_configs: dict[str, AppConfig]  # by project


class ProjectFigures(Struct, frozen=True):
    batches: tuple[Counts, ...]  # the last one first
    hosts: int
    server: Settings | None


class _Head(Struct):
    stoker_bundle: int


class Bundle(Struct, frozen=True, kw_only=True):
    stoker_bundle: int = FORMAT
    made_at: float
    versions: dict[str, str] = {}
    findings: tuple[Finding, ...] = ()
    probe: Inventory
    client: ClientSettings | None = None
    project: ProjectFigures | None = None
    running: bool  # otherwise the moment is that of a stoker that has just been started
    moment: Moment
    scenario: Scenario | None = None  # a client's, for the days that follow
    assumed: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def write(bundle: Bundle, path: Path) -> None:
    """It replaces no file but an earlier bundle."""
    try:
        if path.exists() and not _may_replace(path):
            raise InputError(f"{path} exists, and is not a bundle. Choose another name.")
        write_whole(path, msgspec.json.format(msgspec.json.encode(bundle), indent=1) + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def read(path: Path) -> Bundle:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
        if (format := msgspec.json.decode(data, type=_Head).stoker_bundle) != FORMAT:
            raise InputError(f"{path} has format {format}, and this stoker reads {FORMAT}. Upgrade stoker.")
        return msgspec.convert(msgspec.json.decode(data), Bundle, str_keys=True)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole bundle of `stoker doctor`: {str(error)[:200]}.") from None


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not (start := file.read(64)) or b'"stoker_bundle"' in start
