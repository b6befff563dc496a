"""Jobs as every combination of some axes: lists of values, the rows of a table, or files."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from stoker._batch.plan import Draft

MOST_JOBS = 5_000_000
MOST_PARAMETERS = 1000

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class Axis:
    names: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]  # a value for each name
    labels: Sequence[str]  # each row's part of a job's name
    unused: tuple[str, ...] = ()  # columns of a table that are not parameters


@dataclass(frozen=True)
class _Range:
    """It can be counted before it takes any memory."""

    numbers: range
    width: int

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return (str(number).zfill(self.width) for number in self.numbers)


Values = list[str] | _Range


def values(text: str) -> Values:
    """Expand `1..5`, `01..10` or `0..100..10`; any other text is one value. Raises ValueError."""
    if ".." not in text:
        return [text]
    match = re.fullmatch(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.([0-9]{1,18}))?", text)
    if not match:
        if re.fullmatch(rf"\s*{_NUMBER}(?:\s*\.\.\.?\s*{_NUMBER})+\s*", text):
            raise ValueError(f"`{text}` is not a range of whole numbers such as 1..5. Write one, or list the values")
        return [text]
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if step == 0:
        raise ValueError(f"the step of `{text}` is 0. Write 1 or more")
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    check_counts([len(numbers)])
    width = max((len(end) for end in match.group(1, 2) if re.match(r"-?0[0-9]", end)), default=0)
    return _Range(numbers, width)


def parameter(name: str, choices: Values) -> Axis:
    """Raises ValueError."""
    if not name or re.search(r"[{}=]", name):
        raise ValueError(f"`{name}` cannot be the name of a parameter. Use letters, digits and _")
    if not choices:
        raise ValueError(f"`{name}` has no values, so there would be no jobs. Give it at least one")
    texts = list(choices)
    return Axis((name,), list(zip(texts)), [f"{name}={value}" for value in texts])


def combine(axes: Sequence[Axis]) -> Iterator[Draft]:
    """The last axis varies fastest. Raises ValueError at once, not when the jobs are read."""
    check_counts([len(axis.rows) for axis in axes])
    names = names_of(axes)
    columns = Counter([*names, *(name for axis in axes for name in axis.unused)])
    if twice := next((name for name in names if columns[name] > 1), None):
        raise ValueError(f"the parameter `{twice}` is given twice. Give all its values in one place")
    labels = map(",".join, itertools.product(*(axis.labels for axis in axes)))
    rows = itertools.product(*(axis.rows for axis in axes))
    return (
        Draft(label or "job", dict(zip(names, sum(parts, ()))))  # noqa: B905 (`strict` doubles the cost of a zip)
        for label, parts in zip(labels, rows, strict=True)
    )


def names_of(axes: Sequence[Axis]) -> list[str]:
    return [name for axis in axes for name in axis.names]


def columns_of(axes: Sequence[Axis], names: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    """Each of these parameters, with its values."""
    for axis in axes:
        for index, name in enumerate(axis.names):
            if name in names:
                yield name, [row[index] for row in axis.rows]


def check_counts(counts: Sequence[int]) -> None:
    """Of the values of each axis. Raises ValueError."""
    if len(counts) > MOST_PARAMETERS:
        raise ValueError(f"that is {len(counts):,} parameters, and a batch has up to {MOST_PARAMETERS:,}. Use fewer")
    if (count := math.prod(counts)) > MOST_JOBS:
        jobs = f"{count:,}" if count < 10**24 else "countless"
        raise ValueError(f"that makes {jobs} jobs, and a batch holds up to {MOST_JOBS:,}. Split it")
