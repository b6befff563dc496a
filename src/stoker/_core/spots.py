"""The places in which a program's tasks could run once others have left, and what they would take there."""

from typing import NamedTuple

from stoker._core.blame import Blame
from stoker._core.card import Card
from stoker._core.ledger import Ledger
from stoker._core.pools import Amounts
from stoker._core.program import Program
from stoker._model.work import WHOLE, Demand


class Spot(NamedTuple):
    cards: tuple[Card, ...]
    takes: Amounts
    needs: Amounts
    width: float  # in cores or cards


def usable_cards(program: Program, blame: Blame) -> list[Card]:
    """Fastest first. A model that the program keeps failing on is counted on only if there is no other."""
    variant = program.variant
    cards = [card for card in blame.worth_waiting_for(variant) if not program.excluded_from(card.id)]
    sound = [card for card in cards if not blame.suspect(variant.id, card.device.model)]
    return sorted(sound or cards, key=lambda card: (-card.peak_flops, card.device.model, card.device.number))


def spots(program: Program, demand: Demand, cards: list[Card], ledger: Ledger) -> list[Spot]:
    """Leaves out those that are too small even when empty."""
    count = demand.cards
    groups = [tuple(cards[first : first + count]) for first in range(len(cards) - count + 1)] if count else [()]
    found = []
    for group in groups:
        takes = ledger.pools.takes(program, demand, group)
        needs = ledger.pools.needs(takes, on_gpu=bool(count))
        width = sum(program.share_on(card.id, demand) for card in group) if count else demand.cpus
        if all(amount <= pool.limit for pool, amount in needs.items()):
            found.append(Spot(group, takes, needs, max(width, 1) / WHOLE))
    return found


def fill(free: Amounts, spot: Spot) -> int:
    """Take as many tasks' worth from `free` as there is room for, and return their number."""
    takes = spot.takes
    count = min(
        ((free.get(pool, pool.limit) - need) // takes[pool] + 1 for pool, need in spot.needs.items()), default=0
    )
    if count <= 0:
        return 0
    for pool, amount in takes.items():
        free[pool] = free.get(pool, pool.limit) - count * amount
    return count
