"""`stoker server` and `stoker account`, as they are typed."""

import json
import re
import signal
import socket
import ssl
import urllib.request

import pytest

from stoker._model.errors import InputError, StateError
from stoker._server import main
from stoker._server.settings import Admission, Settings, public_url, recall
from stoker._store import Layout, Site, accounts, get_setting
from tests.doubles.project.keys import tls_context
from tests.support.command import until
from tests.support.hosts import Host, Http, publish


def test_one_command_gives_a_running_project_and_says_what_to_do_next(stoker, start_server):
    server = start_server("--dir", "p")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", server.url)
    with urllib.request.urlopen(server.url) as page:
        assert f"<scheduler>{server.url}cgi</scheduler>" in page.read().decode()
    assert "stoker submit BATCH.toml --dir p" in server.output
    assert f"boinccmd --create_account {server.url} EMAIL PASSWORD NAME" in server.output
    assert stoker.json("status", "--dir", "p")["server"] == {"running": True, "url": server.url, "hosts": 0}

    assert "Another `stoker server` is already running" in stoker("server", "--dir", "p", status=2)
    assert "Use `stoker submit`" in stoker("run", "--dir", "p", "--", "true", status=2)
    server.process.terminate()
    assert server.ends().endswith("Stopped.\n")
    assert stoker("status", "--dir", "p").splitlines() == [
        "There is no batch yet. `stoker submit` adds one.",
        "No server is running. 0 hosts so far.",
    ]


def test_a_server_does_not_start_beside_a_run(stoker):
    stoker.start("run", *stoker.commands(f"echo $$ > pid; {until('go')}"))
    stoker.pid("pid")
    assert "A `stoker run` is running" in stoker("server", "--port", 0, status=2)


def test_settings_are_remembered_and_a_new_url_is_said_aloud(stoker, start_server):
    first = start_server("--name", "Alpha", "--url", "http://Old.invalid/a", "--no-url-check", "--json")
    first.says("Without HTTPS")
    first.process.send_signal(signal.SIGINT)
    started, *_ = map(json.loads, first.ends(130).splitlines())
    assert (started["url"], started["accounts"]) == ("http://old.invalid/a/", "invite")

    second = start_server("--url", "https://new.invalid", "--no-url-check")
    second.says("has changed from http://old.invalid/a/ to https://new.invalid/. Attached hosts still call the old one")
    assert "Serving Alpha at" in second.output
    assert f"EMAIL PASSWORD 'NAME#{started['invitation_code']}'" in second.output


def greeting(site, **flags):
    """Starts a server as the command would, and stops it at once."""
    heard = []

    def greet(greeting):
        heard.append(greeting)
        signal.raise_signal(signal.SIGTERM)

    main.run(site, recall(site, {"port": 0} | flags), True, greet)
    return heard[0]


@pytest.fixture
def free_port():
    """Bound, so that it is nobody else's, but not listening."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_a_flag_that_is_left_out_keeps_its_value(site, free_port):
    url = f"http://127.0.0.1:{free_port}/under/"
    greeting(site, port=free_port, url=url, name="Alpha", accounts="closed", behind_proxy=True)
    expected = Settings(port=free_port, url=url, name="Alpha", accounts=Admission.CLOSED, behind_proxy=True)
    assert recall(site, {}) == expected
    on_any_port = greeting(site, url="", behind_proxy=False)
    assert on_any_port.earlier_url == url
    assert recall(site, {}) == Settings(port=on_any_port.server.port, name="Alpha", accounts=Admission.CLOSED)


def test_a_url_that_leads_elsewhere_stops_the_server_and_is_not_remembered(serve, sqlite_site, free_port, tmp_path):
    other = serve(Site.open(Layout(tmp_path / "other"), create=True))
    faults = {
        f"http://127.0.0.1:{free_port}/": "no connection could be made (Connection refused)",
        other.url: "the answer came from something else",
        f"{other.url}below/": "the answer was HTTP 404",
        other.url.replace("http", "https"): "what answers there does not speak HTTPS",
    }
    for url, fault in faults.items():
        with pytest.raises(StateError, match=re.escape(f"asked for {url}self_test: {fault}.")) as raised:
            greeting(sqlite_site, url=url, accounts="open")
        assert "--no-url-check" in str(raised.value)
    assert recall(sqlite_site, {}) == Settings(name="stoker")


def test_servers_of_one_postgresql_project_vouch_for_each_other(stoker, start_server, postgres_site):
    first = start_server("--dir", "project")
    second = greeting(postgres_site, url=first.url)
    assert (second.server.url, second.earlier_url, second.has_peers) == (first.url, None, True)
    assert stoker.json("status", "--dir", "project")["server"]["running"]
    first.process.terminate()
    first.ends()
    assert not greeting(postgres_site, url="").has_peers


def test_a_port_in_use(sqlite_site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StateError, match=f"Port {port} is in use on 127.0.0.1.*another --port"):
            greeting(sqlite_site, port=port)


def test_https(sqlite_site, tmp_path, stoker, start_server):
    tls_context(certificate := tmp_path / "cert.pem")
    tls_context(tmp_path / "other.pem")
    pair = {"tls_cert": str(certificate), "tls_key": str(tmp_path / "cert.key")}
    for flags, kind, words in [
        ({"tls_cert": str(certificate)}, InputError, "together"),
        (pair | {"tls_key": str(tmp_path / "other.key")}, InputError, "a matching pair"),
        (pair | {"tls_key": str(tmp_path / "none.key")}, InputError, "No such file"),
        (pair, StateError, "its certificate is not trusted .self.signed"),
    ]:
        with pytest.raises(kind, match=words):
            greeting(sqlite_site, **flags)

    stoker.env["SSL_CERT_FILE"] = str(certificate)
    url = start_server("--tls-cert", "cert.pem", "--tls-key", "cert.key").url
    with urllib.request.urlopen(url, context=ssl.create_default_context(cafile=certificate)) as page:
        assert "<scheduler>https://127.0.0.1:" in page.read().decode()


@pytest.mark.parametrize(
    "text",
    [
        "example.org",
        "ftp://example.org/",
        "http://user:word@example.org/",
        "http://example.org/?a=1",
        "http://example.org/a/../b",
        "http://example.org/{a}/",
        "http://example.org/-->",
        "http://example.org:99999/",
        "http://0.0.0.0:8000/",
        f"http://example.org/{'a' * 200}",
    ],
)
def test_what_cannot_be_a_public_url(text):
    with pytest.raises(ValueError):
        public_url(text)


def test_a_name_that_stock_clients_would_lose_makes_no_project(stoker):
    assert "stock clients lose a name with <" in stoker("server", "--name", "a<b", status=2)
    assert not list(stoker.folder.iterdir())


def test_the_account_commands(stoker, serve):
    served, where = serve(accounts=Admission.INVITE), ("--dir", "project")

    def ask(command, *words):
        return json.loads(stoker("account", command, *words, *where, "--json"))

    assert len(served.create(name="Ada", invite_code=ask("invite")["code"])) == 32
    assert ask("invite", "--renew")["code"] == served.with_db(get_setting, "invitation_code")
    added = ask("add", "Lab")
    assert served.with_db(accounts.authenticate, added["weak_key"]).name == "Lab"
    publish(served.site)
    assert Host(Http(served.url), added["key"]).fetch()
    stoker("account", "block", added["id"], *where)
    assert Host(Http(served.url), served.look_up()).fetch()
    assert served.with_db(accounts.authenticate, added["key"]) is None
    assert re.search(r"1 +Ada +ada@example.org +\S+\n2 +Lab +- +\S+ +blocked", stoker("account", "list", *where))
    assert "There is no account 3" in stoker("account", "block", 3, *where, status=2)
