"""Amounts, lists and other people's text, made fit to read."""

import re
from collections.abc import Sequence

from stoker._model.devices import Capability
from stoker._model.work import WHOLE, Share

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Colours are dropped, and other control characters are spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text))


def one_line(text: str) -> str:
    """Printable, and unable to add lines to a report."""
    return " ".join(printable(text).split())


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def waits(job: str, why: str) -> str:
    return f"{job} waits. {sentence(why)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(words: Sequence[str], most: int = 4) -> str:
    shown = [*words[: most - 1], f"{len(words) - most + 1} more"] if len(words) > most else list(words)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def size(size_bytes: int) -> str:
    if size_bytes < 1 << 30:
        return f"{size_bytes / (1 << 20):.0f} MiB"
    return f"{size_bytes / (1 << 30):.2f}".rstrip("0").rstrip(".") + " GiB"


def duration(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min"), (0 if hours else rest, "s")]
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def cpus(share: Share) -> str:
    return f"{share / WHOLE:g} CPU{'' if share == WHOLE else 's'}"


def capability(pair: Capability) -> str:
    return f"{pair[0]}.{pair[1]}"
