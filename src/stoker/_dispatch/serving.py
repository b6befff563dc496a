"""How many jobs of which versions a host gets.

Each sort of device is served by itself, GPUs first, until both the seconds and the instances that it asks for are used
up. Batches of the highest priority go first, and those of one priority take turns, a job at a time. Each batch runs as
its fastest version that the host's quota allows. An idle device gets a job if any fits. Work for the host's queue is
given only if the job size is known, the deadline can be met, and enough is left for other hosts.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from stoker._dispatch.matching import at_least
from stoker._dispatch.options import Option, choose, grant, options
from stoker._dispatch.quotas import MOST_PER_DEVICE
from stoker._dispatch.records import Plan, Refusal, Supply
from stoker._model import refusals as r
from stoker._model.hosts import Gpu, HeldVersion, Want, WorkRequest
from stoker._model.projects import CPU
from stoker._model.release import Policy

MOST_PER_REPLY = 512
_SHORT_QUEUE_S = 30.0  # so little work is no hoard, and a host with short jobs would idle between calls without it
_SLACK = 1e-3
_DEFAULT_DISK_BYTES = Policy().disk_bytes


def dispatch(now: float, request: WorkRequest, supply: Sequence[Supply]) -> Plan:
    """It only proposes: the caller claims the jobs, and may find fewer."""
    if not request.wants:
        return Plan()
    call = _Call(now, request)
    batches = sorted((each for each in supply if each.waiting > 0), key=lambda b: (-b.policy.priority, b.served_at))
    for batch in batches:
        call.consider(batch)
    lanes = list(_lanes(request))
    for number, lane in enumerate(lanes):
        lane.room = (MOST_PER_REPLY - sum(call.taken.values())) // (len(lanes) - number)
        for _, tier in groupby(batches, key=lambda batch: batch.policy.priority):
            if not call.serve(lane, list(tier)):
                break
    grants = tuple(
        grant(option, call.options[option.supply.id], call.counts[key], request) for key, option in call.chosen.items()
    )
    refusals = tuple(dict.fromkeys(call.refusals)) if batches else (Refusal("", "", r.NoJobs()),)
    return Plan(grants=grants, refusals=refusals)


class _Lane:
    """One sort of device, and what is left of its request."""

    def __init__(self, gpu: Gpu | None, devices: int, want: Want, part: float, availability: float) -> None:
        self.gpu = gpu
        self.devices = devices
        self.availability = availability
        self.seconds = want.seconds * part
        self.idle = want.instances * part
        self.delay_s = want.delay_s
        self.room = 0  # in the reply
        self.held = 0  # tasks, with those of this reply
        self.held_before: dict[int, int] = {}  # by batch
        self.taken: dict[int, int] = defaultdict(int)  # by batch

    @property
    def hungry(self) -> bool:
        return self.room > 0 and (self.seconds > 0 or self.idle > _SLACK)

    def slots(self, option: Option) -> int:
        """Tasks that it runs at once."""
        return max(1, int(self.devices / option.usage.devices + _SLACK))

    def wall_s(self, option: Option) -> float:
        return option.run_s / self.availability


def _lanes(request: WorkRequest) -> Iterator[_Lane]:
    host = request.host
    for gpu in sorted(host.gpus, key=lambda gpu: -gpu.peak_flops):
        if gpu.short and (want := request.wants.get(gpu.kind)):
            part = gpu.count / sum(each.count for each in host.gpus if each.short and each.kind == gpu.kind)
            yield _Lane(gpu, gpu.count, want, part, request.gpu_availability)
    if want := request.wants.get(CPU):
        yield _Lane(None, host.cores, want, 1.0, request.availability)


_Key = tuple[int, int, HeldVersion | None]


def _key(option: Option) -> _Key:
    return option.supply.id, option.offer.id, option.own


class _Call:
    def __init__(self, now: float, request: WorkRequest) -> None:
        self.options: dict[int, list[Option]] = {}  # by batch
        self.taken: dict[int, int] = defaultdict(int)  # by batch
        self.chosen: dict[_Key, Option] = {}
        self.counts: dict[_Key, int] = defaultdict(int)
        self.refusals: list[Refusal] = []
        self._cards: dict[_Key, int] = defaultdict(int)
        self._now = now
        self._request = request
        self._disk_bytes = request.disk_bytes

    def consider(self, batch: Supply) -> None:
        self.options[batch.id], refusals = options(batch, self._request)
        self.refusals += refusals
        for option in self.options[batch.id]:
            self._cards[_key(option)] += option.gpu.count if option.gpu else 0
            if option.usage.resource not in self._request.wants:
                self._refuse(option, r.NotAsked(option.usage.resource))
            elif option.gpu and not option.gpu.short:
                self._refuse(option, r.NotAsked(option.usage.resource, option.gpu.model))

    def serve(self, lane: _Lane, tier: list[Supply]) -> bool:
        """Returns whether batches of lower priority may have what is left of the request."""
        if not (tier := [batch for batch in tier if self.options[batch.id]]):
            return lane.hungry
        lane.held_before = {batch.id: self._held_before(lane, batch) for batch in tier}
        lane.held += sum(lane.held_before.values())
        turns = [pick for batch in tier if lane.hungry and (pick := self._pick(lane, batch))]
        measuring = False
        while turns and lane.hungry:
            option, on_trial = turns.pop(0)
            if self.taken[option.supply.id] >= option.supply.waiting:
                continue
            if reason := self._objection(lane, option, on_trial):
                self._refuse(option, reason)
                measuring |= isinstance(reason, r.SizeUnknown)
            else:
                self._take(lane, option)
                turns.append((option, on_trial))
        return lane.hungry and not measuring

    def _pick(self, lane: _Lane, batch: Supply) -> tuple[Option, bool] | None:
        """A version that has used up its quota by failing gives way to the next."""
        candidates = []
        for option in self.options[batch.id]:
            if option.gpu is not lane.gpu:
                continue
            if (reason := self._quota(option)) and reason.failures:
                self._refuse(option, reason)
            else:
                candidates.append(option)
        return choose(candidates, self.options[batch.id]) if candidates else None

    def _objection(self, lane: _Lane, option: Option, on_trial: bool) -> r.Reason | None:
        if lane.held >= (most := MOST_PER_DEVICE * max(lane.devices, lane.slots(option))):
            return r.HoldsTheMost(most)
        if reason := self._quota(option) or self._disk(lane, option):
            return reason
        batch = option.supply
        held = lane.held_before[batch.id] + lane.taken[batch.id]
        idle, wall_s = lane.idle > _SLACK, lane.wall_s(option)
        need_s = wall_s + (0.0 if idle else lane.delay_s)
        if need_s > batch.policy.deadline_s and (option.trusted or not idle):
            return r.TooLate(need_s, batch.policy.deadline_s)
        slots = lane.slots(option)
        if idle or held < slots or (on_trial and lane.taken[batch.id] < slots):
            return None
        if option.cost is None or on_trial:
            return r.SizeUnknown(held)
        # Other hosts are taken to be like this one, and there may be one that has not called yet.
        others, waiting = max(1, batch.other_hosts), batch.waiting - self.taken[batch.id]
        queued = held - slots + 1
        if queued * wall_s > _SHORT_QUEUE_S * slots and queued > (waiting - 1) / others - slots:
            return r.HasItsShare(held, waiting)
        return None

    def _held_before(self, lane: _Lane, batch: Supply) -> int:
        """The host does not say which card a task is for, so they are taken to be spread over those that suit."""
        here = {option.offer.id: option for option in self.options[batch.id] if option.gpu is lane.gpu}
        return math.ceil(sum(option.offer.held * lane.devices / self._devices(option) for option in here.values()))

    def _devices(self, option: Option) -> int:
        """That its version suits."""
        return self._cards[_key(option)] if option.gpu else self._request.host.cores

    def _quota(self, option: Option) -> r.OverQuota | None:
        quota = option.offer.quota
        most = quota.per_device * max(1, int(self._devices(option) / option.usage.devices + _SLACK))
        failures, held = quota.failures_at(self._now), option.offer.held + self.counts[_key(option)]
        return r.OverQuota(most, failures, held, max(0.0, quota.until - self._now)) if failures + held >= most else None

    def _disk(self, lane: _Lane, option: Option) -> r.Reason | None:
        if self._disk_bytes is None and not _stated_disk_bytes(option.supply):
            return None
        return at_least(r.Fact.DISK, self._disk_need(lane, option), self._disk_bytes)

    def _disk_need(self, lane: _Lane, option: Option) -> int:
        """A task that waits in the queue takes only its input."""
        need = option.supply.input_bytes
        if lane.taken[option.supply.id] < lane.slots(option):
            need += _stated_disk_bytes(option.supply)
        if not (option.own or option.offer.held or _key(option) in self.chosen):
            need += sum(file.blob.size for file in option.offer.version.files)
        return need

    def _take(self, lane: _Lane, option: Option) -> None:
        if self._disk_bytes is not None:
            self._disk_bytes -= self._disk_need(lane, option)
        seconds = lane.wall_s(option) * option.usage.devices
        lane.seconds -= seconds
        lane.idle -= option.usage.devices
        lane.delay_s += seconds / lane.devices
        lane.room -= 1
        lane.held += 1
        lane.taken[option.supply.id] += 1
        self.taken[option.supply.id] += 1
        self.chosen.setdefault(_key(option), option)
        self.counts[_key(option)] += 1

    def _refuse(self, option: Option, reason: r.Reason) -> None:
        variant = option.own.plan_class if option.own else option.offer.version.variant
        self.refusals.append(Refusal(option.supply.name, variant, reason))


def _stated_disk_bytes(batch: Supply) -> int:
    """The default is only a limit against runaway jobs, which few hosts could set aside for each core."""
    return 0 if batch.policy.disk_bytes == _DEFAULT_DISK_BYTES else batch.policy.disk_bytes
