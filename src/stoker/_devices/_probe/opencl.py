"""OpenCL, through the system's loader. The numbers are those of cl.h and cl_ext.h."""

import ctypes
import struct
from ctypes import byref, c_int, c_size_t, c_ssize_t, c_uint, c_uint64, c_void_p, create_string_buffer

from .backend import Backend, DriverError, Facts, load_failure

_LIBRARY = "libOpenCL.so.1"
_DEVICE_NOT_FOUND, _NOT_AVAILABLE, _NO_PLATFORM = -1, -2, -1001
_NO_MEMORY = (-4, -6)
_TYPE_CPU, _TYPE_GPU, _TYPE_ALL = 2, 4, 0xFFFFFFFF
_PLATFORM_NAME, _PLATFORM_VENDOR, _CONTEXT_PLATFORM = 0x0902, 0x0903, 0x1084
_TYPE, _VENDOR_ID, _UNITS, _CLOCK_MHZ, _MEMORY = 0x1000, 0x1001, 0x1002, 0x100C, 0x101F
_AVAILABLE, _NAME, _EXTENSIONS, _UNIFIED_MEMORY = 0x1027, 0x102B, 0x1030, 0x1035
_UUID_KHR, _PCI_KHR = 0x106A, 0x410F
_MAJOR_NV, _MINOR_NV, _BUS_NV, _SLOT_NV, _DOMAIN_NV = 0x4000, 0x4001, 0x4008, 0x4009, 0x400A
_TOPOLOGY_AMD, _BOARD_NAME_AMD = 0x4037, 0x4038
_PLATFORM_VERSION = 0x0901
_TEXTS = {"vendor": 0x102C, "opencl_driver_version": 0x102D, "opencl_device_version": 0x102F, "extensions": _EXTENSIONS}
_FIGURES = {
    "vendor_id": _VENDOR_ID,
    "single_fp_config": 0x101B,
    "local_mem_size": 0x1023,
    "endian_little": 0x1026,
    "execution_capabilities": 0x1029,
    "double_fp_config": 0x1032,
    "half_fp_config": 0x1033,
}
_FIGURES_AMD = {"amd_simd_per_compute_unit": 0x4040, "amd_simd_width": 0x4041, "amd_simd_instruction_width": 0x4042}
_VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel"}
_PLATFORM_VENDORS = {"nvidia": "NVIDIA", "amd": "Advanced Micro Devices", "intel": "Intel"}
_MOST = 256


class OpenCl(Backend):
    """Keys are "PLATFORM.DEVICE". GPUs come first, so that DEVICE is the number that a GPU app would use."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError as error:
            raise load_failure(_LIBRARY, error) from error
        self._library.clCreateContext.restype = self._library.clCreateCommandQueue.restype = c_void_p
        self._devices: dict[str, tuple[c_void_p, c_void_p]] = {}
        for number, platform in enumerate(self._list("clGetPlatformIDs")):
            gpus = self._list("clGetDeviceIDs", c_void_p(platform), c_uint64(_TYPE_GPU))
            everything = self._list("clGetDeviceIDs", c_void_p(platform), c_uint64(_TYPE_ALL))
            for index, device in enumerate(dict.fromkeys(gpus + everything)):
                self._devices[f"{number}.{index}"] = c_void_p(platform), c_void_p(device)

    def keys(self) -> list[str]:
        return list(self._devices)

    def identify(self, key: str) -> list[Facts]:
        platform, device = self._devices[key]
        kind = self._number(device, _TYPE)
        if kind is None:
            raise DriverError("the driver does not answer queries about it")
        vendor = _VENDORS.get(self._number(device, _VENDOR_ID) or 0, "other")
        extensions = _text(self._info(device, _EXTENSIONS)).split()
        maker = _text(self._info(platform, _PLATFORM_VENDOR, "clGetPlatformInfo"))
        board = _text(self._info(device, _BOARD_NAME_AMD)) if "cl_amd_device_attribute_query" in extensions else ""
        facts: Facts = {
            "vendor": vendor,
            "apis": {"opencl": int(key.partition(".")[2])},
            "model": board or _text(self._info(device, _NAME)),
            "platform": _text(self._info(platform, _PLATFORM_NAME, "clGetPlatformInfo")),
            "native": vendor in _PLATFORM_VENDORS and maker.startswith(_PLATFORM_VENDORS[vendor]),
            "not_gpu": None if kind & _TYPE_GPU else "a CPU" if kind & _TYPE_CPU else "an accelerator",
            "uuid": self._info(device, _UUID_KHR).hex() if "cl_khr_device_uuid" in extensions else None,
            "pci": self._pci(device, extensions),
            "vram_bytes": self._number(device, _MEMORY),
            "units": self._number(device, _UNITS),
            "clock_mhz": self._number(device, _CLOCK_MHZ),
            "opencl": self._details(platform, device, extensions),
            "integrated": vendor != "nvidia" and bool(self._number(device, _UNIFIED_MEMORY)),
            "fault": "OpenCL says that it is not available" if self._number(device, _AVAILABLE) == 0 else None,
        }
        if "cl_nv_device_attribute_query" in extensions:
            capability = self._number(device, _MAJOR_NV), self._number(device, _MINOR_NV)
            facts["capability"] = None if None in capability else capability
        return [facts]

    def check(self, key: str) -> Facts:
        platform, device = self._devices[key]
        status = c_int()
        properties = (c_ssize_t * 3)(_CONTEXT_PLATFORM, platform.value or 0, 0)
        context = c_void_p(self._library.clCreateContext(properties, 1, byref(device), None, None, byref(status)))
        if status.value:
            return _failure("clCreateContext", status.value)
        queue = c_void_p(self._library.clCreateCommandQueue(context, device, c_uint64(0), byref(status)))
        if status.value:
            return _failure("clCreateCommandQueue", status.value)
        finished = self._library.clFinish(queue)
        self._library.clReleaseCommandQueue(queue)
        self._library.clReleaseContext(context)
        return _failure("clFinish", finished) if finished else {"health": "ok"}

    def _details(self, platform: c_void_p, device: c_void_p, extensions: list[str]) -> Facts:
        figures = _FIGURES | (_FIGURES_AMD if "cl_amd_device_attribute_query" in extensions else {})
        return {
            "opencl_platform_version": _text(self._info(platform, _PLATFORM_VERSION, "clGetPlatformInfo")),
            **{name: _text(self._info(device, query)) for name, query in _TEXTS.items()},
            **{name: self._number(device, query) or 0 for name, query in figures.items()},
        }

    def _pci(self, device: c_void_p, extensions: list[str]) -> str | None:
        if "cl_khr_pci_bus_info" in extensions and len(raw := self._info(device, _PCI_KHR)) == 16:
            return "{:x}:{:x}:{:x}.{:x}".format(*struct.unpack("4I", raw))
        if "cl_nv_device_attribute_query" in extensions:
            domain, bus, slot = (self._number(device, part) for part in (_DOMAIN_NV, _BUS_NV, _SLOT_NV))
            if bus is not None and slot is not None:
                return f"{domain or 0:x}:{bus:x}:{slot >> 3:x}.{slot & 7:x}"
        if "cl_amd_device_attribute_query" in extensions and len(raw := self._info(device, _TOPOLOGY_AMD)) == 24:
            kind, *address = struct.unpack("I17x3B", raw)
            if kind == 1:
                return "{:x}:{:x}.{:x}".format(*address)  # this query does not give the domain
        return None

    def _list(self, call: str, *arguments: object) -> list[int]:
        handles, count = (c_void_p * _MOST)(), c_uint()
        status = getattr(self._library, call)(*arguments, _MOST, handles, byref(count))
        if status in (_DEVICE_NOT_FOUND, _NO_PLATFORM):
            return []
        if status:
            raise DriverError(f"{call} failed with error {status}")
        return [handle for handle in handles[: count.value] if handle]

    def _info(self, handle: c_void_p, name: int, call: str = "clGetDeviceInfo") -> bytes:
        value, size = create_string_buffer(1 << 14), c_size_t()
        failed = getattr(self._library, call)(handle, name, c_size_t(len(value)), value, byref(size))
        return b"" if failed else value.raw[: size.value]

    def _number(self, device: c_void_p, name: int) -> int | None:
        raw = self._info(device, name)
        return int(struct.unpack("I" if len(raw) == 4 else "Q", raw)[0]) if len(raw) in (4, 8) else None


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def _failure(call: str, status: int) -> Facts:
    health = "busy" if status == _NOT_AVAILABLE else "full" if status in _NO_MEMORY else "failed"
    return {"health": health, "detail": f"{call} failed with error {status}"}
