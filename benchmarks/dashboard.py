"""Measures the processor time that each of the dashboard's requests takes from a run of 100,000 jobs."""

import contextlib
import http.client
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from table import Row, show

JOBS = 100_000
TIMES = 20
REQUESTS = {
    "The overview": "/api/overview",
    "The queue's first page": "/api/jobs",
    "Its last page": f"/api/jobs?offset={JOBS - 50}",
    "The last page of waiting jobs": f"/api/jobs?state=waiting&offset={JOBS - 100}",
    "A search": "/api/jobs?search=n%3D9999",
    "One job": f"/api/job?id={JOBS}",
    "Metrics": "/metrics",
}


def rows(folder: str) -> Iterator[Row]:
    stoker = Path(sys.executable).with_name("stoker")
    words = [stoker, "run", "--dashboard", "--each", f"n=1..{JOBS}", "--", "sleep", "600"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as run, contextlib.ExitStack() as stack:
        stack.callback(run.terminate)
        port, token = re.findall(r":(\d+)/#token=(\S+)", run.stdout.readline())[0]
        next(line for line in run.stdout if " start " in line)
        connection, process = http.client.HTTPConnection("127.0.0.1", int(port)), psutil.Process(run.pid)
        for work, path in REQUESTS.items():
            before = sum(process.cpu_times()[:2])
            for _ in range(TIMES):
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                with connection.getresponse() as response:
                    assert response.read() and response.status == 200
            yield Row(work, "ms", 1000 * (sum(process.cpu_times()[:2]) - before) / TIMES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        show(rows(root))
