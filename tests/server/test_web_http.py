"""Downloads, and the limits that hold for every route."""

import gzip
import hashlib
import logging
import random

import psutil
import pytest

from stoker._server import address
from stoker._server.engine import LARGEST_REQUEST_BYTES
from stoker._server.web import routes, scheduler
from stoker._store import Layout, Site
from stoker._wire.reply import read_reply
from stoker._wire.urls import scheduler_urls
from tests.support.command import eventually

DATA = random.Random(1).randbytes(1_500_000)
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.mark.parametrize("files", ["folder", "s3"])
def test_downloads_with_ranges(serve, request, tmp_path, files):
    url = request.getfixturevalue("s3_url") if files == "s3" else None
    site = Site.open(Layout(tmp_path / "project"), create=True, files=url)
    (source := tmp_path / "source").write_bytes(DATA)
    for key in (f"in/{SHA256}", f"code/{'a' * 64}", "up/1/0"):
        site.blobs.put(key, source)
    served, path = serve(site), f"download/{SHA256}/page.html"

    whole = served.ask(path)
    assert (whole.status, whole.headers["Content-Type"]) == (200, "application/octet-stream")
    assert whole.body == DATA
    assert served.ask(path, method="HEAD").headers["Content-Length"] == str(len(DATA))
    for asked, start, end in [("7-", 7, len(DATA)), ("2-4", 2, 5), ("-3", len(DATA) - 3, len(DATA))]:
        part = served.ask(path, headers={"Range": f"bytes={asked}"})
        assert (part.status, part.headers["Content-Range"]) == (206, f"bytes {start}-{end - 1}/{len(DATA)}")
        assert part.body == DATA[start:end]
    for asked in (f"bytes={len(DATA)}-", "bytes=5-2", "lines=1-"):
        assert served.ask(path, headers={"Range": asked}).status == 416
    for other in (f"{'a' * 64}/x", "..%2Fup%2F1%2F0/x", "../project.db", f"{SHA256}/../../project.db"):
        assert served.ask(f"download/{other}").status == 404


def test_a_proxy_may_strip_the_path_of_the_public_url_or_not(serve):
    served = serve(url="https://example.org/a/b/")
    for prefix in ("", "a/b/"):
        assert scheduler_urls(served.ask(prefix).body) == ["https://example.org/a/b/cgi"]
        assert served.ask(f"{prefix}cgi", b"").root.tag == "scheduler_reply"


def test_an_oversized_request_gets_the_protocols_own_error(served):
    reply = read_reply(served.ask("cgi", b" " * (LARGEST_REQUEST_BYTES + 1_000_000)).body, 0)
    assert "large" in reply.messages[0].text
    assert reply.request_delay > 0


def test_large_requests_share_a_bound_that_does_not_hold_up_ordinary_ones(served, monkeypatch):
    monkeypatch.setattr(scheduler, "_MOST_HELD_BYTES", 0)
    assert read_reply(served.ask("cgi", b" " * 1_000_000).body, 0).project_is_down
    assert not read_reply(served.ask("cgi", b" " * 10_000).body, 0).project_is_down


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nHost: a\r\n",
        b"POST /cgi HTTP/1.1\r\nHost: a\r\nContent-Length: 9000\r\n\r\n" + b" " * 5000,
        b"POST /nowhere HTTP/1.1\r\nHost: a\r\nContent-Length: 9000\r\n\r\n",
    ],
    ids=["silent", "in its headers", "in its body", "after its refusal"],
)
def test_a_peer_that_stalls_is_dropped(serve, monkeypatch, sent):
    monkeypatch.setattr(routes, "PATIENCE_S", 0.2)
    with serve().connect() as peer:
        peer.sendall(sent)
        while peer.recv(4096):  # a time-out fails the test
            pass


def test_a_peer_that_stops_reading_is_dropped(serve, monkeypatch, tmp_path):
    monkeypatch.setattr(address, "_DEAF_PEER_S", 1)
    served = serve()
    (source := tmp_path / "source").write_bytes(DATA * 10)
    served.site.blobs.put(f"in/{SHA256}", source)
    with served.connect() as peer:
        peer.sendall(f"GET /download/{SHA256}/x HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        assert peer.recv(12) == b"HTTP/1.1 200"

        def is_served():
            return peer.getsockname() in [each.raddr for each in psutil.Process().net_connections()]

        assert is_served()
        eventually(lambda: not is_served(), "the server to hang up")


def test_no_secret_reaches_the_log(served, caplog):
    caplog.set_level(logging.DEBUG)
    key = served.create()
    served.call("am_get_info", account_key=key)
    with served.connect() as peer:
        peer.sendall(f"GET /am_get_info.php?account_key={key} and more HTTP/9\r\n\r\n".encode())
        assert b" 400 " in peer.recv(4096)
    assert "New account 1: Ada" in caplog.text
    assert key not in caplog.text


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_compressed_body_gets_the_protocols_own_error(served, encoding):
    headers = {"Content-Encoding": encoding}
    for body in (gzip.compress(b"<scheduler_request></scheduler_request>"), b"not what it is said to be"):
        assert served.ask("cgi", body, headers).root.get("message").startswith("Error in request message")
        assert "cannot be read" in served.ask("file_upload_handler", body, headers).root.get("message")
