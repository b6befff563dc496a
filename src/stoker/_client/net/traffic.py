"""Counts the bytes that files take up and down, and holds them to the user's rates and quota."""

import asyncio
import contextlib
import math
import time
from typing import NamedTuple

from stoker._abi.markup import MarkupError, block, parse
from stoker._client.context import Context
from stoker._model.units import DAY_S
from stoker._system.files import write_whole
from stoker._wire import codec
from stoker._wire.records import Record

_DAYS_KEPT = 365
_HALF_LIFE_DAYS = 7
_WRITE_EVERY_S = 60.0
_PIECE_BYTES = 1 << 16
_PIECES_A_SECOND = 16  # under a rate limit


class Moving(NamedTuple):
    bytes_done: float  # including those before the offset
    offset: float  # where this attempt began
    speed: float  # bytes a second
    url: str


class _Day(Record, kw_only=True):
    when: int  # days since 1970, by the local clock
    up: float = 0.0
    down: float = 0.0


class Traffic:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._path = context.folder.root / "daily_xfer_history.xml"
        self._days: dict[int, _Day] = {}
        self._writer: asyncio.TimerHandle | None = None
        self._free_at = {True: 0.0, False: 0.0}  # by direction: when the bytes that were let through are paid for
        with contextlib.suppress(OSError, MarkupError):
            for element in parse(self._path.read_bytes()).root("daily_xfers").all("dx"):
                day = codec.read(element, _Day)
                self._days[day.when] = day

    @property
    def over_quota(self) -> bool:
        prefs, today = self._context.prefs, _today()
        if prefs.daily_xfer_limit_mb <= 0 or prefs.daily_xfer_period_days <= 0:
            return False
        recent = (day for day in self._days.values() if 0 <= today - day.when < prefs.daily_xfer_period_days)
        return sum(day.up + day.down for day in recent) > prefs.daily_xfer_limit_mb * (1 << 20)

    def history(self) -> list[tuple[int, float, float]]:
        """The newest day first."""
        return [(day.when, day.up, day.down) for day in self._kept()]

    def piece_bytes(self, upload: bool) -> int:
        rate = self._rate(upload)
        return min(math.ceil(rate / _PIECES_A_SECOND), _PIECE_BYTES) if rate else _PIECE_BYTES

    async def admit(self, size: int, upload: bool) -> None:
        """Count the bytes, and wait for as long as they take at the user's rate, which all files share."""
        today = _today()
        day = self._days.setdefault(today, _Day(when=today))
        day.up, day.down = (day.up + size, day.down) if upload else (day.up, day.down + size)
        self._writer = self._writer or asyncio.get_running_loop().call_later(_WRITE_EVERY_S, self.flush)
        while size > 0 and (rate := self._rate(upload)):
            piece, now = min(size, self.piece_bytes(upload)), time.monotonic()
            self._free_at[upload] = max(self._free_at[upload], now - 1 / _PIECES_A_SECOND) + piece / rate
            size -= piece
            await asyncio.sleep(self._free_at[upload] - now)

    def note_file(self, size: float, speed: float, upload: bool) -> None:
        """Keep the figures that projects are told: bytes a second while moving, and recent bytes a day."""
        stats, now = self._context.state.net_stats, time.time()
        way = "up" if upload else "down"
        names = f"bw{way}", f"avg_{way}", f"avg_time_{way}"
        bandwidth, average, since = (getattr(stats, name) for name in names)
        weight = min(size / (1 << 24), 0.5) if bandwidth else 1.0  # a small file says little of the line
        decay = 0.5 ** (max(now - since, 0) / DAY_S / _HALF_LIFE_DAYS)
        values = bandwidth + weight * (speed - bandwidth), average * decay + size * math.log(2) / _HALF_LIFE_DAYS, now
        for name, value in zip(names, values, strict=True):
            setattr(stats, name, value)
        self._context.state.save(stats)

    def flush(self) -> None:
        if self._writer is None:
            return
        self._writer.cancel()
        self._writer = None
        text = block("daily_xfers", (codec.write("dx", day) for day in self._kept()))
        try:
            write_whole(self._path, text.encode(), durable=False)
        except OSError as error:
            self._context.log.alert(f"Cannot write {self._path.name}: {error.strerror}")

    def _kept(self) -> list[_Day]:
        oldest = _today() - _DAYS_KEPT
        return [self._days[when] for when in sorted(self._days, reverse=True) if when > oldest]

    def _rate(self, upload: bool) -> float:
        rate = self._context.prefs.max_bytes_sec_up if upload else self._context.prefs.max_bytes_sec_down
        return max(rate, 1.0) if rate > 0 else 0.0


class Meter:
    """Follows one attempt to move one file."""

    def __init__(self, traffic: Traffic, upload: bool) -> None:
        self._traffic = traffic
        self._upload = upload
        self.created = time.monotonic()
        self.begin("", 0)

    def begin(self, url: str, offset: int) -> None:
        self._url, self._offset, self._since = url, offset, time.monotonic()
        self.moved = 0  # bytes of the file since then

    @property
    def piece_bytes(self) -> int:
        return self._traffic.piece_bytes(self._upload)

    async def count(self, size: int, on_the_wire: int) -> None:
        self.moved += size
        await self._traffic.admit(on_the_wire, self._upload)

    def read(self) -> Moving:
        speed = self.moved / max(time.monotonic() - self._since, 1e-3)
        return Moving(float(self._offset + self.moved), float(self._offset), speed, self._url)


def _today() -> int:
    return int((time.time() + time.localtime().tm_gmtoff) // DAY_S)
