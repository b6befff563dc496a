"""`stoker dashboard`, and the --dashboard of `run` and `client`"""

from __future__ import annotations

import contextlib
import re
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from stoker._cli.common import dir_option, is_client, json_option, read_with, say, say_json
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._store import Layout

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]:|([\w.-]+):)?([0-9]{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int


def _address(text: str) -> Address:
    if not (match := _ADDRESS.fullmatch(text)) or int(match[3]) > 65535:
        raise ValueError("write a port such as 8080, or a host and a port such as 0.0.0.0:8080")
    return Address(match[1] or match[2] or _LOOPBACK, int(match[3]))


dashboard_option = click.option(
    "--dashboard",
    is_flag=False,
    flag_value="0",
    metavar="[[HOST:]PORT]",
    callback=read_with(_address),
    help="Serve the dashboard and /metrics.  [default: any port, on loopback]",
)


def spare_batch_file(words: list[str]) -> list[str]:
    """In `--dashboard sweep.toml`, the file is not the address."""
    end = words.index("--") if "--" in words else len(words)
    for at, word in enumerate(words[: max(0, end - 1)]):
        if word == "--dashboard" and (words[at + 1].lower().endswith(".toml") or Path(words[at + 1]).is_file()):
            return words if _ADDRESS.fullmatch(words[at + 1]) else [*words[:at], "--dashboard=0", *words[at + 1 :]]
    return words


@contextlib.contextmanager
def serving(folder: Path, address: Address | None, tell: Callable[[str], None]) -> Iterator[None]:
    """`tell` gets the address. Only a terminal's holds the token: a log is kept, and read by others."""
    if address is None:
        yield
        return
    with _hosted(folder, address) as link:
        if sys.stdout.isatty() and sys.stderr.isatty():
            tell(link)
        else:
            from stoker._web.hosting import TOKEN_FILE

            tell(f"{link.partition('#')[0]} with the token in {folder / TOKEN_FILE}")
        yield


@click.command(cls=Command, epilog="stoker dashboard\nstoker dashboard --dir /var/lib/boinc-client --port 8080")
@click.option("--host", metavar="ADDRESS", default=_LOOPBACK, show_default=True, help="Where to listen.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any]")
@dir_option
@json_option
def dashboard(host: str, port: int, folder: Path, as_json: bool) -> None:
    """Show a batch or a client in a browser, whether it is running or not.

    It prints an address that holds the token, and serves until Ctrl-C. A server has a dashboard of its own, whose
    address this prints.
    """
    from stoker._store import Layout

    def tell(link: str) -> None:
        say_json({"url": link}) if as_json else say(f"Dashboard: {link}")

    layout = Layout(folder)
    if not is_client(folder):
        from stoker._local import history, remote
        from stoker._store import Project

        with Project.open(layout) as project:
            if remote.is_served(project):
                tell(_server_link(layout))
                return
            history.find_batch(project, None)
    ending = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, ending)
    with _hosted(folder, Address(host, port)) as link:
        tell(link)
        ended_by = signal.sigwait(ending)
    click.get_current_context().exit(130 if ended_by == signal.SIGINT else 0)


def _server_link(layout: Layout) -> str:
    from stoker._model.errors import StateError
    from stoker._server.presence import dashboard_link

    if link := dashboard_link(layout):
        return link
    raise StateError("This project's server runs from another directory. Run `stoker dashboard` there.")


def _hosted(folder: Path, address: Address) -> contextlib.AbstractContextManager[str]:
    from stoker._store import Layout
    from stoker._web.hosting import hosted

    layout = Layout(folder)
    if is_client(folder):
        from stoker._client.source import ClientSource

        return hosted(ClientSource(layout), layout, *address)
    from stoker._local.source import BatchSource

    return hosted(BatchSource(layout), layout, *address)
