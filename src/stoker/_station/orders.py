"""The cards that the user has paused or drained. They are kept in the state directory, and outlast a run."""

import msgspec

from stoker._model.devices import DeviceId
from stoker._model.errors import StateError
from stoker._model.events import Order
from stoker._store import Layout
from stoker._system.files import write_whole

PAUSE_KEEPS_S = 10.0  # how long a paused card's jobs stay suspended, unless the user says


def read_orders(layout: Layout) -> dict[DeviceId, Order]:
    try:
        return msgspec.json.decode(layout.orders.read_bytes(), type=dict[DeviceId, Order])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except msgspec.DecodeError as error:
        raise StateError(f"{layout.orders} is damaged ({error}). Delete it, which resumes every card.") from None


def write_order(layout: Layout, device: DeviceId, order: Order) -> None:
    orders = read_orders(layout) | {device: order}
    standing = {card: kept for card, kept in orders.items() if kept is not Order.RESUME}
    try:
        layout.create()
        write_whole(layout.orders, msgspec.json.encode(standing))
    except OSError as error:
        raise StateError(f"Cannot keep the order in {layout.root}: {error.strerror}.") from None
