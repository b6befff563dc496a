"""Reads and writes BOINC's markup, which only looks like XML.

The reader takes a bare `&`, Latin-1, foreign text, and any number of roots. It never drops an element: one that is not
closed is left empty, and what follows it stays beside it. Each such flaw is listed, and the caller decides whether it
matters. Time and memory grow in proportion to the input.

The writer puts each element on a line of its own, since several stock parsers read by line.
"""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

# These hold other people's text, which runs to the end tag whatever it looks like.
VERBATIM = frozenset({"stderr_out", "command_line", "message", "body", "description", "terms_of_use", "error_msg"})

# The launcher runs this on Python 3.8, which has no possessive quantifiers. So no repeat may match what follows it,
# which would take quadratic time, and no group is repeated, which would take memory for each turn.
_TOKEN = re.compile(r"<(?:(!--|!\[CDATA\[)|(/?)([A-Za-z_][\w.:-]*)([\s/][^<>]*)?>)")
_SECTION_ENDS = {"!--": "-->", "![CDATA[": "]]>"}
_SECTION = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:]]>|\Z)", re.DOTALL)
_STRAY = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?:/?[A-Za-z_]|\?|!DOCTYPE)[^<>]*>|(?P<text>[^\s\ufeff].*?(?=<[\w/!?]|\n|\Z))", re.DOTALL
)
_ESCAPE = re.compile(rb"&(?:(lt|gt|amp|quot|apos)|#(\d{1,7})|#x([0-9a-fA-F]{1,6}));")
_NAMED = {b"lt": b"<", b"gt": b">", b"amp": b"&", b"quot": b'"', b"apos": b"'"}
_ATTRIBUTE = re.compile(r"""\s([\w.:-]+)\s*=\s*(["'])(.*?)\2""")
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "&#10;", "\r": "&#13;"})


def _as_latin1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("latin1-fallback", _as_latin1)


class MarkupError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line
        self.problem = problem


class Element:
    __slots__ = ("_attributes", "_end", "_source", "_start", "children", "closed", "line", "tag")

    def __init__(self, tag: str, source: str, start: int, line: int, attributes: str = "") -> None:
        self.tag = tag
        self.line = line
        self.children: list[Element] = []
        self.closed = False
        self._source = source
        self._attributes = attributes
        self._start = self._end = start

    @property
    def raw(self) -> str:
        """All that stands between its tags."""
        return self._source[self._start : self._end]

    @property
    def text(self) -> str:
        """Its content, trimmed, with escapes read and comments left out."""
        raw = self.raw
        if "<!" not in raw:
            return unescape(raw.strip())
        parts = _SECTION.split(raw)
        return "".join((part or "") if i % 2 else unescape(part) for i, part in enumerate(parts)).strip()

    def strays(self) -> Iterator[tuple[int, str]]:
        """The text that stands between its children: the first of each stretch, with its line."""
        line, counted = self.line, self._start
        starts = [self._start, *(child._end for child in self.children)]
        ends = [*(child._start for child in self.children), self._end]
        for start, end in zip(starts, ends):
            if stray := next((each for each in _STRAY.finditer(self._source, start, end) if each["text"]), None):
                line, counted = line + self._source.count("\n", counted, stray.start()), stray.start()
                yield line, stray["text"].strip()

    def attribute(self, name: str) -> str | None:
        found = _ATTRIBUTE.findall(self._attributes)
        return next((unescape(value) for key, _, value in found if key.lower() == name), None)

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def find(self, tag: str) -> Element | None:
        """The last child of that name, as it is the last that counts for the stock parsers."""
        return next((child for child in reversed(self.children) if child.tag == tag), None)

    def get(self, tag: str, default: str = "") -> str:
        return default if (child := self.find(tag)) is None else child.text


class Flaw(NamedTuple):
    element: Element
    problem: str


class Document(Element):
    """Its children are the elements at the top."""

    __slots__ = ("flaws",)

    def __init__(self, source: str) -> None:
        super().__init__("", source, 0, 1)
        self._end = len(source)
        self.flaws: list[Flaw] = []

    def root(self, tag: str) -> Element:
        """The element that must be there, whole."""
        element = next(iter(self.all(tag)), None)
        if element is None:
            raise MarkupError(1, f"there is no <{tag}>")
        if not element.closed:
            raise MarkupError(self._source.count("\n") + 1, f"it ends before </{tag}>")
        return element


def decode(data: bytes) -> str:
    """UTF-8, and Latin-1 for each byte that is not."""
    return data.decode("utf-8", "latin1-fallback")


def parse(source: str | bytes, verbatim: Collection[str] = VERBATIM, *, any_case: bool = False) -> Document:
    """With `any_case`, tags are read as if they were in lower case."""
    text = source if isinstance(source, str) else decode(source)
    document = Document(text)
    loose = document.children  # elements whose parent is not known yet
    opened: list[tuple[Element, int]] = []  # each with the place in `loose` of its first child
    depths: Counter[str] = Counter()
    unended: set[str] = set()  # verbatim tags with no end tag from here on, which spares looking again
    position, line, counted = 0, 1, 0
    while match := _TOKEN.search(text, position):
        section, slash, tag, rest = match.groups()
        tag = tag.lower() if any_case and tag else tag
        position = match.end()
        line, counted = line + text.count("\n", counted, position), position
        if section:
            end = text.find(_SECTION_ENDS[section], position)
            if end < 0:
                document.flaws.append(Flaw(Element("", text, position, line), f"<{section} is never closed"))
            position = len(text) if end < 0 else end + 3
        elif not slash:
            loose.append(element := Element(tag, text, position, line, rest or ""))
            if rest and rest.rstrip().endswith("/"):
                element.closed = True
                continue
            opened.append((element, len(loose)))
            depths[tag] += 1
            if tag in verbatim and tag not in unended:
                end = text.find(f"</{tag}>", position)
                position = max(position, end)
                unended |= {tag} if end < 0 else set()
        elif not depths[tag]:
            document.flaws.append(Flaw(Element(tag, text, position, line), f"</{tag}> closes nothing"))
        else:
            element, first = _unwind(tag, opened, depths, document.flaws)
            element.children, element.closed, element._end = loose[first:], True, match.start()
            del loose[first:]
    document.flaws += [Flaw(element, f"<{element.tag}> is never closed") for element, _ in opened]
    document.flaws.sort(key=lambda flaw: flaw.element._start)
    return document


def _unwind(
    tag: str, opened: list[tuple[Element, int]], depths: Counter[str], flaws: list[Flaw]
) -> tuple[Element, int]:
    while True:
        element, first = opened.pop()
        depths[element.tag] -= 1
        if element.tag == tag:
            return element, first
        flaws.append(Flaw(element, f"<{element.tag}> is never closed"))


def unescape(text: str) -> str:
    """BOINC escapes each byte by itself, so that &#195;&#169; is one character."""
    return decode(_ESCAPE.sub(_unescaped, text.encode(errors="replace"))) if "&" in text else text


def _unescaped(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return _NAMED[match[1]]
    number = int(match[2]) if match[2] else int(match[3], 16)
    return bytes([number]) if number < 256 else chr(min(number, 0x10FFFF)).encode(errors="replace")


def writable(text: str) -> str:
    """Without the characters that end a message, or that a strict parser refuses."""
    return _UNWRITABLE.sub("\ufffd", text)


def escape(text: str) -> str:
    return writable(text).translate(_ESCAPES)


def leaf(tag: str, value: str | float | bool | None) -> str:
    """One line, or nothing for None and False."""
    if value is None or value is False:
        return ""
    if value is True:
        return f"<{tag}/>\n"
    text = escape(value) if isinstance(value, str) else f"{value:f}" if isinstance(value, float) else f"{value:d}"
    return f"<{tag}>{text}</{tag}>\n"


def leaves(**values: str | float | bool | None) -> str:
    return "".join([leaf(tag, value) for tag, value in values.items()])


def block(tag: str, *parts: str | Iterable[str]) -> str:
    """The parts are markup already, in whole lines."""
    return f"<{tag}>\n{''.join([part if isinstance(part, str) else ''.join(part) for part in parts])}</{tag}>\n"


def verbatim(tag: str, text: str) -> str:
    """Text that is copied as it is, up to the end tag. So it cannot hold that tag."""
    return block(tag, writable(text).replace(f"</{tag}>", f"&lt;/{tag}>").strip("\r\n") + "\n")
