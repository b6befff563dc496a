"""Cells that several commands show in the same way."""

from stoker._station.views import CardView
from stoker._store import Counts
from stoker._wording import text


def memory(card: CardView) -> str:
    if card.memory_bytes is None:
        return "-"
    if card.free_bytes is None:
        return text.size(card.memory_bytes)
    return f"{(card.memory_bytes - card.free_bytes) / 2**30:.1f}/{card.memory_bytes / 2**30:.1f} GiB"


def temperature(card: CardView) -> str:
    return "-" if card.temperature_c is None else f"{card.temperature_c} °C"


def activity(card: CardView) -> str:
    """Its jobs, or why it has none, or both if it is closed."""
    jobs = text.listing(card.jobs)
    if card.state == "busy":
        return jobs
    why = f"idle: {card.why.text}" if card.state == "idle" else card.why.text
    return f"{why} ({jobs})" if jobs else why


def card_row(card: CardView) -> tuple[str, ...]:
    return f"card {card.number}", card.model, memory(card), temperature(card), activity(card)


def tally(jobs: Counts) -> str:
    others = {"failed": jobs.failed, "running": jobs.running, "waiting": jobs.waiting}
    counted = [f"{number:,} {state}" for state, number in others.items() if number]
    return ", ".join([f"{jobs.done:,} of {text.count(jobs.total, 'job')} done", *counted])
