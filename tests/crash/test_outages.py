"""PostgreSQL or S3 goes away under a real server, and comes back."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

import pytest

from stoker._store import Layout, Site
from tests.crash.scenes import Server
from tests.support.engines import PASSWORD
from tests.support.hosts import publish


class Relay:
    """Passes connections on from loopback. While it is cut, it ends every one."""

    def __init__(self, family, address):
        self._family, self._address = family, address
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._ends, self.is_cut = [], False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        while self._ends:
            with contextlib.suppress(OSError):
                self._ends.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.is_cut:
                    near.close()
                    continue
                (far := socket.socket(self._family)).connect(self._address)
                self._ends += near, far
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def one_result_unreported_and_one_not_uploaded(stoker, **places):
    with Server(stoker, Site.open(Layout(stoker.folder / ".stoker"), create=True, **places)) as server:
        publish(server.site, 2)
        host = server.host(cores=2)
        server.start()
        first, second = host.fetch(2)
        host.finish(first)
        yield server, host, second
        server.work_off(host)
        server.check_nothing_was_lost(2)
        assert PASSWORD not in server.output


def test_postgres_goes_away(stoker, postgres_server, postgres_url):
    with contextlib.closing(Relay(socket.AF_UNIX, f"{postgres_server}/.s.PGSQL.5432")) as relay:
        url = f"postgresql://stoker:{PASSWORD}@127.0.0.1:{relay.port}{urlsplit(postgres_url).path}"
        with one_result_unreported_and_one_not_uploaded(stoker, db=url) as (server, host, second):
            relay.cut()
            assert host.call().project_is_down and host.reports
            with pytest.raises(ConnectionError, match="cannot store"):
                host.finish(second)
            server.lives[-1].says("Cannot reach postgresql://127.0.0.1")
            assert "Cannot reach postgresql://127.0.0.1" in stoker("status", status=1)
            relay.is_cut = False


def test_s3_goes_away(stoker, s3_server, s3_url, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with contextlib.closing(Relay(socket.AF_INET, ("127.0.0.1", urlsplit(s3_server).port))) as relay:
        url = s3_url.replace(s3_server, f"http://127.0.0.1:{relay.port}")
        with one_result_unreported_and_one_not_uploaded(stoker, files=url) as (server, host, second):
            relay.cut()
            assert host.call().acks
            with pytest.raises(ConnectionError, match="cannot store"):
                host.finish(second)
            server.lives[-1].says("Cannot check or keep a result: Cannot use the files in s3://")
            relay.is_cut = False
