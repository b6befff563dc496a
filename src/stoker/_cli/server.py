"""`stoker server`"""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import dir_flag, dir_option, log_format_option, read_with, say
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._server.main import Greeting
    from stoker._server.settings import Settings


def _url(text: str) -> str:
    from stoker._server.settings import public_url

    return text and public_url(text)


def read_name(text: str) -> str:
    from stoker._server.accounts import name_problem

    if problem := name_problem(text):
        raise ValueError(f"it {problem}")
    return text.strip()


def _project_name(text: str) -> str:
    if "<" in text or ">" in text:
        raise ValueError("stock clients lose a name with < or > in it")
    return read_name(text)


def _path(text: str) -> str:
    return text and os.path.abspath(text)


@click.command(
    cls=Command,
    epilog="stoker server --dir project --port 8000\n"
    "stoker server --dir project --url https://example.org/search/ --behind-proxy --name 'Drift search'",
)
@dir_option
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="8000 by default; 0 is any free one.")
@click.option("--host", metavar="ADDRESS", help="Where to listen; 0.0.0.0 is everywhere.  [default: 127.0.0.1]")
@click.option("--url", metavar="URL", callback=read_with(_url), help="The address that volunteers use.")
@click.option("--no-url-check", is_flag=True, help="Start without testing that the URL leads here. Not remembered.")
@click.option("--name", metavar="TEXT", callback=read_with(_project_name), help="The name that volunteers see.")
@click.option(
    "--accounts",
    type=click.Choice(["open", "invite", "closed"]),
    help="Who may make an account.  [default: open on loopback, else invite]",
)
@click.option("--tls-cert", metavar="FILE", callback=read_with(_path), help="Serve HTTPS with this PEM chain.")
@click.option("--tls-key", metavar="FILE", callback=read_with(_path), help="Its private key.")
@click.option("--behind-proxy/--not-behind-proxy", default=None, help="Take callers' addresses from X-Forwarded-For.")
@click.option("--db", metavar="URL", help="A postgresql:// database.  [default: SQLite in --dir]")
@click.option("--files", metavar="URL", help="An s3:// bucket.  [default: a folder in --dir]")
@log_format_option
@click.option("--json", "as_json", is_flag=True, help="Write the log as JSON lines of time, level and text.")
def server(
    folder: Path, db: str | None, files: str | None, no_url_check: bool, log_format: str, as_json: bool, **flags: object
) -> None:
    """Serve a BOINC project, and create it on first use.

    Stock BOINC clients and `stoker client` can attach to it. `stoker submit` gives it work, at any time. Flags are
    remembered, so --dir alone starts it again as it was. An empty --url or --tls-cert forgets the earlier one.

    It also serves a dashboard at /dashboard, Prometheus metrics at /metrics, and a health check at /health.
    """
    from stoker._cli.server_log import Log
    from stoker._server import main
    from stoker._server.desk.keys import exposed_key
    from stoker._server.settings import recall
    from stoker._store import Layout, Site

    layout = Layout(folder)
    layout.check_free()
    site = Site.open(layout, create=True, db=db, files=files)
    settings = recall(site, {name: value for name, value in flags.items() if value is not None})
    handler = Log(as_json, log_format)
    log = handler.install()

    def greet(greeting: Greeting) -> None:
        if handler.is_text:
            say("\n".join(_greeting(greeting, settings, folder)))
        else:
            log.info("Serving %s at %s", greeting.server.name, greeting.server.url, extra={"facts": _facts(greeting)})
        for warning in filter(None, (*_warnings(greeting, settings), exposed_key(layout, greeting.server.url))):
            log.warning("%s", warning)

    ended_by = main.run(site, settings, not no_url_check, greet)
    log.info("Stopped.")
    if ended_by == signal.SIGINT:
        sys.exit(130)


def _facts(greeting: Greeting) -> dict[str, object]:
    server = greeting.server
    facts = {"url": server.url, "port": server.port, "accounts": server.admission}
    return facts | {"invitation_code": greeting.invitation_code, "dashboard": server.dashboard}


def _greeting(greeting: Greeting, settings: Settings, folder: Path) -> list[str]:
    from stoker._server import joining
    from stoker._server.settings import Admission

    server, code, where = greeting.server, greeting.invitation_code, dir_flag(folder)
    if server.admission is Admission.CLOSED:
        joins = ["Accounts are closed. Make a KEY for a volunteer with:", f"  stoker account add NAME{where}"]
    else:
        page = f"{server.url}?invite_code={code}" if code else server.url
        joins = [f"A volunteer gets a KEY at {page} or with:", f"  {joining.create_line(server.url, code)}"]
    if sys.stdout.isatty():
        watches = ["Watch it in a browser. This link signs you in, until the server stops:", f"  {server.sign_in_link}"]
    else:  # a log is kept, and read by others
        watches = [
            f"Watch it at {server.dashboard} with the link that this prints:",
            f"  stoker dashboard{where}",
        ]
    return [
        f"Serving {server.name} at {server.url} (listening on {settings.host}, port {server.port}).",
        *(["Only this machine can reach it: see --host and --url."] if settings.is_private(server.url) else []),
        "",
        *watches,
        "",
        "Give it work, and collect the outputs:",
        f"  stoker submit BATCH.toml{where}",
        f"  stoker results BATCH{where} --to FOLDER",
        "",
        *joins,
        "and then attaches with one of:",
        *(f"  {line}" for line in joining.attach_lines(server.url, "KEY")),
        "",
    ]


def _warnings(greeting: Greeting, settings: Settings) -> list[str]:
    url, earlier, found = greeting.server.url, greeting.earlier_url, []
    if earlier and greeting.has_peers:
        found.append(f"Another server of this project gives its URL as {earlier}. Give them all the same --url.")
    elif earlier:
        found.append(
            f"The public URL has changed from {earlier} to {url}. Attached hosts still call the old one, and send the"
            " outputs of the tasks that they hold there. Unless it still leads here, each must detach and attach again"
            " with the same key, and its tasks go to others."
        )
    if url.startswith("http:") and not settings.is_private(url):
        found.append("Without HTTPS, keys and password hashes cross the network unencrypted. See --tls-cert.")
    return found
