"""Batches that run in the current directory: a list of shell lines, or one command over a grid."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stoker._batch import needs, sweep
from stoker._batch.names import batch_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Draft, Plan
from stoker._batch.programs import why_unrunnable
from stoker._batch.scripts import Scripts
from stoker._batch.text import read_text
from stoker._model.batch import Program
from stoker._model.errors import InputError
from stoker._model.template import fill


def from_lines(path: Path, flags: Needs) -> Plan:
    program = _program((), flags)
    source = "standard input" if str(path) == "-" else str(path)
    lines = list(_commands(read_text(path), source))
    if not lines:
        raise InputError(f"{source}: there are no commands in it. Write one shell command a line")
    scripts = Scripts(Path.cwd())
    drafts = (Draft(f"line-{number}", {}, line, scripts=scripts.in_line(line)) for number, line in lines)
    name = "stdin" if str(path) == "-" else batch_name(path.stem)
    return Plan(name=name, programs=(program,), drafts=drafts, base=Path.cwd(), in_place=True)


def from_grid(each: Sequence[str], command: Sequence[str], flags: Needs) -> Plan:
    program, base = _program(tuple(command), flags), Path.cwd()
    axes = [_axis(text) for text in each]
    try:
        drafts = sweep.combine(axes)
        sweep.check_placeholders(command, sweep.names_of(axes))
    except ValueError as error:
        raise InputError(f"--each: {error}") from None
    if problem := why_unrunnable(command, base):
        raise InputError(problem)
    finder = Scripts(base)
    scripts = finder.in_command(command)
    drafts = (  # a parameter may choose the script, as in `python {model}.py`
        Draft(draft.label, draft.parameters, scripts=finder.in_command([fill(w, draft.parameters) for w in command]))
        for draft in drafts
    )
    name = batch_name(Path(scripts[0] if scripts else command[0]).stem)
    return Plan(name=name, programs=(program,), drafts=drafts, base=base, in_place=True)


def _program(command: tuple[str, ...], flags: Needs) -> Program:
    try:
        return Program(needs.variant("gpu" if needs.wants_gpu(flags) else "cpu", flags), command)
    except ValueError as error:
        raise InputError(str(error)) from None


def _axis(text: str) -> sweep.Axis:
    name, equals, listed = text.partition("=")
    try:
        if not equals:
            raise ValueError("write a name and its values, as in seed=1..3 or lr=0.1,0.01")
        items = [item.replace("\\,", ",") for item in re.split(r"(?<!\\),", listed)] if listed else []
        if "" in items:
            raise ValueError("one of the values is empty. Remove the spare comma, and any space after a comma")
        return sweep.parameter(name.strip(), [value for item in items for value in sweep.values(item)])
    except ValueError as error:
        raise InputError(f"--each {text}: {error}") from None


def _commands(text: str, source: str) -> Iterator[tuple[int, str]]:
    """Each command with its first line. One that ends in a backslash goes on in the next line, as in a shell."""
    command, first = "", 0
    for number, line in enumerate(text.split("\n"), 1):
        if not command:
            line, first = line.lstrip(), number
            if not line or line.startswith("#"):
                continue
        command += line.rstrip()
        if command.endswith("\\") and (len(command) - len(command.rstrip("\\"))) % 2:
            command += "\n"
        else:
            yield first, command
            command = ""
    if command:
        raise InputError(f"{source}:{first}: the command ends in a backslash, but no line follows. Remove it")
