"""Whether a plan class suits a host, and what a task takes there. The check that refuses gives the reason."""

import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from stoker._dispatch.hooks import Hook, consult
from stoker._model import refusals as r
from stoker._model.hosts import Gpu, HostFacts
from stoker._model.plans import Number, PlanClass, Usage
from stoker._model.refusals import Fact

_MOST_TASKS_ON_A_CARD = 8  # when they are packed by memory
_LONGEST_MATCHED = 255

Checks = Iterator[r.Reason | None]


def match(plan_class: PlanClass, host: HostFacts, hook: Hook | None = None) -> Usage | r.Reason:
    """On a host with unlike cards, the usage is that on the fastest that suits, and it lists all that do."""
    outcomes = [outcome for _, outcome in match_each(plan_class, host, hook)]
    usages = [outcome for outcome in outcomes if isinstance(outcome, Usage)]
    if not usages:
        return outcomes[0]
    cards = tuple(card for usage in usages for card in usage.cards)
    return replace(max(usages, key=lambda usage: usage.flops / usage.devices), cards=cards)


def match_each(plan: PlanClass, host: HostFacts, hook: Hook | None) -> list[tuple[Gpu | None, Usage | r.Reason]]:
    """One outcome for each sort of card that was judged, or else one for the host."""
    gpus = [gpu for gpu in host.gpus if gpu.kind.lower() == plan.resource.lower()]
    if plan.gpu_type and not gpus:
        return [(None, r.NoGpu((plan.gpu_type,), tuple(gpu.model or gpu.kind for gpu in host.gpus)))]
    if reason := _first(_system_checks(plan, host)) or _first(_container_checks(plan, host)):
        return [(None, reason)]
    if not plan.gpu_type:
        return [(None, _settled(plan, host, None, _cpu_usage(plan, host), hook))]
    outcomes: list[tuple[Gpu | None, Usage | r.Reason]] = []
    for gpu in gpus:
        if reason := _first(_card_checks(plan, gpu)):
            outcomes.append((gpu, r.OnCard(gpu.model or gpu.kind, reason)))
        else:
            outcomes.append((gpu, _settled(plan, host, gpu, _gpu_usage(plan, host, gpu), hook)))
    return outcomes


def at_least(fact: Fact, need: float, have: float | None) -> r.Reason | None:
    return r.TooLittle(fact, need, have) if need > (have or 0) else None


def _first(checks: Checks) -> r.Reason | None:
    return next(filter(None, checks), None)


def _within(fact: Fact, least: Number, most: Number, have: Number) -> r.Reason | None:
    if not (least or most):
        return None
    padded = (*have, 0, 0, 0, 0)
    return None if have and least <= padded and padded[: len(most)] <= most else r.WrongNumber(fact, least, most, have)


def _matches(fact: Fact, pattern: str, text: str) -> r.Reason | None:
    text = text[:_LONGEST_MATCHED]
    return r.NoMatch(fact, pattern, text) if pattern and not re.search(pattern, text) else None


def _has(fact: Fact, needed: bool, present: bool) -> r.Reason | None:
    return r.Lacks(fact) if needed and not present else None


def _system_checks(plan: PlanClass, host: HostFacts) -> Checks:
    yield _within(Fact.CLIENT, plan.min_client, plan.max_client, host.client)
    yield _matches(Fact.OS, plan.os_pattern, host.os_version)
    yield _within(Fact.OS, plan.min_os, plan.max_os, host.os)
    yield _within(Fact.ANDROID, plan.min_android, plan.max_android, host.android)
    yield _within(Fact.LIBC, plan.min_libc, (), host.libc)
    yield _has(Fact.BITS_64, plan.is_64_bit, any("64" in platform for platform in host.platforms))
    yield _matches(Fact.CPU_VENDOR, plan.cpu_vendor_pattern, host.cpu_vendor)
    yield _matches(Fact.CPU_MODEL, plan.cpu_model_pattern, host.cpu_model)
    if missing := tuple(feature for feature in plan.cpu_features if feature not in host.cpu_features):
        yield r.LacksFeatures(missing, host.cpu_model)
    yield at_least(Fact.CORES, plan.min_cores, host.cores)
    if not plan.gpu_type:
        yield _has(Fact.CPU_OPENCL, plan.api == "opencl", bool(host.cpu_opencl))
        yield _within(Fact.OPENCL, plan.min_opencl, plan.max_opencl, host.cpu_opencl)


def _container_checks(plan: PlanClass, host: HostFacts) -> Checks:
    yield _has(Fact.VIRTUALBOX, plan.virtualbox, bool(host.virtualbox))
    yield _within(Fact.VIRTUALBOX, plan.min_virtualbox, plan.max_virtualbox, host.virtualbox)
    if any(host.virtualbox[: len(bad)] == bad for bad in plan.bad_virtualbox):
        yield r.BadVirtualBox(host.virtualbox)
    yield _has(Fact.VM_ACCELERATION, plan.vm_acceleration, host.vm_acceleration)
    yield _has(Fact.DOCKER, plan.docker, host.docker)
    yield _has(Fact.WSL, plan.wsl, host.wsl)


def _card_checks(plan: PlanClass, gpu: Gpu) -> Checks:
    # A stock client does not look for ROCm, so its AMD cards get the benefit of the doubt.
    if plan.api and plan.api not in gpu.apis and (plan.api != "rocm" or gpu.ids):
        yield r.LacksApi(plan.api, gpu.apis)
    yield _has(Fact.NO_OPENCL, plan.without_opencl, "opencl" not in gpu.apis)
    yield _matches(Fact.GPU_MODEL, plan.gpu_model_pattern, gpu.model)
    yield _within(Fact.CAPABILITY, plan.min_capability, plan.max_capability, gpu.capability)
    yield at_least(Fact.VRAM, max(plan.vram_bytes, plan.min_vram_bytes), gpu.vram_bytes)
    if gpu.driver:  # some systems never tell it
        yield _within(Fact.DRIVER, plan.min_driver, plan.max_driver, gpu.driver)
    yield _within(Fact.CUDA, plan.min_cuda, plan.max_cuda, gpu.cuda)
    yield _within(Fact.OPENCL, plan.min_opencl, plan.max_opencl, gpu.opencl)
    yield _within(Fact.OPENCL_DRIVER, plan.min_opencl_driver, plan.max_opencl_driver, gpu.opencl_driver)
    yield _within(Fact.METAL, plan.min_metal, (), gpu.metal)
    yield _has(Fact.DOUBLE_PRECISION, plan.double_precision, gpu.double_precision)
    yield at_least(Fact.GPU_FLOPS, plan.min_gpu_flops, gpu.peak_flops)
    if 0 < plan.max_gpu_flops < gpu.peak_flops:
        yield r.GpuTooFast(plan.max_gpu_flops, gpu.peak_flops)


def _cpu_usage(plan: PlanClass, host: HostFacts) -> Usage:
    cpus = plan.cpus or float(max(1, min(plan.max_threads, host.cores)))
    if plan.thread_ram_bytes and not plan.cpus:
        cpus = min(cpus, max(1, plan.min_cores, ((host.ram_bytes or 0) - plan.ram_bytes) // plan.thread_ram_bytes))
    threads = math.ceil(cpus)
    return Usage(
        cpus=float(cpus),
        ram_bytes=plan.ram_bytes + threads * plan.thread_ram_bytes,
        flops=host.core_flops * max(1.0, cpus) * plan.speed_scale,
        peak_flops=host.core_flops * cpus,
    )


def _gpu_usage(plan: PlanClass, host: HostFacts, gpu: Gpu) -> Usage:
    gpus = plan.gpus
    if gpus < 1 and plan.vram_bytes:
        # Stock clients pack a card by shares alone, so the share must stand for the memory too.
        tasks = (gpu.vram_bytes or 0) // plan.vram_bytes
        gpus = max(gpus or 1 / _MOST_TASKS_ON_A_CARD, 1 / tasks)
    gpus = math.floor(gpus * 10_000) / 10_000 or 1.0  # rounded down, so that six sixths fit
    gpu_flops = gpu.peak_flops * gpus * plan.gpu_efficiency
    cpus = 1.0 if plan.cpus is None else plan.cpus
    if plan.cpus is None and (part := plan.cpu_fraction) is not None:
        cpus = part * gpu_flops / (part * gpu_flops + (1 - part) * host.core_flops)
    if cpus <= 1:
        # A stock client would leave cards idle for want of whole cores to feed them.
        cpus = min(cpus, host.cores * gpus / sum(each.count for each in host.gpus))
    return Usage(
        resource=gpu.kind,
        cpus=max(0.001, round(cpus, 4)),
        gpus=gpus,
        ram_bytes=plan.ram_bytes + math.ceil(cpus) * plan.thread_ram_bytes,
        vram_bytes=plan.vram_bytes,
        flops=gpu_flops * plan.speed_scale,
        peak_flops=gpu.peak_flops * gpus + host.core_flops * cpus,
        cards=gpu.ids,
    )


def _settled(plan: PlanClass, host: HostFacts, gpu: Gpu | None, usage: Usage, hook: Hook | None) -> Usage | r.Reason:
    """The hook has its say, and then what a task takes must be there."""
    if plan.hook:
        if hook is None:
            return r.HookFailed(plan.hook.name, "it could not be loaded")
        if isinstance(answer := consult(plan.hook.name, hook, host, gpu, usage), r.Reason):
            return answer
        usage = answer
    if gpu and (
        reason := at_least(Fact.GPUS, math.ceil(usage.gpus), gpu.count)
        or at_least(Fact.VRAM, usage.vram_bytes, gpu.vram_bytes)
    ):
        return r.OnCard(gpu.model or gpu.kind, reason)
    threads = math.ceil(usage.cpus)
    if reason := at_least(Fact.CORES, threads, host.cores) or at_least(Fact.RAM, usage.ram_bytes, host.ram_bytes):
        return reason
    return replace(usage, arguments=("--nthreads", str(threads))) if plan.pass_threads else usage
