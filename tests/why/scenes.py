"""What the tests of `why` and of bundles both do."""

import contextlib
import json

from click.testing import CliRunner

from stoker._cli.root import root
from tests.support.command import eventually


def inside(stoker, *words):
    """Runs a command in this process, which is far cheaper, and where the driver double shows no card."""
    with contextlib.chdir(stoker.folder):
        return CliRunner().invoke(root, list(map(str, words)), catch_exceptions=False)


def answer(stoker, words, *arguments):
    """The output of `stoker why`, once it has those words."""
    said = []
    try:
        eventually(lambda: said.append(inside(stoker, "why", *arguments).output) or words in said[-1], words)
    finally:
        print(*said[-1:])
    return said[-1]


def replayed(stoker, *where, status=0):
    """Writes a bundle, and replays it where there are no cards. Returns what that says of each card."""
    stoker("doctor", "--bundle", "report.json", *where, status=status)
    found = json.loads(inside(stoker, "simulate", "report.json", "--days", 0.1, "--json").stdout)
    for card in found["moment"]["devices"]:
        assert card["same"] and card["recorded"]["reason"] == card["why"]["reason"], card
    return found


def reasons(found):
    return [card["why"]["reason"] for card in found["moment"]["devices"]]
