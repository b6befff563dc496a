"""Reads the text of one tag as a value. Each reader raises Unusable with what it wants in its place."""

import contextlib
import re
from collections.abc import Callable

from stoker._input import amounts
from stoker._settings.cards import is_identity
from stoker._wire.names import file_name_problem, slot_path_problem

_NUMBER = re.compile(r"[+-]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d)", re.ASCII)
_WORDS = {"": True, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LARGEST = 1e18


class Unusable(ValueError):
    pass


def words(text: str) -> str | None:
    """A line end in it is a space, and so is the non-breaking one that a forum's page puts in a command line."""
    joined = " ".join(line.strip() for line in text.replace("\xa0", " ").split("\n"))
    if re.search(r"[\x00-\x08\x0a-\x1f]", joined):
        raise Unusable("text with no control characters")
    return joined or None


def flag(text: str) -> bool:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _NUMBER.fullmatch(text):
        raise Unusable("1 for yes or 0 for no")
    return bool(float(text.replace(",", ".")))


def is_zero(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not float(text.replace(",", "."))


def number(least: float = 0, most: float = _LARGEST, *, whole: bool = False) -> Callable[[str], float | None]:
    span = f"of {least:g} or more" if most == _LARGEST else f"from {least:g} to {most:.0f}"
    wanted = f"a {'whole ' if whole else ''}number {span}"

    def read(text: str) -> float | None:
        if not text:
            return None
        if amounts.THOUSANDS.fullmatch(text) and float(text.replace(",", "")) <= most:
            raise Unusable(f"{text.replace(',', '')} or {text.replace(',', '.')}, whichever is meant")
        if not _NUMBER.fullmatch(text):
            raise Unusable(wanted)
        value = float(text.replace(",", "."))
        if not least <= value <= most or (whole and not value.is_integer()):
            raise Unusable(wanted)
        return int(value) if whole else value

    return read


def whole(least: int = 0, most: int = 1_000_000) -> Callable[[str], float | None]:
    return number(least, most, whole=True)


def with_unit(read: Callable[[str], object], unit: str) -> Callable[[str], object]:
    """A bare number is in the tag's own unit. A size or a time with another is converted to that."""
    convert = amounts.size if unit[-1] == "B" else amounts.duration

    def converting(text: str) -> object:
        if (amount := re.fullmatch(r"([0-9,]++)\s*+[A-Za-z]++", text)) and amounts.THOUSANDS.fullmatch(amount[1]):
            raise Unusable(f"{text.replace(',', '')} or {text.replace(',', '.')}, whichever is meant")
        with contextlib.suppress(ValueError):  # the tag's own reader says what it wants
            if not _NUMBER.fullmatch(text):
                text = repr(convert(text) / convert(f"1{unit}"))
        return read(text)

    return converting


def percent(text: str) -> float | None:
    return number(0, 100)(text.removesuffix("%").rstrip())


def hour(text: str) -> float | None:
    clock = _CLOCK.fullmatch(text)
    return number(0, 24)(str(int(clock[1]) + int(clock[2]) / 60) if clock else text)


def card_number(text: str) -> int:
    """-1 is every card."""
    if not re.fullmatch(r"-1|\d{1,3}", text, re.ASCII):
        raise Unusable("the number of one card, counted from 0")
    return int(text)


def card_numbers(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(?:\d{1,3}+(?!\d)[\s,;]*+)*+", text, re.ASCII):
        raise Unusable("the devices' numbers, with spaces between them")
    return tuple(map(int, re.findall(r"\d+", text)))


def identity(text: str) -> str:
    if not is_identity(text):
        raise Unusable("a card's UUID, its first 4 or more characters, or its PCI address; `stoker devices` shows them")
    return text


def card(text: str) -> int | str:
    if re.fullmatch(r"\d{1,3}", text, re.ASCII):
        return int(text)
    if not is_identity(text):
        raise Unusable("the number, UUID or PCI address of one card; repeat the tag for another")
    return text


def file_name(text: str) -> str | None:
    if text and (problem := file_name_problem(text)):
        raise Unusable(f"the plain name of a file in the project's folder; this one {problem}")
    return text or None


def slot_path(text: str) -> str | None:
    if problem := slot_path_problem(text):
        raise Unusable(f"a name within the task's folder; this one {problem}")
    return text or None
