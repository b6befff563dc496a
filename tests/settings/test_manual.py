"""The manual's account of the settings is the code's."""

import re

from stoker._settings import read_app_config, read_cc_config, support
from tests.support.command import REPOSITORY

MANUAL = (REPOSITORY / "docs/client.md").read_text()


def listed(row):
    return set(re.findall(r"`(\w+)`", re.search(rf"^\| {row} \|.*", MANUAL, re.MULTILINE)[0]))


def test_the_table_of_options_is_true():
    assert listed("Acted on") == set(support.ACTED_ON_OPTIONS)
    assert listed("Reported, and not acted on") == set(support.NOT_ACTED_ON_OPTIONS)
    assert listed("Always so") <= set(support.ALWAYS_SO_OPTIONS)


def test_the_examples_are_read_without_a_remark(tmp_path):
    examples = re.findall(r"```xml\n(.*?)```", MANUAL, re.DOTALL)
    assert all(f"<{option}>" in examples[0] for option in support.OWN_OPTIONS)
    for text, read in zip(examples, (read_cc_config, read_app_config), strict=True):
        (path := tmp_path / "example.xml").write_text(text)
        assert read(path).problems == ()
