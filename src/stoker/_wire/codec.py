"""Turns elements into records and back. A field is named as its tag, and a list is a repeated tag.

Unknown tags are skipped. A number that is empty or not finite counts as absent. None, False and empty verbatim text
are not written.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import fields

from stoker._abi.markup import Element, MarkupError, block, leaf, verbatim

S = TypeVar("S", bound=Struct)

Verbatim = Annotated[str, "verbatim"]  # markup or signed text, kept as it came
Local = "local"  # in Annotated: a field of our own, which is neither read nor written

_LARGEST = 1e300


class _Field(NamedTuple):
    name: str
    tag: str
    required: bool
    repeated: bool
    read: Callable[[Element], Any]
    write: Callable[[str, Any], str]


def read(element: Element, kind: type[S]) -> S:
    known = _fields(kind)
    values: dict[str, Any] = {}
    for child in element.children:
        if (field := known.get(child.tag)) is None:
            continue
        if not child.closed:
            raise MarkupError(child.line, f"<{child.tag}> is never closed")
        if (value := field.read(child)) is None:
            continue
        if field.repeated:
            values.setdefault(field.name, []).append(value)
        else:
            values[field.name] = value
    for field in known.values():
        if field.required and values.get(field.name, "") == "":
            raise MarkupError(element.line, f"<{element.tag}> has no <{field.tag}>")
    return kind(**values)


def write(tag: str, record: Struct) -> str:
    return block(tag, contents(record))


def contents(record: Struct) -> str:
    """The record's elements, for a block that holds more."""
    parts: list[str] = []
    for field in _fields(type(record)).values():
        value = getattr(record, field.name)
        if field.repeated:
            parts += [field.write(field.tag, item) for item in value]
        elif value is not None:
            parts.append(field.write(field.tag, value))
    return "".join(parts)


def number(element: Element) -> float | None:
    try:
        value = float(element.text or "nan")
    except ValueError:
        raise MarkupError(element.line, f"<{element.tag}> holds `{element.text[:40]}`, not a number") from None
    return value if math.isfinite(value) and abs(value) < _LARGEST else None


def flag(element: Element) -> bool:
    return not element.text or bool(number(element))


def integer(element: Element) -> int | None:
    value = number(element)
    if value is not None and abs(value) >= 1 << 63:
        raise MarkupError(element.line, f"<{element.tag}> is out of range")
    return None if value is None else int(value)


_LEAVES: dict[object, tuple[Callable[[Element], Any], Callable[[str, Any], str]]] = {
    str: (lambda element: element.text, leaf),
    bool: (flag, leaf),
    int: (integer, lambda tag, value: leaf(tag, int(value))),
    float: (number, lambda tag, value: leaf(tag, float(value))),
    Verbatim: (lambda element: element.raw.strip(), lambda tag, text: verbatim(tag, text) if text else ""),
}


@functools.cache
def _fields(kind: type[Struct]) -> dict[str, _Field]:
    hints = get_type_hints(kind, include_extras=True)
    known = {}
    for field in fields(kind):
        hint = hints[field.name]
        if get_origin(hint) is Annotated and Local in get_args(hint):
            continue
        repeated = get_origin(hint) is list
        if repeated or get_origin(hint) in (Union, types.UnionType):
            hint = get_args(hint)[0]
        reader, writer = _LEAVES.get(hint) or (functools.partial(read, kind=hint), write)
        known[field.encode_name] = _Field(field.name, field.encode_name, field.required, repeated, reader, writer)
    return known
