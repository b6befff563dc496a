"""Whether a shell can read each command of a list, and whether its program exists. None is run."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

from stoker._batch.programs import why_unrunnable
from stoker._input.problems import Problems

_MOST_ASKED = 300  # lines shown to the shell, each of which takes a process
_START = re.compile(r"(?:\w+=[\w.,/:-]*+ ++)*+([\w./+-]++)(?:[ \t]++([\w./+-]++)(?!\S)|(?!\S))")
_DOUBTFUL = re.compile(r"""['"`(){}]|^(?:if|for|while|until|case|then|else|fi|do|done|esac)\b|[|&<>]$""")
_UNSEEN = re.compile("[\xad\u2000-\u200b\u2060\ufeff]")
_NUMBERS = re.compile(r"[0-9]+")
_OF_THE_SHELL = """. [ alias builtin case cd command conda coproc declare do done echo elif else esac eval exec exit
    export false fi for function if kill let local module printf pushd read readonly select set shopt source test then
    time trap true type typeset ulimit umask unset until wait while"""


def check_lines(path: Path, commands: list[tuple[int, str]], problems: Problems) -> None:
    builtins, said = set(_OF_THE_SHELL.split()), set[str]()
    verdicts: dict[str, str | None] = {}

    @functools.cache
    def why_absent(*words: str) -> str | None:
        """A list is run in the current directory, which as a rule will be its own."""
        return why_unrunnable(words, path.parent) and why_unrunnable(words, Path())

    for line, command in commands:
        if not command.isascii() and (odd := re.search(r"(?<!\S)[\u2018\u201c\u201e\u2013\u2014](?=\S)", command)):
            words = f"U+{ord(odd[0]):04X} is typographic, so the shell takes it for plain text"
            problems.warn(path, line, f"{words}. If a quote or an option is meant, type it again")
        elif not command.isascii() and (odd := _UNSEEN.search(command)):
            words = f"U+{ord(odd[0]):04X} does not show, or looks like a space, so the shell takes it into a word"
            problems.warn(path, line, f"{words}. Type that part again")
        if command.startswith("$ "):
            problems.warn(path, line, "`$` is a shell's prompt, so this job would fail. Remove it")
        if _DOUBTFUL.search(command):
            if (shape := _NUMBERS.sub("0", command)) not in verdicts and len(verdicts) < _MOST_ASKED:
                verdicts[shape] = _why_unreadable(command)
            if why := verdicts.get(shape):
                mend = "Close each quote and bracket, and keep a loop on one line"
                problems.error(path, line, f"the shell cannot read this line ({why}), so its job would fail. {mend}")
                continue
        if (start := _START.match(command)) and start[1] not in builtins:
            why = why_absent(*filter(None, start.groups()))
            if why and why not in said and len(said) < _MOST_ASKED:
                said.add(why)
                problems.warn(path, line, why)


def _why_unreadable(command: str) -> str | None:
    """With -n a shell reads its input, and runs none of it."""
    shell = shutil.which("bash") or "/bin/sh"
    read = subprocess.run([shell, "-n"], input=command.encode(), capture_output=True, env={}, check=False)
    said = read.stderr.decode(errors="replace").partition("\n")[0]
    return re.sub(r"^.*?(?:line )?[0-9]+: ", "", said).replace("`", "'")[:100] if read.returncode else None
