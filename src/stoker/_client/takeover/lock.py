"""One client for each data directory, whichever kind it is.

The stock client takes a record lock on `lockfile`. Ours belongs to the open file and not to the process, so no other
use of that file can drop it, and the two kinds exclude each other. With allow_multiple_clients the stock client takes
no lock, so it is also looked for among the processes.
"""

import contextlib
import fcntl
import os
import struct

import psutil

from stoker._client.datadir import DataDir
from stoker._model.errors import StateError

_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
_STOCK_PROGRAMS = ("boinc", "boinc_client")


class StockLock:
    def __init__(self, folder: DataDir) -> None:
        try:
            fd = _locked(folder)
        except OSError as error:
            raise StateError(
                f"Cannot lock {folder.stock_lock}: {error.strerror}. Run stoker as the user who owns that directory."
            ) from None
        if fd is None or _stock_client_is_in(folder):
            if fd is not None:
                os.close(fd)
            raise StateError(
                f"Another client is running in {folder.root}. Stop it first, "
                "with `boinccmd --quit` or, if it is a service, `systemctl stop`."
            )
        self._fd = fd

    def close(self) -> None:
        os.close(self._fd)


def _locked(folder: DataDir) -> int | None:
    while True:
        fd = os.open(folder.stock_lock, os.O_WRONLY | os.O_CREAT, 0o664)
        try:
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except OSError as error:
            os.close(fd)
            if isinstance(error, BlockingIOError | PermissionError):
                return None
            raise
        if os.fstat(fd).st_nlink:  # the stock client removes the file as it leaves
            return fd
        os.close(fd)


def _stock_client_is_in(folder: DataDir) -> bool:
    for process in psutil.process_iter(["name"]):
        if process.info["name"] in _STOCK_PROGRAMS:
            with contextlib.suppress(psutil.Error, OSError):
                if os.path.samefile(process.cwd(), folder.root):
                    return True
    return False
