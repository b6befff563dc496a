"""Measures the processor time that each of the dashboard's requests takes from a large run, and from a full client."""

import contextlib
import http.client
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from client import QUEUED, Bench
from table import Row, show

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.command import Background, Stoker

JOBS = 100_000
TIMES = 20


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _of_a_run(Stoker(Path(folder)))
        yield from _of_a_client(Bench(Path(folder)))


def _of_a_run(stoker: Stoker) -> Iterator[Row]:
    with _ending(stoker.start("run", "--each", f"n=1..{JOBS}", "--", "sleep", "600")) as run:
        run.says(" start ")
        requests = _requests(JOBS, "n%3D9999") | {"one job": f"/api/job?id={JOBS}"}
        yield from _costs(f"A run of {JOBS:,} jobs", psutil.Process(run.process.pid), stoker, ".stoker", requests)


def _of_a_client(bench: Bench) -> Iterator[Row]:
    with bench.machine(False, 1, ["--until never"] * QUEUED) as (volunteer, _, client):
        volunteer.probe.wait("start")
        work, requests = f"A client with {QUEUED:,} tasks", _requests(QUEUED, "499")
        yield from _costs(work, client, volunteer.stoker, volunteer.dir, requests)


def _requests(jobs: int, text: str) -> dict[str, str]:
    return {
        "the overview": "/api/overview",
        "the metrics": "/metrics",
        "the queue's first page": "/api/jobs",
        "its last page": f"/api/jobs?offset={jobs - 50}",
        "a search": f"/api/jobs?search={text}",
    }


def _costs(
    work: str, watched: psutil.Process, stoker: Stoker, folder: Path | str, requests: dict[str, str]
) -> Iterator[Row]:
    """Of what is watched and of a `stoker dashboard` beside it, together."""
    with _ending(stoker.start("dashboard", "--dir", folder)) as dashboard:
        dashboard.says("#token=")
        port, token = re.findall(r":(\d+)/#token=(\S+)", dashboard.output)[0]
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        both = watched, psutil.Process(dashboard.process.pid)
        for name, path in requests.items():
            before_s = _cpu_s(*both)
            for _ in range(TIMES):
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                with connection.getresponse() as response:
                    assert response.read() and response.status == 200
            yield Row(f"{work}: {name}", "ms of CPU", 1000 * (_cpu_s(*both) - before_s) / TIMES)


def _cpu_s(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


@contextlib.contextmanager
def _ending(command: Background) -> Iterator[Background]:
    try:
        yield command
    finally:
        command.process.terminate()
        command.process.wait()


if __name__ == "__main__":
    show(rows())
