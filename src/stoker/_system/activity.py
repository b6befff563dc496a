"""What else goes on in the machine: its user, its battery, its load and its heat, as a plain user can see them.

Typing is seen on consoles and in terminal windows, remote ones included. The rest of a desktop's keys and its mouse are
seen only if we may open the input devices, as members of the group `input` may. Neither X11 nor Wayland is asked.

psutil reads the battery, the load and the heat only from the real /sys and /proc, and its sensors are all read at once.
"""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

import psutil

from stoker._system.files import text_of

_TERMINALS = ("dev/tty[0-9]*", "dev/pts/[0-9]*")
_INPUTS = ("dev/input/mice", "dev/input/by-path/*-event-kbd", "dev/input/by-path/*-event-mouse")
_CPU_SENSORS = ("coretemp", "k10temp", "zenpower", "cpu_thermal", "cpu-thermal", "soc_thermal", "x86_pkg_temp")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Sensors:
    def __init__(self, root: Path) -> None:
        """`root` holds dev, proc and sys."""
        self._root = root
        self._stat = os.fspath(root / "proc/stat")
        self._terminals: list[str] = []
        self._inputs: dict[Path, int] = {}
        self._moved_at: float | None = None
        self.inputs_refused = False  # there is a keyboard or a mouse, and we may open none

    def find_inputs(self, ignored_terminals: Collection[str]) -> None:
        """Terminals and input devices come and go. One whose path starts like an ignored one does not count."""
        self._terminals = [
            os.fspath(path)
            for path in self._glob(_TERMINALS)
            if not f"/{path.relative_to(self._root)}".startswith(tuple(ignored_terminals))
        ]
        devices = self._glob(_INPUTS)
        for path in set(devices) - self._inputs.keys():
            with contextlib.suppress(OSError):
                self._inputs[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        # The kernel offers `mice` whether or not there are any.
        self.inputs_refused = not self._inputs and any(path.name != "mice" for path in devices)

    def idle_s(self, now: float) -> float | None:
        """Since the last input that we can see, or None if we see none at all."""
        for path, fd in list(self._inputs.items()):
            try:
                if os.read(fd, 1 << 16):  # only that something came; what it was is not looked at
                    self._moved_at = now
            except BlockingIOError:
                pass
            except OSError:  # it has been unplugged
                os.close(self._inputs.pop(path))
        times = [] if self._moved_at is None else [self._moved_at]
        for terminal in self._terminals:
            try:
                times.append(os.stat(terminal).st_atime)
            except OSError:
                continue
        # A time in the future is from before the clock was set back.
        return min((max(0.0, now - each) for each in times if each < now + 10), default=None)

    def on_battery(self) -> bool:
        """A battery whose scope is a device belongs to a mouse or the like."""
        supplies = [each for each in self._glob(["sys/class/power_supply/*"]) if text_of(each / "scope") != "Device"]
        batteries = [each for each in supplies if text_of(each / "type") in ("Battery", "UPS")]
        if any(text_of(each / "online") == "1" for each in supplies if each not in batteries):
            return False
        return any(text_of(each / "status") == "Discharging" for each in batteries)

    def cpu_seconds(self) -> tuple[float, float]:
        """Busy and in all, summed over the processors since they started. Time that a hypervisor took is not busy."""
        try:
            with open(self._stat, "rb") as file:
                user, nice, system, idle, waiting, hard, soft, stolen = map(int, file.readline().split()[1:9])
        except (OSError, ValueError):
            return 0.0, 0.0
        busy = user + nice + system + hard + soft
        return busy / _TICKS_A_SECOND, (busy + idle + waiting + stolen) / _TICKS_A_SECOND

    def cpu_temperature_c(self) -> float | None:
        """That of the hottest part."""
        chips = [each for each in self._glob(["sys/class/hwmon/*"]) if text_of(each / "name") in _CPU_SENSORS]
        files = [file for chip in chips for file in chip.glob("temp*_input")] or [
            zone / "temp" for zone in self._glob(["sys/class/thermal/*"]) if text_of(zone / "type") in _CPU_SENSORS
        ]
        return max((int(text) / 1000 for text in map(text_of, files) if text.isdigit()), default=None)

    def close(self) -> None:
        while self._inputs:
            os.close(self._inputs.popitem()[1])

    def _glob(self, patterns: Collection[str]) -> list[Path]:
        try:
            return [path for pattern in patterns for path in self._root.glob(pattern)]
        except OSError:
            return []


def running_programs() -> set[str]:
    """Their names, in lower case."""
    return {
        (process.info["name"] or "").lower()
        for process in psutil.process_iter(["name", "status"])
        if process.info["status"] != psutil.STATUS_ZOMBIE
    }
