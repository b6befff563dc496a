"""Amounts as people type them. Each function raises ValueError with the mend."""

import re
from fractions import Fraction

from stoker._model.devices import Capability
from stoker._model.work import WHOLE, Share

_NUMBER = r"(?:[0-9]{1,15}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})"
_SECONDS = {
    word: seconds
    for words, seconds in (
        ("ms", Fraction(1, 1000)),
        ("s sec secs second seconds", Fraction(1)),
        ("m min mins minute minutes", Fraction(60)),
        ("h hr hrs hour hours", Fraction(3600)),
        ("d day days", Fraction(86400)),
    )
    for word in words.split()
}


def _squeezed(text: str) -> str:
    return re.sub(r"(?<![0-9])\s+|\s+(?![0-9])", "", text).lower()


def _number(text: str) -> Fraction:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(f"write {text.replace(',', '.')} or {text.replace(',', '')}, whichever you mean")
    return Fraction(text.replace(",", "."))


def share(text: str) -> Share:
    match = re.fullmatch(rf"({_NUMBER})(?:/([1-9][0-9]{{0,5}}))?", _squeezed(text))
    if not match:
        raise ValueError("write a number such as 2, 0.5 or 1/3")
    amount = _number(match[1]) / int(match[2] or 1)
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


def size(text: str) -> int:
    """K, M, G and T are powers of 1024, with or without B or iB, as on the label of a memory module."""
    match = re.fullmatch(rf"({_NUMBER})(?:([kmgt])i?)?(b?)", _squeezed(text))
    if not match:
        raise ValueError("write a size such as 6G or 512M")
    amount = _number(match[1])
    if 0 < amount < 1_000_000 and not match[2] and not match[3]:
        raise ValueError(f"add a unit, as in {match[1]}G or {match[1]}M")
    return int(amount * 1024 ** " kmgt".index(match[2] or " "))


def duration(text: str) -> float:
    text = _squeezed(text)
    if clock := re.fullmatch(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])", text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if re.fullmatch(_NUMBER, text):
        return float(_number(text))
    parts = re.findall(rf"({_NUMBER})([a-z]+)", text)
    if not parts or "".join(map("".join, parts)) != text or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("write a time such as 90s, 15m or 1h30m")
    return float(sum(_number(amount) * _SECONDS[unit] for amount, unit in parts))


def capability(text: str) -> Capability:
    text = _squeezed(text)
    match = re.fullmatch(r"sm_([0-9]{1,2})([0-9])", text) or re.fullmatch(r"([0-9]{1,3})(?:[.,]([0-9]{1,2}))?", text)
    if not match:
        raise ValueError("write a compute capability such as 8.6")
    if match[2] is None and int(match[1]) >= 30:
        raise ValueError(f"write it with a point, as in {text[:-1]}.{text[-1]}")
    return int(match[1]), int(match[2] or 0)
