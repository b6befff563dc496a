"""Makes other people's text and markup safe in a reply.

A reply is well-formed XML, since boinctui reads it with expat. The stock parser (lib/parse.h) drops a value that
overflows its field, and gives up on the whole reply if the value also overflows its 4 KiB buffer.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from stoker._abi.markup import Element, block, escape, leaf, writable

SUCCESS = "<success/>\n"
FIELD_BYTES = 255
TEXT_BYTES = 4000

_ERROR_BYTES = 238  # boinccmd prints an error only if its line, with the tags, fits a field
_PARTS_IN_A_PIECE = 128
_DEEPEST = 12
_TAG = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,200}")
_LONG_VALUE = re.compile(rf">([^<]{{{TEXT_BYTES // 4},}})")
_CUT_ESCAPE = re.compile(r"&[^;]*$")


def fitted(text: str, most_bytes: int = TEXT_BYTES) -> str:
    """Escaped, and cut short if need be."""
    return text if len(text) <= most_bytes and is_plain(text) else _cut(escape(text), most_bytes)


def is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "&" not in text and "<" not in text and ">" not in text


def in_pieces(tag: str, parts: Iterable[str]) -> Iterator[str]:
    """A block that may be megabytes long, so that a tool can read its start while the rest is written."""
    rest = iter(parts)
    yield f"<{tag}>\n"
    while some := list(itertools.islice(rest, _PARTS_IN_A_PIECE)):
        yield "".join(some)
    yield f"</{tag}>\n"


def bounded(markup: str) -> str:
    """With every overlong value cut short."""
    return _LONG_VALUE.sub(lambda match: f">{_cut(match[1], TEXT_BYTES)}", markup)


def _cut(escaped: str, most_bytes: int) -> str:
    data = escaped.encode()
    if len(data) <= most_bytes:
        return escaped
    return _CUT_ESCAPE.sub("", data[: most_bytes - 3].decode(errors="ignore")) + "..."


def error(text: str) -> str:
    return f"<error>{fitted(text, _ERROR_BYTES)}</error>\n"


def passage(tag: str, text: str) -> str:
    """In CDATA, as tools expect, but only if that changes nothing: boinctui spoils the brackets before it parses."""
    if any(mark in text for mark in "&<>"):
        return leaf(tag, text)
    return f"<{tag}><![CDATA[\n{writable(text)}\n]]></{tag}>\n"


def rewritten(element: Element, depth: int = 0) -> str:
    """Its elements and their values, without comments, attributes or stray text."""
    if depth > _DEEPEST or not _TAG.fullmatch(element.tag):
        return ""
    if element.children or not depth:
        return block(element.tag, [rewritten(child, depth + 1) for child in element.children])
    return bounded(leaf(element.tag, element.text or True))
