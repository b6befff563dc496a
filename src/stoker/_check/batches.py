"""Batch files, and the tables, command lists and plan classes that go with them."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

from stoker._batch.batch_file import read_batch
from stoker._batch.command_list import read_commands
from stoker._batch.plan import Plan
from stoker._batch.plan_classes import read_plan_table
from stoker._batch.plan_classes_xml import read_classes
from stoker._batch.policy import Functions
from stoker._batch.serving import Purpose
from stoker._batch.table import read_table
from stoker._batch.toml import Table
from stoker._check.classes import check_class
from stoker._check.kinds import PLAN_HEADER
from stoker._check.shell_lines import check_lines
from stoker._input.problems import Problems
from stoker._input.text import read_text
from stoker._model.errors import InputError
from stoker._model.plans import PlanClass


def check_batch(path: Path, problems: Problems) -> None:
    plan = read_batch(Table.read(path, problems), {}, Purpose.CHECK)
    for program in plan.programs:
        extras = plan.extras[program.variant.id]
        check_class(path, extras.line, extras.plan_class, problems, program.variant)
    if not problems.errors:
        _check_native(path, plan, problems)


def _check_native(path: Path, plan: Plan, problems: Problems) -> None:
    """Such apps can only be served, so what a project asks of them holds."""
    apps = {name: extras.native for name, extras in plan.extras.items() if extras.native}
    if not apps or any(app.program not in app.files for app in apps.values()):
        return
    from stoker._release.building import build

    programs = tuple(program for program in plan.programs if program.variant.id in apps)
    try:
        found, note = (
            build(replace(plan, programs=programs, drafts=itertools.islice(plan.drafts, 1))).warnings,
            problems.warn,
        )
    except InputError as error:
        found, note = [str(error)], problems.error
    for words in found:
        line = re.match(rf"{re.escape(str(path))}:(\d+): ", words)
        note(path, int(line[1]) if line else 1, words[line.end() :] if line else words)


def check_plan_tables(path: Path, problems: Problems) -> None:
    """As `stoker plan import` prints them: one [variant.plan] after another."""
    text = re.sub(PLAN_HEADER, "[[plan]]", read_text(path))
    top = Table.read(path, problems, text)
    top.expect(("plan",), {})
    for table in top.tables("plan"):
        plan = read_plan_table(table, PlanClass(), Functions(path.absolute().parent, served=True).find)
        check_class(path, table.line, plan, problems)


def check_spec(path: Path, problems: Problems) -> None:
    for line, plan in read_classes(path, problems):
        check_class(path, line, plan, problems)


def check_table(path: Path, problems: Problems) -> None:
    read_table(path, None, problems)


def check_commands(path: Path, problems: Problems) -> None:
    check_lines(path, read_commands(path, problems), problems)
