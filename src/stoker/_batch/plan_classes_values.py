"""What a plan class's values must be, whichever file they come from. Each reader raises ValueError with the mend."""

import re
import warnings
from collections.abc import Iterator

from stoker._input.amounts import real
from stoker._model.plans import PlanClass

_LONGEST_PATTERN = 255
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_MOST_GAPS = 2  # each multiplies the time that a match can take by the length of the text


def name(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]{1,63}", text := text.strip(), re.ASCII):
        raise ValueError("write up to 63 letters, digits and _ . + -")
    return text


def feature(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", word := text.strip().lower()):
        raise ValueError(f"`{text}` is not one word. Write each feature by itself, such as avx2")
    return word


def positive(text: str) -> float:
    try:
        amount = real(text)
    except ValueError:
        amount = 0.0
    if not 1e-6 <= amount <= 1e18:
        raise ValueError("write a number above 0, such as 0.5 or 2e12")
    return amount


def pattern(text: str) -> str:
    """It will run on volunteers' text, so one that could take very long on a short text is refused."""
    text = re.sub(r"\[:(\w+):]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), text)
    if len(text) > _LONGEST_PATTERN:
        raise ValueError(f"a pattern may have up to {_LONGEST_PATTERN} characters")
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(text)
    except (re.error, Warning, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    bare = re.sub(r"\\.|\[\^?]?(?:\\.|[^]\\])*]", "x", text)
    if re.search(r"[*+}][^()]*\)[*+{]", bare):
        raise ValueError("a repeat inside a repeat can take hours to match. Repeat single characters, as in [0-9.]+")
    if any(len(re.findall(r"\.[*+](?!\)*$)", branch)) > _MOST_GAPS for branch in bare.split("|")):
        raise ValueError(f"use .* at most {_MOST_GAPS} times. It matches anywhere, so it needs none at its ends")
    return text


def contradictions(plan: PlanClass) -> Iterator[str]:
    """Why no host could pass the class, or no client use its figures."""
    for most_field in (field for field in plan.__struct_fields__ if field.startswith("max_")):
        least_field = most_field.replace("max_", "min_")
        least, most = getattr(plan, least_field, None), getattr(plan, most_field)
        if least and most and (least[: len(most)] if isinstance(least, tuple) else least) > most:
            yield f"{least_field} is above {most_field}, so no host would get it. Correct one of the two"
    if (plan.cpu_fraction or 0) > 1:
        yield "cpu_fraction is a part of 1, such as 0.01"
    if not (plan.gpus or plan.vram_bytes):
        yield "gpus = 0 packs a card by memory, so it needs vram too"
    if plan.gpus > 1 and plan.gpus % 1:
        yield "gpus is a part of one card, such as 0.5, or a whole number of cards"
