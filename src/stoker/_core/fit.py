"""Whether a demand fits. Each check returns None, or the reason that it does not.

"Could ever" looks at what a card or machine is; "fits now" looks at what is in use.
"""

from collections.abc import Iterable

from stoker._core.card import Card
from stoker._core.ledger import Ledger, Usage
from stoker._model import reasons as r
from stoker._model.devices import Device, Mode
from stoker._model.work import WHOLE, Demand, whole_cores

CONTEXT_BYTES = 256 << 20  # what a task that declares no GPU memory needs at the least


def card_could_ever(demand: Demand, device: Device, ledger: Ledger) -> r.Reason | None:
    if device.hidden_by:
        return r.Hidden(device.hidden_by)
    if device.kind != demand.kind if demand.kind else device.declared:
        return r.WrongKind(demand.kind, device.kind)
    if demand.only_cards and device.id not in demand.only_cards:
        return r.NotSuited()
    if demand.api and demand.api not in device.apis:
        return r.LacksApi(demand.api)
    if demand.min_capability and (device.capability or (0, 0)) < demand.min_capability:
        return r.NeedsCapability(demand.min_capability, device.capability)
    if demand.vram_bytes > (device.vram_bytes or 0):
        return r.CardTooSmall(demand.vram_bytes, device.vram_bytes)
    if demand.cards > 1 and device.mig_parent:
        return r.MigRunsAlone()
    # A program written for the real card would fall back to the CPU here, slowly and in silence.
    if device.integrated and not (demand.kind or demand.api) and _has_discrete_card(ledger):
        return r.Integrated()
    return None


def _has_discrete_card(ledger: Ledger) -> bool:
    return any(not (card.device.integrated or card.device.declared) for card in ledger.cards.values())


def card_fits_when_ours_leave(demand: Demand, card: Card) -> r.Reason | None:
    return None if card.device.vram_bytes is None else _vram(demand, card, card.room_bytes)


def card_fits_now(demand: Demand, card: Card) -> r.Reason | None:
    exclusive = card.device.mode is Mode.EXCLUSIVE
    if card.shares and (exclusive or card.load + demand.share > WHOLE):
        return r.InUse(tuple(card.shares), exclusive)
    return vram_fits_now(demand, card)


def vram_fits_now(demand: Demand, card: Card) -> r.Reason | None:
    total = card.device.vram_bytes
    return None if total is None else _vram(demand, card, card.vram.free_bytes(total))


def _vram(demand: Demand, card: Card, free_bytes: int) -> r.Reason | None:
    need = demand.vram_bytes or min(CONTEXT_BYTES, (card.device.vram_bytes or 0) // 4)
    return None if need <= free_bytes else r.NeedsVram(need, free_bytes, card.vram.others_bytes)


def host_could_ever(demand: Demand, ledger: Ledger) -> r.Reason | None:
    return _cpus(demand, ledger, Usage()) or _ram(demand, ledger, 0, 0)


def host_fits(demand: Demand, ledger: Ledger, used: Usage) -> r.Reason | None:
    return _cpus(demand, ledger, used) or _ram(demand, ledger, used.ram_bytes, ledger.machine.ram_others_bytes)


def _cpus(demand: Demand, ledger: Ledger, used: Usage) -> r.Reason | None:
    """The user's limit binds every task. The number of cores binds only CPU tasks, and a part counts as a core."""
    limit = ledger.preferences.max_cpus
    if limit is not None and demand.cpus and used.cpus + demand.cpus > limit:
        return r.NeedsCpus(demand.cpus, max(0, limit - used.cpus), limit, limited=True)
    free = max(0, ledger.cores - used.cpus)
    if not demand.cards and demand.cpus > whole_cores(free) * WHOLE:
        return r.NeedsCpus(demand.cpus, free, ledger.cores, limited=False)
    return None


def _ram(demand: Demand, ledger: Ledger, used_bytes: int, others_bytes: int) -> r.Reason | None:
    """Other programs take from the machine's RAM, but not from the user's limit."""
    total, limit = ledger.machine.ram_bytes, ledger.preferences.max_ram_bytes
    if limit is not None and limit < total and demand.ram_bytes > (free := max(0, limit - used_bytes)):
        return r.NeedsRam(demand.ram_bytes, free, limit, limited=True)
    free = max(0, total - used_bytes - others_bytes)
    return None if demand.ram_bytes <= free else r.NeedsRam(demand.ram_bytes, free, total)


def pick(count: int, ranked: Iterable[Card]) -> tuple[Card, ...] | None:
    """The best `count` cards that can work together: of one model if possible, and always of one kind."""
    cards = list(ranked)
    for attribute in ("model", "kind"):
        groups: dict[tuple[str, str], list[Card]] = {}
        for card in cards:
            group = groups.setdefault((card.device.kind, getattr(card.device, attribute)), [])
            group.append(card)
            if len(group) == count:
                return tuple(sorted(group, key=lambda member: member.device.number))
    return None
