"""Markup read one level at a time, so that a server pays only for the parts of a request that it looks at.

A level that is a plain row of whole elements, as clients write it, is split by one search. Any other goes to the
tolerant reader, which would give the same for the plain one.
"""

import math
import re

from stoker._abi.markup import VERBATIM, MarkupError, decode, parse

LONGEST_TEXT, MOST_AMOUNT = 255, 1e18

_LARGEST = 1e300
_VERBATIM = VERBATIM | {"msg_from_host", "code_sign_key"}
_PRINTED = r"(?>[^<]*+(?:<(?!/stderr_out>)[^<]*+)*)"  # it runs to its own end tag, whatever it holds
_PLAIN = rf"[^<]*+(?:<(?!/?\1\b|!|stderr_out>)[^<]*+|<stderr_out>{_PRINTED})*"  # no comment, nor a tag of the same name
# The last branch ends the search at the first place that is not plain, which keeps its time in proportion.
_CHILD = re.compile(rf"<([A-Za-z_]\w*+)(?:>((?<=<stderr_out>){_PRINTED}|{_PLAIN})</\1>|/>)\s*+|.+", re.DOTALL)


class Block:
    """An element's children by name. The last of a name counts, and one that is absent reads as empty."""

    __slots__ = ("_last", "_opened", "children", "is_plain", "unclosed")

    def __init__(self, markup: str) -> None:
        self.children: list[tuple[str, str]] = _CHILD.findall(markup.strip()) if markup else []  # with their contents
        self.unclosed: list[str] = []
        self._opened: dict[str, Block] = {}
        self._last = dict(self.children)
        self.is_plain = "" not in self._last
        if not self.is_plain:
            elements = parse(markup, _VERBATIM).children
            self.children = [(each.tag, each.raw) for each in elements]
            self.unclosed = [each.tag for each in elements if not each.closed]
            self._last = dict(self.children)

    def __contains__(self, tag: str) -> bool:
        return tag in self._last

    def all(self, tag: str) -> list[str]:
        return [raw for name, raw in self.children if name == tag] if tag in self._last else []

    def raw(self, tag: str) -> str:
        return self._last.get(tag, "")

    def block(self, tag: str) -> "Block":
        if not (raw := self._last.get(tag)):
            return _EMPTY
        return self._opened.get(tag) or self._opened.setdefault(tag, Block(raw))

    def blocks(self, tag: str, most: int) -> list["Block"]:
        return list(map(Block, self.all(tag)[:most]))

    def text(self, tag: str, longest: int = LONGEST_TEXT) -> str:
        return text_of(raw)[:longest] if (raw := self._last.get(tag)) else ""

    def number(self, tag: str) -> float | None:
        """None if it is absent, empty or not finite. Raises MarkupError if it is no number."""
        if (raw := self._last.get(tag)) is None:
            return None
        try:
            value = float(text_of(raw) or "nan")
        except ValueError:
            raise MarkupError(1, f"<{tag}> holds `{text_of(raw)[:40]}`, not a number") from None
        return value if abs(value) < _LARGEST else None

    def integer(self, tag: str) -> int | None:
        if (value := self.number(tag)) is not None and abs(value) >= 1 << 63:
            raise MarkupError(1, f"<{tag}> is out of range")
        return None if value is None else int(value)

    def amount(self, tag: str, most: float = MOST_AMOUNT, default: float = 0.0) -> float:
        """Never an error: what is negative or no number counts as absent."""
        if (raw := self._last.get(tag)) is None:
            return default
        try:
            value = float(text_of(raw))
        except ValueError:
            return default
        return value if 0 <= value <= most else most if most < value < math.inf else default

    def flag(self, tag: str) -> bool:
        return tag in self._last and bool(self.amount(tag, default=float(not self.text(tag))))

    def whole(self, *tags: str) -> "Block":
        """Raises MarkupError if one of these is never closed."""
        for tag in self.unclosed:
            if tag in tags:
                raise MarkupError(1, f"<{tag}> is never closed")
        return self


_EMPTY = Block("")


def read_root(body: bytes, tag: str) -> Block:
    """Raises MarkupError unless that element is there, whole."""
    text, start, end = decode(body).strip(), f"<{tag}>", f"</{tag}>"
    if text.startswith(start) and text.endswith(end) and (root := Block(text[len(start) : -len(end)])).is_plain:
        return root
    return Block(parse(body, _VERBATIM).root(tag).raw)


def text_of(raw: str) -> str:
    return parse(raw).text if "&" in raw or "<" in raw else raw.strip()
