"""Reads one file against its shape, and keeps a list of what is wrong with it.

Broken structure and unusable values are errors. Whatever else is passed over draws a warning. Reading goes on after
either, so that one look finds every problem, and what is sound can still be used.
"""

import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from stoker._abi import markup
from stoker._abi.markup import Element
from stoker._input.hints import closest, flaws_in_words
from stoker._input.problems import Problem, Problems
from stoker._input.text import decode_markup
from stoker._settings import values as v
from stoker._settings.shapes import APP_INFO, FILES, Leaf, Many, Shape, skipped

LARGEST_BYTES = 1 << 20
MOST_PROBLEMS = 50  # errors, and as many warnings; a client makes a notice of each
_PADDING = " \t\n\xa0\u200b\ufeff"
_MAY_BE_EMPTY = (skipped, v.words, v.file_name, v.slot_path)  # the Manager writes each text, set or not


class Block(dict[str, Any]):
    """The values in one element, by tag: a list for a tag that may be repeated, and a Block for one that holds more."""

    def __init__(self, element: Element) -> None:
        super().__init__()
        self.element = element
        self.line = element.line
        self.lines: dict[str, int] = {}
        self.sound = element.closed  # nothing in it was lost to an error

    def each(self, tag: str) -> list[Any]:
        return list(self.get(tag, ()))

    def part(self, tag: str) -> "Block":
        return self[tag] if tag in self else Block(markup.parse(""))

    def only(self, *tags: str) -> dict[str, Any]:
        return {tag: self[tag] for tag in tags if tag in self}


class Sheet:
    def __init__(self, path: Path, kind: str, text: str | None = None, *, shape: Shape | None = None) -> None:
        """An absent file sets nothing. `shape` is for a kind that is not a volunteer's."""
        self.path = path
        self.present = True
        self._found = Problems(MOST_PROBLEMS)
        self._comparisons_left = 5000
        shape = shape or FILES[kind]
        document = markup.parse(self._load() if text is None else text, verbatim=(), any_case=True)
        self.broken = bool(document.flaws or self._found.errors)  # so what it lacks may only seem absent
        for line, words in flaws_in_words(document.flaws):
            self.error(line, words)
        tag, *beside = shape  # tags that may stand at the top too, which makes the root optional
        self._homes = dict(_homes({tag: shape[tag]}))
        if not beside and document.find(tag) is None and (document.children or any(document.strays())):
            self.error(1, f"there is no <{tag}>, so nothing is read. Put <{tag}> at the start and </{tag}> at the end")
            self.broken = True
        top = Block(document)
        top.sound = True
        self._fill(top, document.children, shape)
        self.rooted = tag in top
        self.root = top if beside and not self.rooted else top.part(tag)
        if self.present and not document.children and not self.problems:
            say = self.error if kind == APP_INFO else self.warn  # with no programs, no task could run
            say(1, "the file is empty, so it sets nothing. Fill it in again, or remove it")

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(self._found)

    def closest(self, word: str, known: Collection[str]) -> str | None:
        """Comparing is slow, so a file full of mistakes gets suggestions only for its first ones."""
        self._comparisons_left -= len(known)
        return closest(word[:100], known, 0.72) if self._comparisons_left > 0 else None

    def error(self, line: int, text: str) -> None:
        self._found.error(self.path, line, text)

    def warn(self, line: int, text: str) -> None:
        self._found.warn(self.path, line, text)

    def complete(self, block: Block, *tags: str) -> bool:
        """Whether it has those tags. It is an error if it does not."""
        lacking = [tag for tag in tags if tag not in block]
        if lacking and block.sound:
            self.error(block.line, f"<{block.element.tag}> has no <{lacking[0]}>, so it cannot be used. Add one")
        return not lacking

    def _load(self) -> str:
        try:
            facts = self.path.stat()
            if not stat.S_ISREG(facts.st_mode):
                trouble = "this is not a file, so nothing is read. Put a file in its place, or remove it"
            elif facts.st_size > LARGEST_BYTES:
                trouble = "the file is larger than 1 MiB, so it is not read. See whether it is the right one"
            elif (text := decode_markup(self.path.read_bytes())) is None:
                trouble = "this is not plain text, so nothing is read. Save it as plain text, in UTF-8"
            else:
                return text
        except FileNotFoundError:
            self.present = False
            return ""
        except OSError as error:
            trouble = f"the file cannot be opened ({error.strerror}), so nothing is read. Let the client's user read it"
        self.error(1, trouble)
        return ""

    def _fill(self, block: Block, children: list[Element], shape: Shape) -> None:
        for child, inside in _regrouped(children, shape):
            rule = shape.get(child.tag)
            inner = rule.of if isinstance(rule, Many) else rule
            value: Any = None
            if isinstance(inner, Mapping):
                if "=" in child.attributes and child.tag != "venue" and block.element.tag:
                    words = "takes no attributes, so they have no effect. Write each as a tag inside it"
                    self.warn(child.line, f"<{child.tag}> {words}")
                value = block[child.tag] if child.tag in block and not isinstance(rule, Many) else Block(child)
                value.element = child
                self._fill(value, inside, inner)
                block.sound &= value.sound
            elif not child.closed:
                block.sound = False
            elif inner is None:
                self._unknown(child, block.element, shape)
            else:
                value = self._value(block, child, inner)
            if value is not None:
                self._keep(block, child, value, isinstance(rule, Many))
        for line, text in () if self.broken else block.element.strays():
            if text.startswith(("#", "//")):
                self.warn(line, f"`{text[:40]}` is no comment here, so tags after it count. Use <!-- and -->")
            else:
                self.warn(
                    line, f"`{text[:40]}` is not in a tag, so it has no effect. Put it in one, or in <!-- and -->"
                )

    def _value(self, block: Block, element: Element, read: Leaf) -> object:
        text = element.text.strip(_PADDING)
        lost = next((each for each in element.children if each.closed and each.tag in self._homes), None)
        if lost and read is not skipped and (lost.raw or text[:1] != "<"):  # a template has <url><UPLOAD_URL/></url>
            words = f"<{lost.tag}> stands inside <{element.tag}>, so neither can be used"
            self.error(lost.line, f"{words}. Put </{element.tag}> before it")
            block.sound = False
            return None
        if not text and "=" in element.attributes and read is not skipped:
            tag = element.tag
            self.warn(element.line, f"<{tag}> takes no attributes, so they have no effect. Write <{tag}>VALUE</{tag}>")
        try:
            value = read(text)
        except v.Unusable as wanted:
            shown = "nothing" if not text else "text" if "passwd" in element.tag else f"`{' '.join(text[:40].split())}`"
            self.error(element.line, f"<{element.tag}> holds {shown}, which cannot be used. Write {wanted}")
            block.sound = False
            return None
        if value is None and not text and "=" not in element.attributes and read not in _MAY_BE_EMPTY:
            self.warn(
                element.line, f"<{element.tag}> is empty, so it has no effect. Write a number in it, or remove it"
            )
        return value

    def _keep(self, block: Block, element: Element, value: object, repeated: bool) -> None:
        tag = element.tag
        if repeated:
            block.setdefault(tag, []).append(value)
            return
        if block.get(tag, value) is not value and block[tag] != value:
            self.warn(block.lines[tag], f"<{tag}> has no effect, as line {element.line} sets it again. Remove one")
        block[tag], block.lines[tag] = value, element.line

    def _unknown(self, element: Element, parent: Element, shape: Shape) -> None:
        tag = element.tag[:60]
        homes = self._homes
        if self.broken and (tag in homes or not parent.tag):  # it may only seem astray
            return
        other = next((kind for kind in FILES if tag in _HOMES[kind]), None) if homes in _HOMES.values() else None
        place = f"in <{parent.tag}>" if parent.tag else "at the top of the file"
        if tag in homes:
            mend = f"Move it into <{homes[tag]}>" if homes[tag] else "Remove it"
        elif other:
            mend = (
                f"It belongs in {other}, in <{_HOMES[other][tag]}>" if _HOMES[other][tag] else f"It belongs in {other}"
            )
        elif near := self.closest(tag, [*shape, *homes]):
            mend = f"Did you mean <{near}>{'' if near in shape else f', in <{homes[near]}>'}?"
        else:
            mend = "Remove it"
        self.warn(element.line, f"<{tag}> is not known {place}, so it has no effect. {mend}")


def _regrouped(children: list[Element], shape: Shape) -> Iterator[tuple[Element, list[Element]]]:
    """Each child with its own. One that is not closed gets those that follow it, up to one that belongs beside it."""
    at = 0
    while at < len(children):
        child, first = children[at], at + 1
        rule = shape.get(child.tag)
        inner = rule.of if isinstance(rule, Many) else rule
        at = first
        if isinstance(inner, Mapping) and not child.closed:
            while at < len(children) and (children[at].tag in inner or children[at].tag not in shape):
                at += 1
        yield child, child.children or children[first:at]


def _homes(shape: Shape, parent: str = "") -> Iterator[tuple[str, str]]:
    """Each tag with a tag that may hold it. The outermost comes last."""
    for tag, rule in reversed(list(shape.items())):
        inner = rule.of if isinstance(rule, Many) else rule
        if isinstance(inner, Mapping):
            yield from _homes(inner, tag)
    yield from ((tag, parent) for tag in shape)


_HOMES = {kind: dict(_homes(shape)) for kind, shape in FILES.items()}
