"""The command line. Each command imports what it needs only when it runs, so that `--help` and `status` are quick."""

import atexit
import gc
import io
import sys


def main() -> None:
    # Modules and batches are many objects and little garbage. Searching them, also at the exit, is a fifth of a start.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from stoker._cli.root import root

    root(prog_name="stoker")
