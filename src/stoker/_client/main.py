"""A client from beginning to end: take the directory, work until told to stop, and leave it fit for either client."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from stoker._client import attachment, rpc
from stoker._client.answers import ClientAnswers
from stoker._client.client import Client
from stoker._client.config import Config
from stoker._client.context import Context
from stoker._client.controls import ProjectOrder
from stoker._client.datadir import DataDir
from stoker._client.host import HostFacts
from stoker._client.log import Log, Message, Priority
from stoker._client.state import State
from stoker._client.steering import Steering
from stoker._client.takeover import StockLock, adopt_accounts, take_over, write_state
from stoker._model.errors import InputError, StateError
from stoker._runner import Runner
from stoker._settings.cards import CardNumbers
from stoker._station import control
from stoker._station.inbox import catch_signals
from stoker._station.orders import read_orders
from stoker._store import Layout
from stoker._system.files import Lock
from stoker._system.orphans import end_orphans

Show = Callable[[Message], None]


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What the command line says."""

    options: Mapping[str, object] = field(default_factory=dict)
    gui_rpc: bool = True
    port: int | None = None  # None is the Unix socket alone
    attach: Sequence[tuple[str, str]] = ()
    orders: Sequence[tuple[str, ProjectOrder]] = ()
    benchmark: bool = False
    abandon_unsupported: bool = False
    unheeded: Sequence[str] = ()  # flags of the stock client's that mean nothing here
    started: Callable[[], None] = lambda: None
    beside: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext  # entered once it has the directory


def run(root: Path, launch: Launch, show: Show) -> bool:
    """Returns whether Ctrl-C ended it."""
    with _opened(root, launch.options, show) as (context, config, mark), launch.beside():
        if orphans := end_orphans(mark):
            context.log.say(f"Ended {orphans} of an earlier client's processes that were still running")
        take_over(context, abandon_unsupported=launch.abandon_unsupported)
        adopt_accounts(context)
        for url, key in launch.attach:
            if not context.state.find(url):  # a service gives the same flags at every start
                attachment.attach(context, url, key, "")
        for url, _ in launch.orders:
            if not context.state.find(url):
                raise InputError(f"{url} is not attached. `stoker client --show_projects` lists those that are.")
        for flag in launch.unheeded:
            context.log.alert(f"stoker does not act on {flag}")
        config.read_prefs()
        host = HostFacts(context)
        context.state.commit()
        try:
            return asyncio.run(_work(context, config, host, mark, launch))
        finally:
            _leave(context, host)


def hand_back(root: Path, show: Show) -> tuple[int, int]:
    """Returns how many projects and tasks the stock client will find."""
    if not DataDir(root).database.is_file():
        raise InputError(f"`stoker client` has not run in {root.absolute()}. Name its data directory with --dir.")
    with _opened(root, {}, show) as (context, _, mark):
        end_orphans(mark)
        take_over(context, abandon_unsupported=False)  # so that nothing that the stock client did since is undone
        adopt_accounts(context)
        write_state(context, HostFacts(context))
        return len(context.state.projects), sum(1 for _ in context.state.results())


@contextlib.contextmanager
def _opened(root: Path, flags: Mapping[str, object], show: Show) -> Iterator[tuple[Context, Config, str]]:
    folder, layout = DataDir(root), Layout(root)
    if layout.has_project():
        raise InputError(f"{layout.root} holds the state of `stoker run`, or a project. Give the client another --dir.")
    with contextlib.ExitStack() as stack:
        try:
            folder.root.mkdir(parents=True, exist_ok=True)
            lock = Lock(layout.lock)
        except BlockingIOError:
            raise StateError(f"Another `stoker client` is running in {folder.root}. Stop it first.") from None
        except OSError as error:
            advice = "Run it as the user that owns the directory, or choose another --dir."
            raise StateError(f"Cannot keep state in {folder.root}: {error.strerror}. {advice}") from None
        stack.callback(lock.release)
        stack.enter_context(contextlib.closing(StockLock(folder)))
        context = Context(folder, stack.enter_context(contextlib.closing(State(folder))), Log(show))
        context.numbers = CardNumbers(context.state.numbering.numbers)
        config = Config(context, flags)
        config.read_options()
        context.log.keep(context.options.max_event_log_lines)
        yield context, config, f"{lock.identity}:"


async def _work(context: Context, config: Config, host: HostFacts, mark: str, launch: Launch) -> bool:
    interrupted = False

    def interrupt(number: int) -> None:
        nonlocal interrupted
        again, interrupted = interrupted, interrupted or number == signal.SIGINT
        if again and number == signal.SIGINT:
            client.departure.quit_at_once()
        elif not client.departure.begun:
            client.departure.quit()

    layout = Layout(context.folder.root)
    async with contextlib.AsyncExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(Runner(mark)))
        client = Client(context, config, runner, read_orders(layout), host)
        stack.push_async_callback(client.aclose)
        early: list[int] = []  # a client that is half prepared cannot obey them
        catch_signals(early.append)
        await client.prepare()
        catch_signals(interrupt)
        for number in early:
            interrupt(number)
        steering = Steering(client)
        for url, order in launch.orders:
            if project := context.state.find(url):
                steering.order_project(project, order)
        if launch.benchmark:
            steering.run_benchmarks()
        if launch.gui_rpc:
            parts = rpc.Parts(client.web, host, client.disk, client.results.files.transfers)
            await stack.enter_async_context(rpc.serving(context, steering, parts, launch.port))
        await stack.enter_async_context(
            control.serving(layout.socket, ClientAnswers(client, steering), context.log.alert)
        )
        launch.started()
        await client.run()
    return interrupted


def _leave(context: Context, host: HostFacts) -> None:
    try:
        write_state(context, host)
    except StateError as error:
        words = f"Could not bring client_state.xml up to date. {error} Run `stoker handback` before the stock client"
        context.log.say(words, priority=Priority.ERROR)
