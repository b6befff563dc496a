"""A probe's life: load one driver, send its keys, then answer each line of "VERB KEY" with a line of JSON."""

import ctypes
import json
import os
import resource
import select

from .backend import Absent, Backend, DriverError, Facts

_PR_SET_PDEATHSIG = 1
_SIGKILL = 9


def main(name: str, channel: int) -> None:
    _die_with_parent(channel)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(channel, False)
    try:
        backend = _load(name)
        _send(channel, {"value": backend.keys()})
    except Exception as error:
        _send(channel, _refusal(error))
        os._exit(0)
    verbs = {"identify": backend.identify, "read": backend.read, "check": backend.check}
    with open(channel, encoding="utf-8") as requests:
        for request in requests:
            verb, _, key = request.rstrip("\n").partition(" ")
            try:
                _send(channel, {"value": verbs[verb](key)})
            except Exception as error:
                _send(channel, _refusal(error))
    os._exit(0)  # a driver's exit handlers can hang


def _die_with_parent(channel: int) -> None:
    """Leave this to the kernel: a process that is stuck in a driver cannot watch for anything."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_SIGKILL))
    hangup = select.poll()
    hangup.register(channel, select.POLLHUP)
    if hangup.poll(0):
        os._exit(0)


def _load(name: str) -> Backend:
    if name == "cuda":
        from .cuda import Cuda

        return Cuda()
    if name == "nvml":
        from .nvml import Nvml

        return Nvml()
    if name == "opencl":
        from .opencl import OpenCl

        return OpenCl()
    from .sysfs import Sysfs

    return Sysfs()


def _refusal(error: Exception) -> Facts:
    text = str(error) if isinstance(error, DriverError) else f"the probe failed with {error!r}"
    return {"error": text, "absent": isinstance(error, Absent)}


def _send(channel: int, message: Facts) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(channel, data) :]
