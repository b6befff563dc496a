"""A list of shell commands, one a line."""

import re
from collections.abc import Iterator
from pathlib import Path

from stoker._input.text import read_text
from stoker._model.errors import InputError

_LONGEST_BYTES = 128 << 10  # of one argument, on Linux
_QUOTED_OR_NO_BREAK = re.compile(r"""(\\.|'[^']*'|"(?:\\.|[^"\\])*")|\xa0""", re.DOTALL)
_SETTING = re.compile(r"(?:(?:cd|export|set|ulimit|umask|module|conda activate) [^;&|>\n]*|\w+=[^\s;&|>(`]*)\Z")


def read_commands(path: Path, warnings: list[str]) -> list[tuple[int, str]]:
    """Each command with its first line."""
    source = "standard input" if str(path) == "-" else str(path)
    if path.suffix.lower() == ".toml":
        raise InputError(f"{source}: --from takes a list of shell commands. For a batch file, leave out --from")
    commands = list(_commands(read_text(path), source))
    if not commands:
        raise InputError(f"{source}: there are no commands in it. Write one shell command a line")
    for number, command in commands:
        if len(command) * 4 >= _LONGEST_BYTES and len(command.encode()) >= _LONGEST_BYTES:
            raise InputError(f"{source}:{number}: the command is 128 KiB or longer. Put it into a script")
    for number, command in commands:
        if _SETTING.match(command):
            warnings.append(
                f"{source}:{number}: `{command}` has no effect on the other lines, since each runs in a shell of its"
                " own. Put it at the start of each, followed by &&"
            )
            break
    return commands


def _commands(text: str, source: str) -> Iterator[tuple[int, str]]:
    """A line that ends in a backslash goes on in the next, as in a shell."""
    begun, first = "", 0
    for number, line in enumerate(text.rstrip().split("\n"), 1):
        if begun:
            command = begun + line.rstrip()
        else:
            command, first = line.strip(), number
            if not command or command[0] == "#":
                continue
        if command[-1] == "\\" and (len(command) - len(command.rstrip("\\"))) % 2:
            begun = command + "\n"
            continue
        if "\xa0" in command:  # as copied from a web page; to a shell it would join two words
            command = _QUOTED_OR_NO_BREAK.sub(lambda match: match[1] or " ", command)
        begun = ""
        yield first, command
    if begun:
        raise InputError(f"{source}:{first}: the command ends in a backslash, but no line follows. Remove it")
