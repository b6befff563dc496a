"""A table of parameters: one job a row."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from stoker._batch.placeholders import folded
from stoker._batch.sweep import Axis
from stoker._input.problems import Problems, Refusal, refusal
from stoker._input.text import LARGEST_LIST_BYTES, read_text
from stoker._wording.text import count

_DELIMITERS = {",": '","', ";": '";"', "\t": "a tab"}
_TITLE_ROWS = 20
_DECIMAL = re.compile(r"-?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")
_MOST_COLUMNS, _MOST_CELLS = 16_384, 50_000_000

Row = tuple[int, list[str]]  # its first line, and its cells


def read_table(path: Path, wanted: Collection[str] | None, problems: Problems) -> Axis:
    """The header is the first row that names the `wanted` columns, in any letter case. Rows above it are a title.

    Other columns are not parameters, so that a remark in one does not make a finished job new. Without `wanted`, the
    header is known by its looks. Raises InputError if no row can be read.
    """
    text = read_text(path, LARGEST_LIST_BYTES)
    spelling = {folded(name): name for name in sorted(wanted or ())}
    delimiter, title, (line, cells) = _find_header(path, text, None if wanted is None else spelling)
    header = [name if name in (wanted or ()) else spelling.get(folded(name), name) for name in cells]
    lacking = {key: name for key, name in spelling.items() if name not in header}
    header = [name if name in (wanted or ()) else lacking.get(_unmarked(name), name) for name in header]
    while header and not header[-1]:
        header.pop()
    if len(header) == 1 and len(spelling.keys() & re.split(r"[ |:]+", folded(header[0]))) > 1:
        raise refusal(path, line, "its columns cannot be told apart. Put commas, semicolons or tabs between them")
    if len(header) > _MOST_COLUMNS or text.count(delimiter) > _MOST_CELLS:
        raise refusal(path, line, f"it has more than {_MOST_COLUMNS:,} columns or {_MOST_CELLS:,} cells. Split it")
    names = Counter([name for name in header if name in (wanted or ())] or [name for name in header if name])
    for name in (name for name in names if names[name] > 1):
        problems.error(path, line, f"two columns are named `{name}`. Rename one")
    if any(sum(map(bool, above)) >= len(header) for _, above in title):
        words = "this row is taken for the header, so all above it is a title and makes no job. If not, move it up"
        problems.warn(path, line, words)
    errors, body = len(problems.errors), itertools.islice(_rows(path, text, delimiter), len(title) + 1, None)
    values = _values(path, body, cells[: len(header)], delimiter, problems)
    if not values and errors == len(problems.errors):
        raise refusal(path, 0, "there are no jobs in it. It needs a row of names, and then a row for each job")
    _warn_of_odd_rows(path, text, (line, cells), values[:: len(header) or 1], problems)
    columns = {name: index for index, name in enumerate(header)}
    chosen = {name: values[columns[name] :: len(header)] for name in names}
    labels = zip(*([f"{name}={value}" for value in column] for name, column in chosen.items()), strict=True)
    unused = tuple(name for name in header if name and name not in names)
    return Axis(tuple(names), list(zip(*chosen.values(), strict=True)), list(map(",".join, labels)), unused)


def _unmarked(name: str) -> str:
    """NumPy puts # before a header, and people copy the braces from the command."""
    return folded(name.strip("#{}"))


def _warn_of_odd_rows(path: Path, text: str, header: Row, firsts: list[str], problems: Problems) -> None:
    """Rows that make jobs, though they were hardly meant to. `firsts` is the first column."""
    line, cells = header
    marked = sum(value[:1] == "#" for value in firsts) if "#" in text else 0
    doubts = [("#", "starts with #, but a table has no comments")] * (0 < marked < len(firsts))
    if len(cells) == 1 and cells[0] in firsts:
        doubts.append((cells[0], "repeats the header"))
    for start, words in doubts:
        below = itertools.islice(enumerate(text.split("\n"), 1), line, None)
        number = next((number for number, row in below if row.lstrip(' \xa0"').startswith(start)), line)
        problems.warn(path, number, f"this row {words}, so it makes a job. Remove it, unless it is meant to")


def _values(path: Path, rows: Iterator[Row], header: list[str], delimiter: str, problems: Problems) -> list[str]:
    """Those of the rows that are sound, one row after the other."""
    width = len(header)
    values: list[str] = []
    with problems.noting():
        for line, cells in rows:
            if len(cells) > width and not any(cells[width:]):
                del cells[width:]
            if width == 1 and len(cells) == 2 and _DECIMAL.fullmatch(whole := delimiter.join(cells)):
                cells = [whole]  # a spreadsheet that separates by semicolons has none to write here
            if len(cells) == width and (cells != header or width == 1):
                values += cells
                continue
            problems.error(path, line, _why_unsound(cells, header, delimiter))
            if problems.full:
                break
    return values


def _why_unsound(cells: list[str], header: list[str], delimiter: str) -> str:
    if cells == header:
        return "this row repeats the header. Remove it"
    if cells[0].startswith("#"):
        mend = "Remove it: a table has no comments"
    elif len(cells) > len(header):
        mend = f"Put a value that holds {_DELIMITERS[delimiter]} in double quotes, or name the column"
    elif len(cells) == 1 and any(cells[0].count(other) == len(header) - 1 for other in _DELIMITERS):
        mend = f"Put {_DELIMITERS[delimiter]} between its values, as in the header"
    else:
        mend = "Fill it in, or remove it"
    return f"the header has {count(len(header), 'column')}, but this row {len(cells)}. {mend}"


def _find_header(path: Path, text: str, spelling: Mapping[str, str] | None) -> tuple[str, list[Row], Row]:
    """The delimiter, title and row that give the most wanted names; then the first row, and the most columns."""
    choices: dict[tuple[int, int, int], tuple[str, list[Row], Row]] = {}
    for delimiter in _DELIMITERS:
        rows: list[Row] = []
        with contextlib.suppress(Refusal):  # perhaps the wrong delimiter; if not, reading the rows reports it
            for row in itertools.islice(_rows(path, text[: 1 << 20], delimiter), 3 * _TITLE_ROWS):
                rows.append(row)
        widths = Counter(len(cells) for _, cells in rows[1:])
        for place, (line, cells) in enumerate(rows[: _TITLE_ROWS + 1]):
            if spelling is not None:  # a bare name counts double, so that a remark `# lr` above it stays a title
                bare = spelling.keys() & map(folded, cells)
                fit = len(bare) + len(bare | (spelling.keys() & map(_unmarked, cells)))
            else:
                fit = _likeness(cells, [above for _, above in rows[:place]], widths) if place + 1 < len(rows) else 0
            choices.setdefault((fit, -line, len(cells)), (delimiter, rows[:place], (line, cells)))
    return choices[max(choices)] if choices else (",", [], next(_rows(path, text, ","), (1, [])))


def _likeness(cells: list[str], title: list[list[str]], widths: Counter[int]) -> int:
    """A header holds several words and no number, and is as wide as most rows unless it comes first."""
    names = list(filter(None, cells))
    if any(re.fullmatch(r"[-+]?[0-9.,][0-9.,eE+-]*", name) for name in names):
        return 0
    if len(names) == 1:
        return int(len(cells) == 1 and not title and not re.search("[,;\t]", names[0]))
    return 3 if widths[len(cells)] == max(widths.values()) else 2 * (not title)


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
        raise refusal(
            path,
            line,
            "a value that starts with a double quote does not end with one, or is over 128 KiB long."
            ' Close it, and write each quote within it twice, as in "a ""b"" c"',
        ) from None
