"""Whether one card takes tasks.

A card is out of use while its driver reports a fault, its mode or another program shuts us out, its last check
failed, it rests after failing tasks, it is too hot, or the user says so. A card that was in trouble is checked
before it is used again, and again and again until it passes.

A card on which task after task fails is not yet known to be at fault, but must not race through the queue while the
others are too busy to give a second opinion. So each further failure makes it wait a little longer.
"""

from dataclasses import dataclass, field

from stoker._core.bench import Bench
from stoker._core.vram import Vram
from stoker._model import reasons as r
from stoker._model.devices import Checkup, Device, DeviceId, Health, Mode
from stoker._model.events import Order
from stoker._model.work import Share, TaskId, VariantId

COOL_DOWN_C = 10
FIRST_RECHECK_S = 2.0
LONGEST_RECHECK_S = 15.0
FREE_FAILURES = 3
SLOWING_S = 0.1
SLOWEST_S = 30.0
CREDIBLE_FLOPS = (1e9, 1e15)
USUAL_FLOPS = 1e12


@dataclass(slots=True, eq=False)
class Card:
    device: Device
    shares: dict[TaskId, Share] = field(default_factory=dict)
    vram: Vram = field(default_factory=Vram)
    ignored: r.Ignored | r.Reserved | None = None
    order: Order = Order.RESUME
    evict_at: float = 0.0  # when a pause stops the tasks that it has suspended
    hot: r.TooHot | None = None
    bench: Bench = field(default_factory=Bench)
    succeeded_at: dict[VariantId, float] = field(default_factory=dict)
    epoch: int = 0  # raised whenever the card is found at fault, which excuses all earlier failures on it
    fault: r.Reason = field(default_factory=r.Unverified)  # the trouble that last raised the epoch
    has_taken_tasks: bool = False
    broken_since: float | None = None
    failed_check: r.Reason | None = None
    check_at: float | None = None
    recheck_s: float = 0.0
    unexplained: int = 0  # failures in a row that are not yet known to be the jobs' own
    slowed_until: float | None = None
    checks_begun: int = 0
    checks_done: int = 0

    @property
    def id(self) -> DeviceId:
        return self.device.id

    @property
    def load(self) -> Share:
        return sum(self.shares.values())

    @property
    def peak_flops(self) -> float:
        """The driver's figure, unless that is missing or nonsense."""
        least, most = CREDIBLE_FLOPS
        peak = self.device.peak_flops
        return peak if peak and least <= peak <= most else USUAL_FLOPS

    @property
    def room_bytes(self) -> int:
        """The memory that would be free without our tasks, giving them the benefit of any doubt."""
        return max(0, (self.device.vram_bytes or 0) - self.vram.listed_bytes - self.vram.unlisted_bytes)

    @property
    def checking(self) -> bool:
        return self.checks_begun > self.checks_done

    def out_of_use(self) -> r.Reason | None:
        """Why the card is not worth waiting for."""
        device = self.device
        if device.hidden_by:
            return r.Hidden(device.hidden_by)
        if self.ignored:
            return self.ignored
        if device.fault:
            return r.Faulty(device.fault)
        if self.order is not Order.RESUME:
            return r.Paused() if self.order is Order.PAUSE else r.Draining()
        if device.mode is Mode.PROHIBITED:
            return r.Prohibited()
        if device.mode is Mode.EXCLUSIVE and self.vram.other_pids:
            return r.HeldByOther(self.vram.other_pids)
        if self.bench.until is not None:
            return r.FailsTasks(self.bench.strikes, self.bench.rest_s)
        return self.failed_check

    def closed(self) -> r.Reason | None:
        """Why the card takes no task at this moment."""
        checking = r.BeingChecked() if self.checking else None
        slowed = None if self.slowed_until is None else r.Slowed(self.unexplained)
        return self.out_of_use() or self.hot or checking or slowed

    def count_failure(self, now: float) -> None:
        self.unexplained += 1
        if self.unexplained > FREE_FAILURES:
            self.slowed_until = now + min(SLOWING_S * (self.unexplained - FREE_FAILURES), SLOWEST_S)

    def forget_failures(self) -> None:
        self.unexplained, self.slowed_until = 0, None

    def found_at_fault(self, trouble: r.Reason) -> None:
        self.epoch += 1
        self.fault = trouble
        self.forget_failures()

    def update(self, now: float, device: Device) -> None:
        before, self.device = self.device, device
        if device.fault and not before.fault:
            self.found_at_fault(r.Faulty(device.fault))
        if (before.fault and not device.fault) or (self.failed_check and before.mode is not device.mode):
            self.check_at = now

    def refresh(self, now: float, limit_c: int | None) -> None:
        if self.slowed_until is not None and now >= self.slowed_until:
            self.slowed_until = None
        if self.bench.release_if_due(now):
            self.check_at = now
        if not (self.device.fault or isinstance(self.failed_check, r.ProbeFailed)):
            self.broken_since = None
        elif self.broken_since is None:
            self.broken_since = now
        temperature = self.device.temperature_c
        if limit_c is None or temperature is None or temperature <= limit_c - COOL_DOWN_C:
            self.hot = None
        elif temperature >= limit_c:
            self.hot = r.TooHot(limit_c, limit_c - COOL_DOWN_C)

    def begin_check_if_due(self, now: float) -> bool:
        if self.checking or self.check_at is None or now < self.check_at:
            return False
        self.check_at = None
        self.checks_begun += 1
        return True

    def end_check(self, now: float, checkup: Checkup, ours_running: bool) -> None:
        if self.checking:
            self.checks_done, self.vram.last_exit_at = self.checks_begun, now
        trouble = {
            Health.OK: None,
            Health.BUSY: r.Prohibited() if self.device.mode is Mode.PROHIBITED else r.HeldByOther(),
            Health.FULL: None if ours_running else r.CardFull(),
            Health.FAILED: r.ProbeFailed(checkup.detail),
        }[checkup.health]
        self.failed_check = trouble
        if trouble is None:
            self.recheck_s = 0.0
            return
        self.found_at_fault(trouble)
        self.recheck_s = min(2 * self.recheck_s or FIRST_RECHECK_S, LONGEST_RECHECK_S)
        if self.check_at is None:
            self.check_at = now + self.recheck_s

    def wake_at(self) -> float | None:
        times = [self.bench.until, self.slowed_until, None if self.checking else self.check_at]
        return min((time for time in times if time is not None), default=None)
