"""What this process has lately seen of hosts. It only helps to share work out and to pace calls and the log."""

import threading
from collections import OrderedDict

_LATELY_S = 3600.0
_REPEAT_S = 600.0


class Traffic:
    def __init__(self) -> None:
        self._hosts: dict[int | None, OrderedDict[int, float]] = {}
        self._logged_at: dict[int | None, float] = {}
        self._lock = threading.Lock()

    def note(self, now: float, batch: int | None, host: int) -> int:
        """The host has been given tasks of the batch, or, with None, has called. Returns how many lately have."""
        with self._lock:
            if batch not in self._hosts:  # the moment to forget those that have ended
                lately = now - _LATELY_S
                self._hosts = {
                    key: kept for key, kept in self._hosts.items() if next(reversed(kept.values())) >= lately
                }
            hosts = self._hosts.setdefault(batch, OrderedDict())
            hosts[host] = now
            hosts.move_to_end(host)
            while next(iter(hosts.values())) < now - _LATELY_S:
                hosts.popitem(last=False)
            return len(hosts)

    def seen(self, batch: int, host: int) -> tuple[int, float]:
        """How many others, and when the last host came."""
        with self._lock:
            hosts = self._hosts.get(batch) or OrderedDict()
            return len(hosts) - (host in hosts), next(reversed(hosts.values()), 0.0)

    def may_log(self, now: float, batch: int | None) -> bool:
        """Whether a fault of the batch, which every call may meet, is due for the log."""
        with self._lock:
            if is_due := now >= self._logged_at.get(batch, 0.0) + _REPEAT_S:
                self._logged_at[batch] = now
            return is_due
