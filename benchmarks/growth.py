"""How the time and the memory of each reader grow: at a usual size, and at ten times that.

Time is the least CPU time of five reads. Memory is the peak that tracemalloc sees in one more.
"""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from table import Row, show

from stoker._batch.batch_file import from_file
from stoker._batch.command_list import read_commands
from stoker._batch.table import read_table
from stoker._client.takeover.reading import read_state
from stoker._input.problems import Problems
from stoker._launcher import archive
from stoker._settings import read_app_config
from stoker._wire.backlog import Backlog
from stoker._wire.facts import work_request
from stoker._wire.reply import read_reply
from stoker._wire.request import MOST_TAGS, read_request

Read = Callable[[], object]

MOST_GROWTH = 20  # for ten times the input. In proportion it is 10, and with the square 100

REPORT = (
    "<result>\n<name>t{0}</name>\n<state>5</state>\n<exit_status>0</exit_status>\n<stderr_out>\n{1}</stderr_out>\n"
    "<file_info>\n<name>t{0}_0</name>\n<nbytes>1</nbytes>\n</file_info>\n</result>\n"
)
TASK = (
    "<file_info>\n<name>f{0}</name>\n<url>http://a/f{0}</url>\n<nbytes>1</nbytes>\n</file_info>\n"
    "<workunit>\n<name>w{0}</name>\n<app_name>a</app_name>\n<file_ref>\n<file_name>f{0}</file_name>\n</file_ref>\n"
    "</workunit>\n<result>\n<name>t{0}</name>\n<wu_name>w{0}</wu_name>\n<report_deadline>1</report_deadline>\n</result>\n"
)


def repeated(form: str, count: int, *more: str) -> str:
    return "".join(form.format(number, *more) for number in range(count))


def request(count: int, path: Path, printed_lines: int = 20) -> Read:
    reports = repeated(REPORT, count, f"{'x' * 49}\n" * printed_lines)
    body = f"<scheduler_request>\n{reports}<other_results>\n</other_results>\n</scheduler_request>\n".encode()

    def read() -> object:
        backlog = Backlog(16 << 20, MOST_TAGS)
        for start in range(0, len(body), 1 << 16):
            backlog.add(body[start : start + (1 << 16)])
        return work_request(read_request(backlog.whole()).root)

    return read


def reply(count: int, path: Path) -> Read:
    body = f"<scheduler_reply>\n{repeated(TASK, count)}</scheduler_reply>\n".encode()
    return lambda: read_reply(body, 0)


def state(count: int, path: Path) -> Read:
    project = "<project>\n<master_url>http://a/</master_url>\n</project>\n"
    body = f"<client_state>\n{project}{repeated(TASK, count)}</client_state>\n".encode()
    return lambda: read_state(body)


def settings(count: int, path: Path) -> Read:
    app = "<app>\n<name>a{0}</name>\n<max_concurrent>1</max_concurrent>\n</app>\n"
    path.write_text(f"<app_config>\n{repeated(app, count)}</app_config>\n")
    return lambda: read_app_config(path)


def batch(count: int, path: Path) -> Read:
    values = repeated("  {0}e-3,\n", count)
    path.write_text(f'[[variant]]\ncommand = ["echo", "{{n}}"]\n[jobs.grid]\nn = [\n{values}]\n')
    return lambda: list(from_file(path, {}).drafts)


def table(count: int, path: Path) -> Read:
    path.write_text("lr,seed\n" + repeated("0.1,{0}\n", count))
    return lambda: read_table(path, {"lr", "seed"}, Problems())


def commands(count: int, path: Path) -> Read:
    path.write_text(repeated("python train.py --seed {0}\n", count))
    return lambda: read_commands(path, Problems())


def outputs(count: int, path: Path) -> Read:
    path.write_text("x")
    archive.pack({f"folder/{number}": path for number in range(count)}, packed := io.BytesIO())
    path.write_bytes(packed.getvalue())
    return lambda: archive.unpack(path, path.with_name("unpacked"))


CASES: list[tuple[str, int, Callable[[int, Path], Read]]] = [
    ("a scheduler request with {} reports of 1 KB", 100, request),
    ("one with {} of 60 KB, which is thinned", 300, lambda count, path: request(count, path, 1200)),
    ("a scheduler reply with {} tasks", 100, reply),
    ("a `client_state.xml` with {} tasks", 500, state),
    ("an `app_config.xml` with {} apps", 50, settings),
    ("a batch file that lists {} values", 1000, batch),
    ("a table of {} rows", 10_000, table),
    ("a list of {} commands", 10_000, commands),
    ("a job's {} outputs", 100, outputs),
]


def measure(read: Read) -> tuple[float, float]:
    """Milliseconds and MiB."""
    times = []
    for _ in range(5):
        began = time.process_time()
        read()
        times.append(time.process_time() - began)
    tracemalloc.start()
    read()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times) * 1000, peak / (1 << 20)


def rows() -> Iterator[Row]:
    target = f"A ratio under {MOST_GROWTH}"
    for name, usual, prepare in CASES:
        with tempfile.TemporaryDirectory() as folder:
            sizes = [measure(prepare(count, Path(folder, "input"))) for count in (usual, 10 * usual)]
        for unit, few, many in zip(("ms", "MiB"), *sizes, strict=True):
            work, met = f"Reading {name.format(f'{10 * usual:,}')}", many < MOST_GROWTH * few
            yield Row(work, unit, many, f"stoker, with {usual:,}", few, target=target, met=met)


if __name__ == "__main__":
    show(rows())
