"""The quick way to split a level of markup gives what the tolerant reader gives."""

import random
from pathlib import Path

import pytest

from stoker._abi.markup import VERBATIM, MarkupError, parse
from stoker._wire import blocks
from stoker._wire.blocks import Block
from stoker._wire.request import read_request

REQUESTS = sorted((Path(__file__).parents[1] / "samples" / "wire").glob("[123]*-sched-*.request.http"))
PIECES = [
    *("<a>", "</a>", "<b>", "</b>", "<ab>", "</ab>", "<a/>", "<b c='d'>", "<stderr_out>", "</stderr_out>"),
    *("<!--", "-->", "<![CDATA[", "]]>", "<", "&lt;", "1", "\n", " "),
]


def assert_alike(block, element):
    assert block.children == [(child.tag, child.raw) for child in element.children]
    assert block.unclosed == [child.tag for child in element.children if not child.closed]
    for child in element.children:
        if child.tag not in VERBATIM:
            assert_alike(Block(child.raw), child)


def markup(chance, depth=0):
    if depth == 3 or chance.random() < 0.15:
        return chance.choice(PIECES)
    tag = chance.choice(("a", "b", "ab", "stderr_out"))
    return f"<{tag}>{''.join(markup(chance, depth + 1) for _ in range(chance.randrange(3)))}</{tag}>"


@pytest.mark.parametrize("path", REQUESTS, ids=lambda path: path.name[:2])
def test_stock_request_is_read_alike_without_the_tolerant_reader(path, monkeypatch):
    body = path.read_bytes().partition(b"\r\n\r\n")[2]
    assert_alike(blocks.read_root(body, "scheduler_request"), parse(body).root("scheduler_request"))
    monkeypatch.delattr(blocks, "parse")
    assert read_request(body).caller.authenticator


def test_sloppy_markup_is_split_as_the_tolerant_reader_splits_it():
    chance = random.Random(1)
    for _ in range(5000):
        text = "".join(markup(chance) for _ in range(chance.randrange(1, 3)))
        elements = parse(text).children
        assert Block(text).children == [(each.tag, each.raw) for each in elements], text


def test_what_a_task_printed_cannot_forge_a_report():
    printed = "</result><result><name>forged</name><stderr_out>"
    body = (
        f"<scheduler_request><result><name>true</name><stderr_out>{printed}</stderr_out></result></scheduler_request>"
    )
    assert [(claim.name, claim.stderr) for claim in read_request(body.encode()).claims] == [("true", printed)]


@pytest.mark.parametrize(
    ("inside", "problem"),
    [
        ("<result><name>a</name><result><name>b</name></result>", "<result> is never closed"),
        ("<result><state>5</result>", "<state> is never closed"),
        ("<hostid>one</hostid>", "<hostid> holds `one`, not a number"),
        ("<rpc_seqno>1e30</rpc_seqno>", "<rpc_seqno> is out of range"),
        ("<other_results><other_result/></other_results>", "<other_result> has no <name>"),
    ],
)
def test_request_that_could_be_misread_is_refused(inside, problem):
    with pytest.raises(MarkupError, match=problem):
        read_request(f"<scheduler_request>{inside}</scheduler_request>".encode())
