"""The files that Linux would have for AMD and Intel cards. They show the configured figures, not allocations."""

import shutil
from pathlib import Path

KERNEL_DRIVERS = {"amd": "amdgpu", "intel": "i915"}


def write_card(root: Path, index: int, card, pci: str, uuid: str) -> None:
    folder = root / "sys/bus/pci/drivers" / KERNEL_DRIVERS[card.vendor] / pci
    node = root / "sys/class/kfd/kfd/topology/nodes" / str(index + 1)
    if card.health == "lost":
        for gone in (folder, node):
            if gone.exists():
                shutil.rmtree(gone.rename(root / "removed"))
        return
    target = folder if folder.exists() else root / "arriving"
    target.mkdir(parents=True, exist_ok=True)
    if card.vendor == "amd":
        _write_compute_node(root, node, index, pci)
        _write_figures(target, card, uuid)
    folder.parent.mkdir(parents=True, exist_ok=True)
    target.rename(folder)


def write(path: Path, text: object) -> None:
    """Atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(f"{text}\n")
    draft.replace(path)


def _write_figures(folder: Path, card, uuid: str) -> None:
    write(folder / "mem_info_vram_total", card.total_mib << 20)
    write(folder / "mem_info_vram_used", card.total_mib - card.available_mib << 20)
    write(folder / "hwmon/hwmon3/temp1_input", card.temperature * 1000)
    if card.unique_id:
        write(folder / "unique_id", uuid.removeprefix("GPU-"))


def _write_compute_node(root: Path, node: Path, index: int, pci: str) -> None:
    domain, bus, slot = (int(part, 16) for part in pci.partition(".")[0].split(":"))
    properties = {
        "cpu_cores_count": 0,
        "simd_count": 128,
        "simd_per_cu": 2,
        "location_id": bus << 8 | slot << 3,
        "domain": domain,
        "drm_render_minor": 128 + index,
    }
    write(node.with_name("0") / "properties", "cpu_cores_count 2\nsimd_count 0")
    write(node / "properties", "\n".join(f"{name} {value}" for name, value in properties.items()))
    write(root / "dev/kfd", "")
    write(root / f"dev/dri/renderD{128 + index}", "")
