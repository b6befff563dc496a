"""Placeholders in commands.

`{name}` stands for a parameter, and `{{name}}` for the text `{name}`. All other braces, and `${name}`, are left as they
are, so JSON, awk and shell code need no escapes.

A value is never read as shell code. The script of `sh -c` starts by assigning each value to a variable, and its
placeholders become quoted references. Where a shell reads text twice (`eval`, arithmetic) or expands no variable, no
quoting helps: there only a plain value will do, and the batch is checked for that before it runs.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

_BRACES = re.compile(r"\{\{([^{}]+)\}\}|(?<!\$)\{([^{}]+)\}")
_NAME = re.compile(r"[^\W\d][\w-]*")
_PLAIN = re.compile(r"[\w@%+:./-]+")
_SHELL = r"(?:ba|da|a|k|mk|z)?sh"
_HANDS_TO_A_SHELL = ("ssh", "su", "watch", "parallel")
_MARK = "\0"  # stands for a placeholder while a script is scanned; no argument can hold it

_EXPANSION = r"""\\.|\0|\$\(\(?|"|`(?:\\.|[^`\\])*`|\$\{(?:[^{}]|\{[^{}]*\})*\}|\$\[[^\]]*\]"""
_IN_QUOTES = re.compile(_EXPANSION, re.DOTALL)
_IN_COMMANDS = re.compile(
    _EXPANSION
    + r"""
    | \(\(? | \) | '[^']*' | \$'(?:\\.|[^'\\])*'
    | (?P<end> [;|\n] | (?<![<>])&(?!>) )
    | (?<![^\s;&|(]) (?: (?P<comment>\#[^\n]*) | case(?=\s) )
    | <<< | <<-?[ \t]*(?P<document>[^\s;&|<>()]+)
    | \[\[\s (?:(?!\]\]).)*? -(?:eq|ne|lt|le|gt|ge|v)\s .*? \]\]    # arithmetic, in bash
    | (?<=\w)\[[^\]'"]*\]\+?=                                       # so is a subscript
    | >&\s*\0                                                       # bash expands this word twice
    """,
    re.DOTALL | re.VERBOSE,
)
_READS_AGAIN = re.compile(
    rf"""
    ^\s* (?:(?:if|then|elif|else|while|until|do|time|command|builtin|exec|[!{{]|\w+=\S*)\s+)*
        (?:eval|let|trap|alias|{"|".join(_HANDS_TO_A_SHELL)}|(?:declare|typeset|local)\s+-\w*[iaAn]\w*)\s
    | (?:^|[\s/]) (?:ssh\s | {_SHELL}\s+(?:\S+\s+)*?(?:-\w*c\w*\s|<<<))
    """,
    re.VERBOSE,
)
_PIPE_TO_SHELL = re.compile(rf"\|\s*(?:[^\s|]*/)?{_SHELL}(?:\s+-\w+)*\s*(?:$|[;&|)>\n])")


class _Place(Enum):
    """Where a placeholder stands in a script, and how a variable is referred to there."""

    UNQUOTED = '"${%s}"'
    DOUBLE_QUOTED = "${%s}"
    SINGLE_QUOTED = "'\"${%s}\"'"
    CODE = ""


@dataclass
class _Level:
    """A script, or what stands in double quotes or parentheses within it."""

    opener: str
    command_start: int


def placeholders(word: str) -> list[str]:
    """Whatever stands in single braces."""
    return [match[2] for match in _BRACES.finditer(word) if match[2]]


def unknown_placeholders(word: str, known: Collection[str]) -> list[str]:
    """What looks like a placeholder but names no parameter, including one with a format such as `{lr:.2f}`."""
    names = [name for name in placeholders(word) if name not in known]
    return [name for name in names if _NAME.fullmatch(name) or name.strip() in known or _has_format(name, known)]


def _has_format(name: str, known: Collection[str]) -> bool:
    match = re.fullmatch(r"(.+):[0-9.<>^+]*[dfegs]?", name)
    return match is not None and match[1] in known


def fill(word: str, parameters: Mapping[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:-1] if match[1] in parameters or _NAME.fullmatch(match[1]) else match[0]
        return parameters.get(match[2], match[0])

    return _BRACES.sub(replacement, word)


def arguments(command: Sequence[str], parameters: Mapping[str, str]) -> list[str]:
    """The command of one job. The values of `names_in_code` must be plain."""
    script = shell_script_index(command)
    return [(_fill_script if index == script else fill)(word, parameters) for index, word in enumerate(command)]


def is_plain(value: str) -> bool:
    """Whether a shell reads it as the same one word, however often."""
    return _PLAIN.fullmatch(value) is not None


def names_in_code(command: Sequence[str], known: Collection[str]) -> list[str]:
    """The parameters that stand where quoting cannot keep a shell from reading them as code."""
    if command and command[0].rpartition("/")[2] in (*_HANDS_TO_A_SHELL, "fish", "csh", "tcsh"):
        return [name for word in command for name in placeholders(word) if name in known]
    index = shell_script_index(command)
    if index is None:
        return []
    return [name for name, place in _mark(command[index], known)[1] if place is _Place.CODE]


def shell_script_index(command: Sequence[str]) -> int | None:
    """Which word is the script, if the command is a shell with -c, perhaps behind `env`, `nice` or the like."""
    in_options = has_c = False
    for index, word in enumerate(command):
        if in_options and word.startswith(("-", "+")):
            has_c |= re.fullmatch(r"-\w*c\w*", word) is not None
        elif in_options and re.fullmatch(r"[-+]\w*[oO]|--rcfile|--init-file", command[index - 1]):
            continue
        elif has_c:
            return index
        else:
            in_options = re.fullmatch(_SHELL, word.rpartition("/")[2]) is not None
    return None


def _fill_script(script: str, parameters: Mapping[str, str]) -> str:
    # The script carries its values itself: the environment would not reach through `docker run` or `env -i`.
    marked, found = _mark(script, parameters)
    variables: dict[str, str] = {}
    text, *pieces = marked.split(_MARK)
    for (name, place), piece in zip(found, pieces):
        if place is not _Place.CODE:
            text += place.value % variables.setdefault(name, f"STOKER_VALUE_{len(variables) + 1}") + piece
        elif is_plain(parameters[name]):
            text += parameters[name] + piece
        else:
            raise ValueError(f"the value of {{{name}}} would be read as shell code")
    return "".join(f"{variable}={shlex.quote(parameters[name])}; " for name, variable in variables.items()) + text


def _mark(script: str, known: Collection[str]) -> tuple[str, list[tuple[str, _Place]]]:
    """The script with a mark for each placeholder, and the name and place of each."""
    marked = fill(script, dict.fromkeys(known, _MARK))
    names = [name for name in placeholders(script) if name in known]
    places = [] if _PIPE_TO_SHELL.search(marked) else list(_places(marked))
    places += [_Place.CODE] * (len(names) - len(places))
    return marked, list(zip(names, places))


def _places(script: str) -> Iterator[_Place]:
    """The place of each mark, for as long as it is certain."""
    levels, at = [_Level("", 0)], 0
    documents: list[str] = []
    while match := (_IN_QUOTES if levels[-1].opener == '"' else _IN_COMMANDS).search(script, at):
        token, at, level = match[0], match.end(), levels[-1]
        if _MARK in token:
            yield from [_place(match, levels)] * token.count(_MARK)
        if token == level.opener == '"' or (token == ")" and level.opener):
            levels.pop()
        elif token in ('"', "(", "$(", "((", "$(("):
            levels += [_Level(token.lstrip("$"), at) for _ in token.lstrip("$")]
        elif token == "case" and level.opener:
            return  # its patterns end in parentheses that close nothing
        elif match.lastgroup == "document" and not _in_arithmetic(levels):
            documents.append(re.sub(r"""['"\\]""", "", match["document"]))
        elif match.lastgroup == "end":
            while token == "\n" and documents:
                last = re.compile(rf"^\t*{re.escape(documents.pop(0))}$", re.MULTILINE).search(script, at)
                if last is None:
                    return
                yield from [_Place.CODE] * script.count(_MARK, at, last.end())
                at = last.end()
            level.command_start = at


def _place(match: re.Match[str], levels: Sequence[_Level]) -> _Place:
    if match.lastgroup == "comment":
        return _Place.UNQUOTED
    commands = [match.string[level.command_start : match.start()] for level in levels if level.opener != '"']
    if _in_arithmetic(levels) or any(map(_READS_AGAIN.search, commands)):
        return _Place.CODE
    if match[0] == _MARK:
        return _Place.DOUBLE_QUOTED if levels[-1].opener == '"' else _Place.UNQUOTED
    return _Place.SINGLE_QUOTED if match[0].startswith("'") else _Place.CODE


def _in_arithmetic(levels: Sequence[_Level]) -> bool:
    return any(level.opener == "((" for level in levels)
