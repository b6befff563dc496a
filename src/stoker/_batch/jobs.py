"""The [jobs] table of a batch file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from stoker._batch import files, sweep
from stoker._batch.placeholders import folded, why_unused
from stoker._batch.plan import Draft
from stoker._batch.sweep import Axis
from stoker._batch.table import read_table
from stoker._batch.toml import Table
from stoker._input.hints import no_such_file


@dataclass
class Jobs:
    axes: list[Axis] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)  # by name in a job's folder
    tables: list[Path] = field(default_factory=list)
    drafts: Iterable[Draft] = field(default_factory=lambda: sweep.combine([]))
    whole: bool = True  # whether all their parameters are known


def read_jobs(section: Table, base: Path, used: set[str], knows_all: bool) -> Jobs:
    """`used` is what stands in braces in the commands and outputs, and `knows_all` whether each could be read."""
    jobs, errors = Jobs(), len(section.problems.errors)
    places: list[tuple[Table, str, Axis]] = []
    if (pattern := section.get("each_file", str)) is not None:
        jobs.axes.append(Axis(("file", "stem"), [], []))
        with section.blaming("each_file"):
            _add_files(jobs, pattern, base)
    if grid := section.table("grid"):
        places += [(grid, name, axis) for name, axis in _parameters(grid, used).items()]
        jobs.axes += [axis for _, _, axis in places]
    if (table := section.get("table", os.path.expanduser)) is not None:
        if axis := _table(section, table, used - set(sweep.names_of(jobs.axes)), knows_all):
            places.append((section, "table", axis))
            jobs.axes.insert(0, axis)
        jobs.tables.append(base / table)
        jobs.whole &= axis is not None
    for place, key, axis in places if knows_all else ():
        if why := why_unused(axis, used):
            place.warn(key, why)
    jobs.whole &= section.whole and bool(jobs.axes)
    if not jobs.axes and section.whole and errors == len(section.problems.errors):
        section.error("jobs", "it names none. Give a grid, a table or each_file, or remove it for a single job")
    with section.blaming("jobs"):
        jobs.drafts = sweep.combine(jobs.axes)
    return jobs


def _table(section: Table, name: str, wanted: set[str], knows_all: bool) -> Axis | None:
    if not os.path.isfile(path := section.path.parent / name):
        section.error("table", no_such_file(name, section.path.absolute().parent))
        return None
    with section.problems.noting():
        return read_table(path, wanted if knows_all else None, section.problems)
    return None


def _add_files(jobs: Jobs, pattern: str, base: Path) -> None:
    found = list(files.each_file(pattern, base))
    if not found:
        is_folder = pattern and os.path.isdir(base / pattern)
        mend = f"For the files in that folder, write {PurePath(pattern, '*')}" if is_folder else "Correct the pattern"
        raise ValueError(f"no file matches `{pattern}` (looked in {base}). {mend}")
    jobs.inputs = {name: path for _, name, path in found}
    rows = [(name, _stem(name)) for _, name, _ in found]
    jobs.axes[-1] = Axis(("file", "stem"), rows, [label for label, _, _ in found])


def _stem(path: str) -> str:
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix else name


def _parameters(grid: Table, used: set[str]) -> dict[str, Axis]:
    """One whose values cannot be used has none. They are counted first, as a range too long would fill the memory."""
    given: dict[str, sweep.Values] = {}
    for name, value in grid.values.items():
        with grid.blaming(name):
            choices = grid.texts(name)
            given[name] = sweep.values(choices[0]) if isinstance(value, str) and choices else choices
        if isinstance(value, str) and "," in value:
            grid.warn(name, f"`{value[:80]}` is one value, so it makes one job. For several, write a list in [ ]")
    typed = {name: name.strip() for name in grid.values}
    spelling = {folded(name): name for name in sorted(used.difference(typed.values()))}
    names = {key: name if name in used else spelling.get(folded(name), name) for key, name in typed.items()}
    axes = {key: Axis((name,), [], []) for key, name in names.items()}
    with grid.blaming("grid"):
        sweep.check_counts([len(choices) or 1 for choices in given.values()])
        for name, found in given.items():
            with grid.blaming(name):
                if found or not grid.values[name]:
                    axes[name] = sweep.parameter(names[name], found)
    return axes
