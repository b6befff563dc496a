"""A request's elements by name, with texts and figures held within bounds."""

import math

from stoker._abi.markup import VERBATIM, Element, MarkupError, parse
from stoker._wire import codec

LONGEST_TEXT, MOST_AMOUNT = 255, 1e18

_VERBATIM = VERBATIM | {"msg_from_host", "code_sign_key"}


class Block:
    """An element's children. The last of a name counts, and one that is absent reads as empty."""

    __slots__ = ("_last", "children")

    def __init__(self, element: Element | None) -> None:
        self.children = element.children if element else []
        self._last = {child.tag: child for child in self.children}

    def __contains__(self, tag: str) -> bool:
        return tag in self._last

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag] if tag in self._last else []

    def raw(self, tag: str) -> str:
        return child.raw.strip() if (child := self._last.get(tag)) else ""

    def block(self, tag: str) -> "Block":
        return Block(child) if (child := self._last.get(tag)) else _EMPTY

    def blocks(self, tag: str, most: int | None = None) -> list["Block"]:
        return list(map(Block, self.all(tag)[:most]))

    def text(self, tag: str, longest: int = LONGEST_TEXT) -> str:
        return child.text[:longest] if (child := self._last.get(tag)) else ""

    def number(self, tag: str) -> float | None:
        """None if it is absent, empty or not finite. Raises MarkupError if it is no number."""
        return codec.number(child) if (child := self._last.get(tag)) else None

    def integer(self, tag: str) -> int | None:
        return codec.integer(child) if (child := self._last.get(tag)) else None

    def amount(self, tag: str, most: float = MOST_AMOUNT, default: float = 0.0) -> float:
        """Never an error: what is negative or no number counts as absent."""
        if (child := self._last.get(tag)) is None:
            return default
        try:
            value = float(child.text)
        except ValueError:
            return default
        return value if 0 <= value <= most else most if most < value < math.inf else default

    def flag(self, tag: str) -> bool:
        return tag in self._last and bool(self.amount(tag, default=float(not self.text(tag))))

    def whole(self, *tags: str) -> "Block":
        """Raises MarkupError if one of these is never closed."""
        for child in self.children:
            if not child.closed and child.tag in tags:
                raise MarkupError(child.line, f"<{child.tag}> is never closed")
        return self


_EMPTY = Block(None)


def read_root(body: bytes, tag: str) -> Block:
    """Raises MarkupError unless that element is there, whole."""
    return Block(parse(body, _VERBATIM).root(tag))
