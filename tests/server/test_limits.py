"""Past each of the server's limits: a clear refusal, and everyone else is still served."""

import contextlib
import http.client
import json
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from click.testing import CliRunner

from stoker._cli.root import root
from stoker._server import gate
from stoker._server.engine import LARGEST_REQUEST_BYTES
from stoker._store import accounts
from stoker._wire.backlog import Backlog
from stoker._wire.request import MOST_TAGS, read_request
from tests.server.conftest import Served
from tests.support.command import eventually
from tests.support.hosts import Host, Http, publish
from tests.support.net import captured

GET = b"GET /self_test HTTP/1.1\r\nHost: a\r\n\r\n"


def at(url):
    return Served(None, SimpleNamespace(url=url, port=urlsplit(url).port))


@pytest.fixture
def connect(serve, monkeypatch):
    """From an address on loopback, to a server that has four places."""
    monkeypatch.setattr(gate, "MOST_CONNECTIONS", 4)
    place = "127.0.0.1", serve().port
    with contextlib.ExitStack() as stack:
        yield lambda address: stack.enter_context(socket.create_connection(place, 45, (address, 0)))


def is_served(peer):
    with contextlib.suppress(ConnectionError):
        peer.sendall(GET)
        (response := http.client.HTTPResponse(peer)).begin()
        return response.read() and response.status == 200


def test_the_party_with_most_connections_gives_way(connect, caplog):
    greedy = [connect("127.0.0.2") for _ in range(5)]
    refusal = greedy.pop().recv(4096)
    assert refusal.startswith(b"HTTP/1.1 503") and b"too many connections" in refusal
    assert is_served(connect("127.0.0.3"))
    assert [bool(is_served(peer)) for peer in greedy] == [False, True, True, True]
    eventually(lambda: is_served(connect("127.0.0.2")), "its place to be free")
    assert caplog.text.count("All 4 connections are in use") == 1


def test_hosts_that_keep_an_idle_connection_leave_room_for_the_next(connect):
    first = connect("127.0.0.2")
    assert all(is_served(connect(f"127.0.0.{number}")) for number in range(3, 13))
    assert is_served(first)


def test_one_address_is_held_to_a_rate_with_a_status_that_stock_clients_retry(serve, monkeypatch):
    monkeypatch.setattr(gate, "REQUESTS", (3, 1000))
    monkeypatch.setattr(gate, "LONGEST_WAIT_S", 0.01)
    served = serve(behind_proxy=True)

    def statuses(**headers):
        return [served.ask("self_test", headers=headers).status for _ in range(4)]

    assert statuses(**{"X-Forwarded-For": "192.0.2.1"}) == [200, 200, 200, 503]
    assert statuses(**{"X-Forwarded-For": "192.0.2.2"})[0] == 200
    assert statuses() == [200] * 4


def test_many_hosts_behind_one_address_are_slowed_and_not_refused(serve, monkeypatch):
    monkeypatch.setattr(gate, "REQUESTS", (1, 0.05))
    served, began = serve(behind_proxy=True), time.monotonic()
    with ThreadPoolExecutor(5) as hosts:
        answers = hosts.map(lambda _: served.ask("self_test", headers={"X-Forwarded-For": "192.0.2.1"}), range(11))
    assert {answer.status for answer in answers} == {200}
    assert time.monotonic() - began >= 0.5


@pytest.mark.parametrize("printed", ["x" * 64_000, "[00:01<00:00] </result><result>" * 2000], ids=["bytes", "tags"])
def test_a_host_that_reports_too_much_at_once_is_heard_over_several_calls(served, monkeypatch, printed):
    monkeypatch.setattr("stoker._server.web.scheduler.LARGEST_REQUEST_BYTES", 1 << 20 if "x" in printed else 16 << 20)
    publish(served.site, 40)
    host = Host(Http(served.url), served.with_db(accounts.create_guest, "guest"), cores=40)
    while len(host.received) < 40:
        assert host.fetch(40)
    for task in list(host.tasks.values()):
        host.finish(task, stderr=printed)
    first = host.call()
    assert 0 < len(first.acks) < 40 and not (first.results or first.aborts or first.messages)
    while host.reports:
        assert host.call().acks
    query = "SELECT count(*) FROM job WHERE state = 'done'"
    eventually(lambda: served.with_db(lambda db: db.execute(query).fetchone())[0] == 40, "every job to be accepted")
    assert len(host.received) == 40


@pytest.mark.parametrize("piece_bytes", [1, 100, 7000])
def test_thinning_loses_no_task_however_the_request_arrives(piece_bytes):
    report = "<result>\n<name>t{}</name>\n<stderr_out>\n<result><name>x</name></result>" + "." * 500 + "</stderr_out>"
    reports = "".join(f"{report.format(number)}\n</result>\n" for number in range(100))
    body = f"<scheduler_request>\n{reports}<other_results>\n</other_results>\n</scheduler_request>\n".encode()
    backlog = Backlog(20_000, MOST_TAGS)
    assert all(backlog.add(body[start : start + piece_bytes]) for start in range(0, len(body), piece_bytes))
    request = read_request(backlog.whole())
    assert request.claims
    assert [claim.name for claim in request.claims] + request.held == [f"t{number}" for number in range(100)]


def test_a_stock_clients_request_is_thinned():
    body = captured("17-sched-report-2-ok-1-error.request")
    backlog, sent = Backlog(LARGEST_REQUEST_BYTES, most_tags=4), read_request(body)
    backlog.add(body)
    thinned = read_request(backlog.whole())
    assert (thinned.caller, thinned.claims) == (sent.caller, sent.claims[:1])
    assert thinned.held == [claim.name for claim in sent.claims[1:]] + sent.held


def test_a_server_that_may_open_few_files_keeps_some_for_itself(stoker, start_server):
    stoker._wrapper = ["prlimit", "--nofile=160"]
    served = at((server := start_server()).url)
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", served.port), 45, ("127.0.0.2", 0)))
        assert served.create() == served.look_up()
    assert "All 16 connections are in use" in server.output


def test_a_server_that_is_short_of_memory_and_time_refuses_what_is_too_much_and_goes_on(stoker, start_server):
    stoker.env["MALLOC_ARENA_MAX"] = "1"  # or each new thread would reserve 64 MiB of addresses
    server = start_server()
    pid, served = server.process.pid, at(server.url)
    key = served.create()
    room = psutil.Process(pid).memory_info().vms + (400 << 20)
    resource.prlimit(pid, resource.RLIMIT_AS, (room, room))
    resource.prlimit(pid, resource.RLIMIT_CPU, (60, 60))

    def wrapped(inside):
        return b"<scheduler_request>%s</scheduler_request>" % inside

    nested = MOST_TAGS // 2 - 2
    for page, body, cause in [
        ("cgi", bytes(3 * LARGEST_REQUEST_BYTES), "too large"),
        ("cgi", wrapped(b"<a>" * 5_000_000), "more than 200,000 tags"),
        ("cgi", wrapped(b"<a>" * nested + b"</a>" * nested), "open at once"),
        ("cgi", wrapped(b"<a/>" * (MOST_TAGS - 2)), "account key"),
        ("cgi", wrapped(b"<result><name>a</name>" * 700_000), "more than 200,000 tags"),
        ("cgi", wrapped(b"<hostid>%s</hostid>" % (b"9" * 8_000_000)), "account key|hostid"),
        ("file_upload_handler", b"<a>" * 5_000_000, "too long"),
        ("api/v1/batches", b"[" * 20_000_000, "token is missing"),
    ]:
        assert re.search(cause, served.ask(page, body).text), (page, body[:40])
    assert "too long" in served.form("am_set_info.php", account_key=key, global_prefs="x" * 2_000_000).text
    assert served.ask(f"?{'x' * 20_000}").status == 400
    assert served.ask("", headers={f"X-{number}": "x" for number in range(200)}).status == 400
    assert served.look_up() == key
    assert "Traceback" not in server.output


def test_an_operator_resets_a_password_and_may_keep_the_key(served):
    def reset(*words, typed="", status=0):
        result = CliRunner().invoke(
            root, ["account", "reset", *map(str, words), "--dir", str(served.site.layout.root)], typed
        )
        assert result.exit_code == status, result.output
        return result.output

    old = served.create()
    assert "not the full key" in reset(1, "--keep-key", typed="0" * 32, status=2)
    assert "no account 2" in reset(2, status=2)
    assert served.look_up() == old

    said = reset(1, "--keep-key", typed=old)
    assert served.look_up(password=re.search(r"the password (\w+)", said)[1]) == old != served.look_up()

    new = json.loads(reset(1, "--json"))
    assert served.look_up(password=new["password"]) == new["key"]
    keys = (old, accounts.weak_key(1, old), new["key"], new["weak_key"])
    assert [bool(served.with_db(accounts.authenticate, key)) for key in keys] == [False, False, True, True]


def test_a_name_must_fit_a_stock_clients_field_as_it_is_sent(served):
    assert served.create(name="&" * 52) == -188
    assert served.create(name="&" * 51) == served.look_up()
