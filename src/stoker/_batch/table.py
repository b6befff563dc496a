"""A table of parameters: one job a row."""

import contextlib
import csv
import io
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

from stoker._batch.plan import Draft
from stoker._batch.text import read_text
from stoker._model.errors import InputError

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_END = "\uffff"


def read_table(path: Path, wanted: Collection[str]) -> list[Draft]:
    """The header is the first row that names the `wanted` columns, in any letter case. Rows above it are a title."""
    text = read_text(path)
    spelling = {name.casefold(): name for name in wanted}
    delimiter, header_line = _find_header(text, spelling)
    try:
        rows = iter([(line, cells) for line, cells in _rows(text, delimiter) if line >= header_line])
    except csv.Error as error:
        raise InputError(f"{path}:{error}: a double quote in this row is never closed. Close it") from None
    line, cells = next(rows, (1, []))
    header = [name if name in wanted else spelling.get(name.casefold(), name) for name in cells]
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise InputError(f"{path}:{line}: two columns are named `{twice}`. Rename one")
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    drafts = []
    for line, cells in rows:
        if len(cells) < width or any(cells[len(header) :]):
            mend = f'Put a value that holds "{delimiter}" in double quotes' if len(cells) > width else "Fill it in"
            raise InputError(f"{path}:{line}: this row has {len(cells)} values, but the header has {width}. {mend}")
        parameters = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        drafts.append(Draft(",".join([f"{name}={value}" for name, value in parameters.items()]), parameters))
    if not drafts:
        raise InputError(f"{path}: there are no jobs in it. It needs a row of names, and then a row for each job")
    return drafts


def _find_header(text: str, wanted: Collection[str]) -> tuple[str, int]:
    """The delimiter and row that give the most wanted names; then the first row, and the most columns."""
    choices: dict[tuple[int, int, int], tuple[str, int]] = {}
    for delimiter in _DELIMITERS:
        with contextlib.suppress(csv.Error):  # reported when the table is read
            for line, cells in itertools.islice(_rows(text, delimiter), _TITLE_ROWS):
                named = len({cell.casefold() for cell in cells} & set(wanted))
                choices.setdefault((named, -line, len(cells)), (delimiter, line))
    return choices[max(choices)] if choices else (",", 1)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, each with its first line. Raises csv.Error with that line."""
    # A quote that is never closed swallows the line that is added here, and so shows itself.
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise csv.Error
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None
