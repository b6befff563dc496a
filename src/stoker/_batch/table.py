"""A table of parameters: one job a row."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from stoker._batch.sweep import Axis
from stoker._input.text import read_text
from stoker._model.errors import InputError

_DELIMITERS = ",;\t"
_TITLE_ROWS = 20

Row = tuple[int, list[str]]  # its first line, and its cells


def read_table(path: Path, wanted: Collection[str], warnings: list[str]) -> Axis:
    """The header is the first row that names the `wanted` columns, in any letter case. Rows above it are a title.

    Other columns are not parameters, so that a remark in one does not make a finished job new.
    """
    text = read_text(path)
    spelling = {name.casefold(): name for name in sorted(wanted)}
    delimiter, title, (line, cells) = _find_header(path, text, spelling)
    header = [name if name in wanted else spelling.get(name.casefold(), name) for name in cells]
    while header and not header[-1]:
        header.pop()
    names = [name for name in header if name in wanted] or [name for name in header if name]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{path}:{line}: two columns are named `{twice}`. Rename one")
    if any(sum(map(bool, above)) >= len(header) for _, above in title):
        warnings.append(f"{path}:{line}: this row is taken for the header, and all above it for a title")
    body = itertools.islice(_rows(path, text, delimiter), len(title) + 1, None)
    columns = _columns(path, body, cells[: len(header)], delimiter)
    if not columns:
        raise InputError(f"{path}: there are no jobs in it. It needs a row of names, and then a row for each job")
    chosen = {name: columns[header.index(name)] for name in names}
    labels = zip(*([f"{name}={value}" for value in column] for name, column in chosen.items()), strict=True)
    unused = tuple(name for name in header if name and name not in names)
    return Axis(tuple(names), list(zip(*chosen.values(), strict=True)), list(map(",".join, labels)), unused)


def _columns(path: Path, rows: Iterator[Row], header: list[str], delimiter: str) -> list[Sequence[str]]:
    width = len(header)
    values: list[str] = []
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < width or any(cells[width:]):
                quote = f'Put a value that holds "{delimiter}" in double quotes, or name the column'
                mend = quote if len(cells) > width else "Fill it in, or remove it"
                raise InputError(f"{path}:{line}: the header has {width} columns, but this row {len(cells)}. {mend}")
            del cells[width:]
        if cells == header and width > 1:
            raise InputError(f"{path}:{line}: this row repeats the header. Remove it")
        values += cells
    return [values[index::width] for index in range(width)] if values else []


def _find_header(path: Path, text: str, wanted: Collection[str]) -> tuple[str, list[Row], Row]:
    """The delimiter, title and row that give the most wanted names; then the first row, and the most columns."""
    choices: dict[tuple[int, int, int], tuple[str, list[Row], Row]] = {}
    for delimiter in _DELIMITERS:
        above: list[Row] = []
        try:
            for line, cells in itertools.islice(_rows(path, text[: 1 << 20], delimiter), _TITLE_ROWS + 1):
                named = len({cell.casefold() for cell in cells}.intersection(wanted))
                choices.setdefault((named, -line, len(cells)), (delimiter, above.copy(), (line, cells)))
                above.append((line, cells))
        except InputError:
            continue  # perhaps the wrong delimiter; if not, reading the rows reports it
    return choices[max(choices)] if choices else (",", [], (1, []))


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty."""
    if re.search(r'"[ \xa0]', text) or '\xa0"' in text:  # csv allows no padding after a quoted value
        text = re.sub(rf'(?<![^\n{delimiter}])[ \xa0]*("(?:[^"]++|"")*+")[ \xa0]*(?![^\n{delimiter}])', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [*map(str.strip, row)]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}:{line}: a value that starts with a double quote does not end with one, or is over 128 KiB long."
            ' Close it, and write each quote within it twice, as in "a ""b"" c"'
        ) from None
