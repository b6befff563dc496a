"""Compiles the doubles."""

import ctypes.util
import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent
PLATFORMS = ("nvidia", "amd", "intel", "mirror")


def build(folder: Path, basic: bool) -> Path:
    """Fill `folder` with the libraries, unless another test process has. Skips the test if a package is absent."""
    _require_compiler()
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libnvidia-ml.so.1").exists():
            if not basic:
                _build_opencl(folder)
            _compile(folder / "libcuda.so.1", ["fake_cuda.c", "fake_nvml.c"], ["-DBASIC"] if basic else [])
            (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


def build_mishap(folder: Path) -> Path:
    _require_compiler()
    library = folder / "libmishap.so"
    subprocess.run(["cc", "-Wall", "-shared", "-fPIC", "-o", str(library), "mishap.c", "-ldl"], cwd=SOURCES, check=True)
    return library


def _require_compiler() -> None:
    if not shutil.which("cc"):
        pytest.skip("the doubles need a C compiler (Debian: gcc, libc6-dev)")


def require_opencl_loader() -> None:
    if not ctypes.util.find_library("OpenCL"):
        pytest.skip("needs an OpenCL loader (Debian: ocl-icd-libopencl1)")


def _build_opencl(folder: Path) -> None:
    require_opencl_loader()
    if not Path("/usr/include/CL/cl_icd.h").exists():
        pytest.skip("the driver double needs the OpenCL headers (Debian: opencl-c-headers)")
    _compile(folder / "opencl.so", ["fake_opencl.c"], ["-Wno-unused-parameter", "-ldl"])
    for platform in PLATFORMS:  # copies, since links would be loaded once and share their state
        shutil.copy(folder / "opencl.so", folder / f"libfake_{platform}.so")


def _compile(library: Path, sources: list[str], flags: list[str]) -> None:
    command = ["cc", "-Wall", "-Wextra", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", str(library)]
    subprocess.run([*command, "machine.c", "usage.c", *sources, *flags], cwd=SOURCES, check=True)
