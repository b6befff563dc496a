"""Checks the drivers: which libraries a job would load, whether they match the kernel's module, and what they said.

No library is loaded here. That is left to the probes, whose processes may hang or crash.
"""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from stoker._devices.visibility import MASKS
from stoker._doctor.findings import Finding, failed, ok, warning
from stoker._model.devices import Inventory
from stoker._system.files import text_of
from stoker._wording import text

_CHECK = "drivers"
_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
_VERSION = re.compile(r"\b\d{3,4}\.\d+(\.\d+)?\b")
_NVIDIA, _DISPLAY = "0x10de", "0x03"
_RELOAD = "Reboot, so that the module of the installed driver is loaded. If that does not help, install it again."
_INSTALL = "Install NVIDIA's driver and reboot. A container needs `--gpus all`, or its runtime's equivalent."


def check_drivers(root: Path, environ: Mapping[str, str], inventory: Inventory) -> Iterator[Finding]:
    """`root` is where /dev, /proc and /sys are found."""
    module = _module_version(root)
    libraries = _find_libraries(environ)
    if module:
        yield ok(_CHECK, f"NVIDIA's kernel module {module} is loaded")
    for name, path in libraries.items():
        yield _library(name, path, module)
    if not any(device.kind == "nvidia" for device in inventory.devices):
        yield from _unseen_cards(root)
    yield from _versions(inventory)
    for note in inventory.notes:
        yield _note(note, module)
    if not inventory.devices:
        yield warning(_CHECK, "no GPU was found, so only CPU jobs can run", "If there is one, install its driver.")


def check_masks(environ: Mapping[str, str], inventory: Inventory) -> Iterator[Finding]:
    for variable in (name for name in MASKS if name in environ):
        hidden = [str(device.number) for device in inventory.devices if device.hidden_by == variable]
        setting = f"{variable} is `{environ[variable]}`"
        mend = f"Unless you mean that, run `unset {variable}` before you start stoker."
        if not hidden:
            yield ok("environment", f"{setting}, which hides no card")
        elif all(device.hidden_by for device in inventory.devices):
            yield failed("environment", f"{setting}, and no card is left in sight", mend)
        else:
            cards = f"card{'s' * (len(hidden) > 1)} {text.listing(hidden, most=17)}"
            yield warning("environment", f"{setting}, which hides {cards}", mend)


def _library(name: str, path: Path, module: str | None) -> Finding:
    found = _VERSION.search(path.name)
    version = found[0] if found else None
    if "stubs" in path.parts:
        words = f"{name} is the stub {path}, which is only for linking"
        return failed(_CHECK, words, "Take its folder out of LD_LIBRARY_PATH.")
    forward = name.startswith("libcuda") and "compat" in str(path)  # made to work with an older module
    if version and module and version != module and not forward:
        return failed(_CHECK, f"version mismatch: {name} is {version}, but the kernel module is {module}", _RELOAD)
    return ok(_CHECK, f"{name} is {path}")


def _versions(inventory: Inventory) -> Iterator[Finding]:
    said: dict[str, None] = {}
    for device in inventory.devices:
        if device.cuda and (version := device.cuda.cuda_version):
            driver = "{}.{}".format(*device.driver_version) if device.driver_version else "of unknown version"
            said[f"NVIDIA's driver {driver} supports CUDA {version // 1000}.{version % 1000 // 10}"] = None
        if device.opencl:
            said[f"the {device.kind} OpenCL driver offers {device.opencl.opencl_device_version}"] = None
    return (ok(_CHECK, words) for words in said)


def _note(note: str, module: str | None) -> Finding:
    nvidia = note.startswith(("NVML", "CUDA"))
    if "MIG mode" in note or "not a GPU" in note:
        return ok(_CHECK, note)
    if "mismatch" in note.lower():
        return failed(_CHECK, note, _RELOAD)
    if "installed" in note:
        mend = "Install the libraries of the driver whose module is loaded."
        return warning(_CHECK, note, mend) if nvidia and module else ok(_CHECK, note)
    if nvidia and module and "Init" in note:
        return failed(_CHECK, note, "`nvidia-smi` and `sudo dmesg` may say more. A reboot often mends it.")
    if nvidia:
        return warning(_CHECK, note, f"If this machine has an NVIDIA card: {_INSTALL}")
    return warning(_CHECK, note, "Install that driver again, or remove its file from /etc/OpenCL/vendors.")


def _unseen_cards(root: Path) -> Iterator[Finding]:
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        if text_of(folder / "vendor") == _NVIDIA and text_of(folder / "class").startswith(_DISPLAY):
            link = folder / "driver"
            holder = f"the kernel's {link.resolve().name} driver has it" if link.exists() else "no driver has it"
            yield warning(_CHECK, f"CUDA does not list the NVIDIA card at {folder.name}, and {holder}", _INSTALL)


def _module_version(root: Path) -> str | None:
    said = text_of(root / "sys/module/nvidia/version") or text_of(root / "proc/driver/nvidia/version")
    return found[0] if (found := _VERSION.search(said)) else None


def _find_libraries(environ: Mapping[str, str]) -> dict[str, Path]:
    """As the dynamic loader would: by LD_LIBRARY_PATH, then by its cache."""
    folders, cache = [Path(each) for each in environ.get("LD_LIBRARY_PATH", "").split(":") if each], _loader_cache()
    found = {}
    for name in _LIBRARIES:
        cached = re.findall(rf"^\s*{re.escape(name)} \([^)]*64[^)]*\) => (.+)$", cache, re.MULTILINE)
        if path := next(filter(os.path.exists, [*(folder / name for folder in folders), *cached]), None):
            found[name] = Path(os.path.realpath(path))
    return found


def _loader_cache() -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        program = shutil.which("ldconfig") or "/sbin/ldconfig"
        return subprocess.run([program, "-p"], capture_output=True, timeout=10, check=False).stdout.decode("latin-1")
    return ""
