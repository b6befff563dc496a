"""What `status` and `why` print about a server and its hosts."""

import time

from stoker._cli.common import say, say_table
from stoker._local.views import HostView, Status
from stoker._wording import text

NO_BATCH = "There is no batch yet. `stoker submit` adds one."
_MOST_ROWS = 20


def say_server(status: Status) -> None:
    if status.server is None:
        return
    doing = f"running at {status.server.url}" if status.server.url else "starting"
    running = f"The server is {doing}" if status.server.running else "No server is running"
    say(f"{running}. {text.count(status.server.hosts, 'host')} so far.")
    if not status.hosts:
        return
    say()
    rows = [
        (f"host {h.id}", h.name, h.account_name, _machine(h), text.count(h.tasks, "task"), _ago(h), _refusal(h))
        for h in status.hosts[:_MOST_ROWS]
    ]
    say_table([[_line(cell) for cell in row] for row in rows])
    if more := status.server.hosts - len(rows):
        say(f"and {more:,} more")


def say_host(host: HostView) -> None:
    say(_line(f"Host {host.id}, {host.name}, of account {host.account}, {host.account_name}: {_machine(host)}."))
    say(_line(f"It called {_ago(host)} from {host.address}, as {host.platform}."))
    say(f"It holds {text.count(host.tasks, 'task')}, and has {host.credit:,.0f} credit.")
    say("When it last asked for work, it was told:" if host.refusals else "It was not refused when it last asked.")
    for refusal in host.refusals:
        say(f"  {_line(refusal)}")


def _machine(host: HostView) -> str:
    cards = [
        f"{each.count} x {each.model}" + (f" ({text.size(each.memory_bytes)})" if each.memory_bytes else "")
        for each in host.cards
    ]
    return ", ".join([text.count(host.cores, "core"), *cards])


def _ago(host: HostView) -> str:
    return f"{text.duration(max(1, round(time.time() - host.called_at)))} ago"


def _refusal(host: HostView) -> str:
    return host.refusals[0] if host.refusals else ""


def _line(words: str) -> str:
    """A host chooses its own names, and must not add lines to a report."""
    return text.printable(" ".join(words.split()))
