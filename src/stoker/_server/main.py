"""A project's server: `serving` inside any event loop, and `run` as a process of its own."""

import asyncio
import contextlib
import gc
import logging
import secrets
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import NamedTuple

from msgspec.structs import replace

from stoker._model.errors import StateError
from stoker._server import address, gate, presence
from stoker._server.engine import Engine
from stoker._server.settings import Admission, Settings, remember
from stoker._server.web import Front, answering
from stoker._store import Database, Site, Store, accounts, ensure_setting, get_setting, set_setting
from stoker._wording.text import count

_DEFAULT_NAME = "stoker"
_TALLY_EVERY_S = 10

log = logging.getLogger("stoker.server")


class Server(NamedTuple):
    url: str  # the public one
    name: str
    port: int
    admission: Admission
    store: Store
    engine: Engine
    secret: str  # behind the proof of its URL
    work: asyncio.Task[None]  # the engine's; it ends only if it fails
    dashboard_token: str  # it opens this process's dashboard and metrics, and not the API

    @property
    def dashboard(self) -> str:
        return f"{self.url}dashboard/"

    @property
    def sign_in_link(self) -> str:
        return f"{self.dashboard}#token={self.dashboard_token}"


class Greeting(NamedTuple):
    server: Server
    invitation_code: str | None
    earlier_url: str | None  # if it was another
    has_peers: bool  # other processes are serving the project


@contextlib.asynccontextmanager
async def serving(site: Site, settings: Settings) -> AsyncIterator[Server]:
    """It takes no lock, handles no signal, changes no setting that the project has, and does not test its URL."""
    tls = address.tls(settings)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(address.listen(settings))
        url = settings.url or address.own_url(settings, listener)
        store = await asyncio.to_thread(Store, site)
        stack.push_async_callback(store.close)
        secret = await store.write(lambda db: ensure_setting(db, "url_secret", accounts.new_key()))
        first_name = await store.write(lambda db: ensure_setting(db, "project_name", settings.name or _DEFAULT_NAME))
        name = settings.name or first_name
        engine, admission = Engine(store, site, url), settings.admission(url)
        work = await stack.enter_async_context(_meanwhile(engine.run()))
        token, own_urls = secrets.token_urlsafe(24), [url, address.own_url(settings, listener)]
        front = Front(site, store, engine, url, name, admission, secret, settings.behind_proxy, own_urls, token)
        await stack.enter_async_context(answering(front, listener, tls))
        yield Server(url, name, listener.getsockname()[1], admission, store, engine, secret, work, token)


def run(site: Site, settings: Settings, check_url: bool, greet: Callable[[Greeting], None]) -> signal.Signals:
    """Serves until a signal comes, and returns that signal."""
    gate.allow_more_files()
    with presence.alone(site):
        return asyncio.run(_run(site, settings, check_url, greet))


async def _run(site: Site, settings: Settings, check_url: bool, greet: Callable[[Greeting], None]) -> signal.Signals:
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[signal.Signals] = loop.create_future()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda number: None if stop.done() else stop.set_result(number), number)
    async with serving(site, settings) as server, contextlib.AsyncExitStack() as stack:
        if check_url and (fault := await address.url_fault(server.url, server.secret)):
            raise StateError(_unreachable(settings, server, fault))
        greeting = await server.store.write(lambda db: _settle(site, db, settings, server))
        if site.database_url:
            await stack.enter_async_context(_meanwhile(presence.keep_mark(server.store)))
        stack.enter_context(presence.leaving_link(site.layout, server.sign_in_link))
        gc.freeze()  # the modules leave no garbage
        greet(greeting)
        await stack.enter_async_context(_meanwhile(_tally(server)))
        either: list[asyncio.Future[signal.Signals] | asyncio.Future[None]] = [stop, server.work]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    return stop.result()


def _settle(site: Site, db: Database, settings: Settings, server: Server) -> Greeting:
    earlier = get_setting(db, "public_url")
    set_setting(db, "public_url", server.url)
    remember(site, db, replace(settings, port=server.port))  # hosts know it now, also if any free one was asked for
    code = accounts.standing_code(db) if server.admission is Admission.INVITE else None
    has_peers = bool(site.database_url) and presence.is_served(site.layout, db)
    return Greeting(server, code, None if earlier == server.url else earlier, has_peers)


async def _tally(server: Server) -> None:
    """One line now and then, however many jobs there are."""
    accepted = Counter[int]()
    server.engine.accepted.append(lambda batch, _: accepted.update([batch]))
    while True:
        await asyncio.sleep(_TALLY_EVERY_S)
        if accepted:
            with contextlib.suppress(StateError):
                batches = await server.store.read(lambda db: db.execute("SELECT id, name FROM batch").fetchall())
                for batch, name in batches:
                    if jobs := accepted.pop(batch, 0):
                        log.info("Batch %s: %s accepted", name, count(jobs, "more job"))


def _unreachable(settings: Settings, server: Server, fault: str) -> str:
    return (
        f"The public URL does not lead to this server, so no volunteer could attach. It listened on {settings.host},"
        f" port {server.port}, and asked for {server.url}{address.PROOF_PAGE}: {fault}.\n"
        "Check --url, --host, --port, and any proxy or firewall between. If the URL works from other machines, but"
        " this one cannot reach its own public address, add --no-url-check."
    )


@contextlib.asynccontextmanager
async def _meanwhile(work: Coroutine[None, None, None]) -> AsyncIterator[asyncio.Task[None]]:
    """If it has failed, leaving the block raises its error."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
