"""Cells and answers that several commands show in the same way."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from stoker._cli.common import DEFAULT_DIR, dir_flag, say, say_table
from stoker._station.views import CardView, RunningJob, WaitingJob, Why
from stoker._store import Counts
from stoker._wording import text

_NEEDS_DIR = re.compile(r"(?<=`)stoker (dashboard|devices|doctor|logs|status|submit|server|account|client(?=`))[^`]*")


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


def fetch_sentences(project: str, fetch: Mapping[str, Why]) -> Iterator[tuple[str, str]]:
    """Each with its advice. Resources that have one reason are named together."""
    from stoker._wire.records import name_of

    resources: dict[Why, list[str]] = {}
    for resource, why in fetch.items():
        resources.setdefault(why, []).append(name_of(resource))
    return ((f"{project}, {text.listing(names)} work: {why.text}", why.advice) for why, names in resources.items())


class Answers:
    """Prints answers, each with the advice that has not been given yet. Its commands can be pasted as they are."""

    def __init__(self, folder: Path = DEFAULT_DIR) -> None:
        self._flag = dir_flag(folder)
        self._given: set[str] = set()

    def say(self, words: str, advice: str = "") -> None:
        from stoker._wording.advice import sentences

        say(text.one_line(words))
        if new := [each for each in dict.fromkeys(sentences(advice)) if each not in self._given]:
            self._given.update(new)
            say(f"  {self._for_folder(' '.join(new))}")

    def note(self, words: str) -> None:
        """A line of our own that names a command."""
        say(self._for_folder(words))

    def card(self, number: int, model: str, why: Why, *, idle: bool) -> None:
        self.say(f"card {number} ({model}){' is idle' * idle}: {why.text}", why.advice)

    def cards(self, cards: Sequence[CardView]) -> None:
        for card in cards:
            self.card(card.number, card.model, card.why, idle=card.state == "idle")
        if not cards:
            self.note("No GPU was found here. If there is one, `stoker doctor` says why not.")

    def _for_folder(self, words: str) -> str:
        return text.one_line(_NEEDS_DIR.sub(lambda command: command[0] + self._flag, words))


def say_rows(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """A table whose cells hold other people's text."""
    say_table(([text.one_line(str(cell)) for cell in row] for row in rows), indent)


def say_machine(cards: Sequence[CardView], running: Sequence[RunningJob], waiting: Sequence[WaitingJob]) -> None:
    if cards:
        say()
        say_rows(map(card_row, cards))
    if running:
        say()
        say_rows((job.job, job.variant, text.duration(job.elapsed_s), job.why.text) for job in running)
    for job in waiting[:5]:
        say("\n" + text.one_line(text.waits(job.job, job.why.text)))


def tally(jobs: Counts) -> str:
    others = {"failed": jobs.failed, "running": jobs.running, "waiting": jobs.waiting}
    counted = [f"{number:,} {state}" for state, number in others.items() if number]
    return ", ".join([f"{jobs.done:,} of {text.count(jobs.total, 'job')} done", *counted])
