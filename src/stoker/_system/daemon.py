"""Going into the background."""

import os
import sys
from collections.abc import Callable
from pathlib import Path


def fork() -> Callable[[], None]:
    """Only the child returns. The parent ends when the child calls what is returned, or else as the child does."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        os._exit(0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) & 0xFF)
    os.close(reader)
    os.setsid()

    def release() -> None:
        os.write(writer, b"!")
        os.close(writer)

    return release


def redirect(stdout: Path, stderr: Path) -> None:
    sys.stdout.flush()
    for number, (path, mode) in enumerate([(Path(os.devnull), "rb"), (stdout, "ab"), (stderr, "ab")]):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
