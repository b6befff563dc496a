import os

import pytest

pytest_plugins = ["tests.support.driver", "tests.support.command"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under CI=true a test may not be skipped for want of a package."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped under CI=true: {report.longrepr[2]}"
    return report
