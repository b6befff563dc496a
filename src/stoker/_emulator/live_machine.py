"""The machine of a data directory.

The store does not describe it, and a state file has only one card for each vendor. So the drivers are asked, unless the
directory comes from another machine.
"""

import asyncio
import socket
from collections.abc import Iterator

from msgspec.structs import replace

from stoker._abi import markup
from stoker._client.context import Context
from stoker._devices import Monitor
from stoker._emulator.reading import MOST_CARDS, MOST_CORES
from stoker._emulator.scenario import Card
from stoker._model.devices import VENDORS, Device, Mode
from stoker._settings.cards import CardNumbers
from stoker._station.orders import read_orders
from stoker._store import Layout
from stoker._system import machine
from stoker._wire import codec
from stoker._wire.host import CoprocCuda, Coprocs, HostInfo
from stoker._wire.records import resource_of


def read_machine(
    context: Context, record: bytes, assumed: list[str], left_out: list[str]
) -> tuple[int, int, tuple[Card, ...]]:
    """Cores, RAM and usable cards. `record` is the state file, if there is one."""
    options, known = context.options, context.state.numbering.numbers
    host = _host_info(record)
    recorded = list(_recorded_cards(host.coprocs or Coprocs())) if host else []
    named_so = host is None or host.domain_name in (socket.gethostname(), options.device_name)
    devices = asyncio.run(_probe(options.accelerators)) if named_so or known else []
    here = any(each.id in known for each in devices) or (named_so and bool(devices or not recorded))
    if host and not here:
        devices, cores, ram_bytes = recorded, min(max(host.p_ncpus, 1), MOST_CORES), max(int(host.m_nbytes), 1 << 30)
        alike = ", which takes the cards of one vendor to be alike" if len(devices) > 1 else ""
        assumed.append(f"The machine is as client_state.xml describes it{alike}.")
    else:
        cores, ram_bytes = machine.cores(), machine.memory()[0]
        assumed.append("The machine is this one, with no other program using its cores, cards or memory.")
    context.numbers = CardNumbers(known)
    context.numbers.update(devices, options.declared)
    orders, usable = read_orders(Layout(context.folder.root)), []
    for device in devices:
        if why := "you have paused or drained it" if device.id in orders else _unusable(device):
            left_out.append(f"Card {device.number} ({device.model}): {why}.")
        else:
            usable.append(replace(device, free_bytes=device.vram_bytes, processes=None, temperature_c=None))
    return cores, ram_bytes, tuple(Card(device, _speed(device, usable)) for device in usable)


async def _probe(declared: dict[str, int]) -> list[Device]:
    """It opens no context, which would get in the way of a running client."""
    monitor = Monitor(declared)
    try:
        return list((await monitor.read()).devices)
    finally:
        await monitor.close()


def _unusable(device: Device) -> str | None:
    if device.hidden_by:
        return f"{device.hidden_by} hides it"
    if device.mode is Mode.PROHIBITED:
        return "its compute mode is prohibited"
    return device.fault or (None if device.apis.keys() - {"nvml"} else "no driver offers it for computing")


def _speed(device: Device, devices: list[Device]) -> float:
    """Against the best of its kind, which is the one that projects are told of."""
    best = max(each.peak_flops or 0 for each in devices if each.kind == device.kind)
    return device.peak_flops / best if device.peak_flops else 1.0


def _host_info(record: bytes) -> HostInfo | None:
    element = markup.parse(record, markup.VERBATIM | {"cmdline"}).find("client_state")
    host = element.find("host_info") if element else None
    return codec.read(host, HostInfo) if host else None


def _recorded_cards(coprocs: Coprocs) -> Iterator[Device]:
    kinds = {"nvidia": coprocs.nvidia, "amd": coprocs.amd, "intel": coprocs.intel}
    number = 0
    for kind, coproc in (kinds | {resource_of(each.type): each for each in coprocs.others}).items():
        if coproc is None:
            continue
        cuda = isinstance(coproc, CoprocCuda) and (coproc.have_cuda or coproc.cuda_version)
        apis = ["cuda"] * bool(cuda) + ["opencl"] * bool(coproc.have_opencl) + [kind] * (kind not in VENDORS)
        for index in range(min(coproc.count, MOST_CARDS)):
            yield Device(
                id=f"{kind}:{index}",
                number=number,
                kind=kind,
                model=coproc.name or kind,
                declared=kind not in VENDORS,
                apis=dict.fromkeys(apis, index),
                peak_flops=max(coproc.peak_flops, 0) or None,
                vram_bytes=int(max(coproc.available_ram, 0)) or None,
            )
            number += 1
