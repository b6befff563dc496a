"""Reading a scheduler's reply."""

import contextlib
import random

import pytest

from stoker._wire.reply import UnreadableReply, read_reply
from stoker._wire.soundness import record_problem
from stoker._wire.urls import scheduler_urls
from tests.wire.samples import captured


def problems(reply):
    records = (*reply.files, *reply.versions, *reply.workunits, *reply.results)
    return list(filter(None, map(record_problem, records)))


def test_asking_too_soon_is_not_a_refusal():
    reply = read_reply(captured("43"), 0)
    assert (reply.too_recent, reply.is_refusal, reply.request_delay) == (True, False, 7)


def test_replies_of_public_projects_are_sound(their_files):
    replies = {path.stem: read_reply(path.read_bytes(), 0) for path in (their_files / "sched_reply").glob("*.xml")}
    assert not any(problems(reply) or reply.is_refusal for reply in replies.values())
    assert len(replies["seti-707-with-jobs"].results) == 4
    assert replies["cas-701"].resources_without_apps == ["NVIDIA", "ATI", "intel_gpu"]
    assert len(replies["seti-611"].project_files.files) == 4


def test_no_part_of_a_reply_passes_for_the_whole():
    body = captured("11").rstrip()
    for size in range(0, len(body), 97):
        with pytest.raises(UnreadableReply):
            read_reply(body[:size], 0)


def test_a_mangled_reply_is_read_or_refused_and_nothing_else():
    lines, generator, read = captured("11").splitlines(), random.Random(3), 0
    junk = [b"", b"<", b"\xff\x00", b"<![CDATA[", b"<url>http://[</url>", b"<nbytes>1e999</nbytes>", b"<coproc/>"]
    for _ in range(300):
        mangled = list(lines)
        for _ in range(3):
            mangled[generator.randrange(len(lines))] = generator.choice([*junk, generator.choice(lines)])
        with contextlib.suppress(UnreadableReply):
            problems(read_reply(b"\n".join(mangled), 0))
            read += 1
    assert 0 < read < 300


def test_a_flood_of_tags_is_refused():
    with pytest.raises(UnreadableReply, match="more than 1,000,000 tags"):
        read_reply(b"<scheduler_reply>" + b"<a>" * 1_000_000 + b"</scheduler_reply>", 0)


@pytest.mark.parametrize(("sent", "taken"), [("-5", 0), ("1e200", 28 * 86400), ("nan", 0)])
def test_a_delay_is_bounded(sent, taken):
    body = f"<scheduler_reply><request_delay>{sent}</request_delay></scheduler_reply>"
    assert read_reply(body.encode(), 0).request_delay == taken


def test_a_master_page_names_schedulers_in_two_ways():
    page = b'<!-- <scheduler> http://a/cgi </scheduler> -->\n<link rel="boinc_scheduler" href="https://b/c?x&amp;y">'
    assert scheduler_urls(page + page) == ["http://a/cgi", "https://b/c?x&y"]
