import pytest


@pytest.fixture
def gpus(stoker, driver):
    stoker.env |= driver.env
    return driver


@pytest.fixture(params=["driver", "basic_driver"])
def any_gpus(request, stoker):
    """Both the full double, and the one with only the essential calls."""
    driver = request.getfixturevalue(request.param)
    stoker.env |= driver.env
    return driver
