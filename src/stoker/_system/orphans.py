"""Ends the tasks of a stoker that was killed. Standard library only.

Every task carries a mark in its environment. A small guardian process waits for stoker to die and then ends whatever
carries that run's mark, or is in the session of one of its tasks. In case the guardian was killed too, the next run
looks for the marks of earlier runs before it starts anything.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable

from stoker._system import processes

MARK = "STOKER_TASK"
GRACE_S = 5.0  # between SIGTERM and SIGKILL
_AFTER_KILL_S = 5.0
_POLL_S = 0.02
_SESSION = "STOKER_GUARDED_"
# The guardian waits as a shell, which takes 5 MB less than Python, and keeps the sessions in its environment.
_WAIT = f"""trap '' HUP INT TERM
while read -r n; do case $n in -*) unset "{_SESSION}${{n#-}}";; *) export "{_SESSION}$n=";; esac; done
exec "$@"
"""


def end_orphans(mark: str, sessions: Iterable[int] = ()) -> int:
    """End the processes whose mark starts with `mark`, with their sessions and children. Returns how many."""
    known = set(sessions)
    return end_all(lambda: _find(mark, known))


def end_all(find: Callable[[], set[int]]) -> int:
    """SIGTERM, then SIGKILL, until `find` gives no more pids. Returns how many it gave."""
    told: set[int] = set()
    kill_at = time.monotonic() + GRACE_S
    while (found := find()) and time.monotonic() < kill_at + _AFTER_KILL_S:
        for pid in found:
            if time.monotonic() >= kill_at:
                processes.send(pid, signal.SIGKILL)
            elif pid not in told:
                processes.send(pid, signal.SIGTERM)
                processes.send(pid, signal.SIGCONT)
        told |= found
        time.sleep(_POLL_S)
    return len(told)


def _find(mark: str, sessions: set[int]) -> set[int]:
    own = os.getsid(0)
    alive = [p for pid in processes.pids() if (p := processes.read(pid)) and not p.dead and p.session != own]
    sessions |= {p.session for p in alive if (processes.variable(p.pid, MARK) or "").startswith(mark)}
    while True:
        found = {p.pid for p in alive if p.session in sessions}
        escaped = {p.session for p in alive if p.parent in found} - sessions
        if not escaped:
            return found
        sessions |= escaped


class Guardian:
    def __init__(self, mark: str) -> None:
        root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        code = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import _guard; _guard(sys.argv[2])"
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "guardian", sys.executable, "-I", "-S", "-c", code, root, mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        self.pid = self._process.pid

    def watch(self, session: int) -> None:
        self._tell(session)

    def forget(self, session: int) -> None:
        self._tell(-session)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # without a guardian, the next run still ends the orphans
            self._process.stdin.write(b"%d\n" % number)


def _guard(mark: str) -> None:
    end_orphans(mark, [int(name.removeprefix(_SESSION)) for name in os.environ if name.startswith(_SESSION)])
