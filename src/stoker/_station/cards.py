"""The cards as `stoker devices` finds them: through the running stoker if there is one, else through the drivers."""

import re
from collections.abc import Mapping

from stoker._model.errors import InputError
from stoker._model.events import Order, UserAsked
from stoker._station.orders import read_orders, write_order
from stoker._station.requests import AskDevices, ask
from stoker._station.views import CardView, Devices
from stoker._store import Layout
from stoker._wording.text import listing


def look(layout: Layout, declared: Mapping[str, int]) -> Devices:
    if running := ask(layout, AskDevices(), Devices):
        return running
    from stoker._station.station import survey

    return survey(declared, read_orders(layout))


def find_card(devices: Devices, text: str) -> CardView:
    """By number, by PCI address, or by the start of its UUID."""
    name = re.sub(r"^(card|gpu)[ :]?(?=\d+$)", "", text.strip().lower())
    matches = [card for card in devices.devices if name in (str(card.number), card.id.lower())]
    if not matches and len(name) > 4:
        matches = [c for c in devices.devices if c.id.lower().startswith(name) or (c.pci or "").lower().endswith(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"`{text}` matches cards {listing([str(card.number) for card in matches])}. Give its number.")
    numbers = listing([str(card.number) for card in devices.devices], most=17)
    have = f"The cards here are {numbers}: see `stoker devices`." if numbers else "This machine has none."
    raise InputError(f"There is no card `{name}`. {have}")


def give_order(layout: Layout, card: CardView, order: Order, keep_s: float) -> CardView | None:
    """Returns the card as the running batch now has it, or None if no batch is using the cards."""
    write_order(layout, card.id, order)
    devices = ask(layout, AskDevices(UserAsked(card.id, order, keep_s)), Devices)
    return next((view for view in devices.devices if view.id == card.id), None) if devices else None
