"""A list of shell commands, one a line."""

import re
from collections.abc import Iterator
from pathlib import Path

from stoker._batch.sweep import MOST_JOBS
from stoker._input.problems import Problems, refusal
from stoker._input.text import LARGEST_LIST_BYTES, read_text

LONGEST_BYTES = 128 << 10  # of one argument, on Linux
_QUOTED_OR_NO_BREAK = re.compile(r"""(\\.|'[^']*'|"(?:\\.|[^"\\]++)*+"?)|\xa0|\u202f(?![AP]M\b)""", re.DOTALL)
_LEFT_RUNNING = re.compile(r"\A[^#]*+(?<![&\\]&)\Z")
_SETTING = re.compile(r"(?:(?:cd|export|set|ulimit|umask|module|conda activate) [^;&|>\n]*|\w+=[^\s;&|>(`]*)\Z")


def read_commands(path: Path, problems: Problems) -> list[tuple[int, str]]:
    """Each command with its first line. Raises InputError if none can be read."""
    source = Path("standard input") if str(path) == "-" else path
    if path.suffix.lower() == ".toml":
        raise refusal(source, 0, "--from takes a list of shell commands. For a batch file, leave out --from")
    commands = list(_commands(read_text(path, LARGEST_LIST_BYTES, patient=True), source, problems))
    if not commands and not problems.errors:
        raise refusal(source, 0, "there are no commands in it. Write one shell command a line")
    if len(commands) > MOST_JOBS:
        raise refusal(source, 0, f"it has {len(commands):,} commands, and a batch holds up to {MOST_JOBS:,}. Split it")
    for number, command in commands:
        if len(command) * 4 >= LONGEST_BYTES and len(command.encode()) >= LONGEST_BYTES:
            problems.error(source, number, "the command is 128 KiB or longer. Put it into a script")
        elif _SETTING.match(command):
            words = "has no effect on the other lines, since each runs in a shell of its own"
            problems.warn(source, number, f"`{command}` {words}. Put it at the start of each, followed by &&")
        elif command[-1] == "&" and _LEFT_RUNNING.search(command):
            words = "the line ends in &, so its job would count as done at once, and its program be ended"
            problems.warn(source, number, f"{words}. Remove the &: stoker runs the lines side by side")
    return commands


def with_plain_spaces(command: str) -> str:
    """A no-break space comes from copying a web page, and to a shell it would join two words. In quotes it stays.

    So does the narrow one before AM or PM: macOS puts it in the names of files, and shells complete those unescaped.
    """
    return _QUOTED_OR_NO_BREAK.sub(lambda match: match[1] or " ", command)


def _commands(text: str, source: Path, problems: Problems) -> Iterator[tuple[int, str]]:
    """A line that ends in a backslash goes on in the next, as in a shell."""
    begun: list[str] = []
    for number, line in enumerate(text.rstrip().split("\n"), 1):
        command = line.rstrip() if begun else line.strip()
        if not begun and (not command or command[0] == "#"):
            continue
        if command[-1:] == "\\" and (len(command) - len(command.rstrip("\\"))) % 2:
            begun.append(command)
            continue
        first = number - len(begun)
        if begun:
            command, begun = "\n".join([*begun, command]), []
        yield first, command if command.isascii() else with_plain_spaces(command)
    if begun:
        words = "the command ends in a backslash, but no line follows. Remove it"
        problems.error(source, number + 1 - len(begun), words)
