"""Amounts as people type them. Each function raises ValueError with the mend."""

import re

from stoker._input.amounts import NUMBER, exact, squeezed
from stoker._input.amounts import duration as duration
from stoker._input.amounts import size as size
from stoker._model.devices import Capability
from stoker._model.work import WHOLE, Share


def share(text: str) -> Share:
    match = re.fullmatch(rf"({NUMBER})(?:/([1-9][0-9]{{0,5}}))?", squeezed(text))
    if not match:
        raise ValueError("write a number such as 2, 0.5 or 1/3")
    amount = exact(match[1]) / int(match[2] or 1)
    return max(int(amount * WHOLE), 1 if amount else 0)


def whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise ValueError("write a whole number, 0 or more")
    return int(text)


def priority(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text.strip()):
        raise ValueError("write a whole number such as 10 or -1. Higher goes first")
    return int(text)


def flag(text: str) -> bool:
    if text.strip().lower() not in ("true", "false"):
        raise ValueError("write true or false")
    return text.strip().lower() == "true"


def capability(text: str) -> Capability:
    text = squeezed(text)
    match = re.fullmatch(r"sm_([0-9]{1,2})([0-9])", text) or re.fullmatch(r"([0-9]{1,3})(?:[.,]([0-9]{1,2}))?", text)
    if not match:
        raise ValueError("write a compute capability such as 8.6")
    if match[2] is None and int(match[1]) >= 30:
        raise ValueError(f"write it with a point, as in {text[:-1]}.{text[-1]}")
    return int(match[1]), int(match[2] or 0)
