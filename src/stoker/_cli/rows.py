"""Cells that several commands show in the same way."""

from collections.abc import Sequence

from stoker._cli.common import say, say_table
from stoker._station.views import CardView, RunningJob, WaitingJob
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


def card_sentence(card: CardView) -> str:
    return f"card {card.number} ({card.model}){' is idle' if card.state == 'idle' else ''}: {card.why.text}"


def say_machine(cards: Sequence[CardView], running: Sequence[RunningJob], waiting: Sequence[WaitingJob]) -> None:
    if cards:
        say()
        say_table(map(card_row, cards))
    if running:
        say()
        say_table((job.job, job.variant, text.duration(job.elapsed_s), job.why.text) for job in running)
    for job in waiting[:5]:
        say("\n" + text.waits(job.job, job.why.text))


def tally(jobs: Counts) -> str:
    others = {"failed": jobs.failed, "running": jobs.running, "waiting": jobs.waiting}
    counted = [f"{number:,} {state}" for state, number in others.items() if number]
    return ", ".join([f"{jobs.done:,} of {text.count(jobs.total, 'job')} done", *counted])
