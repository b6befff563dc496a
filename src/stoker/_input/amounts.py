"""Numbers, sizes and times as people type them. Each reader raises ValueError with the mend."""

import re
from fractions import Fraction

NUMBER = r"(?:[0-9]{1,15}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})"
THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_SECONDS = {
    word: seconds
    for words, seconds in (
        ("ms", Fraction(1, 1000)),
        ("s sec secs second seconds", Fraction(1)),
        ("m min mins minute minutes", Fraction(60)),
        ("h hr hrs hour hours", Fraction(3600)),
        ("d day days", Fraction(86400)),
        ("w week weeks", Fraction(7 * 86400)),
    )
    for word in words.split()
}


def squeezed(text: str) -> str:
    return re.sub(r"(?<![0-9]) | (?![0-9])", "", " ".join(text.split())).lower()


def exact(text: str) -> Fraction:
    if THOUSANDS.fullmatch(text):
        raise ValueError(f"write {text.replace(',', '.')} or {text.replace(',', '')}, whichever you mean")
    return Fraction(text.replace(",", "."))


def real(text: str) -> float:
    """One that may have an exponent."""
    if THOUSANDS.fullmatch(text.strip()):
        raise ValueError("write it without the comma, or with a point")
    return float(text.replace(",", "."))


def size(text: str) -> int:
    """K, M, G and T are powers of 1024, with or without B or iB, as on the label of a memory module."""
    match = re.fullmatch(rf"({NUMBER})(?:([kmgt])i?)?(b?)", squeezed(text))
    if not match:
        raise ValueError("write a size such as 6G or 512M")
    amount = exact(match[1])
    if 0 < amount < 1_000_000 and not match[2] and not match[3]:
        raise ValueError(f"add a unit, as in {match[1]}G or {match[1]}M")
    return int(amount * 1024 ** " kmgt".index(match[2] or " "))


def duration(text: str) -> float:
    text = squeezed(text)
    if clock := re.fullmatch(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])", text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if re.fullmatch(NUMBER, text):
        return float(exact(text))
    parts = re.findall(rf"({NUMBER})([a-z]+)", text[:200])
    if not parts or "".join(map("".join, parts)) != text or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("write a time such as 90s, 15m or 1h30m")
    return float(sum(exact(amount) * _SECONDS[unit] for amount, unit in parts))
