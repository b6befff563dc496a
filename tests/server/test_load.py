"""The benchmarks' load generator, on a real server and on pages that mislead it."""

import http.server
import threading

import pytest

from benchmarks import load
from benchmarks.load import Generator, Load, LoadError
from stoker._store import accounts
from tests.support.hosts import publish


@pytest.fixture
def key(served):
    return served.with_db(accounts.create_guest, "load")


def test_every_call_reports_and_gets_as_many_as_were_asked(served, key):
    publish(served.site, 100)
    outcome = Generator([served.url], key, Load(k=3, hosts=4, rounds=2)).run()
    assert (outcome.calls, outcome.acknowledged, outcome.given, outcome.shortfall) == (8, 24, 24, None)
    with served.site.connect() as db:
        outcomes = dict(db.execute("SELECT outcome, count(*) FROM attempt GROUP BY outcome").fetchall())
        assert (outcomes, db.execute("SELECT count(*) FROM host").fetchone()) == ({"succeeded": 24, None: 12}, (4,))


def test_it_says_so_when_the_jobs_run_out(served, key):
    publish(served.site, 6)
    shortfall = Generator([served.url], key, Load(hosts=4)).run().shortfall
    assert "Only 2 of 4 replies" in shortfall and "4 results and 2 jobs" in shortfall


def test_it_ends_with_the_servers_words_for_a_wrong_key_and_when_its_time_is_up(served):
    with pytest.raises(LoadError, match=r"No host got a job.*account key"):
        Generator([served.url], "wrong", Load(hosts=1)).run()
    with pytest.raises(LoadError, match="not done in 0 s"):
        Generator([served.url], "wrong", Load(seconds=0))


@pytest.mark.parametrize(
    "url",
    [
        "http://192.0.2.1/",
        "http://127.0.0.1.invalid/",
        "http://127.0.0.1@a.invalid/",
        "http://0.0.0.0/",
        "127.0.0.1",
        "",
    ],
)
def test_only_loopback_passes_for_an_address(url):
    with pytest.raises(LoadError, match="on loopback"):
        load.loopback(url)
    assert load.loopback("http://localhost:81/a/") == ("127.0.0.1", 81, "/a/")


@pytest.mark.parametrize(("status", "words"), [(200, "on loopback"), (302, "is not followed")])
def test_neither_a_master_page_nor_a_redirect_leads_it_elsewhere(status, words):
    """Elsewhere is this same server, under a name that the generator must refuse."""
    asked = []

    class Misleading(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(status)
            self.send_header("Location", elsewhere := f"http://127.1:{self.server.server_port}/elsewhere")
            self.end_headers()
            self.wfile.write(f"<scheduler>{elsewhere}</scheduler>".encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Misleading) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with pytest.raises(LoadError, match=words):
                Generator([f"http://127.0.0.1:{server.server_port}"], "key", Load())
        finally:
            server.shutdown()
    assert asked == ["/"]


def test_an_answer_that_is_cut_short_is_an_error():
    class Cutting(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\n<scheduler>")

    with http.server.HTTPServer(("127.0.0.1", 0), Cutting) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(LoadError, match="IncompleteRead"):
            Generator([f"http://127.0.0.1:{server.server_port}"], "key", Load())
