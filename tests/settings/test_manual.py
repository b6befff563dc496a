"""The manual's account of the settings is the code's."""

import re

from msgspec.structs import fields

from stoker._settings import read_app_config, read_cc_config, support
from stoker._settings.records import Options
from tests.support.command import REPOSITORY

MANUAL = (REPOSITORY / "docs/client.md").read_text()
OWN = {"frozen_seconds", "gpu_temperature", "ignore_gpu", "max_cpu_temperature", "quit_grace_seconds", "reserve_gpu"}
ACTED_ON = {each.encode_name for each in fields(Options)} - {"ignored", "log_flags", "others"} | {*support.IGNORE_TAGS}


def listed(row):
    return set(re.findall(r"`(\w+)`", re.search(rf"^\| {row} \|.*", MANUAL, re.MULTILINE)[0]))


def test_the_table_of_options_is_true():
    assert listed("Acted on") == ACTED_ON - OWN
    assert listed("Reported, and not acted on") == set(support.NOT_ACTED_ON_OPTIONS)
    assert listed("Always so") <= set(support.ALWAYS_SO_OPTIONS)


def test_no_option_is_in_two_rows_of_the_table():
    names = [*ACTED_ON, *support.ALWAYS_SO_OPTIONS, *support.NOT_ACTED_ON_OPTIONS]
    assert len(names) == len(set(names))


def test_the_examples_are_read_without_a_remark(tmp_path):
    examples = re.findall(r"```xml\n(.*?)```", MANUAL, re.DOTALL)
    assert all(f"<{option}>" in examples[0] for option in OWN)
    for text, read in zip(examples, (read_cc_config, read_app_config), strict=True):
        (path := tmp_path / "example.xml").write_text(text)
        assert read(path).problems == ()
