"""Placeholders in commands.

`{name}` stands for a parameter, and `{{name}}` for the text `{name}`. All other braces, and `${name}`, are left as they
are, so JSON, awk and shell code need no escapes. A value is never read as code: where the placeholder lies in the
script of `sh -c`, the script gets a reference to an environment variable that holds the value.
"""

import re
from collections.abc import Collection, Mapping, Sequence

_BRACES = re.compile(r"\{\{([^{}]+)\}\}|(?<!\$)\{([^{}]+)\}")
_NAME = re.compile(r"[^\W\d][\w-]*")
_INERT = re.compile(r"[A-Za-z0-9_@%+:,./-]+")
_SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "zsh"})
_QUOTING = re.compile(r"""\\.|"(?:\\.|[^"\\])*(?P<double>\Z)?"?|'[^']*(?P<single>\Z)?'?""", re.DOTALL)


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


def fill_command(command: Sequence[str], parameters: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the environment variables that they refer to."""
    variables: dict[str, str] = {}
    script = shell_script_index(command)
    argv = [
        _fill_script(word, parameters, variables) if index == script else fill(word, parameters)
        for index, word in enumerate(command)
    ]
    return argv, variables


def shell_script_index(command: Sequence[str]) -> int | None:
    """Which word is the script, if the command is a shell with -c, perhaps behind `env`, `nice` or the like."""
    shell = next((index for index, word in enumerate(command) if word.rpartition("/")[2] in _SHELLS), len(command))
    has_c = False
    for index in range(shell + 1, len(command)):
        word, takes_value = command[index], re.fullmatch(r"[-+]\w*[oO]", command[index - 1])
        if word.startswith(("-", "+")):
            has_c |= re.fullmatch(r"-\w*c\w*", word) is not None
        elif not takes_value:
            return index if has_c else None
    return None


def _fill_script(script: str, parameters: Mapping[str, str], variables: dict[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        value = parameters.get(match[2] or "")
        if value is None or _INERT.fullmatch(value):
            return fill(match[0], parameters)
        variable = f"STOKER_VALUE_{len(variables) + 1}"
        variables[variable] = value
        quotes = list(_QUOTING.finditer(script[: match.start()]))
        open_quote = quotes[-1].lastgroup if quotes else None
        return {None: '"${%s}"', "double": "${%s}", "single": "'\"${%s}\"'"}[open_quote] % variable

    return _BRACES.sub(replacement, script)
