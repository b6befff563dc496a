"""Serves a machine's dashboard from a thread of its own, beside a run or a client, or alone.

The token is made once and kept in the state directory, so that a bookmark or a Prometheus outlasts a restart.
"""

import asyncio
import contextlib
import errno
import ipaddress
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from stoker._model.errors import InputError, StateError
from stoker._station.sights import Source
from stoker._store import Layout
from stoker._system.files import write_whole
from stoker._system.listener import HTTP_FULL, Listener, listening_at
from stoker._web.calls import quiet_runner
from stoker._web.guard import Guard, only
from stoker._web.machine import MachinePages

TOKEN_FILE = "dashboard.token"
MOST_CONNECTIONS = 128  # so that visitors cannot take the files that the jobs need
THREADS = 4
PATIENCE_S = 60.0  # for a request's headers
_GRACE_S = 0.2


@contextlib.contextmanager
def hosted(source: Source, layout: Layout, host: str, port: int) -> Iterator[str]:
    """Gives the address that signs a browser in."""
    token = _token(layout)
    with _listen(host, port) as listener, contextlib.closing(asyncio.new_event_loop()) as loop:
        bound, port = listener.getsockname()[:2]
        is_everywhere = ipaddress.ip_address(bound).is_unspecified
        shown = socket.gethostname() if is_everywhere else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{port}/"
        threads = ThreadPoolExecutor(THREADS)
        app = MachinePages(source, layout, threads).application(Guard(only(token), [url]))
        runner = quiet_runner(app, PATIENCE_S, _GRACE_S)
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield f"{url}#token={token}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(runner.cleanup())
            threads.shutdown(wait=False, cancel_futures=True)  # one may wait for the lock that our caller holds


def _token(layout: Layout) -> str:
    path = layout.root / TOKEN_FILE
    try:
        if not path.exists():
            write_whole(path, secrets.token_urlsafe(24).encode(), 0o600)
        token = path.read_bytes().strip().decode(errors="replace")
    except OSError as error:
        advice = "Run this as the user that owns the directory."
        raise StateError(f"Cannot keep the dashboard's token in {path}: {error.strerror}. {advice}") from None
    if not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise InputError(f"{path} must hold 16 or more letters and digits. Delete it, and a new token is made.")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        listening = listening_at(host, port)
    except (socket.gaierror, ValueError):
        raise InputError(f"`{host}` is not an address. Use 0.0.0.0 for all of this machine's.") from None
    except OSError as error:
        kind = StateError if error.errno == errno.EADDRINUSE else InputError
        why = os.strerror(error.errno or 0)
        raise kind(f"The dashboard cannot listen on {host}, port {port}: {why}. Choose another.") from None
    return Listener(listening, MOST_CONNECTIONS, HTTP_FULL, lambda words: None)  # those turned away are told why
