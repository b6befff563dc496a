"""The address at which other machines are likely to reach this one."""

import contextlib
import socket

import psutil


def outward_address() -> str:
    """That of the first interface that is up, which is found without a packet being sent."""
    with contextlib.suppress(OSError):
        up = {name for name, facts in psutil.net_if_stats().items() if facts.isup}
        for name, addresses in psutil.net_if_addrs().items():
            for each in addresses if name in up else ():
                if each.family == socket.AF_INET and not each.address.startswith(("127.", "169.254.")):
                    return each.address
    return "127.0.0.1"
