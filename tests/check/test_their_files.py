"""Files that BOINC's users have published, against what a strict parser makes of them."""

import re
from xml.etree import ElementTree

from stoker._abi import markup
from stoker._check import check_path

REFUSED = {
    "app_info/einstein-debian-placeholder": [11],
    "global_prefs_override/container-placeholders": [12, 23, 34],
    "input_template/double-hyphen-comment": [6],
    "input_template/sourcefinder-mismatched-a": [12],
    "input_template/sourcefinder-mismatched-b": [8, 12],
    "plan_class_spec/minecraft-unclosed": [15],
    "plan_class_spec/sourcefinder-unclosed": [5],
}


def test_each_is_known_for_what_it_is_and_only_the_broken_are_refused(their_files):
    refused = {}
    for path in sorted(their_files.glob("*/*.xml")):
        [checked] = check_path(path)
        assert path.parent.name.removesuffix("_override") == checked.kind.removesuffix("_override"), path
        if lines := [problem.line for problem in checked.problems if problem.error]:
            refused[f"{path.parent.name}/{path.stem}"] = lines
    assert refused == REFUSED


def ours(element):
    return [(each.tag, ours(each) or each.text.split()) for each in element.children]


def strict(element):
    return [(each.tag, strict(each) or (each.text or "").split()) for each in element]


def test_every_element_and_value_is_read_as_a_strict_parser_reads_it(their_files):
    """For its sake they get a root and lose their comments, and a bare & is escaped."""
    compared = 0
    for path in their_files.glob("*/*.xml"):
        document = markup.parse(path.read_bytes(), verbatim=())
        text = re.sub(r"(?s)<\?xml.*?>|<!--.*?-->|!<--", "", path.read_bytes().decode(errors="replace"))
        try:
            theirs = ElementTree.fromstring(f"<top>{re.sub(r'&(?![#a-z0-9]+;)', '&amp;', text)}</top>")
        except ElementTree.ParseError:
            assert document.flaws, path
        else:
            assert (ours(document), document.flaws) == (strict(theirs), []), path
            compared += 1
    assert compared >= 85
