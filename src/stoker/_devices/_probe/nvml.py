"""NVML, through nvidia-ml-py. A card is followed by the key "INDEX UUID"; a MIG instance has its card's index."""

import ctypes
import os
import re

import pynvml

from .backend import Backend, DriverError, Facts, load_failure

_LIBRARY = "libnvidia-ml.so.1"
_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
_GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_GPU_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_SICK = (pynvml.NVML_ERROR_RESET_REQUIRED, pynvml.NVML_ERROR_INSUFFICIENT_POWER, pynvml.NVML_ERROR_IRQ_ISSUE)
_STEADY_TRIES = 3


class Nvml(Backend):
    def __init__(self) -> None:
        os.environ.pop("NVML_MPS_DEVICE_ENUMERATION", None)  # or it lists parts of cards, as MPS sees them
        try:
            ctypes.CDLL(_LIBRARY)
            pynvml.nvmlInit()
        except OSError as error:
            raise load_failure(_LIBRARY, error) from error
        except pynvml.NVMLError as error:
            raise DriverError(f"nvmlInit failed ({error})") from error
        self._handles: dict[str, tuple[object, object]] = {}

    def keys(self) -> list[str]:
        return [str(index) for index in range(min(pynvml.nvmlDeviceGetCount(), 1024))]

    def identify(self, key: str) -> list[Facts]:
        try:
            return _identify(int(key))
        except pynvml.NVMLError as error:
            raise DriverError(f"the driver says: {error}") from error

    def read(self, key: str) -> Facts:
        try:
            if key not in self._handles:
                self._handles[key] = _find(key)
            facts = _figures(*self._handles[key])
        except pynvml.NVMLError as error:
            self._handles.pop(key, None)
            lost = error.value in (*_GONE, pynvml.NVML_ERROR_NOT_FOUND)
            facts = {"lost": lost, "fault": "the driver says that it is lost" if lost else f"the driver says: {error}"}
        return facts | {"census": len(self.keys())}


def _identify(index: int) -> list[Facts]:
    card = pynvml.nvmlDeviceGetHandleByIndex(index)
    facts = _describe(card, index)
    bus_id = getattr(_optional("nvmlDeviceGetPciInfo", card), "busId", None)
    facts["pci"] = bus_id.decode(errors="replace") if isinstance(bus_id, bytes) else bus_id
    facts["capability"] = _optional("nvmlDeviceGetCudaComputeCapability", card)
    facts["partitioned"] = _partitioned(card)
    if not facts["partitioned"]:
        return [facts]
    shared = {"pci": facts["pci"], "capability": facts["capability"], "mig_parent": facts["uuid"]}
    return [facts, *(_describe(instance, index) | shared for instance in _instances(card))]


def _describe(handle: object, index: int) -> Facts:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    return {
        "vendor": "nvidia",
        "apis": {"nvml": index},
        "uuid": uuid,
        "follow": f"{index} {uuid}",
        "model": _optional("nvmlDeviceGetName", handle),
        "driver_version": _driver_version(),
    }


def _driver_version() -> tuple[int, int] | None:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", str(_optional("nvmlSystemGetDriverVersion")))
    return (int(match[1]), int(match[2])) if match else None


def _instances(card: object) -> list[object]:
    slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card))
    handles = [_optional("nvmlDeviceGetMigDeviceHandleByIndex", card, slot) for slot in slots]
    return [handle for handle in handles if handle is not None]


def _find(key: str) -> tuple[object, object]:
    """The device and the card that holds it. A search by UUID may touch other cards, so the index is tried first."""
    index, uuid = key.split()
    try:
        card = pynvml.nvmlDeviceGetHandleByIndex(int(index))
        for device in _instances(card) if uuid.startswith("MIG-") else [card]:
            if pynvml.nvmlDeviceGetUUID(device) == uuid:
                return device, card
    except pynvml.NVMLError:
        pass
    device = pynvml.nvmlDeviceGetHandleByUUID(uuid)
    return device, pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device) if uuid.startswith("MIG-") else device


def _figures(device: object, card: object) -> Facts:
    if device is not card:
        _require_instance(device)
    # Memory and processes come from separate calls. They describe one moment if the list is the same on both sides.
    processes = _processes(device)
    for _ in range(_STEADY_TRIES):
        memory = _memory(device)
        before, processes = processes, _processes(device)
        if before == processes:
            break
    mode = _optional("nvmlDeviceGetComputeMode", card)
    return memory | {
        "processes": processes,
        "mode": _MODES.get(mode) if isinstance(mode, int) else None,
        "temperature_c": _temperature(card),
        "partitioned": device is card and _partitioned(card),
    }


def _require_instance(device: object) -> None:
    try:
        pynvml.nvmlDeviceGetUUID(device)
    except pynvml.NVMLError as error:  # the handle of a destroyed instance is merely invalid
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND) from error


def _memory(device: object) -> Facts:
    """The driver reserves a part of the total for itself. No job can have it, and no other program holds it."""
    for version in (pynvml.nvmlMemory_v2, None):
        try:
            memory = pynvml.nvmlDeviceGetMemoryInfo(device, version)
        except pynvml.NVMLError as error:
            _raise_if_serious(error)
        else:
            return {"vram_bytes": memory.total - getattr(memory, "reserved", 0), "free_bytes": memory.free}
    return {}


def _processes(device: object) -> list[Facts] | None:
    """Drivers 535.43 to 535.86 fill the newer call with longer records, which then read as nonsense pids."""
    for name in ("nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetComputeRunningProcesses_v3"):
        listed = _optional(name, device)
        if isinstance(listed, list) and all(0 < entry.pid < 1 << 31 for entry in listed):
            return [{"pid": entry.pid, "used_bytes": entry.usedGpuMemory} for entry in listed]
    return None


def _temperature(card: object) -> object:
    degrees = _optional("nvmlDeviceGetTemperature", card, pynvml.NVML_TEMPERATURE_GPU)
    return _optional("nvmlDeviceGetTemperatureV", card, pynvml.NVML_TEMPERATURE_GPU) if degrees is None else degrees


def _partitioned(card: object) -> bool:
    modes = _optional("nvmlDeviceGetMigMode", card)
    return isinstance(modes, list) and modes[0] == pynvml.NVML_DEVICE_MIG_ENABLE


def _optional(name: str, *arguments: object) -> object:
    """The result of a call that this driver, or this version of the bindings, may lack."""
    function = getattr(pynvml, name, None)
    try:
        return function(*arguments) if function else None
    except pynvml.NVMLError as error:
        _raise_if_serious(error)
    except UnicodeDecodeError:
        pass
    return None


def _raise_if_serious(error: pynvml.NVMLError) -> None:
    if error.value in _GONE or error.value in _SICK:
        raise error
