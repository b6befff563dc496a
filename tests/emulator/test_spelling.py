"""A misspelt tag in a scenario draws a warning, and none that a client writes does."""

import re
import shutil

import pytest

from stoker._abi.markup import parse
from stoker._emulator import read_scenario
from stoker._emulator.spelling import misspellings
from tests.emulator.test_command import SCENARIOS


def warnings_of(folder):
    read_scenario(folder, (said := []).append)
    return said


@pytest.mark.parametrize(
    ("tag", "typed"),
    [
        ("on_frac", "on_farc"),
        ("on_lambda", "on_lamda"),
        ("time_stats", "timestats"),
        ("m_nbytes", "m_bytes"),
        ("resource_share", "resource-share"),
        ("latency_bound", "latency_bounds"),
        ("avg_ncpus", "avg_cpus"),
        ("app_version", "app_verison"),
        ("have_cuda", "has_cuda"),
    ],
)
def test_misspelt_tag_is_named_with_its_line_and_the_one_that_was_meant(tmp_path, tag, typed):
    path = shutil.copytree(SCENARIOS / "16_host_on_40pct", tmp_path / "scenario") / "client_state.xml"
    text = path.read_text()
    path.write_text(re.sub(f"(</?){tag}>", rf"\g<1>{typed}>", text, count=2))
    line = text.count("\n", 0, text.index(f"<{tag}>")) + 1
    words = f"{path}:{line}: <{typed}> is not known, so it has no effect. Did you mean <{tag}>?"
    assert warnings_of(path.parent)[:1] == [words]


def test_sound_scenarios_draw_no_such_warning():
    assert not [words for folder in SCENARIOS.iterdir() for words in warnings_of(folder) if "is not known" in words]


def test_state_files_of_real_volunteers_draw_none(their_files):
    states = [parse(path.read_bytes()).find("client_state") for path in (their_files / "client_state").glob("*.xml")]
    assert any(states)
    assert not [element.tag for state in filter(None, states) for element, _ in misspellings(state)]
