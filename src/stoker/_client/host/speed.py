"""An estimate of one core's speed, on the scale of the stock client's Whetstone and Dhrystone figures.

Python cannot time arithmetic, so this times the system's MD5. Each step of MD5 waits for the one before, and so it
takes much the same number of cycles for a byte on any processor. That gives the rate at which the core really runs,
which is then scaled. A project uses the figure only until it has timed some of this host's tasks.
"""

import hashlib
import time

_CYCLES_PER_BYTE = 5.0
_FLOPS_PER_CYCLE = 1.5
_IOPS_PER_CYCLE = 10.0
_ROUNDS = 8
_ROUND_BYTES = 4 << 20


def estimate() -> tuple[float, float]:
    """Floating-point and integer operations a second. Only this thread's CPU time counts, so tasks may run on."""
    data = bytes(_ROUND_BYTES)
    hertz = _CYCLES_PER_BYTE * _ROUND_BYTES / min(_seconds_for(data) for _ in range(_ROUNDS))
    return hertz * _FLOPS_PER_CYCLE, hertz * _IOPS_PER_CYCLE


def _seconds_for(data: bytes) -> float:
    """Some kernels count CPU time in ticks, so it goes on for several of those."""
    start, count = time.thread_time(), 0
    while (spent := time.thread_time() - start) < 0.03:
        hashlib.md5(data, usedforsecurity=False)
        count += 1
    return spent / count
