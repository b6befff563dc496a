"""What `status` and `why` print about a server and its hosts."""

import time
from pathlib import Path

from stoker._cli.common import say
from stoker._cli.rows import Answers, say_rows
from stoker._local.views import HostView, Status
from stoker._wording import text

NO_BATCH = "There is no batch yet. `stoker submit` adds one."
_MOST_ROWS = 20


def say_server(status: Status) -> None:
    if status.server is None:
        return
    so_far = f"{text.count(status.server.hosts, 'host')} so far."
    if status.server.running:
        say(f"The server is {f'running at {status.server.url}' if status.server.url else 'starting'}. {so_far}")
    else:
        say(so_far if status.active else f"No server is running. {so_far}")  # a run serves its own guests
    if not status.hosts:
        return
    say()
    rows = [
        (f"host {h.id}", h.name, h.account_name, _machine(h), text.count(h.tasks, "task"), _ago(h), _refusal(h))
        for h in status.hosts[:_MOST_ROWS]
    ]
    say_rows(rows)
    if more := status.server.hosts - len(rows):
        say(f"and {more:,} more")


def say_host(host: HostView, folder: Path) -> None:
    from stoker._wording import serving

    say(
        text.one_line(f"Host {host.id}, {host.name}, of account {host.account}, {host.account_name}: {_machine(host)}.")
    )
    say(text.one_line(f"It called {_ago(host)} from {host.address}, as {host.platform}."))
    say(f"It holds {text.count(host.tasks, 'task')}, and has {host.credit:,.0f} credit.")
    answers = Answers(folder)
    if host.blocked:
        answers.say(serving.BLOCKED, host.advice)
    elif host.refusals:
        say("When it last asked for work, it was told:")
        for refusal in host.refusals:
            say(f"  {text.one_line(refusal)}")
        if host.advice:
            answers.say("What can be done:", host.advice)
    else:
        say("It was not refused when it last asked." + ("" if host.tasks else f" {serving.NOT_ASKING}"))


def _machine(host: HostView) -> str:
    cards = [
        f"{each.count} x {each.model}" + (f" ({text.size(each.memory_bytes)})" if each.memory_bytes else "")
        for each in host.cards
    ]
    return ", ".join([text.count(host.cores, "core"), *cards])


def _ago(host: HostView) -> str:
    return f"{text.duration(max(1, round(time.time() - host.called_at)))} ago"


def _refusal(host: HostView) -> str:
    return "blocked" if host.blocked else host.refusals[0] if host.refusals else ""
