"""The scripts that a command names.

Only programs and scripts count. Any other file on a command line may be one that the job writes, and would make a
finished job look changed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stoker._model.template import shell_script_index

_SUFFIXES = (".py", ".sh", ".bash", ".zsh", ".r", ".jl", ".pl", ".rb", ".lua", ".js", ".mjs", ".m", ".awk", ".tcl")
_INTERPRETER = re.compile(r"(?:.*/)?(?:python[0-9.]*|pypy3?|(?:ba|da|z|k)?sh|Rscript|julia|perl|ruby|node|lua)")
_WRAPPERS = frozenset({"env", "exec", "nice", "nohup", "time", "source", ".", "then", "do", "else"})
_SHELL_WORD = re.compile(r"""(?P<end>[;&|()`\n]+)|(?P<to>>[>|&]?)|<|(?:[^\s;&|()`<>'"\\]+|\\.|'[^']*'|"[^"]*")+""")
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")


def is_script_name(word: str) -> bool:
    return word.lower().endswith(_SUFFIXES)


def is_interpreter(word: str) -> bool:
    return _INTERPRETER.fullmatch(word) is not None


class Scripts:
    """Finds scripts by their names relative to one folder, and asks the file system once about each."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._exists: dict[str, bool] = {}

    def in_command(self, argv: Sequence[str]) -> tuple[str, ...]:
        script = shell_script_index(argv)
        inner = () if script is None else self.in_line(argv[script])
        return (*self._existing(_candidates(argv)), *inner)

    def in_line(self, line: str) -> tuple[str, ...]:
        found: list[str] = []
        folder = ""
        for words in _simple_commands(line):
            if words[0] == "cd" and len(words) == 2:
                folder = os.path.join(folder, words[1])
            else:
                found += self._existing(os.path.join(folder, name) for name in _candidates(words))
        return tuple(found)

    def _existing(self, names: Iterator[str]) -> list[str]:
        return [name for name in names if self._is_file(name)]

    def _is_file(self, name: str) -> bool:
        if name not in self._exists:
            self._exists[name] = os.path.isfile(os.path.join(self._base, name))
        return self._exists[name]


def _candidates(words: Sequence[str]) -> Iterator[str]:
    runs = True  # whether this word stands where a program, or an interpreter's script, would
    for previous, word in zip(("", *words), words, strict=False):
        if previous == "-m" and runs:
            yield from (word.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
            runs = False
        elif runs and (word in _WRAPPERS or word.startswith("-") or "=" in word or is_interpreter(word)):
            continue
        elif runs or is_script_name(word):
            if previous or "/" in word:  # a bare first word is looked up in PATH, not here
                yield word
            runs = False


def _simple_commands(line: str) -> Iterator[list[str]]:
    """Near enough to a shell's reading to find file names. shlex is too slow for a long list."""
    words: list[str] = []
    redirected = False
    for match in _SHELL_WORD.finditer(line + "\n"):
        if match.lastgroup == "end":
            if words:
                yield words
            words = []
        elif match.lastgroup is None and not redirected and match[0] != "<":
            word = match[0]
            if "'" in word or '"' in word or "\\" in word:
                word = _QUOTED.sub(lambda part: part[part.lastindex or 0], word)
            words.append(os.path.expanduser(word) if word.startswith("~") else word)
        redirected = match.lastgroup == "to"
