"""How long drivers may take, and how often they are asked again."""

from collections.abc import Mapping

from msgspec import Struct

TIMEOUT_VARIABLE = "STOKER_PROBE_TIMEOUT"


class Limits(Struct, frozen=True, kw_only=True):
    probe_s: float = 10.0  # to load a driver, to identify a card, or to open a context
    read_s: float = 3.0  # for one card's figures
    first_retry_s: float = 1.0  # while something is amiss, the pause before another look doubles from this
    last_retry_s: float = 10.0  # up to this
    rediscover_s: float = 300.0  # the pause while nothing is amiss


def limits_from(environ: Mapping[str, str]) -> Limits:
    """The defaults, with both time limits scaled if the user has set a usable one."""
    try:
        seconds = float(environ.get(TIMEOUT_VARIABLE, ""))
    except ValueError:
        return Limits()
    return Limits(probe_s=seconds, read_s=seconds * 0.3) if 0 < seconds <= 3600 else Limits()
