"""The end of what a job has written, as text."""

import os
from pathlib import Path

from stoker._station.sights import Output
from stoker._wording.text import printable

MOST_BYTES = 64 << 10


def tail(stream: str, path: Path) -> Output:
    text, skipped_bytes = read_end(path, MOST_BYTES)
    return Output(stream, printable(text), skipped_bytes)


def reported(stream: str, text: str) -> Output:
    return Output(stream, printable(_last_states(text)))


def read_end(path: Path, most_bytes: int) -> tuple[str, int]:
    """With how many bytes come before. An app may have put a link or a pipe in the file's place, which is not read."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            skipped = file.seek(max(0, os.fstat(file.fileno()).st_size - most_bytes))
            return _last_states(file.read(most_bytes).decode(errors="replace")), skipped
    except OSError:
        return "", 0


def _last_states(text: str) -> str:
    """Of a progress bar that redraws its line, only the last state is kept."""
    return "\n".join(line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
