"""docs/limits.md against the code. A comment in each row names the constants behind its figures, in their order."""

import inspect
import pkgutil
import re

import pytest
from aiohttp.web_protocol import RequestHandler

from tests.support.command import REPOSITORY

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40, "ms": 0.001, "min": 60, "days": 86400}
TABLE = (REPOSITORY / "docs" / "limits.md").read_text().partition("|---|---|---|\n")[2].partition("\n\n")[0]


def constants(names):
    """A name with no module is in that of the name before."""
    module = ""
    for name in names.split():
        module, attribute = re.fullmatch(r"(?:([a-z_.]+)\.)?(.+)", name).groups(module)
        if module == "aiohttp":
            yield inspect.signature(RequestHandler).parameters[attribute].default
        else:
            value = pkgutil.resolve_name(f"stoker.{module}:{attribute}")
            yield from value if isinstance(value, tuple) else [value]


@pytest.mark.parametrize("row", [row for row in TABLE.splitlines() if "**" not in row], ids=lambda row: row[2:40])
def test_each_figure_is_that_of_the_code(row):
    _, _, limit, past, _ = row.split("|")
    figures = re.findall(rf"(\d[\d,]*)(?: ({'|'.join(filter(None, UNITS))})\b)?", limit)
    stated = [int(number.replace(",", "")) * UNITS[unit] for number, unit in figures]
    assert stated == list(constants(past.partition("<!--")[2].partition("-->")[0]))
