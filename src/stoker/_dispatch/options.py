"""The ways in which one host could run one batch, with the time that each would take, and the choice among them."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stoker._dispatch.matching import at_least, match_each
from stoker._dispatch.records import Grant, Offer, Refusal, Supply
from stoker._model import refusals as r
from stoker._model.hosts import ORDINARY_CORE_FLOPS, Gpu, HeldVersion, HostFacts, WorkRequest
from stoker._model.plans import PlanClass, Usage
from stoker._model.projects import CPU

_FEW, _ENOUGH = 3, 10  # results
_GUESS_S = 600.0
_MOST_CORRECTION = 1000.0  # of a rated speed, either way
_SHORTEST_LIMIT_S = 121.0  # a stock client takes less than two minutes for a mistake, and allows hours instead
_NO_LIMIT_S = 365 * 86400.0


class Option(Struct, frozen=True, kw_only=True):
    """One version on one sort of device."""

    supply: Supply
    offer: Offer
    gpu: Gpu | None
    usage: Usage
    own: HeldVersion | None = None

    @property
    def cost(self) -> float | None:
        """Of a job, in rated operations."""
        learnt = self.offer.host_speed if self.offer.host_speed.samples else self.offer.speed
        return learnt.cost if learnt.samples and learnt.cost else _job_size(self.supply)

    @property
    def run_s(self) -> float:
        cost = self.cost
        seconds = cost / self.usage.flops if cost else min(_GUESS_S, self.supply.policy.deadline_s / 4)
        return min(seconds, self.offer.version.time_limit_s or seconds)

    @property
    def trusted(self) -> bool:
        """Whether the estimate is good enough to leave a device idle for."""
        if self.offer.speed.samples or self.offer.host_speed.samples:
            return self.offer.host_speed.samples >= _FEW or self.offer.speed.samples >= _ENOUGH
        return self.gpu is None and not self.supply.size.samples and self.cost is not None


def _job_size(supply: Supply) -> float | None:
    return supply.size.cost or (supply.policy.estimate_s or 0.0) * ORDINARY_CORE_FLOPS or None


def options(supply: Supply, request: WorkRequest) -> tuple[list[Option], list[Refusal]]:
    """Of a variant's versions for several platforms, the host gets that for the first platform that it names."""
    if request.host.anonymous:
        return _own_options(supply, request)
    platforms = request.host.platforms
    offers = [offer for offer in supply.offers if offer.version.platform in platforms]
    if not offers:
        need = tuple(dict.fromkeys(offer.version.platform for offer in supply.offers))
        return [], [Refusal(supply.name, "", r.WrongPlatform(need, platforms))]
    found: dict[tuple[str, Gpu | None], Option] = {}
    refused: dict[tuple[str, Gpu | None], r.Reason] = {}
    for offer in sorted(offers, key=lambda offer: platforms.index(offer.version.platform)):
        for gpu, outcome in match_each(offer.version.plan_class, request.host, offer.hook):
            key = offer.version.variant, gpu
            if isinstance(outcome, Usage):
                found.setdefault(key, Option(supply=supply, offer=offer, gpu=gpu, usage=outcome))
            else:
                refused[key] = _joined(refused.get(key), outcome)
    judged = {variant for variant, gpu in (*found, *refused) if gpu}
    return list(found.values()), [
        Refusal(supply.name, variant, reason)
        for (variant, gpu), reason in refused.items()
        if (variant, gpu) not in found and not (isinstance(reason, r.NoGpu) and variant in judged)
    ]


def _joined(earlier: r.Reason | None, later: r.Reason) -> r.Reason:
    """A variant for any vendor's card gives one reason, not one for each vendor that the host lacks."""
    if not isinstance(earlier, r.NoGpu):
        return earlier or later
    if isinstance(later, r.NoGpu):
        return r.NoGpu(tuple(dict.fromkeys(earlier.need + later.need)), later.have)
    return later


def _own_options(supply: Supply, request: WorkRequest) -> tuple[list[Option], list[Refusal]]:
    """The host's own figures stand. Its results are booked to the project's version that is most like its own."""
    listed = [own for own in request.versions if own.app == supply.name]
    if not (listed and supply.offers):
        apps = tuple(dict.fromkeys(own.app for own in request.versions))
        return [], [Refusal(supply.name, "", r.NotListed(supply.name, apps))]
    found, refusals = [], []
    for own in listed:
        offer = max(supply.offers, key=lambda offer: _likeness(offer.version.plan_class, own))
        ram_bytes = offer.version.plan_class.ram_bytes
        usages = list(_own_usages(own, request.host, ram_bytes))
        reason = at_least(r.Fact.RAM, ram_bytes, request.host.ram_bytes)
        if not usages:
            reason = r.NoGpu((own.resource,), tuple(gpu.model or gpu.kind for gpu in request.host.gpus))
        if reason:
            refusals.append(Refusal(supply.name, own.plan_class, reason))
        else:
            found += [Option(supply=supply, offer=offer, gpu=gpu, usage=usage, own=own) for gpu, usage in usages]
    return found, refusals


def _likeness(plan: PlanClass, own: HeldVersion) -> tuple[bool, ...]:
    return plan.resource == own.resource, (plan.resource == CPU) == (own.resource == CPU), plan.name == own.plan_class


def _own_usages(own: HeldVersion, host: HostFacts, ram_bytes: int) -> Iterator[tuple[Gpu | None, Usage]]:
    peak = host.core_flops * own.cpus
    usage = Usage(cpus=own.cpus, ram_bytes=ram_bytes, flops=own.flops or peak, peak_flops=peak)
    if own.resource == CPU:
        yield None, usage
    for gpu in host.gpus:
        if gpu.kind.lower() == own.resource.lower():
            yield gpu, replace(usage, resource=gpu.kind, gpus=own.gpus, peak_flops=peak + gpu.peak_flops * own.gpus)


def choose(candidates: Sequence[Option], every: Sequence[Option]) -> tuple[Option, bool]:
    """The fastest on one sort of device, and whether it is only on trial.

    The first choice is the best rated, then the most demanding, then the first listed. Another takes its place only on
    like evidence: a version that weak cards also run looks thrifty for that reason alone.
    """
    if len(candidates) == 1:
        return candidates[0], False
    first = max(candidates, key=lambda option: (_rating(option), _demands(option)))
    rivals = [each for each in candidates if each is not first and _suited(each, every) == _suited(first, every)]
    if first.own is None and first.offer.host_speed.samples >= _ENOUGH:
        for rival in rivals:
            if not (_comparable(rival, first) or rival.offer.held or rival.offer.quota.failures):
                return rival, True
    measured = [rival for rival in rivals if _comparable(rival, first)]
    return min([first, *measured], key=lambda option: option.run_s * option.usage.devices), False


def _rating(option: Option) -> float:
    return float(f"{option.usage.flops / option.usage.devices:.6g}")


def _demands(option: Option) -> tuple[object, ...]:
    plan = option.offer.version.plan_class
    memory = max(plan.vram_bytes, plan.min_vram_bytes)
    return plan.min_capability, plan.min_cuda, memory, bool(plan.gpu_model_pattern), len(plan.cpu_features)


def _comparable(one: Option, other: Option) -> bool:
    if min(one.offer.host_speed.samples, other.offer.host_speed.samples) >= _FEW:
        return True
    return _demands(one) == _demands(other) and min(one.offer.speed.samples, other.offer.speed.samples) >= _ENOUGH


def _siblings(option: Option, every: Sequence[Option]) -> list[Option]:
    """The same version on each sort of card that it suits."""
    return [each for each in every if each.offer is option.offer and each.own is option.own]


def _suited(option: Option, every: Sequence[Option]) -> list[Gpu | None]:
    return [each.gpu for each in _siblings(option, every)]


def grant(option: Option, every: Sequence[Option], count: int, request: WorkRequest) -> Grant:
    """A host keeps one set of figures for a version, so they must do for each card that it suits.

    The time limit never comes from an estimate. A client works it out as bound / flops with the newest flops, also for
    the tasks that it already holds. So under a limit the flops stay as they are, and the estimate alone is corrected.
    """
    siblings = _siblings(option, every)
    devices = [each.gpu.count if each.gpu else 1 for each in siblings]
    rated = sum(each.usage.flops * n for each, n in zip(siblings, devices, strict=True)) / sum(devices)
    cards = tuple(card for each in siblings for card in each.usage.cards)
    usage = replace(min((each.usage for each in siblings), key=lambda each: each.gpus), flops=rated, cards=cards)
    run_s, limit_s = replace(option, usage=usage).run_s, option.offer.version.time_limit_s
    if option.own:
        flops = rated
    elif limit_s:
        flops = _held_flops(option, request) or rated
    else:
        learnt = (_job_size(option.supply) or rated * run_s) / run_s
        flops = min(max(learnt, rated / _MOST_CORRECTION), rated * _MOST_CORRECTION)
    return Grant(
        supply=option.supply,
        offer=option.offer,
        count=count,
        usage=usage,
        flops=flops,
        fpops_est=flops * run_s,
        fpops_bound=flops * max(limit_s, _SHORTEST_LIMIT_S) if limit_s else rated * _MOST_CORRECTION * _NO_LIMIT_S,
        own=option.own,
    )


def _held_flops(option: Option, request: WorkRequest) -> float:
    version = option.offer.version
    key = option.supply.name, option.supply.number, version.platform, version.plan_class.name
    return next((v.flops for v in request.versions if (v.app, v.number, v.platform, v.plan_class) == key), 0.0)
