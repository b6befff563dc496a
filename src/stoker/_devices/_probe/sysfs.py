"""What the kernel says of AMD and Intel cards. Keys are "DRIVER/PCI"; reading a sick card's files can block."""

import os

from .backend import Backend, Facts

ROOT_VARIABLE = "STOKER_DEVICE_ROOT"
_VENDORS = {"amdgpu": "amd", "i915": "intel", "xe": "intel"}
_DRIVERS = "sys/bus/pci/drivers"
_NODES = "sys/class/kfd/kfd/topology/nodes"


def bound_cards(root: str) -> list[str]:
    """The cards that a kernel driver has taken. This touches no card, so the parent may call it too."""
    return [f"{driver}/{name}" for driver in _VENDORS for name in entries(root, _DRIVERS, driver) if ":" in name]


def entries(*path: str) -> list[str]:
    try:
        return sorted(os.listdir(os.path.join(*path)))
    except OSError:
        return []


class Sysfs(Backend):
    def __init__(self) -> None:
        self._root = os.environ.get(ROOT_VARIABLE) or "/"

    def keys(self) -> list[str]:
        return bound_cards(self._root)

    def identify(self, key: str) -> list[Facts]:
        driver, pci = key.split("/")
        folder = os.path.join(self._root, _DRIVERS, key)
        unique_id = _text(folder, "unique_id")
        facts: Facts = {
            "vendor": _VENDORS[driver],
            "pci": pci,
            "follow": key,
            "uuid": f"GPU-{unique_id:0>16}" if unique_id else None,
            "model": _text(folder, "product_name"),
        }
        for index, node in enumerate(self._compute_nodes()):
            if _address(node) == pci:
                facts["apis"] = {"rocm": index}
                facts["integrated"] = node.get("cpu_cores_count", 0) > 0
                facts["units"] = node["simd_count"] // (node.get("simd_per_cu") or 4)
                facts["clock_mhz"] = node.get("max_engine_clk_fcompute")
                break
        return [facts]

    def read(self, key: str) -> Facts:
        folder = os.path.join(self._root, _DRIVERS, key)
        census = len(self.keys())
        if not os.path.isdir(folder):
            return {"lost": True, "fault": "the kernel no longer lists it", "census": census}
        total, used = _number(folder, "mem_info_vram_total"), _number(folder, "mem_info_vram_used")
        sensors = [_number(folder, "hwmon", sensor, "temp1_input") for sensor in entries(folder, "hwmon")]
        return {
            "vram_bytes": total,
            "free_bytes": None if total is None or used is None else total - used,
            "temperature_c": next((value // 1000 for value in sensors if value is not None), None),
            "census": census,
        }

    def _compute_nodes(self) -> list[dict[str, int]]:
        """The GPUs that ROCm can open, in its order. In a container, that is fewer than the kernel lists."""
        nodes = []
        for name in sorted(filter(str.isdigit, entries(self._root, _NODES)), key=int):
            rows = [line.split() for line in (_text(self._root, _NODES, name, "properties") or "").splitlines()]
            node = {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}
            files = ("dev/kfd", f"dev/dri/renderD{node.get('drm_render_minor')}")
            if node.get("simd_count") and all(os.access(os.path.join(self._root, file), os.W_OK) for file in files):
                nodes.append(node)
        return nodes


def _address(node: dict[str, int]) -> str:
    location = node.get("location_id", 0)
    return f"{node.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"


def _text(*path: str) -> str | None:
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read().strip() or None
    except OSError:
        return None


def _number(*path: str) -> int | None:
    try:
        return int(_text(*path) or "")
    except ValueError:
        return None
