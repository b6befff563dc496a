"""What the file system says of drivers, without loading any."""

import os
from collections.abc import Mapping

from stoker._devices._probe.sysfs import ROOT_VARIABLE, bound_cards, entries

_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libOpenCL.so.1")
_FOLDERS = ("dev/dri", "dev/nvidia-caps", "sys/bus/pci/drivers/nvidia")


def has_sysfs_cards(environ: Mapping[str, str]) -> bool:
    return bool(bound_cards(_root(environ)))


def opencl_libraries(environ: Mapping[str, str]) -> list[str]:
    """The drivers that an OpenCL loader would load, by the rules of ocl-icd and of the Khronos loader."""
    libraries = environ.get("OCL_ICD_FILENAMES", "").split(":")
    folder = environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors"
    choice = environ.get("OCL_ICD_VENDORS") or folder
    if os.path.isdir(choice):
        libraries += (_first_line(os.path.join(choice, name)) for name in entries(choice) if name.endswith(".icd"))
    elif choice.endswith(".icd"):
        libraries.append(_first_line(os.path.join(folder, choice)) or _first_line(choice))
    elif choice != folder:
        libraries.append(choice)
    return list(dict.fromkeys(filter(None, libraries)))


def only_opencl(library: str) -> dict[str, str | None]:
    """Environment changes that make either loader load one driver."""
    return {"OCL_ICD_VENDORS": library, "OCL_ICD_FILENAMES": library}


def signs(environ: Mapping[str, str]) -> object:
    """A value that changes when a driver is installed or loaded, or takes or drops a card."""
    root = _root(environ)
    folders = filter(None, environ.get("LD_LIBRARY_PATH", "").split(":"))
    files = ["/etc/ld.so.cache", *(os.path.join(folder, name) for folder in folders for name in _LIBRARIES)]
    return (
        [_modified(file) for file in files],
        [entries(root, folder) for folder in _FOLDERS],
        [os.path.exists(os.path.join(root, "dev", node)) for node in ("nvidiactl", "nvidia-uvm", "kfd")],
        bound_cards(root),
        opencl_libraries(environ),
    )


def _root(environ: Mapping[str, str]) -> str:
    return environ.get(ROOT_VARIABLE) or "/"


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _first_line(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(4096).partition(b"\0")[0].strip())
    except OSError:
        return ""
