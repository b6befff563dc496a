"""The cards as `stoker why` tells of them, also those that no running scheduler has in its care."""

from pathlib import Path

from msgspec.structs import replace

from stoker._cli.common import is_client
from stoker._station.orders import read_orders
from stoker._station.requests import AskDevices, ask
from stoker._station.views import Devices, Why
from stoker._store import Layout
from stoker._system.files import is_locked
from stoker._wording import text


def look(folder: Path) -> Devices:
    layout = Layout(folder)
    running = ask(layout, AskDevices(), Devices)
    if running and running.devices:
        return running
    from stoker._station.station import survey

    found, cause = survey({}, read_orders(layout)), Why("no_work", *_cause(folder, running))
    cards = tuple(replace(card, why=cause) if card.state == "idle" else card for card in found.devices)
    return replace(found, devices=cards)


def _cause(folder: Path, running: Devices | None) -> tuple[str, str]:
    layout = Layout(folder)
    if running and running.notes:
        words = f"this shell sees it, but the running stoker does not ({text.listing(running.notes)})"
        return words, "Run `stoker doctor` as the user that it runs as, and with its environment."
    if running and is_client(folder):
        return (
            "the client was told to use no GPU",
            "Start it without `--no_gpus`, and with no <no_gpus> in cc_config.xml.",
        )
    if is_client(folder):
        return "no `stoker client` is running here", "Start it with `stoker client`."
    if is_locked(layout.lock):
        return "the batch asks for no GPU", "Give `--gpus 1` or `--vram` (gpus or vram in a batch file)."
    if is_locked(layout.server_lock):
        return (
            "a server runs no jobs itself",
            "Attach this machine to it, with `stoker client --attach_project URL KEY`.",
        )
    return "no `stoker run` is running here", ""
