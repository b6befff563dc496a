"""`stoker check`: every problem of a file, found by the readers that the product itself uses. Nothing is written."""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stoker._check import batches, folders, kinds, machine_files, templates, volunteer
from stoker._check.kinds import Kind
from stoker._input.problems import Problem, Problems

_QUOTED_OR_END = re.compile(r"`[^`]*`|\([^()]*\)|(, so |no effect|cannot be used)|((?<!\.)\. |; |\Z)")
_CHECKS = {
    Kind.BATCH: batches.check_batch,
    Kind.PLAN_TABLES: batches.check_plan_tables,
    Kind.TABLE: batches.check_table,
    Kind.COMMANDS: batches.check_commands,
    Kind.PLAN_CLASS_SPEC: batches.check_spec,
    **volunteer.CHECKS,
    **templates.CHECKS,
    **machine_files.CHECKS,
}


class Checked(NamedTuple):
    path: Path
    kind: Kind | None  # None if it cannot be told
    problems: list[Problem]  # its own, and those of the files that it names


def check_path(path: Path) -> list[Checked]:
    """A file, or those in a folder that are of a known kind."""
    if not path.is_dir():
        return [_check_file(path, in_folder=False)]
    return [_check_file(each, in_folder=True) for each in folders.files_in(path)]


def _check_file(path: Path, in_folder: bool) -> Checked:
    problems, kind = Problems(), None
    with problems.noting():
        kind = kinds.kind_of(path)
        if in_folder and (words := folders.why_not_read(path, kind)):
            problems.warn(path, 1, words)
        _CHECKS[kind](path, problems)
    return Checked(path, kind, [_in_full(problem, kind) for problem in problems])


def _in_full(problem: Problem, kind: Kind | None) -> Problem:
    text = " ".join(problem.text.splitlines())
    if problem.error:
        text = _with_effect(text, "the batch is refused" if kind is Kind.BATCH else "the file is refused")
    elif kind is Kind.COMMANDS or (kind is Kind.BATCH and text.startswith("command: ")):
        text = _with_effect(text, "its jobs cannot start from here")
    return replace(problem, line=problem.line or 1, text=text)


def _with_effect(text: str, effect: str) -> str:
    """A reader need not state an effect that the user will see at once. Here it goes before the mend."""
    end = next(match for match in _QUOTED_OR_END.finditer(text) if match.lastindex)
    if end[1]:
        return text
    mend = text[end.end() :]
    return f"{text[: end.start()]}, so {effect}" + (f". {mend[0].upper()}{mend[1:]}" if mend else "")
