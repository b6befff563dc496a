"""`stoker devices`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._batch.quantities import duration
from stoker._cli.common import declare_option, dir_flag, dir_option, json_option, read_with, say, say_json, say_table
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._station.views import CardView, Devices


@click.command(cls=Command, epilog="stoker devices\nstoker devices drain 1\nstoker devices pause 0 --keep 2h")
@click.argument("action", required=False, type=click.Choice(["pause", "drain", "resume"]))
@click.argument("card", required=False)
@click.option(
    "--keep",
    "keep_s",
    metavar="TIME",
    callback=read_with(duration),
    default="10s",
    show_default=True,
    help="How long a pause keeps the card's jobs suspended before it stops and requeues them.",
)
@declare_option
@dir_option
@json_option
def devices(
    action: str | None, card: str | None, keep_s: float, declared: dict[str, int], folder: Path, as_json: bool
) -> None:
    """List the cards, or pause, drain or resume one.

    \b
    pause   suspends the card's jobs at once, and frees the card after --keep
    drain   lets its jobs finish, and starts no more
    resume  ends a pause, a drain or a quarantine

    CARD is its number, PCI address or the start of its UUID. An order holds for later runs in the same --dir too.
    """
    from stoker._model.events import Order
    from stoker._station import cards
    from stoker._store import Layout

    if action and card is None:
        raise click.UsageError(f"Say which card, as in `stoker devices {action} 0`.")
    layout = Layout(folder)
    found = cards.look(layout, declared)
    if action is None or card is None:
        (say_json if as_json else _say_devices)(found)
        return
    before = cards.find_card(found, card)
    after = cards.give_order(layout, before, Order(action), keep_s)
    if as_json:
        say_json({"card": before.number, "id": before.id, "order": action, "jobs": (after or before).jobs})
    else:
        _say_order(action, after or before, keep_s, after is not None, folder)


def _say_order(action: str, card: CardView, keep_s: float, running: bool, folder: Path) -> None:
    from stoker._wording import text

    done = {"pause": "paused", "drain": "draining" if card.jobs else "drained", "resume": "resumed"}[action]
    say(f"Card {card.number} ({card.model}) is {done}.")
    if card.jobs and action == "pause":
        resume = f"`stoker devices resume {card.number}{dir_flag(folder)}`"
        say(f"Suspended: {text.listing(card.jobs)}. Without {resume} in {text.duration(keep_s)}, they start afresh.")
    elif card.jobs and action == "drain":
        say(f"Still to finish on it: {text.listing(card.jobs)}.")
    if not running:
        say(f"No batch is using the cards from {folder}. This holds for whatever runs there next.")


def _say_devices(found: Devices) -> None:
    from stoker._cli import rows
    from stoker._wording import text

    cores, cards = text.count(found.cores, "core"), text.count(len(found.devices), "card")
    say(f"{cores}, {text.size(found.ram_bytes)} of RAM, {cards}")
    if found.devices:
        say()
        header = ("CARD", "MODEL", "CAPABILITY", "MEMORY USED", "MODE", "TEMP", "STATE")
        cells = [
            (c.number, c.model, c.capability or "-", rows.memory(c), c.mode, rows.temperature(c), c.state)
            for c in found.devices
        ]
        say_table([header, *cells])
        say()
        identities = [
            (c.number, c.id, c.pci or "-", ", ".join(f"{api} {n}" for api, n in sorted(c.apis.items())))
            for c in found.devices
        ]
        say_table([("CARD", "ID", "PCI", "NUMBER IN EACH API"), *identities])
    remarks = [f"card {c.number}: {rows.activity(c)}" for c in found.devices if c.why.reason != "no_work"]
    if remarks or found.notes:
        say("\n" + "\n".join([*remarks, *found.notes]))
