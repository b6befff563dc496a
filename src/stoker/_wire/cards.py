"""Our extension to a request for work: a `stoker_card` for each card, where stock has one element for each vendor.

Each is one line of JSON with no element inside, so a stock server skips it. Add fields with defaults, and rename none.
"""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from stoker._abi.markup import leaf
from stoker._model.plans import Number
from stoker._wire.blocks import Block
from stoker._wire.host import MOST_COPROC_TYPES, MOST_INSTANCES

_TAG = "stoker_card"


class CardReport(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: str
    model: str = ""
    short: bool = False  # of work
    apis: tuple[str, ...] = ()
    vram_bytes: int = 0
    peak_flops: float = 0.0
    capability: Number = ()
    driver: Number = ()
    cuda_version: int = 0  # 12.4 is 12040
    opencl_version: str = ""  # the device's, in the driver's words
    opencl_driver: str = ""
    double_precision: bool = False


def write_cards(cards: Iterable[CardReport]) -> str:
    return "".join(leaf(_TAG, msgspec.json.encode(card).decode()) for card in cards)


def read_cards(request: Block) -> Iterator[CardReport]:
    """One that cannot be read is skipped."""
    for element in request.all(_TAG)[: MOST_COPROC_TYPES * MOST_INSTANCES]:
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            yield msgspec.json.decode(element.text, type=CardReport)
