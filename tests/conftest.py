import os
from pathlib import Path

import pytest

pytest_plugins = [
    "tests.support.driver",
    "tests.support.command",
    "tests.support.probe",
    "tests.support.boinc",
    "tests.support.engines",
    "tests.support.browser",
    "tests.support.mishaps",
]

_NO_FILES = "needs the collection of other people's BOINC files, which is not part of the repository"


@pytest.fixture(scope="session")
def their_files():
    folder = Path(__file__).resolve().parents[2] / "shared" / "files"
    if not folder.is_dir():
        pytest.skip(_NO_FILES)
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under CI=true a test may not be skipped for want of a package."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and _NO_FILES not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"skipped under CI=true: {report.longrepr[2]}"
    return report
