import sys
import tracemalloc
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct, field

from stoker._abi import markup
from stoker._abi.markup import MarkupError, block, leaf, leaves, parse, verbatim
from stoker._wire import codec
from stoker._wire.codec import Local, Verbatim

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
PIECES = ["<a>", "</a>", "<b x='1'>", "</b>", "<c/>", "<body>", "</body>", "<!--", "-->", "<![CDATA[", "]]>", "&", "<"]
scraps = st.lists(st.sampled_from([*PIECES, "&#233;", "&#xD800;", "&#9999999;", "\n", "é", " "])).map("".join)


def outline(element):
    return [(child.tag, outline(child)) if child.children else child.tag for child in element.children]


def everything(element):
    return [each for child in element.children for each in (child, *everything(child))]


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\n a & b <= c \n", "a & b <= c"),
        (b"?a=1&b=2&amp;c&nbsp;", "?a=1&b=2&c&nbsp;"),
        (b"&amp;lt;&lt;&quot;&apos;", "&lt;<\"'"),
        (b"caf\xe9 caf\xc3\xa9", "café café"),
        (b"&#195;&#169; &#233; &#x20AC;", "é é €"),
        (b"1<!-- </a> -->2", "12"),
        (b"<![CDATA[<b>&amp;</a>]]>", "<b>&amp;</a>"),
    ],
)
def test_text_is_read_as_the_stock_parsers_read_it(raw, text):
    document = parse(b"<a>" + raw + b"</a>")
    assert (document.get("a"), document.flaws) == (text, [])


def test_any_number_of_roots_with_lines_and_attributes():
    document = parse('<?xml version="1.0"?>\n<a>\n<b Name="x&amp;y" />\n</a >\n<!-- <z/>\n-->\n<a>2</a>')
    assert outline(document) == [("a", ["b"]), "a"]
    assert [each.line for each in everything(document)] == [2, 3, 7]
    assert document.root("a").find("b").attribute("name") == "x&y"
    assert document.get("a") == "2"


def test_an_unclosed_element_loses_nothing_after_it():
    document = parse("<a>\n<b>1\n<c>2</c>\n</d></a>")
    assert outline(document) == [("a", ["b", "c"])]
    flaws = [(flaw.element.line, flaw.problem) for flaw in document.flaws]
    assert flaws == [(2, "<b> is never closed"), (4, "</d> closes nothing")]


def test_a_programs_output_runs_to_its_end_tag():
    document = parse("<result><stderr_out></result><!-- <x></stderr_out><name>n</name></result>")
    assert (outline(document), document.flaws) == ([("result", ["stderr_out", "name"])], [])


def test_tags_may_be_read_in_any_case():
    assert parse("<Name>Mixed</NAME>", any_case=True).get("name") == "Mixed"
    assert len(parse("<Name>Mixed</NAME>").flaws) == 2


def test_text_between_elements_is_found():
    document = parse("<a>\n<b>1</b> <!-- no -->\n\n x < y \n<c/>\nz</a>")
    assert list(document.root("a").strays()) == [(4, "x < y"), (6, "z")]


@pytest.mark.parametrize(("text", "said"), [("<html/>", "line 1: there is no <a>"), ("<a>\n<b>", "line 2: it ends")])
def test_a_root_must_be_there_whole(text, said):
    with pytest.raises(MarkupError, match=said):
        parse(text).root("a")


def test_each_element_is_written_on_its_own_line():
    written = block("a", leaves(b=1, c=0.5, d=True, e=False, f=None, g="<x>\n\3"))
    assert written == "<a>\n<b>1</b>\n<c>0.500000</c>\n<d/>\n<g>&lt;x&gt;&#10;\ufffd</g>\n</a>\n"


@seeded
@given(st.text() | scraps)
def test_any_text_comes_back_from_a_leaf(text):
    document = parse(leaf("a", text).encode())
    assert (outline(document), document.flaws) == (["a"], [])
    assert document.get("a").strip() == markup.writable(text).strip()


@seeded
@given(scraps)
def test_verbatim_text_cannot_break_out(text):
    document = parse(block("a", verbatim("body", text), leaf("b", 1)))
    assert (outline(document), document.flaws) == ([("a", ["body", "b"])], [])


@seeded
@given(scraps)
def test_any_scraps_are_read_with_a_flaw_for_each_unclosed_element(text):
    document = parse(text)
    elements = everything(document)
    assert [each for each in elements if not each.closed] == [
        f.element for f in document.flaws if f.element in elements
    ]
    assert [each.line for each in elements] == sorted(each.line for each in elements)
    for each in elements:
        assert "\ud800" not in each.text


HOSTILE = ["<a>", "</a>", "<a>\n</b>", "<a ", "<", "<body>", "<!--", "<!---->", "<![CDATA[", "&#1", "&#10;", "<b/>x\n"]


def read_all(text):
    document = parse(text)
    return [(each.line, each.text, each.attribute("x")) for each in document.children], list(document.strays())


def cost(text):
    """Calls made, and memory at its peak."""
    calls = iter(range(sys.maxsize))
    tracemalloc.start()
    sys.setprofile(lambda *_: next(calls))
    try:
        read_all(text)
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return next(calls), peak


@pytest.mark.parametrize("piece", HOSTILE)
def test_cost_grows_in_proportion_to_hostile_input(piece):
    for small, large in zip(cost(piece * 300), cost(piece * 3000), strict=True):
        assert large < 20 * small


@pytest.mark.parametrize("piece", ["<body>", "<a ", "<![CDATA["])
def test_a_large_hostile_input_is_read_to_its_end(piece):
    """Counting calls misses a search that starts afresh each time. At this size, that would not end."""
    text = (piece + "\n" * 100) * 100_000
    assert parse(f"<z>1</z>{text}").get("z") == "1"


@pytest.mark.parametrize("run", ["a", " ", "a ", " a=", "&#1", "< "])
def test_a_long_run_that_ends_in_nothing_is_not_tried_again_from_each_character(run):
    """At this size, that would not end."""
    text = run * 500_000
    assert len(list(parse(f"<a{text}<!DOCTYPE{text}").strays())) == 1
    assert parse(f"<z {text.replace('<', '')}>").children[0].attribute("b") is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<a>\n" * 50_000 + "</a>" * 50_000, "line 257: more than 256 of its tags are open at once"),
        ("<a>" + "</b>\n" * 50_000 + "</a>", "line 10001: more than 10,000 of its tags do not pair up"),
        ("<a>" + "<b/>" * 4_000_000 + "</a>", "line 1: it has more than 4,000,000 tags"),
    ],
    ids=["deep", "unpaired", "many"],
)
def test_past_a_limit_it_is_refused_with_that_cause(text, said):
    document = parse(text)
    assert document.flaws == [document.excess]
    with pytest.raises(MarkupError, match=said):
        document.root("a")


def test_nesting_up_to_the_limit_is_read():
    assert parse("<a>" * markup.MOST_OPEN + "</a>" * markup.MOST_OPEN).flaws == []


def test_lines_are_right_far_into_a_file():
    assert [each.line for each in parse("<a>1</a>\n<b/>\n" * 1000).children] == list(range(1, 2001))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_that_an_editor_has_saved_again(encoding):
    assert parse("<a>\r\n<b>café</b></a>".encode(encoding)).root("a").get("b") == "café"


class Part(Struct):
    name: str


class Whole(Struct, kw_only=True):
    name: str
    count: int = 7
    size: float | None = None
    on: bool = False
    parts: list[Part] = field(default_factory=list, name="part")
    signature: Verbatim = ""
    note: Annotated[str, Local] = ""


def whole(inside):
    return codec.read(parse(f"<whole><name>n</name>\n{inside}</whole>").root("whole"), Whole)


@pytest.mark.parametrize(
    ("inside", "values"),
    [
        ("<count>3.000000</count><size>1e3</size><on/>", {"count": 3, "size": 1000, "on": True}),
        ("<count>1</count><count>2</count><on>0</on>", {"count": 2}),
        ("<count></count><size>nan</size><size>1e999</size>", {}),
        ("<other><count>1</count></other><note>x</note>", {}),
        ("<part><name>a</name></part><part><name>b</name></part>", {"parts": [Part("a"), Part("b")]}),
        ("<signature>\n&amp;\n<x/>\n</signature>", {"signature": "&amp;\n<x/>"}),
    ],
)
def test_records_are_read_by_their_tags(inside, values):
    assert whole(inside) == Whole(name="n", **values)


@pytest.mark.parametrize(
    ("inside", "said"),
    [
        ("<count>many</count>", "line 2: <count> holds `many`, not a number"),
        ("<count>1e30</count>", "line 2: <count> is out of range"),
        ("<count>1", "line 2: <count> is never closed"),
        ("<part><name> </name></part>", "line 2: <part> has no <name>"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_with_its_line(inside, said):
    with pytest.raises(MarkupError, match=said):
        whole(inside)


names = scraps.map(str.strip).filter(bool)


@seeded
@given(
    st.builds(
        Whole,
        name=names,
        count=st.integers(-(1 << 53), 1 << 53),
        size=st.none() | st.integers(0, 1 << 50).map(lambda eighths: eighths / 8),
        on=st.booleans(),
        parts=st.lists(st.builds(Part, names), max_size=3),
        signature=st.sampled_from(["", "12ab\n34cd\n."]),
    )
)
def test_a_record_comes_back_as_it_was_written(record):
    assert codec.read(parse(codec.write("whole", record)).root("whole"), Whole) == record
