"""Finds what may keep a command from running on a stranger's machine: unsigned code, and paths of this one.

It reads the usual spellings of the usual interpreters. It cannot know what a program does with its arguments.
"""

import itertools
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from stoker._batch.scripts import is_interpreter, is_script_name, named_by
from stoker._model.template import fill, shell_script_index

_MARK = re.compile("\ue000([0-9]+)/")  # stands for a value. With a slash, it counts as a path to a program
_OTHER_INTERPRETERS = re.compile(r"(?:.*/)?(?:[gmn]?awk|g?sed|php|R|tclsh|octave|gnuplot|deno|fish|t?csh)")
_TAKES_CODE = re.compile(r"(?:.*/)?(?:(?:python[0-9.]*|pypy3?) -c|(?:perl|ruby|node|Rscript|julia|lua) -e)")
_SUBSTITUTES = re.compile(r"\$\(|`")
_TAKES_DATA = ("-v", "-F")  # awk's
_TAKES_A_SETTING = ("-W", "-X", "-I", "-o", "-t", "-p", "--threads")
_LOADS_CODE = re.compile(
    r"(?:PATH|LD_\w+|(?:BASH_)?ENV|PYTHON(?:PATH|HOME|STARTUP|WARNINGS)|PERL5?(?:LIB|OPT)|RUBY(?:LIB|OPT)|NODE_\w+)="
)
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()`]|(?<!\$)\([^()`]*\))*\)\)")  # the launcher checks the values in it
_ENDS_A_COMMAND = re.compile(r"[;&|()]+|>+")
_EVERYWHERE = re.compile(r"/(?:(?:usr|s?bin|lib\w*|etc|dev|proc|sys|opt)(?:/.*)?|(?:var/)?tmp/?|/*)", re.DOTALL)


class InCode(NamedTuple):
    choosers: list[str]  # parameters whose value would be a program, a script, or where code is found
    inline: list[str]  # those that stand in code which the command itself holds, as after `python3 -c`


def placeholders_in_code(command: Sequence[str], parameters: Collection[str], signed: Collection[str]) -> InCode:
    names = list(parameters)
    marked = [fill(word, {name: f"\ue000{index}/" for index, name in enumerate(names)}) for word in command]
    turns = itertools.count(0, len(names) or 1)  # so that each mark is unique, and still tells its name
    marked = [_MARK.sub(lambda mark: f"\ue000{next(turns) + int(mark[1])}/", word) for word in marked]
    if (script := shell_script_index(marked)) is not None:  # what follows it is its arguments
        marked = [*marked[:script], _ARITHMETIC.sub("0", marked[script])]
    words = _words(marked)
    given = list(_given_to_interpreters(words, signed))
    inline = _marks(word for word, is_code in given if is_code)
    found = _marks([*named_by(marked), *(word for word, _ in given), *filter(_LOADS_CODE.match, words)])
    return InCode(
        *([names[mark % len(names)] for mark in sorted(marks) if names] for marks in (found - inline, inline))
    )


def _marks(words: Iterable[str]) -> set[int]:
    return {int(mark) for word in words for mark in _MARK.findall(word)}


def local_paths(command: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that exist here, outside the system's folders: the programs and scripts, and then the others."""
    words = [os.path.expanduser(word.rpartition("=")[2]) for word in _words(command)]
    local = [word for word in words if word[:1] == "/" and not _EVERYWHERE.fullmatch(word) and os.path.exists(word)]
    run = {*named_by(command), *filter(is_interpreter, local)}
    return [path for path in local if path in run], [path for path in dict.fromkeys(local) if path not in run]


def _words(command: Sequence[str]) -> list[str]:
    """With a shell's script split too."""
    index = shell_script_index(command)
    if index is None:
        return list(command)
    lexer = shlex.shlex(command[index].replace("\\\n", "").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        script = list(lexer)
    except ValueError:  # such as an apostrophe in a here-document
        script = command[index].split()
    return [*command[:index], ";", *script, ";", *command[index + 1 :]]


def _given_to_interpreters(words: Sequence[str], signed: Collection[str]) -> Iterator[tuple[str, bool]]:
    """An interpreter's options, and the script, module or code that follows them. With whether it is surely code."""
    reading, interpreter = False, ""
    for previous, word in zip(("", *words), words, strict=False):
        if is_interpreter(word) or _OTHER_INTERPRETERS.fullmatch(word):
            reading, interpreter = True, word
        elif word == "-" or _ENDS_A_COMMAND.fullmatch(word):
            reading = False
        elif (reading and previous not in _TAKES_DATA) or previous == "eval":
            yield word, bool(_TAKES_CODE.fullmatch(f"{interpreter} {previous}")) and not _SUBSTITUTES.search(word)
            is_script = is_script_name(word) or os.path.normpath(word) in signed
            reading = not is_script and (word[:1] in "-<" or previous in _TAKES_A_SETTING)
