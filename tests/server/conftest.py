"""A project served in this process, on a loop in another thread, and the plain HTTP that a test speaks to it."""

import asyncio
import contextlib
import http.client
import os
import re
import socket
import threading
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from stoker._abi.markup import parse
from stoker._server import passwords
from stoker._server.main import serving
from stoker._server.settings import Settings
from stoker._wire.accounts import password_hash


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def root(self):
        assert self.status == 200, self
        [root] = parse(self.body).children
        return root


class Served:
    def __init__(self, site, server):
        self.site, self.server = site, server
        self.url, self.port = server.url, server.port

    def ask(self, path, body=None, headers=(), method=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=45)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), f"/{path}", body, dict(headers))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def form(self, path, **fields):
        return self.ask(path, urlencode(fields), {"Content-Type": "application/x-www-form-urlencoded"})

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=45)

    def call(self, page, address=None, **fields):
        """A web call's root element. `address` is what a proxy would say of the caller."""
        headers = {"X-Forwarded-For": address} if address else {}
        return self.ask(f"{page}.php?{urlencode(fields)}", headers=headers).root

    def create(self, email="ada@example.org", password="secret", name="Ada", **more):
        """The key, or the number of the error."""
        fields = {"email_addr": email, "passwd_hash": password_hash(email, password), "user_name": name}
        return _key_or_error(self.call("create_account", **fields, **more))

    def look_up(self, email="ada@example.org", password="secret", **more):
        fields = {"email_addr": email, "passwd_hash": password_hash(email, password)}
        return _key_or_error(self.call("lookup_account", **fields, **more))

    def with_db(self, work, *arguments, **options):
        with self.site.connect() as db, db.transaction():
            return work(db, *arguments, **options)


def _key_or_error(root):
    return root.get("authenticator") or int(root.get("error_num"))


@pytest.fixture
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve(request, monkeypatch, caplog, no_proxy):
    """`serve(accounts="invite")` serves a new project on SQLite, or the site given. Passwords are hashed cheaply."""
    monkeypatch.setattr(passwords, "COST", 16)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stack = contextlib.AsyncExitStack()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

    def start(site=None, **settings):
        site = site or request.getfixturevalue("sqlite_site")
        return Served(site, run(stack.enter_async_context(serving(site, Settings(port=0, **settings)))))

    yield start
    run(stack.aclose())
    run(loop.shutdown_default_executor())
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert not [record.getMessage() for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def start_server(stoker, no_proxy):
    """`stoker server` as a process, on any free port, in `stoker`'s folder. What it returns has the `url`."""

    def start(*flags):
        server = stoker.start("server", "--port", 0, *flags)
        server.says("Serving ")
        server.url = re.search(r'Serving .* at (http[^\s"]+)', server.output)[1]
        return server

    return start
