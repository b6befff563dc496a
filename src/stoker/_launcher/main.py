"""Runs one job, in the world that it would meet under `stoker run`, and leaves its outputs for the client."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from stoker._launcher import cards
from stoker._launcher.entry import HIDDEN_LIBRARY_PATH
from stoker._launcher.folder import Folder
from stoker._launcher.manifest import Manifest, Order, check_order
from stoker._model.template import arguments
from stoker._runner.environment import task_environment
from stoker.app._slot import InitData
from stoker.app._supervisor import Signals, reap, supervise
from stoker.app._tree import Tree

# BOINC's exit statuses, and a shell's.
_FAILED, _TIMED_OUT, _REFUSED, _NOT_FOUND = 195, 197, 206, 127
_TAILS = {"stdout": 16 << 10, "stderr": 32 << 10}  # a client reports 63 KiB
_TICK_S = 0.25


def main(signed: str) -> int:
    manifest, slot = Manifest(*json.loads(signed)), Path.cwd()
    try:
        init = InitData.read(slot)
        order = Order.read("".join(sys.argv[1:2]))
        check_order(order, manifest)
        state = supervise(slot, init, _print_tails)
    except (OSError, ValueError) as error:
        return _fail(_REFUSED, f"the job was not started: {error}")
    for fd, name in enumerate(_TAILS, 1):
        with (state / name).open("ab") as log:
            os.dup2(log.fileno(), fd)
    try:
        folder = Folder(state, Path(sys.argv[0]).parent.resolve(), manifest, order)
    except (OSError, ValueError) as error:
        return _fail(_REFUSED, f"the job was not started: {error}")
    try:
        if not folder.done:
            if status := _run(manifest, order, init, folder):
                return status
            folder.keep_outputs()
        folder.pack_outputs()
    except (OSError, ValueError) as error:
        return _fail(_FAILED, str(error))
    return 0


def _run(manifest: Manifest, order: Order, init: InitData, folder: Folder) -> int:
    argv = arguments(manifest.command, order.parameters)
    environment = _environment(manifest, order, init, folder.path)
    tree, signals = Tree(), Signals(signal.SIGCHLD, signal.SIGCONT)
    try:
        job = subprocess.Popen(argv, cwd=folder.path, env=environment, stdin=subprocess.DEVNULL, preexec_fn=os.setpgrp)
    except OSError as error:
        return _fail(_NOT_FOUND, f"could not start {argv[0]} on this host: {error.strerror}")
    running_s, then = init.elapsed_s if folder.resumed else 0.0, time.monotonic()
    while (status := reap(job.pid)) is None:
        came, now = signals.wait(_TICK_S), time.monotonic()
        if signal.SIGCONT in came | signals.wait(0):  # we were suspended together with the job
            then = now = time.monotonic()
        running_s, then = running_s + now - then, now
        if manifest.time_limit_s is not None and running_s > manifest.time_limit_s:
            tree.end()
            return _fail(_TIMED_OUT, f"the command ran past its timeout of {manifest.time_limit_s:g} s")
    tree.end_leftovers()
    return status and _fail(status, f"the command ended with status {status}")


def _environment(manifest: Manifest, order: Order, init: InitData, folder: Path) -> dict[str, str]:
    # What is relative would lead to unsigned files. That includes all that the client has added.
    libraries = [entry for entry in os.environ.get(HIDDEN_LIBRARY_PATH, "").split(":") if entry.startswith("/")]
    changes = {
        **cards.hiding(init, cards.ordinals(init, sys.argv[2:]), os.environ),
        HIDDEN_LIBRARY_PATH: None,
        "LD_LIBRARY_PATH": ":".join(libraries) or None,
        "PYTHONPATH": ":".join(filter(None, (os.path.realpath(sys.argv[0]), os.environ.get("PYTHONPATH")))),
        "PWD": str(folder),
        "STOKER_JOB": order.job,
        "STOKER_VARIANT": manifest.variant,
        "STOKER_THREADS": str(init.threads),
    }
    return task_environment(os.environ, init.threads, changes)


def _fail(status: int, problem: str) -> int:
    print(f"stoker: {problem}", file=sys.stderr, flush=True)
    return status


def _print_tails(state: Path) -> None:
    for name, most in _TAILS.items():
        with contextlib.suppress(OSError), (state / name).open("rb") as log:
            log.seek(start := max(0, log.seek(0, os.SEEK_END) - most))
            if tail := log.read(most):
                title = f"--- {'the end of ' if start else ''}{name} ---\n"
                os.write(2, title.encode() + tail + (b"" if tail.endswith(b"\n") else b"\n"))
