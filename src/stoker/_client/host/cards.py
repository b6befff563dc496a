"""Describes each card by itself, to a server that can give unlike cards different versions.

A declared accelerator is left to its stock element, since all of one type are alike.
"""

from collections.abc import Iterator, Mapping, Sequence

from stoker._client.host.fitting import fitted
from stoker._model.devices import APIS, CudaFacts, Device, Mode, OpenClFacts
from stoker._model.projects import Ask, Resource
from stoker._wire.cards import CardReport


def each_card(cards: Sequence[Device], asks: Mapping[Resource, Ask]) -> Iterator[CardReport]:
    short = {card.id for kind, ask in asks.items() for card in _short(cards, kind, ask)}
    for card in cards:
        if card.declared:
            continue
        opencl = card.opencl if card.opencl and "opencl" in card.apis else OpenClFacts()
        yield CardReport(
            id=card.id,
            kind=card.kind,
            model=fitted(card.model),
            short=card.id in short,
            apis=tuple(api for api in APIS if api in card.apis),
            vram_bytes=card.vram_bytes or 0,
            peak_flops=card.peak_flops or 0.0,
            capability=card.capability or (),
            driver=card.driver_version or (),
            cuda_version=(card.cuda or CudaFacts()).cuda_version,
            opencl_version=fitted(opencl.opencl_device_version),
            opencl_driver=fitted(opencl.opencl_driver_version),
            double_precision=bool(opencl.double_fp_config or card.capability),
        )


def _short(cards: Sequence[Device], kind: Resource, ask: Ask) -> list[Device]:
    """Those of the model that is asked for, unless more are idle than there are of that model."""
    alike = [card for card in cards if card.kind == kind]
    usable = [card for card in alike if not card.fault and card.mode != Mode.PROHIBITED] or alike
    model = next((card.model for card in usable if card.id == ask.card), None)
    same = [card for card in usable if card.model == model]
    return same if same and ask.instances <= len(same) else usable
