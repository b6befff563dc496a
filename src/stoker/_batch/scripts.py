"""The scripts that a command names.

Only programs and scripts count. Any other file on a command line may be one that the job writes, and would make a
finished job look changed.
"""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from stoker._model.template import shell_script_index

_SUFFIX = r"\.(?i:py|sh|bash|zsh|r|jl|pl|rb|lua|js|mjs|m|awk|tcl)"
_INTERPRETER = r"(?:python[0-9.]*|pypy3?|(?:ba|da|z|k)?sh|Rscript|julia|perl|ruby|node|lua)"
# What may stand before the program: a wrapper, its options and numbers, a shell keyword, or an assignment.
_LEAD = (
    r"(?:env|exec|nice|ionice|nohup|time|timeout|taskset|numactl|stdbuf|mpirun|mpiexec|srun"
    r"|if|then|elif|else|while|until|do|[!{]|-\S*|[0-9][0-9.,-]*[smhd]?)"
)
_LEADING_WORD = re.compile(rf"{_LEAD}|\w+=.*", re.DOTALL)
_COPIES = frozenset({"cp", "mv", "ln", "install", "rsync", "scp", "touch", "tee", "rm", "chmod", "echo", "printf"})
_OUTPUT_OPTION = re.compile(r"-[oO]|--?(?:out|save|dest|write|to\b)[\w-]*")

_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+\""""
_WORD = rf"""(?:[^\s<>'"\\]++|{_QUOTED})++"""
_SIMPLE_COMMAND = re.compile(
    r"\s*+(?:\w++=[\w.,/-]*+ +)*+"  # plain assignments are dropped, so that more commands read alike
    rf"""(?:#.*|((?:[^;&|()`\n'"\\#]++|(?<=\S)#|(?<=>)[&|]|{_QUOTED}|\\\n)++))"""
)
_EXPANDS = re.compile(r"""['"\\$~]""")
_TOKEN = re.compile(rf"(>[>|&]?\s*)?({_WORD})")
_HEAD = re.compile(rf"(?:(?:{_LEAD}|(?:\S*/)?{_INTERPRETER}|cd|source|\.|\w+={_WORD})\s+)*+{_WORD}")
_LAST_NAME = re.compile(rf"""(?:.*{_SUFFIX}(?![\w.])|.*\s-(?:m\s+\S+|\w*c\s+['"]))""", re.DOTALL)
_PYTHON = re.compile(rb"#![^\n]*python")
_IMPORTS_APP = re.compile(
    rb"""(?:^|[;:"'])[ \t]*(?:(?:import|from) +stoker\.app\b|from +stoker +import\b.*\bapp\b)""", re.MULTILINE
)
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DIGIT = re.compile("[0-9]")
_NUMBERED_VARIABLE = re.compile(r"\$\{?\w*[0-9]")
_MOST_SHAPES = 4096


def is_script_name(word: str) -> bool:
    return re.search(_SUFFIX + r"\Z", word) is not None


def any_script_name(words: Iterable[str]) -> bool:
    return re.search(_SUFFIX + "\0", "\0".join([*words, ""])) is not None


def is_interpreter(word: str) -> bool:
    return re.fullmatch(_INTERPRETER, word.rpartition("/")[2]) is not None


def imports_app(code: bytes) -> bool:
    return b"stoker" in code and _IMPORTS_APP.search(code) is not None


def is_python_with_app(path: Path) -> bool:
    """Whether it is Python source that imports `stoker.app`. Raises OSError."""
    with path.open("rb") as file:
        start = file.read(256)
        is_script = b"\0" not in start and (path.suffix == ".py" or _PYTHON.match(start))
        return bool(is_script) and imports_app(start + file.read())


class Scripts:
    """Finds scripts by their names relative to one folder, and asks the file system once about each."""

    def __init__(self, base: Path) -> None:
        self._is_file = functools.cache(lambda name: os.path.isfile(os.path.join(base, name)))
        self._by_shape: dict[bytes, tuple[str, ...]] = {}

    def in_command(self, argv: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(self._is_file, named_by(argv)))

    def in_line(self, line: str) -> tuple[str, ...]:
        """Lines that differ only in their digits name the same scripts, unless those names hold digits."""
        shape = line.encode().translate(_ZEROS)
        if (found := self._by_shape.get(shape)) is None:
            names = _named_in_line(line)
            found = tuple(filter(self._is_file, names))
            varies = _DIGIT.search("".join(names)) or _NUMBERED_VARIABLE.search(line)
            if not varies and len(self._by_shape) < _MOST_SHAPES:
                self._by_shape[shape] = found
        return found


def named_by(argv: Sequence[str]) -> list[str]:
    """The names that are scripts of the command, if there are such files."""
    script = shell_script_index(argv)
    if script is None:
        return list(_candidates(argv))
    return [*_candidates(argv[:script]), *_named_in_line(argv[script]), *filter(is_script_name, argv[script + 1 :])]


def _candidates(words: Sequence[str]) -> Iterator[str]:
    runs = True  # whether this word stands where a program, or an interpreter's script, would
    interpreted = False
    for previous, word in zip(("", *words), words, strict=False):
        if previous == "-m" and interpreted:
            yield from (word.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
            runs = interpreted = False
        elif is_interpreter(word) or (runs and word in ("source", ".")):
            interpreted = True
        elif runs and word in _COPIES:
            return
        elif runs and _LEADING_WORD.fullmatch(word):
            continue
        elif not word.startswith("-") and (interpreted or not _OUTPUT_OPTION.fullmatch(previous)):
            if (interpreted or "/" in word) if runs else is_script_name(word):  # a bare program is found in PATH
                yield word
            runs = interpreted = False


def _named_in_line(line: str) -> Sequence[str]:
    """Near enough to a shell's reading to find file names. shlex is too slow for a long list."""
    commands = _SIMPLE_COMMAND.findall(line)
    if len(commands) == 1:
        return _read(_telling_part(commands[0]))[1]
    found: list[str] = []
    folder = ""
    for command in commands:
        enters, names = _read(_telling_part(command))
        found += [folder + name if name[:1] != "/" else name for name in names]
        if enters:
            folder = os.path.join(folder, enters, "")
    return [name for name in found if not _is_made_by(line, commands, os.path.basename(name))]


def _telling_part(command: str) -> str:
    """The command without the arguments at its end that name no script. Lines that differ in words share the rest."""
    head, last = _HEAD.match(command), _LAST_NAME.match(command)
    if head and (last is None or last.end() <= head.end()):
        return head[0]
    return last[0] if last and command[last.end() :][:1] == " " and not re.search("""['"]""", last[0]) else command


@functools.lru_cache(4096)
def _read(command: str) -> tuple[str, tuple[str, ...]]:
    """The folder that it enters, and what it names."""
    words = [_unquoted(word) for redirection, word in _TOKEN.findall(command) if not redirection]
    return (words[-1], ()) if words[1:] and words[0] == "cd" else ("", tuple(named_by(words)))


def _is_made_by(line: str, commands: Sequence[str], name: str) -> bool:
    """As in `cc -o prog prog.c && ./prog`."""
    if line.count(name) < 2:
        return False
    for tokens in map(_TOKEN.findall, commands):
        for (_, previous), (redirection, word) in zip([("", ""), *tokens], tokens, strict=False):
            writes = redirection or _OUTPUT_OPTION.fullmatch(previous)
            if writes and os.path.basename(_unquoted(word)) == name:
                return True
    return False


def _unquoted(word: str) -> str:
    if not _EXPANDS.search(word):
        return word
    word = re.sub(_QUOTED, lambda part: part[0][1:] if part[0][0] == "\\" else part[0][1:-1], word)
    return os.path.expandvars(os.path.expanduser(word))
