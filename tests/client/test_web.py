import asyncio
import contextlib
import gzip
import socket
import threading
import time
from urllib.parse import quote, urlsplit

import pytest

from stoker._client.net.web import Web, WebError
from stoker._settings.records import Proxy
from tests.doubles.project import ALWAYS, Answer, cut_short, endless, stalled
from tests.support import net
from tests.support.net import Relay

rig = net.rig

LIMIT = 1 << 20
PACKED = {"Content-Encoding": "gzip"}


def get(rig, url):
    return rig.run(rig.web.get(url, limit=LIMIT))


def refusal(rig, url):
    with pytest.raises(WebError) as caught:
        get(rig, url)
    return str(caught.value)


def moved(to, status=301):
    return Answer(status=status, headers={"Location": to})


@pytest.fixture
def secure(projects, rig):
    project = projects("secure", https=True)
    (rig.root / "ca-bundle.crt").write_bytes(project.certificate.read_bytes())
    return project


@pytest.fixture
def relay(rig):
    relays = []

    def start(project):
        relays.append(Relay(rig, urlsplit(project.url).port))
        return relays[-1]

    yield start
    for each in relays:
        each.server.close()


def test_a_call_names_the_client_keeps_no_cookie_and_gives_the_servers_date(rig, project):
    project.replace("master", Answer(gzip.compress(b"hello"), headers=PACKED | {"Set-Cookie": "who=1"}))
    answer = get(rig, project.url)
    get(rig, project.url)
    assert answer.body == b"hello"
    assert answer.date == pytest.approx(time.time(), abs=60)
    headers = project.calls[1].headers
    assert headers["User-Agent"].startswith("BOINC client (") and "stoker/" in headers["User-Agent"]
    assert "Cookie" not in headers


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (endless, "the answer is longer than 1,048,576 bytes"),
        (lambda _: Answer(gzip.compress(bytes(8 * LIMIT)), headers=PACKED), "longer than 1,048,576 bytes"),
        (lambda _: Answer(gzip.compress(b"x"), headers=PACKED, endless=True), "goes on after its compressed data"),
        (lambda _: Answer(gzip.compress(b"x" * 99)[:-6], headers=PACKED), "cut short"),
        (lambda _: Answer(b"not packed", headers=PACKED), "compression is broken"),
        (lambda _: Answer(b"x", headers={"Content-Encoding": "br"}), "not asked for"),
        (cut_short(10), "cut short"),
        (lambda _: Answer(status=503), "127.0.0.1 answered HTTP 503 Service Unavailable"),
        (lambda _: Answer(headers={"Content-Length": "many"}), "is not HTTP"),
        (lambda _: moved("file:///no/such/file"), "the address of a redirect is not an http or https one"),
        (lambda _: moved("http://["), "the address of a redirect is not valid"),
        (lambda _: moved("http://][]@"), "the address of a redirect is not valid"),
        (lambda _: moved("lookup_account.php"), "more than 10 redirects"),
    ],
)
def test_a_bad_answer_is_refused_with_its_cause_and_without_the_secret(rig, project, change, cause):
    project.damage("account", change, ALWAYS)
    said = refusal(rig, f"{project.url}lookup_account.php?passwd_hash=secret")
    assert cause in said
    assert "secret" not in said
    assert b"<scheduler>" in get(rig, project.url).body


def test_an_address_that_is_not_http_or_has_no_server(rig, tmp_path):
    for url in (tmp_path.as_uri(), "", "http://", "no scheme"):
        assert refusal(rig, url) == "the address is not an http or https one"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = refusal(rig, f"http://127.0.0.1:{deaf.getsockname()[1]}/")
    assert said == "cannot connect to 127.0.0.1: Connection refused"


def test_silence_ends_a_call_before_and_after_the_headers(rig, project):
    rig.context.options.http_transfer_timeout = 0.2
    project.damage("master", stalled(5, threading.Event()))
    assert refusal(rig, project.url) == "127.0.0.1 was silent for 0.2 s"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert refusal(rig, f"http://127.0.0.1:{mute.getsockname()[1]}/") == "127.0.0.1 was silent for 0.2 s"


async def drip(reader, writer):
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        while True:
            writer.write(b".")
            await writer.drain()
            await asyncio.sleep(0.01)


def test_an_answer_that_drips_is_ended(rig):
    rig.context.options.http_transfer_timeout = 0.5
    with contextlib.closing(rig.run(asyncio.start_server(drip, "127.0.0.1", 0))) as server:
        said = refusal(rig, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")
    assert said == "the answer took longer than 1.5 s"


def test_a_download_that_all_but_stands_still_is_ended(rig, monkeypatch):
    async def download(port):
        async with rig.web.open(f"http://127.0.0.1:{port}/", {}) as response:
            await response.whole(LIMIT)

    monkeypatch.setattr("stoker._client.net.exchange._LEAST_BYTES_PER_S", 1000)
    rig.context.options.http_transfer_timeout = 1
    slow = pytest.raises(WebError, match="sent less than 1000 bytes a second")
    with contextlib.closing(rig.run(asyncio.start_server(drip, "127.0.0.1", 0))) as server, slow:
        rig.run(download(server.sockets[0].getsockname()[1]))


def test_a_certificate_must_be_trusted(rig, projects):
    assert "certificate of 127.0.0.1 is not trusted" in refusal(rig, projects("stranger", https=True).url)


def test_the_environment_can_name_what_to_trust_and_a_broken_bundle_is_said(rig, projects, monkeypatch):
    project = projects("secure", https=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(project.certificate))
    (rig.root / "ca-bundle.crt").write_text("nonsense")
    assert b"<scheduler>" in get(rig, project.url).body
    assert rig.said[0].startswith("ca-bundle.crt is not used")


@pytest.mark.parametrize("status", [301, 302, 308])
def test_a_post_survives_a_move_to_https(rig, project, secure, status):
    project.replace("scheduler", moved(f"{secure.url}cgi", status))
    secure.replace("scheduler", "heard")
    assert rig.run(rig.web.post(f"{project.url}cgi", b"request", limit=LIMIT)).body == b"heard"
    assert [(call.method, call.body) for call in secure.calls] == [("POST", b"request")]


def test_a_call_never_follows_https_to_http(rig, project, secure):
    secure.replace("master", moved(project.url))
    assert "from https to http" in refusal(rig, secure.url)
    assert project.calls == []


def http_proxy(relay, **more):
    login = {"http_user_name": relay.user, "http_user_passwd": relay.password} | more
    return Proxy(use_http_proxy=True, http_server_name="127.0.0.1", http_server_port=relay.port, **login)


def socks_proxy(relay, **more):
    login = {"socks5_user_name": relay.user, "socks5_user_passwd": relay.password} | more
    return Proxy(use_socks_proxy=True, socks_server_name="127.0.0.1", socks_server_port=relay.port, **login)


@pytest.mark.parametrize(
    ("settings", "site", "asked"),
    [
        (http_proxy, "project", "GET"),
        (http_proxy, "secure", "CONNECT"),
        (socks_proxy, "project", "SOCKS"),
        (socks_proxy, "secure", "SOCKS"),
    ],
)
def test_a_call_goes_through_a_proxy_with_a_login(rig, relay, request, settings, site, asked):
    project = request.getfixturevalue(site)
    rig.context.options.proxy = settings(proxy := relay(project))
    assert b"<scheduler>" in get(rig, project.url).body
    assert proxy.asked == [asked]
    assert "Authorization" not in project.calls[0].headers


def test_a_proxy_that_refuses_is_named_and_not_gone_round(rig, relay, secure):
    proxy = relay(secure)
    rig.context.options.proxy = http_proxy(proxy, http_user_passwd="mistyped")
    assert refusal(rig, secure.url) == "the proxy answered HTTP 407 Proxy Authentication Required"
    rig.context.options.proxy = socks_proxy(proxy, socks5_user_passwd="mistyped")
    assert refusal(rig, secure.url) == "the SOCKS proxy failed: Username and password authentication failure"
    rig.context.options.proxy.socks_server_port += 1 << 16
    assert refusal(rig, secure.url) == "the proxy's address is not valid"
    assert secure.calls == []


def test_the_file_goes_before_the_manager_and_that_before_the_environment(rig, relay, project, monkeypatch):
    inherited, managed, configured = relays = [relay(project) for _ in range(3)]

    def used():
        get(rig, project.url)
        return [len(each.asked) for each in relays]

    monkeypatch.setenv("all_proxy", f"socks5://{Relay.user}:{quote(Relay.password)}@127.0.0.1:{inherited.port}")
    assert used() == [1, 0, 0]
    monkeypatch.setenv("no_proxy", "example.org,127.0.0.1")
    rig.run(rig.web.close())
    rig.web = Web(rig.context)  # the environment is read once
    assert used() == [1, 0, 0]
    rig.context.state.save(socks_proxy(managed))
    assert used() == [1, 1, 0]
    rig.context.options.proxy = socks_proxy(configured, no_proxy="27.0.0.1, 127.0.0.1:1")
    assert used() == [1, 1, 1]
    rig.context.options.proxy = socks_proxy(configured, no_proxy=f"example.org, {project.url}")
    assert used() == [1, 1, 1]
