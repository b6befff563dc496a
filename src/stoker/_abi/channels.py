"""The memory that a client shares with an app: eight channels, each of which holds one message at a time.

A channel is a flag and a text that ends in NUL. The sender writes the text and then raises the flag, and the receiver
copies the text and then lowers it. We read and write the file and do not map it: on Linux both reach the same pages,
and so the other side cannot crash us by cutting the file short.
"""

from __future__ import annotations

import os
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from stoker._abi.markup import decode, parse

FILE_NAME = "boinc_mmap_file"
_CHANNEL_BYTES = 1024
_AREA_BYTES = 8 * _CHANNEL_BYTES
LONGEST_BYTES = _CHANNEL_BYTES - 2

# Apps look for these by substring, so the spelling is fixed.
SUSPEND, RESUME, QUIT, ABORT, REREAD = "<suspend/>", "<resume/>", "<quit/>", "<abort/>", "<reread_app_info/>"
NEW_TRICKLE_UP, NEW_UPLOAD = "<have_new_trickle_up/>", "<have_new_upload_file/>"
NEW_TRICKLE_DOWN, UPLOAD_ENDED = "<have_trickle_down/>", "<upload_file_status/>"


class Channel(IntEnum):
    CONTROL = 0  # to the app
    GRAPHICS = 3  # from it
    HEARTBEAT = 4  # to it
    STATUS = 5  # from it
    TRICKLE_UP = 6  # from it
    TRICKLE_DOWN = 7  # to it


class Channels:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    @classmethod
    def create(cls, slot: Path) -> Channels:
        """The client's end. The file is a new one, so no earlier process has a share in it."""
        path = slot / FILE_NAME
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
            file.write(bytes(_AREA_BYTES))  # not a hole, which on a full disk would fault when the app touched it
            file.flush()
            return cls(os.dup(file.fileno()))

    @classmethod
    def attach(cls, slot: Path) -> Channels:
        return cls(os.open(slot / FILE_NAME, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK))

    def full(self, channel: Channel) -> bool:
        return any(os.pread(self._fd, 1, channel * _CHANNEL_BYTES))

    def send(self, channel: Channel, text: str) -> bool:
        """False if the last message has not been taken yet."""
        data = text.encode()
        if len(data) > LONGEST_BYTES:
            raise ValueError(f"a message of {len(data)} bytes does not fit a channel")
        if self.full(channel):
            return False
        os.pwrite(self._fd, data + b"\0", channel * _CHANNEL_BYTES + 1)
        os.pwrite(self._fd, b"\1", channel * _CHANNEL_BYTES)
        return True

    def receive(self, channel: Channel) -> str | None:
        if not self.full(channel):
            return None
        data = os.pread(self._fd, LONGEST_BYTES, channel * _CHANNEL_BYTES + 1)
        os.pwrite(self._fd, b"\0", channel * _CHANNEL_BYTES)
        return decode(data.partition(b"\0")[0])

    def close(self) -> None:
        os.close(self._fd)


class Report(NamedTuple):
    """A status message. A figure that is absent or makes no sense is 0."""

    current_cpu_time: float = 0.0
    checkpoint_cpu_time: float = 0.0
    fraction_done: float = 0.0
    bytes_sent: float = 0.0
    bytes_received: float = 0.0

    @classmethod
    def read(cls, text: str) -> Report:
        message = parse(text)
        report = cls(*(amount(message.get(tag)) for tag in cls._fields))
        return report._replace(fraction_done=min(report.fraction_done, 1.0))


def amount(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        return 0.0
    return value if 0 < value < 1e18 else 0.0


def heartbeat(ram_bytes: int, ram_limit_bytes: int, network_suspended: bool) -> str:
    network = "<network_suspended/>" if network_suspended else ""
    return f"<heartbeat/><wss>{ram_bytes:e}</wss><max_wss>{ram_limit_bytes:e}</max_wss>{network}"
