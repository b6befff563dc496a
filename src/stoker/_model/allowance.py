"""How often something may happen for each key: a burst at once, and then one every so many seconds."""

import functools
import ipaddress

_MOST_KEYS = 100_000


class Allowance:
    def __init__(self, burst: int, every_s: float) -> None:
        self._burst, self._every_s = burst, every_s
        self._whole_at: dict[object, float] = {}  # when the key will have its whole burst again; oldest use first

    def wait_s(self, now: float, key: object) -> float:
        """Zero if it may happen now."""
        return max(0.0, self._whole_at.get(key, now) - now - (self._burst - 1) * self._every_s)

    def spend(self, now: float, key: object) -> None:
        self._whole_at[key] = min(max(self._whole_at.pop(key, now), now) + self._every_s, now + self._span_s)
        if len(self._whole_at) > _MOST_KEYS:
            del self._whole_at[next(iter(self._whole_at))]

    @property
    def _span_s(self) -> float:
        return self._burst * self._every_s


def origin(address: str) -> str:
    """What one party is taken to control: an IPv4 address, or an IPv6 network of 64 bits."""
    parsed = _parsed(address)
    return str(int(parsed) >> 64 if isinstance(parsed, ipaddress.IPv6Address) else parsed)


def is_loopback(host: str) -> bool:
    parsed = _parsed(host)
    return parsed.is_loopback if parsed else host.lower() == "localhost"


@functools.lru_cache(maxsize=1024)
def _parsed(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return None
    return getattr(parsed, "ipv4_mapped", None) or parsed
