"""Tables of a TOML file. Each complaint is noted with its file, line and key, and reading goes on without that key."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from stoker._batch.toml_text import Places, read_values, usual
from stoker._input.hints import closest, did_you_mean
from stoker._input.problems import Problems
from stoker._input.text import read_text

T = TypeVar("T")

MOST_TABLES = 1000  # under one key
# By their letters alone these would find no key, or the wrong one: `ram` is nearest to `vram`.
_OTHER_WORDS = {"ram": "mem", "cores": "cpus", "threads": "cpus", "gpu_mem": "vram", "gpu_memory": "vram"}


class Table:
    def __init__(self, path: Path, problems: Problems, places: Places, values: dict[str, Any], line: int = 0) -> None:
        self.path = path
        self.problems = problems
        self.values = values
        self.line = line  # of its header, from 1; 0 at the top of the file
        self.whole = True  # if not, what it seems to lack may only have been unreadable
        self._places = places
        self._typed: dict[str, str] = {}  # misspelt keys, by what they were taken for

    @classmethod
    def read(cls, path: Path, problems: Problems, text: str | None = None) -> "Table":
        """Values are kept as they were typed: `1e-3` is not `0.001` to a program, and 8.10 is not 8.1."""
        text = read_text(path) if text is None else text
        values = read_values(path, text, problems)
        top = cls(path, problems, Places(text), values)
        top.whole = not problems.errors
        return top

    def expect(self, known: Collection[str], elsewhere: Mapping[str, str]) -> None:
        """Bring the keys to their usual spelling, and refuse all but the known ones.

        A misspelt key is read as the one that was meant, so that its value is checked and it is not missed as well.
        """
        values, given = {}, set(map(usual, self.values))
        for typed, value in self.values.items():
            key = usual(typed)
            if key in values:
                self.error(typed, "it is given twice. Keep one")
            elif key in known:
                values[key] = value
            elif not self.problems.full:
                home, like = elsewhere.get(key), _OTHER_WORDS.get(key, key)
                mend = f"move it {home}" if home else did_you_mean(like, known)
                self.problems.error(self.path, self.line_of(typed), f"unknown key `{typed[:60]}`; {mend}")
                if not home and (meant := closest(like, known)) and meant not in given:
                    values[meant], self._typed[meant] = value, typed
                    given.add(meant)
                elif home and key in ("command", "grid", "table", "each_file"):
                    self.whole = False
        self.values = values

    def error(self, key: str, message: object) -> None:
        self.problems.error(self.path, self.line_of(key), f"{key}: {message}")

    def warn(self, key: str, message: object) -> None:
        self.problems.warn(self.path, self.line_of(key), f"{key}: {message}")

    @contextlib.contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Note a ValueError as a complaint about this key, and go on after the block."""
        try:
            yield
        except ValueError as error:
            self.error(key, error)

    def get(self, key: str, read: Callable[[str], T]) -> T | None:
        if key not in self.values or (text := self._scalar(key, self.values[key])) is None:
            return None
        try:
            return read(text)
        except ValueError as error:
            self.error(key, f"`{text[:200]}` will not do; {error}")
            return None

    def texts(self, key: str) -> list[str]:
        """A list of values, or one by itself."""
        value = self.values.get(key, [])
        texts = (self._scalar(key, item) for item in (value if isinstance(value, list) else [value]))
        return [text for text in texts if text is not None]

    def _scalar(self, key: str, value: object) -> str | None:
        if isinstance(value, list | dict):
            self.error(key, "a list or a table will not do; write a single text or number here")
        elif "\0" in (text := str(value)):
            self.error(key, "it holds a NUL character, which no program can be given. Remove it")
        else:
            return text
        self.whole = False
        return None

    def tables(self, key: str) -> list["Table"]:
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            self.error(key, "a plain value will not do; write a table here, with keys and values of its own")
        elif len(items) > MOST_TABLES:
            self.error(key, f"there are more than {MOST_TABLES:,} of them. Split the batch")
        else:
            lines = self._places.of_tables(self._typed.get(key, key), self.line, len(items))
            tables = [Table(self.path, self.problems, self._places, *each) for each in zip(items, lines, strict=False)]
            for table in tables:
                table.whole = self.whole
            return tables
        self.whole = False
        return []

    def table(self, key: str) -> "Table | None":
        tables = self.tables(key)
        if len(tables) > 1:
            self.error(key, "a batch has only one. Join them, or write a batch file for each")
            self.whole = False
        return tables[0] if len(tables) == 1 else None

    def line_of(self, key: str) -> int:
        return self._places.of_key(self._typed.get(key, key), self.line)
