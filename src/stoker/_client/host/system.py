"""The processor, memory and operating system, in the stock client's words, which projects match patterns against."""

import contextlib
import os
import platform
from pathlib import Path

import psutil

from stoker._client.host.fitting import fitted, fitted_words
from stoker._system import machine
from stoker._wire.host import HostInfo

_INSTRUCTION_SETS = r"sse|avx|amx|fma|mmx|pni|aes|sha|bmi|gfni|clmul|popcnt|f16c|^(lm|vmx|svm)$|neon|asimd|sve|vfp"
_MODEL_PARTS = {
    "cpu family": "Family",
    "model": "Model",
    "stepping": "Stepping",
    "cpu implementer": "Impl",
    "cpu architecture": "Arch",
    "cpu variant": "Variant",
    "cpu part": "Part",
    "cpu revision": "Rev",
}


def lasting_facts(root: Path = Path("/")) -> HostInfo:
    """Those that do not change while the client runs."""
    cpu = _first_processor(root)
    arm = "cpu implementer" in cpu
    name = cpu.get("model name") or cpu.get("cpu") or (f"ARMv{cpu.get('cpu architecture')} Processor" if arm else "")
    parts = " ".join(f"{word} {cpu[key]}" for key, word in _MODEL_PARTS.items() if key in cpu)
    cache_kib = cpu.get("cache size", "").removesuffix(" KB")
    os_name, os_version = _system()
    return HostInfo(
        p_vendor=fitted(cpu.get("vendor_id") or ("ARM" if arm else platform.machine())),
        p_model=fitted(f"{name or platform.machine()} [{parts}]".removesuffix(" []")),
        p_features=fitted_words(cpu.get("flags") or cpu.get("features", ""), _INSTRUCTION_SETS),
        m_nbytes=machine.memory(root)[0],
        m_cache=int(cache_kib) * 1024 if cache_kib.isdecimal() else 0,
        m_swap=psutil.swap_memory().total,
        os_name=os_name,
        os_version=os_version,
    )


def _first_processor(root: Path) -> dict[str, str]:
    try:
        text = (root / "proc/cpuinfo").read_text(errors="replace")
    except OSError:
        return {}
    rows = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
    return {key.strip().lower(): " ".join(value.split()) for key, _, value in rows}


def _system() -> tuple[str, str]:
    release: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        release = platform.freedesktop_os_release()
    versions = platform.release()
    with contextlib.suppress(OSError, ValueError):
        versions += f"|libc {(os.confstr('CS_GNU_LIBC_VERSION') or '').split()[1]}"
    distribution = release.get("ID", "").removeprefix("linux").capitalize()
    return fitted(f"Linux {distribution}".strip()), f"{fitted(release.get('PRETTY_NAME', 'Linux'), 150)} [{versions}]"
