"""The CUDA driver API. The numbers are those of cuda.h."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

from .backend import Backend, DriverError, Facts, load_failure

_LIBRARY = "libcuda.so.1"
_OUT_OF_MEMORY, _NOT_FOUND = 2, 500
_REFUSALS = (46, 101, 216)  # what drivers of different ages say of an exclusive card that is taken
_MPS_IS_BUSY = (807, 808, 809)  # its server is not ready, or has all the clients or connections that it can take
_CLOCK_KHZ, _MULTIPROCESSORS, _COMPUTE_MODE, _MAJOR, _MINOR = 13, 16, 20, 75, 76
_PCI_DOMAIN, _PCI_BUS, _PCI_DEVICE = 50, 33, 34
_BLOCK_SIDES, _GRID_SIDES = (2, 3, 4), (5, 6, 7)
_FIGURES = {
    "threads_per_block": 1,
    "shared_bytes_per_block": 8,
    "constant_bytes": 9,
    "warp_size": 10,
    "pitch_bytes": 11,
    "registers_per_block": 12,
    "clock_khz": _CLOCK_KHZ,
    "texture_alignment": 14,
    "overlap": 15,
}
_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}


class Cuda(Backend):
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError as error:
            raise load_failure(_LIBRARY, error) from error
        self._require("cuInit", 0)

    def keys(self) -> list[str]:
        count = c_int()
        self._require("cuDeviceGetCount", byref(count))
        return [str(ordinal) for ordinal in range(min(count.value, 1024))]

    def identify(self, key: str) -> list[Facts]:
        device = self._device(key)
        major, minor = self._attribute(device, _MAJOR), self._attribute(device, _MINOR)
        clock_khz = self._attribute(device, _CLOCK_KHZ)
        total = c_size_t()  # the call without _v2 stops at 4 GB, so no figure is better than that one
        facts: Facts = {
            "vendor": "nvidia",
            "apis": {"cuda": int(key)},
            "uuid": self._uuid(device),
            "pci": self._pci(device),
            "model": self._text("cuDeviceGetName", device),
            "capability": None if major is None or minor is None else (major, minor),
            "vram_bytes": None if self._call("cuDeviceTotalMem_v2", byref(total), device) else total.value,
            "units": self._attribute(device, _MULTIPROCESSORS),
            "clock_mhz": clock_khz and clock_khz // 1000,
            "cuda": self._details(device),
            "mode": self._mode(device),
        }
        if not facts["uuid"] and not facts["pci"]:
            raise DriverError("the driver gives neither its UUID nor its PCI address")
        return [facts]

    def check(self, key: str) -> Facts:
        device = self._device(key)
        if self._mode(device) == "prohibited":
            return {"health": "busy", "detail": "its compute mode is prohibited"}
        context = c_void_p()
        if status := self._call("cuCtxCreate_v2", byref(context), 0, device):
            return self._explain_refusal(device, status)
        self._require("cuCtxSynchronize")
        self._require("cuCtxDestroy_v2", context)
        return {"health": "ok"}

    def _details(self, device: c_int) -> Facts:
        version = c_int()
        return {
            "cuda_version": 0 if self._call("cuDriverGetVersion", byref(version)) else version.value,
            "largest_block": [self._attribute(device, side) or 0 for side in _BLOCK_SIDES],
            "largest_grid": [self._attribute(device, side) or 0 for side in _GRID_SIDES],
        } | {name: self._attribute(device, attribute) or 0 for name, attribute in _FIGURES.items()}

    def _explain_refusal(self, device: c_int, status: int) -> Facts:
        mode = self._mode(device)
        if mode == "prohibited":
            return {"health": "busy", "detail": "its compute mode is prohibited"}
        if mode != "default" and status in _REFUSALS:
            return {"health": "busy", "detail": "it is in exclusive mode, and another process holds it"}
        if status in _MPS_IS_BUSY:
            return {"health": "busy", "detail": "its MPS server takes no more programs just now"}
        if status == _OUT_OF_MEMORY:
            return {"health": "full", "detail": "it has no memory left for a context"}
        return {"health": "failed", "detail": self._describe("cuCtxCreate", status)}

    def _device(self, key: str) -> c_int:
        device = c_int()
        self._require("cuDeviceGet", byref(device), int(key))
        return device

    def _uuid(self, device: c_int) -> str | None:
        raw = create_string_buffer(16)
        for name in ("cuDeviceGetUuid_v2", "cuDeviceGetUuid"):  # only the first tells a MIG instance from its card
            if not self._call(name, raw, device):
                return raw.raw.hex()
        return None

    def _pci(self, device: c_int) -> str | None:
        if text := self._text("cuDeviceGetPCIBusId", device):
            return text
        domain, bus, slot = (self._attribute(device, part) for part in (_PCI_DOMAIN, _PCI_BUS, _PCI_DEVICE))
        return None if bus is None or slot is None else f"{domain or 0:x}:{bus:x}:{slot:x}.0"

    def _mode(self, device: c_int) -> str | None:
        mode = self._attribute(device, _COMPUTE_MODE)
        return None if mode is None else _MODES.get(mode)

    def _text(self, name: str, device: c_int) -> str | None:
        text = create_string_buffer(256)
        return None if self._call(name, text, len(text) - 1, device) else text.value.decode(errors="replace")

    def _attribute(self, device: c_int, attribute: int) -> int | None:
        value = c_int()
        return None if self._call("cuDeviceGetAttribute", byref(value), attribute, device) else value.value

    def _call(self, name: str, *arguments: object) -> int:
        function = getattr(self._library, name, None)
        return _NOT_FOUND if function is None else int(function(*arguments))

    def _require(self, name: str, *arguments: object) -> None:
        if status := self._call(name, *arguments):
            raise DriverError(self._describe(name, status))

    def _describe(self, name: str, status: int) -> str:
        text = c_char_p()
        self._call("cuGetErrorString", status, byref(text))
        meaning = f" ({text.value.decode(errors='replace')})" if text.value else ""
        return f"{name.removesuffix('_v2')} failed with error {status}{meaning}"
