"""How the time and the memory of each reader grow: at a usual size, and at ten times that.

Time is the least CPU time of five reads. Memory is the peak that tracemalloc sees in one more.
"""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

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
    ("Scheduler request: reports of 1 KB", 100, request),
    ("Scheduler request: reports of 60 KB, thinned", 300, lambda count, path: request(count, path, 1200)),
    ("Scheduler reply: tasks", 100, reply),
    ("`client_state.xml`: tasks", 500, state),
    ("`app_config.xml`: apps", 50, settings),
    ("Table: rows", 10_000, table),
    ("Command list: lines", 10_000, commands),
    ("A job's outputs: files", 100, outputs),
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


if __name__ == "__main__":
    print("| Input | Usual count | ms | At ten times | MiB | At ten times |\n|---|---|---|---|---|---|")
    for name, usual, prepare in CASES:
        with tempfile.TemporaryDirectory() as folder:
            (ms, mib), (more_ms, more_mib) = (measure(prepare(n, Path(folder, "input"))) for n in (usual, 10 * usual))
        print(f"| {name} | {usual:,} | {ms:.1f} | {more_ms:.0f} | {mib:.2f} | {more_mib:.1f} |", flush=True)
