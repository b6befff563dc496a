"""Batches without a batch file: a list of shell lines, or one command over a grid."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stoker._batch import needs, placeholders, sweep
from stoker._batch.command_list import read_commands
from stoker._batch.files import Files
from stoker._batch.names import batch_name
from stoker._batch.needs import Needs
from stoker._batch.plan import Draft, Plan
from stoker._batch.programs import why_unrunnable
from stoker._batch.scripts import Scripts, any_script_name, named_by
from stoker._input.problems import Problems
from stoker._model.batch import Program
from stoker._model.errors import InputError
from stoker._model.template import fill
from stoker._wording.text import listing


def from_lines(path: Path, flags: Needs) -> Plan:
    program = _program((), flags)
    lines = read_commands(path, problems := Problems())
    problems.refuse()
    scripts = Scripts(Path.cwd())
    return Plan(
        name="stdin" if str(path) == "-" else batch_name(path.stem),
        programs=(program,),
        commands=(),
        drafts=(Draft(f"line-{number}", {}, line, scripts.in_line(line)) for number, line in lines),
        base=Path.cwd(),
        in_place=True,
        warnings=tuple(map(str, problems.warnings)),
    )


def from_grid(each: Sequence[str], command: Sequence[str], flags: Needs) -> Plan:
    program, base = _program(tuple(command), flags), Path.cwd()
    axes, drafts, warnings = _grid(each, command)
    if problem := why_unrunnable(command, base):
        raise InputError(problem)
    scripts = Scripts(base).in_command(command)
    return Plan(
        name=batch_name(Path(scripts[0] if scripts else command[0]).stem),
        programs=(program,),
        commands=(program.command,),
        drafts=_with_scripts(drafts, command, _choosers(command, axes), base),
        base=base,
        in_place=True,
        warnings=tuple(warnings),
    )


def from_command(each: Sequence[str], command: Sequence[str], flags: Needs) -> Plan:
    """For other machines: each job has a folder of its own, which holds the scripts that the command names."""
    axes, drafts, warnings = _grid(each, command)
    files = Files(Path.cwd(), own=())
    try:
        in_slot = files.carry_scripts(tuple(command))
    except ValueError as error:
        raise InputError(str(error)) from None
    if "/" in command[0] and not os.path.isabs(command[0]) and (problem := why_unrunnable(command, files.base)):
        raise InputError(problem)
    typed = {*in_slot[1:], *(value for axis in axes for row in axis.rows for value in row)}
    if stays := listing([f"`{name}`" for name in sorted(files.left_behind(typed))]):
        warnings.append(f"hosts will not get {stays}. To send data, write a batch file with `files` or `each_file`")
    return Plan(
        name=batch_name(Path(next(iter(files.sources), command[0])).stem),
        programs=(_program(in_slot, flags),),
        commands=(tuple(command),),
        drafts=drafts,
        base=files.base,
        in_place=False,
        files=files.sources,
        scripts=tuple(files.left_in_place),
        warnings=tuple(warnings),
    )


def _grid(each: Sequence[str], command: Sequence[str]) -> tuple[list[sweep.Axis], Iterator[Draft], list[str]]:
    given, used = [_values(text) for text in each], placeholders.names_in(command)
    try:
        sweep.check_counts([sum(map(len, parts)) for _, parts in given])
        axes = [sweep.parameter(name, [value for part in parts for value in part]) for name, parts in given]
        drafts = sweep.combine(axes)
        if problem := next(placeholders.command_problems(command, axes), None):
            raise ValueError(problem)
    except ValueError as error:
        raise InputError(f"--each: {error}" if each else str(error)) from None
    return axes, drafts, [f"--each: {why}" for axis in axes if (why := placeholders.why_unused(axis, used))]


def _program(command: tuple[str, ...], flags: Needs) -> Program:
    try:
        return Program(needs.variant("gpu" if needs.wants_gpu(flags) else "cpu", flags), command)
    except ValueError as error:
        raise InputError(str(error)) from None


def _values(text: str) -> tuple[str, list[sweep.Values]]:
    name, equals, listed = text.partition("=")
    try:
        if not equals:
            raise ValueError("write a name and its values, as in seed=1..3 or lr=0.1,0.01")
        items = [item.replace("\\,", ",") for item in re.split(r"(?<!\\),", listed)] if listed else []
        if "" in items:
            raise ValueError("one of the values is empty. Remove the spare comma, and any space after a comma")
        return name.strip(), [sweep.values(item) for item in items]
    except ValueError as error:
        raise InputError(f"--each {text}: {error}") from None


def _choosers(command: Sequence[str], axes: Sequence[sweep.Axis]) -> list[str]:
    """The parameters that may choose a script, as in `python {model}.py`."""
    named = placeholders.names_in([command[0], *named_by(command)])
    columns = sweep.columns_of(axes, placeholders.names_in(command))
    return [name for name, values in columns if name in named or any_script_name(values)]


def _with_scripts(drafts: Iterator[Draft], command: Sequence[str], choosers: list[str], base: Path) -> Iterator[Draft]:
    finder = Scripts(base)
    found: dict[tuple[str, ...], tuple[str, ...]] = {}
    for draft in drafts:
        choice = tuple([draft.parameters[name] for name in choosers]) if choosers else ()
        if choice not in found:
            argv = [fill(word, dict(zip(choosers, choice, strict=True))) for word in command]
            if problem := why_unrunnable(argv, base):
                raise InputError(f"{draft.label}: {problem}")
            found[choice] = finder.in_command(argv)
        yield Draft(draft.label, draft.parameters, None, found[choice])
