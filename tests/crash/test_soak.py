"""A short soak. It is too short to say anything of memory, which the full one judges."""

import pytest

from tests.crash.soak import soak


@pytest.mark.timeout(600)
def test_every_job_is_accepted_once_through_kills_and_cards_that_come_and_go(tmp_path, full_libraries, probe_app):
    figures = soak(tmp_path, full_libraries, probe_app, jobs=120, kills=6, seed=1)
    assert set(figures["kills"]) == {"server", "client"} and figures["card_changes"] and figures["app_starts_on_cards"]
