import os

import pytest

from tests.support.command import Stoker


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def scenes(tmp_path_factory):
    """Makes a `stoker` in a new folder, for a test that plays its scenario many times."""
    made = []

    def make():
        made.append(Stoker(tmp_path_factory.mktemp("scene")))
        return made[-1]

    yield make
    for process in (process for stoker in made for process in stoker.started):
        process.kill()
        process.wait()
