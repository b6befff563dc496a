"""TOML as people type it: its values as they were spelt, its syntax errors, and the line of each key.

Beyond TOML, a number may be spelt `007` or `.5`, a truth `True`, and one of stoker's own amounts `6 GiB` or `0,5`.
"""

import bisect
import itertools
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

from stoker._input.problems import Problems, refusal

DEEPEST = 32
_MOST_REREAD = 2 << 20  # characters, in looking for more syntax errors
_AT_THE_END = " at the end of the file"

# One that is never closed matches too, so that nothing is scanned twice.
_ONE_LINE_STRING = r""""(?:\\.|[^"\\\n]++)*+"?|'[^'\n]*+'?"""
_STRING_OR_COMMENT = "|".join(
    (r'"{3}(?:\\[\s\S]|[^\\"]++|"(?!""))*+"{0,5}', r"'{3}(?:[^']++|'(?!''))*+'{0,5}", _ONE_LINE_STRING, "#.*")
)
_ODD_SPACE = re.compile(rf"({_STRING_OR_COMMENT})|[\xa0\u2000-\u200b\u202f\u3000\ufeff]")
_AMOUNTS = (
    r"gpus|cpus|(?:min[-_])?vram|(?:thread[-_])?mem|m(?:in|ax)[-_]capability|timeout|deadline|estimate|disk"
    r"|output[-_]size|tolerance|speed[-_]scale|cpu[-_]fraction|gpu[-_]efficiency"
)
# What tomllib would give back in another spelling (0x1F, +5, -0, 1_000, 10:30:00.5), or would refuse.
_RESPELT = re.compile(
    rf"({_STRING_OR_COMMENT})|^([ \t]*+(?i:{_AMOUNTS})[ \t]*+=[ \t]*+)([0-9.](?:[\w.,/:+-]| ++(?=\w))*+)(?<!,)"
    r"(?=[ \t]*+(?:#|$))|(?<![\w.:+-])(?:0[xob]|\+[0-9]|-0|(?<!\b0,)0[0-9]|-?\.[0-9]|(?i:true|false)\b"
    r"|-?[0-9]++\.(?![\w.])|-?[0-9]{20}|[-0-9]*[0-9]_|(?:[0-9-]{10}[Tt ])?[0-9]{2}:)[\w.:+-]*+(?![ \t]*+=)",
    re.MULTILINE,
)
_HEADER = re.compile(
    rf"{_STRING_OR_COMMENT}|^([ \t]*+\[\[?[ \t]*+(?i:(?:variant|jobs)(?:\.plan|\.grid)?)[ \t]*+\])", re.MULTILINE
)
_NESTING = re.compile(rf"((?<![\w.-])(?:[\w-]++[ \t]*+\.[ \t]*+){{{DEEPEST}}})|([\[{{])|[\]}}]")
_PLACE = re.compile(
    r"^[ \t]*+\[\[?(?P<header>[\w \t.\"'-]++)\]\]?(?=[ \t]*+(?:#|$))"
    rf"|(?P<key>{_ONE_LINE_STRING}|(?<![\w-])[\w-]++)(?=[ \t]*+(?:=|\.[ \t]*+[A-Za-z_\"']))|{_STRING_OR_COMMENT}",
    re.MULTILINE,
)
_DECIMAL_COMMAS = re.compile(rf"{_STRING_OR_COMMENT}|(\[ *+[0-9]++,[0-9]++(?:, ++[0-9]++,[0-9]++)++ *+\])")


def usual(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def read_values(path: Path, text: str, problems: Problems) -> dict[str, Any]:
    """A line with a syntax error is noted and left out, if the rest can be read without it. Raises Refusal."""
    text = _ODD_SPACE.sub(lambda match: match[1] or " ", text)
    _check_depth(path, text)
    # In two spellings they would be two tables, and the order of the variants would be lost.
    text = _HEADER.sub(lambda match: match[0].lower() if match[1] else match[0], text)
    for found in _DECIMAL_COMMAS.finditer(text):
        if found[1]:
            words = "each comma in this list starts another value, so 0,5 is two. For decimals, write points"
            problems.warn(path, text.count("\n", 0, found.start()) + 1, words)
            break
    typed, lines = text.split("\n"), _RESPELT.sub(_quoted, text).split("\n")
    for tries in itertools.count(1):
        try:
            return tomllib.loads("\n".join(lines), parse_float=str)
        except ValueError as error:
            number, cause = _place(str(error), lines)
        line = typed[number - 1]
        words = f"this is not valid TOML ({cause}): `{line.strip()[:80]}`. {_mend(path, line[:1000], cause)}"
        closed = len(re.findall(r"[\[{]", line)) == len(re.findall(r"[\]}]", line))
        stands_alone = "=" in lines[number - 1] and closed and not cause.endswith(_AT_THE_END)
        if not stands_alone or tries * len(text) > _MOST_REREAD or problems.full or path.suffix.lower() != ".toml":
            break
        problems.error(path, number, words)
        lines[number - 1] = ""
    raise refusal(path, number, words)


def _quoted(match: re.Match[str]) -> str:
    return match[1] or (f'{match[2]}"{match[3]}"' if match[2] else f'"{match[0]}"')


def _check_depth(path: Path, text: str) -> None:
    """tomllib recurses at each bracket, and its cost for a dotted key grows with the square of the dots."""
    bare, depth = re.sub(_STRING_OR_COMMENT, lambda match: "x" + "\n" * match[0].count("\n"), text), 0
    for match in _NESTING.finditer(bare):
        depth += DEEPEST + 1 if match[1] else 1 if match[2] else -1
        if depth > DEEPEST:
            words = f"lists or tables are nested more than {DEEPEST} deep. Close each [ and {{"
            raise refusal(path, bare.count("\n", 0, match.start()) + 1, words)


def _place(message: str, lines: list[str]) -> tuple[int, str]:
    """A list that lacks a comma or its bracket is blamed on the line that lacks it, not on the next."""
    match = re.fullmatch(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", message, re.DOTALL)
    if not match:
        return 1, message[:100]
    number = int(match[2] or len(lines) + 1)
    if not match[2] or (match[1] == "Unclosed array" and not lines[number - 1][: int(match[3]) - 1].strip()):
        number = next((n for n in range(number - 1, 0, -1) if lines[n - 1].strip()[:1] not in ("", "#")), 1)
    return number, match[1][:100] + ("" if match[2] else _AT_THE_END)


def _mend(path: Path, line: str, cause: str) -> str:
    if path.suffix.lower() in (".csv", ".tsv"):
        return "A table needs a batch file, which gives the command and names it as `table` under [jobs]"
    if path.suffix.lower() != ".toml":
        return "For a list of shell commands, write --from before the file; for one command, write -- before it"
    if odd := re.search(r"[\u2018\u2019\u201c-\u201e]", line):
        return f"Replace the typographic character U+{ord(odd[0]):04X} with a plain quote"
    if line.startswith("```"):
        return "Remove the Markdown fences"
    if line.count("{") > line.count("}"):
        return "A table in { } must end on its line. For a long grid, write [jobs.grid] and a line for each parameter"
    if "\\n" in cause and not line.rstrip().endswith('\\"'):
        return 'Close the quotes on this line. Text of several lines goes in """'
    if "\\" in cause or "hex value" in cause:
        return "Write / between folders, and put text that holds a backslash in single quotes"
    if re.search(r"=[\s\[]*[0-9]+,[0-9]", line):
        return "Write a decimal point, not a comma, and put several values in [ ]"
    if re.match("Cannot (overwrite|declare)", cause):
        return "Give each key once, and start each variant with [[variant]]"
    if cause.startswith("Unclosed array"):
        return "Put text in double quotes, a comma between values, and ] after the last"
    if "=" not in line and "[" not in line:
        return "Write key = value, or start a remark with #"
    return 'Text goes in double quotes, as in name = "sweep", and a list in [ ] with commas'


class Places:
    """tomllib keeps no positions, so keys are looked for in the text."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] = []  # of all tables
        self._headers: dict[str, list[int]] = defaultdict(list)  # by the last part of the name
        self._parents: dict[str, list[int]] = defaultdict(list)  # by each other part
        self._keys: dict[str, list[int]] = defaultdict(list)
        line, counted = 1, 0
        for match in _PLACE.finditer(text := _ODD_SPACE.sub(lambda match: match[1] or " ", text)):
            if match.lastgroup:
                line, counted = line + text.count("\n", counted, match.start()), match.start()
            if match["key"]:
                self._keys[usual(match["key"].strip("\"'"))].append(line)
            elif match["header"]:
                *parents, name = (usual(part.strip("\"' \t")) for part in match["header"].split("."))
                self._starts.append(line)
                self._headers[name].append(line)
                for parent in parents:
                    self._parents[parent].append(line)

    def of_key(self, key: str, start: int) -> int:
        """Its line in the table that starts at that line, or else the table's own."""
        end = next(iter(_from(self._starts, start + 1, 1)), None)
        within = [line for line in _from(self._keys[usual(key)], start, 1) if end is None or line < end]
        return (
            within
            or _from(self._headers[usual(key)], start, 1)
            or _from(self._parents[usual(key)], start, 1)
            or [start]
        )[0]

    def of_tables(self, key: str, start: int, count: int) -> list[int]:
        lines = _from(self._headers[usual(key)], start, count)
        if count == 1 or not lines:
            lines = [self.of_key(key, start)]
        return lines + lines[-1:] * (count - len(lines))


def _from(lines: list[int], start: int, count: int) -> list[int]:
    first = bisect.bisect_left(lines, start)
    return lines[first : first + count]
