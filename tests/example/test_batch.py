import subprocess
import sys

from tests.support.command import REPOSITORY

EXAMPLE = REPOSITORY / "examples/drift_search"


def test_example_finds_every_planted_signal_through_stoker(stoker):
    assert "16 succeeded" in stoker("run", EXAMPLE / "batch.toml")
    stoker("results", "drift-search", "--to", "out")
    report = subprocess.check_output([sys.executable, EXAMPLE / "report.py", stoker.folder / "out"], text=True)
    assert report.splitlines()[-1] == "Observations: 16. Planted signals found: 17 of 17. False hits: 0."
