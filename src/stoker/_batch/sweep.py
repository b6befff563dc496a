"""Jobs as every combination of some axes: lists of values, the rows of a table, or files."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence

from stoker._batch.hints import closest
from stoker._batch.plan import Draft
from stoker._model.template import unknown_placeholders

MOST_JOBS = 5_000_000

Axis = Sequence[Draft]


def values(text: str) -> list[str]:
    """Expand `1..5`, `01..10` or `0..100..10`; any other text is one value. Raises ValueError."""
    match = re.fullmatch(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.([0-9]{1,18}))?", text)
    if not match:
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(\.\.\.?-?[0-9]+(\.[0-9]+)?)+", text):
            raise ValueError(f"`{text}` is not a range of whole numbers such as 1..5. List the values instead")
        return [text]
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if step == 0:
        raise ValueError(f"the step of `{text}` is 0. Write 1 or more")
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    _check_count(len(numbers))
    width = max((len(end) for end in match.group(1, 2) if re.match(r"-?0[0-9]", end)), default=0)
    return [f"{number:0{width}d}" for number in numbers]


def parameter(name: str, choices: Sequence[str]) -> Axis:
    """Raises ValueError."""
    if not name or re.search(r"[{}=]", name):
        raise ValueError(f"`{name}` cannot be the name of a parameter. Use letters, digits and _")
    if not choices:
        raise ValueError(f"`{name}` has no values, so there would be no jobs. Give it at least one")
    return [Draft(f"{name}={value}", {name: value}) for value in choices]


def combine(axes: Sequence[Axis]) -> Iterator[Draft]:
    """The last axis varies fastest. Raises ValueError at once, not when the jobs are read."""
    _check_count(math.prod(map(len, axes)))
    names = names_of(axes)
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"the parameter `{twice}` is given twice. Give all its values in one place")
    return iter(axes[0]) if len(axes) == 1 else map(_merge, itertools.product(*axes))


def names_of(axes: Sequence[Axis]) -> list[str]:
    return [name for axis in axes for name in axis[0].parameters]


def check_placeholders(words: Sequence[str], known: Collection[str]) -> None:
    """Raises ValueError."""
    for name in (name for word in words for name in unknown_placeholders(word, known)):
        match = closest(name.partition(":")[0].strip(), known)
        if match:
            mend = f"did you mean {{{match}}}?"
        else:
            mend = f"the parameters are {', '.join(known)}." if known else "the jobs have no parameters."
        literal = "" if " " in name or ":" in name else f" For the text itself, write {{{{{name}}}}}"
        raise ValueError(f"unknown placeholder {{{name}}}; {mend}{literal}")


def _merge(parts: tuple[Draft, ...]) -> Draft:
    parameters: dict[str, str] = {}
    file = None
    for part in parts:
        parameters |= part.parameters
        file = file or part.file
    return Draft(",".join([part.label for part in parts]) or "job", parameters, file=file)


def _check_count(count: int) -> None:
    if count > MOST_JOBS:
        raise ValueError(f"that makes {count:,} jobs, and a batch holds up to {MOST_JOBS:,}. Split it")
