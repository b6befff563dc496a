"""Reads and writes BOINC's markup, which only looks like XML.

The reader takes a bare `&`, Latin-1, foreign text, and any number of roots. It never drops an element: one that is not
closed is left empty, and what follows it stays beside it. Each such flaw is listed, and the caller decides whether it
matters. Time and memory grow in proportion to the input. Past a limit, it is as if the input had been cut off there.

The writer puts each element on a line of its own, since several stock parsers read by line.
"""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

# These hold other people's text, which runs to the end tag whatever it looks like.
VERBATIM = frozenset({"stderr_out", "command_line", "message", "body", "description", "terms_of_use", "error_msg"})
MOST_TAGS, MOST_OPEN, MOST_FLAWS = 4_000_000, 256, 10_000

_NAME = r"[A-Za-z_][a-z_\w.:-]*"  # the usual letters are spelt out, as \w is slow
# The launcher runs this on Python 3.8, which has no possessive quantifiers. So no repeat may match what follows it,
# which would take quadratic time, and no group is repeated, which would take memory for each turn.
# Most elements hold plain text, and the first branch takes one of those whole.
_TOKEN = re.compile(rf"<(?:({_NAME})>([^<]*)</\1>|(!--|!\[CDATA\[)|(/?)({_NAME})([\s/][^<>]*)?>)")
_SECTION_ENDS = {"!--": "-->", "![CDATA[": "]]>"}
_SECTION = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:]]>|\Z)", re.DOTALL)
_STRAY = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?:/?[A-Za-z_]|\?|!DOCTYPE)[^<>]*>|(?P<text>[^\s\ufeff].*?(?=<[\w/!?]|\n|\Z))", re.DOTALL
)
_ESCAPE = re.compile(rb"&(?:(lt|gt|amp|quot|apos)|#(\d{1,7})|#x([0-9a-fA-F]{1,6}));")
_NAMED = {b"lt": b"<", b"gt": b">", b"amp": b"&", b"quot": b'"', b"apos": b"'"}
_ATTRIBUTE = re.compile(r"""\s([\w.:-]+)\s*=\s*(["'])(.*?)\2""")
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL = re.compile("[&<>\x00-\x1f\ud800-\udfff\ufffe\uffff]")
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


class _Source:
    """Lines are counted only when one is asked for, which for a sound message is never."""

    __slots__ = ("_before", "text")
    _STRIDE = 1024

    def __init__(self, text: str) -> None:
        self.text = text
        self._before: list[int] = []  # how many line ends come before each stride

    def line(self, position: int) -> int:
        text, stride = self.text, self._STRIDE
        if not self._before:
            counts = (text.count("\n", start, start + stride) for start in range(0, len(text), stride))
            self._before = [0, *itertools.accumulate(counts)]
        return 1 + self._before[position // stride] + text.count("\n", position - position % stride, position)


class Element:
    __slots__ = ("_end", "_source", "_start", "attributes", "children", "closed", "tag")

    def __init__(self, tag: str, source: _Source, start: int, attributes: str = "") -> None:
        self.tag = tag
        self.children: list[Element] = []
        self.closed = False
        self.attributes = attributes  # as they are written
        self._source = source
        self._start = self._end = start

    @property
    def line(self) -> int:
        return self._source.line(self._start)

    @property
    def raw(self) -> str:
        """All that stands between its tags."""
        return self._source.text[self._start : self._end]

    @property
    def text(self) -> str:
        """Its content, trimmed, with escapes read and comments left out."""
        raw = self._source.text[self._start : self._end]
        if "<!" not in raw:
            return unescape(raw.strip()) if "&" in raw else raw.strip()
        parts = _SECTION.split(raw)
        return "".join((part or "") if i % 2 else unescape(part) for i, part in enumerate(parts)).strip()

    def strays(self) -> Iterator[tuple[int, str]]:
        """The text that stands between its children: the first of each stretch, with its line."""
        starts = [self._start, *(child._end for child in self.children)]
        ends = [*(child._start for child in self.children), self._end]
        for start, end in zip(starts, ends):
            if stray := next((each for each in _STRAY.finditer(self._source.text, start, end) if each["text"]), None):
                yield self._source.line(stray.start()), stray["text"].strip()

    def attribute(self, name: str) -> str | None:
        found = _ATTRIBUTE.findall(self.attributes)
        return next((unescape(value) for key, _, value in found if key.lower() == name), None)

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def find(self, tag: str) -> Element | None:
        """The last child of that name, as it is the last that counts for the stock parsers."""
        for child in reversed(self.children):
            if child.tag == tag:
                return child
        return None

    def get(self, tag: str, default: str = "") -> str:
        return default if (child := self.find(tag)) is None else child.text


class _Leaf(Element):
    """Plain text between two tags, as most elements are. What is the same for all of them is not set for each."""

    __slots__ = ()
    children: list[Element] = []  # noqa: RUF012
    closed, attributes = True, ""


class Flaw(NamedTuple):
    element: Element
    problem: str


class Document(Element):
    """Its children are the elements at the top."""

    __slots__ = ("excess", "flaws")

    def __init__(self, text: str) -> None:
        super().__init__("", _Source(text), 0)
        self._end = len(text)
        self.flaws: list[Flaw] = []
        self.excess: Flaw | None = None  # the limit at which reading stopped; then it is the only flaw

    def root(self, tag: str) -> Element:
        """The element that must be there, whole."""
        if self.excess:
            raise MarkupError(self.excess.element.line, self.excess.problem)
        element = next(iter(self.all(tag)), None)
        if element is None:
            raise MarkupError(1, f"there is no <{tag}>")
        if not element.closed:
            raise MarkupError(self._source.line(self._end), f"it ends before </{tag}>")
        return element

    def _stop(self, position: int, problem: str) -> Document:
        self.excess = Flaw(Element("", self._source, position), problem)
        self.flaws = [self.excess]
        return self


def decode(data: bytes) -> str:
    """UTF-8, and Latin-1 for each byte that is not."""
    return data.decode("utf-8", "latin1-fallback")


def parse(source: str | bytes, verbatim: Collection[str] = VERBATIM, *, any_case: bool = False) -> Document:
    """With `any_case`, tags are read as if they were in lower case."""
    if not isinstance(source, str):
        is_wide = source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        source = source.decode("utf-16", "replace") if is_wide else decode(source)
    document = Document(source)
    if len(source) > MOST_TAGS and source.count("<") > MOST_TAGS:
        return document._stop(0, f"it has more than {MOST_TAGS:,} tags")
    reader, position = _Reader(document, verbatim, any_case), 0
    while position < len(source):
        position = reader.read_from(position)
    if not document.excess:
        document.flaws += [Flaw(element, f"<{element.tag}> is never closed") for element, _ in reader.opened]
        document.flaws.sort(key=lambda flaw: flaw.element._start)
    return document


class _Reader:
    def __init__(self, document: Document, verbatim: Collection[str], any_case: bool) -> None:
        self.opened: list[tuple[Element, int]] = []  # each with the place of its first child among the loose ones
        self._document = document
        self._source = document._source
        self._loose = document.children  # elements whose parent is not known yet
        self._verbatim = set(verbatim)  # less those with no end tag from here on, which spares looking again
        self._any_case = any_case

    def read_from(self, position: int) -> int:
        """Reads up to a stretch that is not markup, and returns where that ends."""
        source, add, new, any_case = self._source, self._loose.append, Element.__new__, self._any_case
        for match in _TOKEN.finditer(source.text, position):
            if tag := match[1]:
                element = new(_Leaf)  # a server spends its time here, and a call of __init__ would add half to it
                element.tag = tag.lower() if any_case else tag
                element._source = source
                element._start, element._end = match.span(2)
                add(element)
            elif resume_at := self._take(match):
                return resume_at
        return len(source.text)

    def _take(self, match: re.Match[str]) -> int:
        """Returns where to go on, or 0 for right after it."""
        _, _, section, slash, tag, rest = match.groups()
        document, text, position = self._document, self._source.text, match.end()
        if section:
            if (end := text.find(_SECTION_ENDS[section], position)) < 0:
                document.flaws.append(Flaw(Element("", self._source, position), f"<{section} is never closed"))
            return len(text) if end < 0 else end + 3
        tag = tag.lower() if self._any_case else tag
        if slash:
            self._close(tag, match)
            if len(document.flaws) > MOST_FLAWS:
                return document._stop(position, f"more than {MOST_FLAWS:,} of its tags do not pair up")._end
            return 0
        self._loose.append(element := Element(tag, self._source, position, rest or ""))
        if rest and rest.rstrip().endswith("/"):
            element.closed = True
            return 0
        if len(self.opened) == MOST_OPEN:
            return document._stop(position, f"more than {MOST_OPEN} of its tags are open at once")._end
        self.opened.append((element, len(self._loose)))
        if tag in self._verbatim:
            if (end := text.find(f"</{tag}>", position)) >= 0:
                return end
            self._verbatim.remove(tag)
        return 0

    def _close(self, tag: str, match: re.Match[str]) -> None:
        opened, flaws = self.opened, self._document.flaws
        if not (opened and opened[-1][0].tag == tag):
            if not any(element.tag == tag for element, _ in opened):
                flaws.append(Flaw(Element(tag, self._source, match.end()), f"</{tag}> closes nothing"))
                return
            while opened[-1][0].tag != tag:
                element, _ = opened.pop()
                flaws.append(Flaw(element, f"<{element.tag}> is never closed"))
        element, first = opened.pop()
        element.children, element.closed, element._end = self._loose[first:], True, match.start()
        del self._loose[first:]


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
    return writable(text).translate(_ESCAPES) if _SPECIAL.search(text) else text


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
