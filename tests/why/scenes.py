"""What the tests of `why` and of bundles both do."""

import json

from tests.support.command import Stoker, eventually


def answer(stoker, words, *arguments):
    """The output of `stoker why`, once it has those words."""
    said = []
    try:
        eventually(lambda: said.append(stoker("why", *arguments)) or words in said[-1], words)
    finally:
        print(*said[-1:])
    return said[-1]


def replayed(stoker, *where, status=0):
    """Writes a bundle, and replays it on a machine with no cards. Returns what that says of each card."""
    stoker("doctor", "--bundle", "report.json", *where, status=status)
    (elsewhere := stoker.folder / "elsewhere").mkdir(exist_ok=True)
    (stoker.folder / "report.json").rename(elsewhere / "report.json")
    found = json.loads(Stoker(elsewhere).run("simulate", "report.json", "--days", 0.1, "--json").stdout)
    for card in found["moment"]["devices"]:
        assert card["same"], card
    return found


def reasons(found):
    return [card["why"]["reason"] for card in found["moment"]["devices"]]
