"""Tables of a TOML file whose every complaint names the file, the line and the key."""

import contextlib
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from stoker._input.hints import did_you_mean
from stoker._input.text import read_text
from stoker._model.errors import InputError

T = TypeVar("T")

_STRING_OR_COMMENT = "|".join(
    (r'"{3}(?:\\[\s\S]|[^\\])*?"{3,5}', r"'{3}[\s\S]*?'{3,5}", r'"(?:\\.|[^"\\\n])*"', r"'[^'\n]*'", "#.*")
)
_NO_BREAK_SPACE = re.compile(rf"({_STRING_OR_COMMENT})|[\xa0\u202f]")
# Whole numbers and times that tomllib would give back in another spelling: 0x1F, +5, -0, 1_000, 10:30:00.5
_RESPELT = re.compile(
    rf"({_STRING_OR_COMMENT})|(?<![\w.:+-])"
    r"(?:0[xob]|\+[0-9]|-0|[-0-9]*[0-9]_|(?:[0-9-]{10}[Tt ])?[0-9]{2}:)[\w.:+-]*+(?!\s*=)"
)


class Table:
    def __init__(self, path: Path, lines: list[str], values: dict[str, Any], line: int = 0) -> None:
        self.path = path
        self.values = values
        self._lines = lines
        self._line = line  # of its header, from 1; 0 at the top of the file

    @classmethod
    def read(cls, path: Path) -> "Table":
        """Values are kept as they were typed: `1e-3` is not `0.001` to a program, and 8.10 is not 8.1."""
        text = _NO_BREAK_SPACE.sub(lambda match: match[1] or " ", read_text(path))
        try:
            values = tomllib.loads(text, parse_float=str)
            if (quoted := _RESPELT.sub(lambda match: match[1] or f'"{match[0]}"', text)) != text:
                values = tomllib.loads(quoted, parse_float=str)
            return cls(path, text.split("\n"), values)
        except (ValueError, RecursionError) as error:
            raise InputError(_syntax_error(path, text.split("\n"), str(error))) from None

    def expect(self, known: Collection[str], elsewhere: Mapping[str, str]) -> None:
        """Bring the keys to their usual spelling, and refuse all but the known ones."""
        values = {}
        for typed, value in self.values.items():
            key = _usual(typed)
            if key in values:
                raise self.error(typed, "it is given twice. Keep one")
            if key not in known:
                mend = f"move it {elsewhere[key]}" if key in elsewhere else did_you_mean(key, known)
                raise InputError(f"{self.where(typed)}: unknown key `{typed}`; {mend}")
            values[key] = value
        self.values = values

    def error(self, key: str, message: object) -> InputError:
        return InputError(f"{self.where(key)}: {key}: {message}")

    @contextlib.contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Turn a ValueError into a complaint about this key."""
        try:
            yield
        except ValueError as error:
            raise self.error(key, error) from None

    def get(self, key: str, read: Callable[[str], T]) -> T | None:
        if key not in self.values:
            return None
        text = self.scalar(key, self.values[key])
        try:
            return read(text)
        except ValueError as error:
            raise self.error(key, f"`{text}` will not do; {error}") from None

    def texts(self, key: str) -> list[str]:
        """A list of values, or one by itself."""
        value = self.values.get(key, [])
        return [self.scalar(key, item) for item in (value if isinstance(value, list) else [value])]

    def scalar(self, key: str, value: object) -> str:
        if isinstance(value, list | dict):
            raise self.error(key, "write a single text or number here, not a list or a table")
        if "\0" in (text := str(value).lower() if isinstance(value, bool) else str(value)):
            raise self.error(key, "it holds a NUL character, which no program can be given. Remove it")
        return text

    def tables(self, key: str) -> list["Table"]:
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            raise self.error(key, "write a table here, with keys and values of its own")
        lines = self._find(rf"^\s*\[+\s*(\w+\.)?{key}\s*\]") or self._find(_assignment(key)) or [self._line]
        return [Table(self.path, self._lines, item, lines[min(i, len(lines) - 1)]) for i, item in enumerate(items)]

    def table(self, key: str) -> "Table | None":
        tables = self.tables(key)
        if len(tables) > 1:
            raise self.error(key, "a batch has only one. Join them, or write a batch file for each")
        return tables[0] if tables else None

    def where(self, key: str) -> str:
        """tomllib keeps no positions, so the key is looked for in the text, within this table."""
        end = next((line for line in self._find(r"^\s*\[+[\w\s.-]+\]+\s*(#.*)?$") if line > self._line), None)
        lines = [line for line in self._find(_assignment(key)) if end is None or line < end]
        line = next(iter(lines or self._find(rf"^\s*\[+\s*(\w+\.)?{re.escape(key)}\b")), self._line)
        return f"{self.path}:{line}" if line else str(self.path)

    def _find(self, pattern: str) -> list[int]:
        numbered = enumerate(self._lines, 1)
        return [line for line, text in numbered if line >= self._line and re.search(pattern, text, re.IGNORECASE)]


def _usual(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _assignment(key: str) -> str:
    return r"""(^|[{,.])\s*["']?""" + "[-_]".join(map(re.escape, _usual(key).split("_"))) + r"""["']?\s*[=.]"""


def _syntax_error(path: Path, lines: list[str], message: str) -> str:
    match = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", message, re.DOTALL)
    if not match:
        return f"{path}: this is not valid TOML: {message}"
    number = int(match[2] or len("\n".join(lines).rstrip().split("\n")))
    line = lines[number - 1]
    mend = 'Text goes in double quotes, as in vram = "6G", and a list in [ ] with commas'
    if path.suffix.lower() != ".toml":
        mend = "For a list of shell commands, write --from before the file; for one command, write -- before it"
    elif odd := re.search(r"[\u2018\u2019\u201c\u201d]", line):
        mend = f"Replace the typographic character U+{ord(odd[0]):04X} with a plain quote"
    elif line.startswith("```"):
        mend = "Remove the Markdown fences"
    elif "\\" in match[1] or "hex value" in match[1]:
        mend = "Write / between folders, and put text that holds a backslash in single quotes"
    elif re.search(r"=\s*[0-9]+,[0-9]", line):
        mend = "Write a decimal point, not a comma"
    elif re.match("Cannot (overwrite|declare)", match[1]):
        mend = "Give each key once, and start each variant with [[variant]]"
    return f"{path}:{number}: this is not valid TOML ({match[1]}): `{line.strip()[:80]}`. {mend}"
