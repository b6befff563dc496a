"""The [jobs] table of a batch file."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from stoker._batch import files, sweep
from stoker._batch.placeholders import why_unused
from stoker._batch.sweep import Axis
from stoker._batch.table import read_table
from stoker._batch.toml import Table
from stoker._input.hints import no_such_file


@dataclass
class Jobs:
    axes: list[Axis] = field(default_factory=list)
    inputs: dict[str, Path] = field(default_factory=dict)  # by name in a job's folder
    tables: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_jobs(section: Table, base: Path, used: set[str]) -> Jobs:
    """`used` is what stands in braces in the commands and outputs."""
    jobs = Jobs()
    if (pattern := section.get("each_file", str)) is not None:
        with section.blaming("each_file"):
            _add_files(jobs, pattern, base)
    if grid := section.table("grid"):
        for name in grid.values:
            _add_parameter(jobs, grid, name, used)
    if (table := section.get("table", os.path.expanduser)) is not None:
        if not os.path.isfile(base / table):
            raise section.error("table", no_such_file(table, base))
        axis = read_table(section.path.parent / table, used - set(sweep.names_of(jobs.axes)), jobs.warnings)
        if why := why_unused(axis, used):
            jobs.warnings.append(str(section.error("table", why)))
        jobs.axes.insert(0, axis)
        jobs.tables.append(base / table)
    if not jobs.axes:
        raise section.error("jobs", "it names none. Give a grid, a table or each_file, or remove it for a single job")
    return jobs


def _add_files(jobs: Jobs, pattern: str, base: Path) -> None:
    found = list(files.each_file(pattern, base))
    if not found:
        is_folder = pattern and os.path.isdir(base / pattern)
        mend = f"For the files in that folder, write {PurePath(pattern, '*')}" if is_folder else "Correct the pattern"
        raise ValueError(f"no file matches `{pattern}` (looked in {base}). {mend}")
    jobs.inputs = {name: path for _, name, path in found}
    rows = [(name, path.stem) for _, name, path in found]
    jobs.axes.append(Axis(("file", "stem"), rows, [label for label, _, _ in found]))


def _add_parameter(jobs: Jobs, grid: Table, name: str, used: set[str]) -> None:
    choices, is_text = grid.texts(name), isinstance(grid.values[name], str)
    with grid.blaming(name):
        axis = sweep.parameter(name.strip(), sweep.values(choices[0]) if is_text else choices)
    jobs.axes.append(axis)
    if is_text and "," in choices[0]:
        jobs.warnings.append(str(grid.error(name, f"`{choices[0]}` is one value. For several, write a list in [ ]")))
    if why := why_unused(axis, used):
        jobs.warnings.append(str(grid.error(name, why)))
